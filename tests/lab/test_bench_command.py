import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from hypertool.errors import ConfigError
from hypertool.lab.environment import Environment, Suite
from hypertool.lab.report.chart import chart
from hypertool.lab.report.page import page
from hypertool.lab.report.summary import Report
from hypertool.lab.report.terminal import as_text
from hypertool.lab.results import Result
from hypertool.lab.suites import find_suite
from hypertool.lab.tasks import Task
from hypertool.lab.tokens import ESTIMATE, TokenCounter
from support.endpoints import KEY, OpenAIEndpoint, Raw, block
from support.extras import cli

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent


@pytest.fixture
def config(tmp_path):
    server = {"command": sys.executable, "args": [str(HERE / "notes_server.py"), str(tmp_path / "notes")]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"notes": server}}))
    return tmp_path / "mcp.json"


def task(name, answer, *solution, **more):
    return {"id": name, "question": f"What of {name}?", "answer": answer, "solution": solution, **more}


def test_a_users_file_on_their_server(task_file, config, home):
    checks = {"setup": ["notes.clear()"], "checks": [{"code": "notes.read()", "equals": ["a"]}]}
    tasks = task_file(
        task("one", "met", "result = notes.meet()"),  # These two pass only side by side.
        task("two", "met", "result = notes.meet()"),
        task("wrong", 3, "1 + 1"),
        task("raises", 3, "1 / 0"),
        {"id": "unsolved", "question": "?", "answer": 1},
        task("write", None, "notes.add('a')", **checks),
        task("extra", None, "notes.add('a'); notes.add('a')", **checks),
        task("missing", None, "'Done.'", **checks),
    )
    done = cli("bench", tasks, "--model", "reference", "--config", config, "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["tasks"], report["passed"], report["counted_with"]) == (8, 3, ESTIMATE)
    causes = [None, None, "wrong_answer", "execution_error", "error", None, "wrong_state", "wrong_state"]
    assert [each["cause"] for each in report["results"]] == causes
    assert report["modes"]["blocks"]["accuracy"] is None and "not a model" in report["note"]
    assert "<svg" in Path(done.stderr.split()[-1]).read_text(encoding="utf-8")
    assert not (home / "shapes").exists()


def test_unfolding_does_not_write_twice_to_a_users_server(task_file, config, run_bench, tmp_path):
    suite = find_suite(
        str(task_file(task("w", ["a"], "notes.add('a')\nresult = notes.read()"))), on_bundled_servers=False
    )
    (result,) = run_bench(suite, config, modes=["steps"]).results
    assert (result.passed, result.visible_calls, (tmp_path / "notes").read_text()) == (True, 2, "a\n")


def test_unfolding_repeats_a_read_only_after_a_write(task_file, config, run_bench):
    code = "before = [notes.read() for _ in range(3)]\nnotes.add('a')\nresult = notes.read()"
    suite = find_suite(str(task_file(task("w", ["a"], code))), on_bundled_servers=False)
    (result,) = run_bench(suite, config, modes=["steps"]).results
    assert (result.passed, result.visible_calls) == (True, 3)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes(task_file, config, tmp_path, home, how):
    gate = tmp_path / "gate"
    tasks = task_file(
        task("a", 1, "result = notes.add('a')"),
        task("held", "there", f"result = notes.wait_for({str(gate)!r})"),
        task("b", 2, "result = notes.add('b')"),
    )
    arguments = ["bench", tasks, "--model", "reference", "--config", config, "--jobs", "1", "--json"]
    with subprocess.Popen([sys.executable, "-m", "hypertool", *arguments], stderr=subprocess.PIPE, text=True) as first:
        try:
            while not any(file.read_text().count("\n") == 2 for file in home.glob("bench/*/results.jsonl")):
                assert first.poll() is None
                time.sleep(0.05)
        finally:
            first.send_signal(how)
        assert "Traceback" not in first.stderr.read()
    gate.touch()
    assert json.loads(cli(*arguments).stdout)["passed"] == 3
    assert (tmp_path / "notes").read_text() == "a\nb\n"
    assert json.loads(cli(*arguments).stdout)["passed"] == 1  # A finished run is not taken for a new one.


def test_a_folder_keeps_results_but_not_for_an_edited_or_broken_task(run_bench, tmp_path):
    def answers(second, setup):
        token = "str(random.random())"
        tasks = [
            Task(id="same", question="?", answer="x", solution=[token]),
            Task(id="edited", question=second, answer="x", solution=[token]),
            Task(id="broken", question="?", answer="x", solution=[token], setup=["numpy.pi"]),
        ]

        class Flaky(Environment):
            async def set_up(self, task):
                assert setup or not task.setup

        return [each.answer for each in run_bench(Suite("s", tasks, Flaky), out=tmp_path).results]

    before, after = answers("?", setup=False), answers("Now?", setup=True)
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, False]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--model", "gpt"], 2, "openai:NAME"),
        (["--model", "reference", "--mode", "blocks,step"], 2, "not 'step'"),
        (["--model", "reference"], 1, "no solution"),
    ],
)
def test_exit_codes(task_file, arguments, code, words):
    done = cli("bench", task_file({"id": "a", "question": "?", "answer": 1}), *arguments)
    assert done.returncode == code and words in done.stdout + done.stderr


def test_a_tokenizer_that_was_asked_for_must_load(tmp_path):
    with pytest.raises(ConfigError, match="Can't load the tokenizer"):
        TokenCounter(str(tmp_path))


def test_a_tokenizer_file_is_used_and_named(run_bench, tmp_path):
    pytest.importorskip("tokenizers", reason="needs the extra `bench`")
    words = {
        "version": "1.0",
        "truncation": {"max_length": 8, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(words))
    tasks = [Task(id=str(size), question="word " * size, answer=1, solution=["1"]) for size in (1, 101)]
    short, long = run_bench(Suite("s", tasks, Environment), tokenizer=str(tmp_path)).results
    assert (long.input_tokens - short.input_tokens, long.counted_with) == (200, str(tmp_path))


def result(name, mode, tokens, cause=None, family="f"):
    return Result(name, mode, family, not cause, cause, name, name, 2, 1, 3, tokens, 0, None, "words", 0.1, "")


def test_savings_count_only_tasks_that_passed_both_ways():
    pairs = [("a", 10, 20, None), ("b", 10, 40, None), ("c", 1, 900, "premature_answer")]
    results = [
        each for name, b, s, cause in pairs for each in (result(name, "blocks", b, cause), result(name, "steps", s))
    ]
    report = Report("s", "openai:m", results)
    assert (report.savings["multi_call"]["tasks"], report.savings["multi_call"]["median"]) == (2, 3)
    assert "67% (21% to 94%)" in as_text(report) and "failed: premature answer" in as_text(report)
    assert "accuracy" not in (as_text(reference := Report("s", "reference", results)) + page(reference)).lower()


def test_users_text_stays_text():
    text = '<script>alert("x")</script>\x1b&'
    report = Report(text, text, [result(text, "blocks", 0, "cap", text), result("b", "blocks", 100)])
    assert "<script" not in page(report)
    assert any('<script>alert("x")' in node.text for node in ElementTree.fromstring(chart(report)) if node.text)


def test_a_model_behind_an_endpoint(task_file, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    tasks = task_file(*({"id": name, "question": f"How many {name}?", "answer": 40} for name in ("a", "b", "c")))
    with OpenAIEndpoint() as endpoint:
        endpoint.script += [block("markets.list_companies()['total']"), "There are 40.", "12", Raw(400, "No.")]
        options = ["--base-url", endpoint.url, "--demo", "--jobs", 1, "--out", tmp_path / "out", "--json"]
        done = cli("bench", tasks, "--model", endpoint.model, *options)
    report = json.loads(done.stdout)
    assert [each["cause"] for each in report["results"]] == [None, "premature_answer", "error"]
    assert (report["modes"]["blocks"]["accuracy"], report["results"][0]["output_tokens"]) == (0.3333, 18)
    assert endpoint.requests[0]["messages"][-1]["content"] == "How many a?"
    assert "The task c could not run" in done.stderr
    assert not any(KEY in file.read_text(encoding="utf-8") for file in (tmp_path / "out").iterdir())
