import asyncio
import json
import re
from collections import Counter
from itertools import chain, islice, pairwise

import pytest

from hypertool.lab.environment import Suite
from hypertool.lab.solve import Solver
from hypertool.lab.suites.worlds import MadeUpEnvironment, everyday, fixed_tasks, training_tasks
from hypertool.lab.suites.worlds.names import pools
from hypertool.lab.synth.code import program_of
from hypertool.lab.tasks import digest_of
from hypertool_servers import build_servers
from hypertool_servers.world import World
from support.extras import cli

pytestmark = pytest.mark.slow

HELD_OUT = {("derive", "filter"), ("sort", "look up"), ("look up", "group"), ("group", "filter")}
# An operator is read back from its line of the solution, and not from the generator's own record of it.
OPERATORS = {
    "filter": r"rows = \[r for r in rows if",
    "look up": r'rows = \[r \| \{"\w+": \w+\.\w+\(|row = \w+\.\w+\(row',
    "derive": r'rows = \[r \| \{"\w+": (r\[|len\()',
    "group": r"rows = \[\{",
    "sort": r"rows = sorted",
}


@pytest.fixture(scope="module")
def tests():
    return fixed_tasks()


@pytest.fixture(scope="module")
def training():
    return list(islice(training_tasks(), 600))


@pytest.fixture(scope="module")
def everyday_tasks():
    return list(islice(everyday.training_tasks(), 600))


def operators(task):
    lines = task.solution[-1].splitlines()
    return [name for line in lines for name, pattern in OPERATORS.items() if re.match(pattern, line)]


def names(tasks):
    """The words that servers, tables and fields are named with, apart from those that all worlds share."""
    shared = {"archived", "deleted", "old", "trashed"}
    found = set()
    for task in tasks:
        found |= {tool.server for tool in task.world.tools}
        for table in task.world.tables.values():
            own = [each.words for each in table.fields if each.kind not in ("key", "prose")]
            found |= {table.noun.split()[-1], *own}
    return found - shared


def test_the_test_set_is_fixed(tests):
    assert Counter(task.family for task in tests) == {"new_names": 100, "held_out_pairs": 100, "deeper": 100}
    # Figures can be compared only on the same tasks. Change this with the docs' figures.
    assert digest_of([[task.id, task.question, task.answer] for task in tests]) == "07c4937489f86b0a"


def test_training_never_sees_a_test_name_a_held_out_pair_or_a_deep_program(tests, training):
    assert len(names(tests)) > 500 and not names(tests) & names(training)
    taught = {pair for task in training for pair in pairwise(operators(task))}
    assert not taught & HELD_OUT and len(taught) > 12
    assert {len(operators(task)) + 1 for task in training} == {1, 2, 3, 4}
    for task in tests:
        has_held_out_pair = bool(HELD_OUT & set(pairwise(operators(task))))
        assert has_held_out_pair == (task.family == "held_out_pairs")
        assert (len(operators(task)) + 1 > 4) == (task.family == "deeper")


def test_everyday_tasks_share_no_name_with_a_test_set(tests, everyday_tasks):
    async def bundled_schemas():
        servers = build_servers(World())
        tools = [tool for server in servers.values() for tool in await server.list_tools()]
        return json.dumps([list(servers), [[tool.input_schema, tool.output_schema] for tool in tools]])

    taught = names(everyday_tasks)
    bundled = set(re.findall(r'"(\w+)": \{', asyncio.run(bundled_schemas())))
    assert {"ticker", "employees", "author"} <= bundled and len(taught) > 500
    assert (taught & bundled, taught & names(tests)) == (set(), set())


def test_everyday_questions_often_leave_out_the_field_and_the_argument(everyday_tasks):
    one_row = [(task, re.search(r'result = row\["(\w+)"\]', task.solution[-1])) for task in everyday_tasks]
    is_named = [found[1][:4].lower() in task.question.lower() for task, found in one_row if found]
    assert len(is_named) > 300 and 0.25 < is_named.count(False) / len(is_named) < 0.6
    passed = [(task, re.search(r'^rows = .*[( ](\w+)="(\w+)"', task.solution[-1], re.M)) for task in everyday_tasks]
    arguments = [(task.question, *found.groups()) for task, found in passed if found]
    assert len(arguments) > 100 and all(value in question for question, _, value in arguments)
    assert not [question for question, name, value in arguments if f"{name} {value}" in question]


def test_no_word_is_in_two_pools():
    assert [word for word, times in Counter(chain(*pools().values())).items() if times > 1] == []


def test_twins_differ_in_one_word_and_in_their_answers(training):
    twins = [(first, twin) for first, twin in pairwise(training) if twin.id == f"{first.id}-twin"]
    assert len(twins) > 50
    for first, twin in twins:
        words = zip(first.question.split(), twin.question.split(), strict=True)
        assert sum(one != other for one, other in words) == 1 and first.answer != twin.answer


def test_programs_are_varied_beyond_their_names(training):
    def program(task):
        tools = {name for tool in task.world.tools for name in (tool.server, tool.name)}
        return program_of(task.solution[-1:], tools)

    assert len(set(map(program, training))) > 350


def test_solutions_give_the_answers_that_sql_does(tests, run_bench):
    report = run_bench(Suite("worlds", tests, MadeUpEnvironment), modes=["blocks", "steps"], sample=45)
    assert [(each.id, each.mode, each.detail) for each in report.results if not each.passed] == []


def test_a_first_page_alone_or_a_write_fails(training, solve_all, says):
    def is_paged(task):
        listing = task.world.tool("list", task.world.main.noun)
        code = [line for block in task.solution for line in block.splitlines() if not line.startswith("#")]
        return listing.paging == "page" and code == [f"rows = all_pages({listing.python_name})", "result = len(rows)"]

    paged = next(task for task in training_tasks() if is_paged(task) and task.answer > 5)
    listing = paged.world.tool("list", paged.world.main.noun)
    task, delete = next((t, tool) for t in training for tool in t.world.tools if tool.action == "delete")
    table = task.world.tables[delete.table]
    arguments = {each.name: table.rows[0][each.name] for each in (table.key, table.scope) if each}
    write = ("execute", {"code": f"{delete.python_name}(**{arguments})"})
    short, wrote, fresh = solve_all(
        MadeUpEnvironment,
        paged.model_copy(update={"solution": [f"len({listing.python_name}()['items'])"]}),
        (task, Solver(says(write, json.dumps(task.answer)))),
        task,
    )
    assert listing.page_size < paged.answer and short.cause == "wrong_answer"
    assert "extra write" in wrote.detail and fresh.cause is None


@pytest.mark.parametrize(("source", "tasks"), [("worlds", training_tasks), ("everyday", everyday.training_tasks)])
def test_synth_keeps_a_planted_mistake_with_its_real_error_and_no_loss(tmp_path, source, tasks):
    options = ["--model", "reference", "--count", 80, "--out", tmp_path / "data.jsonl", "--json"]
    summary = json.loads(cli("synth", source, *options).stdout)
    assert (summary["kept"], summary["dropped"]) == (80, {})
    lines = map(json.loads, (tmp_path / "data.jsonl").read_text().splitlines())
    mended = 0
    for task, line in zip(tasks(), lines, strict=False):
        system, question, *turns, answer = line["messages"]
        assert system["content"].startswith("Use the tools from Python.\nServers: ")
        assert question["content"] == task.question and answer["content"].startswith("<answer>")
        assert [each["content"] for each in turns[::2]] == [f"```python\n{code}\n```" for code in task.solution]
        signatures = re.findall(r"^# (\w+\.\w+\(.*\))$", task.solution[0], re.MULTILINE)
        listed = system["content"]
        if source == "everyday":  # Its tools list a filter's choices, which a comment leaves out.
            listed = re.sub(r'\?: ("\w+"(\|"\w+")*|[A-Z]\w+)', "?", listed)
        assert all(f"\n{each}" in listed for each in signatures)
        failed = [each["content"].startswith("Error:\n") for each in turns[1::2]]
        assert failed == [each.get("weight") == 0 for each in turns[::2]]
        assert failed == [task.is_mistaken] + [False] * (len(failed) - 1)
        mended += task.is_mistaken
    assert mended == summary["pairs"] > 4


def test_every_kind_of_mistake_fails(training, solve_all):
    mistaken = [task for task in training if task.is_mistaken]
    errors = [attempt.episodes[0].outcomes[0].error for attempt in solve_all(MadeUpEnvironment, *mistaken)]
    assert {error and error.type for error in errors} == {"KeyError", "TypeError", "ToolError", "ArgumentError"}
