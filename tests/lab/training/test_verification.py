import json
from pathlib import Path

import pytest

from hypertool.errors import ConfigError
from hypertool.lab.synth.code import program_of, type_and_form

pytestmark = pytest.mark.slow

READ = "found = notes.read()\n"
GOOD = {
    "count": (3, "result = len(notes.read())"),
    "two-blocks": ("blue", READ, "found[-1]"),
    "loop": (12, "total = 0\nfor note in notes.read():\n    total += len(note)\nreturn total"),
    "append": (["green", "blue"], "result = []\nfor n in notes.read():\n    if len(n) > 3:\n        result.append(n)"),
    "yes-or-no": ("yes", "result = 'yes' if 'red' in notes.read() else 'no'"),
    "number-in-an-argument": (3, "result = len(call_tool('notes.read')[:3])"),
    "function": (3, "def size():\n    return len(read())\nsize()"),
    "fenced": ("red", "```python\nresult = notes.read()[0]\n```"),
}
BAD = {
    "wrong": ("wrong_answer", 4, "result = len(notes.read())"),
    "raises": ("failed_block", 3, "result = len(notes.read()) / 0"),
    "raises-last": ("failed_block", 3, "result = len(notes.read())", "1 / 0"),
    "syntax": ("failed_block", 3, "result = ("),
    "raises-first": ("changed_intent", 3, "1 / 0", "result = len(notes.read())"),
    "invalid-call": ("bad_arguments", 3, "try:\n    notes.add(**{'x': 1})\nexcept ToolError:\n    pass\nlen(read())"),
    "needs-the-failed-block": ("failed_replay", 3, READ + "1 / 0", "notes.read()\nresult = len(found)"),
    "literal": ("written_in", 3, "result = 3"),
    "literal-after-a-call": ("written_in", 3, READ + "result = 3"),
    "literal-in-the-next-block": ("written_in", "blue", READ + "found", "result = 'blue'"),
    "overwritten": ("written_in", 42, "result = notes.read()\nresult = 6 * 7"),
    "through-a-name": ("written_in", "blue", READ + "x = 'bl' + 'ue'\nresult = x"),
    "behind-a-branch": ("written_in", 42, "result = 42 if notes.read() else 0"),
    "behind-an-if": ("written_in", "blue", "if notes.read():\n    result = 'blue'"),
    "plus-nothing": ("written_in", 42, "result = 42 + 0 * len(notes.read())"),
    "in-a-function": ("written_in", 42, "def f():\n    notes.read()\n    return 42\nresult = f()"),
    "in-a-list": ("written_in", ["a", "b"], "result = notes.read() and ['a', 'b']"),
    "one": ("written_in", 1, READ + "result = 1"),
    "no-solution": ("error", 3),
}


def task(answer, *solution):
    return {"answer": answer, "solution": solution}


def test_every_planted_trajectory_is_rejected_for_its_own_reason_and_every_good_one_is_kept(desk):
    tasks = {key: task(*case) for key, case in GOOD.items()} | {key: task(*case[1:]) for key, case in BAD.items()}
    summary = desk.synth(desk.tasks(tasks))
    assert summary["reasons"] == {key: case[0] for key, case in BAD.items()}
    assert [line["id"] for line in desk.lines()] == list(GOOD)
    card = (desk.folder / "data.card.md").read_text()
    assert f"Kept {len(GOOD)} of {len(tasks)}" in card and "No person labelled" in card and "generated" in card


def test_duplicates_and_test_questions_are_dropped(desk):
    good = task(*GOOD["count"])
    tests = desk.tasks({"test": {"question": "how  many NOTES", "answer": 3}}, "tests.jsonl")
    tasks = {"a": good, "b": good | {"question": "about A"}, "c": good | {"question": "How many notes?"}}
    assert desk.synth(desk.tasks(tasks), exclude=[tests])["reasons"] == {"b": "duplicate", "c": "overlap"}


def test_a_mended_block_replaces_the_failed_one_and_no_write_is_made_twice(desk):
    failed, fix = "size = notes.add(text='pink')\nresult = sise", "size = notes.add(text='pink')\nresult = size"
    assert desk.synth(desk.tasks({"a": task(4, failed, fix)}), steps=True)["kept"] == 1
    assert desk.notes.read_text().count("pink") == 1
    (line,), (pair,), (steps,) = desk.lines(), desk.lines("pairs.jsonl"), desk.lines("steps.jsonl")
    said = [message["content"] for message in line["messages"][1:]]
    assert said == ["About a?", f"```python\n{fix}\n```", "Result:\n4", "<answer>4</answer>"]
    assert (pair["prompt"], pair["chosen"]) == (line["messages"][:2], line["messages"][2:3])
    assert failed in pair["rejected"][0]["content"]
    call = json.dumps({"tool": "notes.add", "arguments": {"text": "pink"}})
    assert [message["content"] for message in steps["messages"][2:]] == [f"```json\n{call}\n```", *said[2:]]


def test_the_step_wise_copy_makes_a_repeated_read_once(desk):
    thrice = task(9, "result = sum(len(notes.read()) for _ in range(3))")
    assert desk.synth(desk.tasks({"a": thrice}), steps=True)["kept"] == 1
    (steps,) = desk.lines("steps.jsonl")
    replies = [message["content"] for message in steps["messages"] if message["role"] == "assistant"]
    assert replies == ['```json\n{"tool": "notes.read", "arguments": {}}\n```', "<answer>9</answer>"]


def test_a_fix_that_hides_a_failed_blocks_write_is_rejected(desk):
    mended = task(5, "notes.add(text='pink')\n1 / 0", "result = notes.add(text='grey')")
    assert desk.synth(desk.tasks({"a": mended}))["reasons"] == {"a": "failed_replay"}


def test_a_file_that_is_not_ours_is_never_replaced(desk):
    tasks = desk.tasks({"a": task(*GOOD["count"])}, "data.jsonl")
    with pytest.raises(ConfigError, match="another name"):
        desk.synth(tasks)
    assert desk.lines()[0]["question"] == "About a?"


def test_a_folder_is_refused_as_the_file(desk):
    desk.out = Path()
    with pytest.raises(ConfigError, match="is a folder"):
        desk.synth(desk.tasks({"a": task(*GOOD["count"])}))


def test_a_run_that_got_nowhere_can_be_tried_with_other_options_but_one_with_verdicts_cannot(desk):
    assert desk.synth(desk.tasks({"a": task(3)}))["dropped"] == {"error": 1}
    tasks = desk.tasks({"a": task(*GOOD["count"])})
    assert desk.synth(tasks, protocol="tools")["kept"] == 1
    with pytest.raises(ConfigError, match="another protocol"):
        desk.synth(tasks)


@pytest.mark.parametrize(("source", "problem"), [("real", "test suite"), ("propose", "teacher"), ("no", "Can't read")])
def test_a_wrong_source_is_refused(desk, source, problem):
    with pytest.raises(ConfigError, match=problem):
        desk.synth(source)


def test_blocks_get_a_type_and_a_form_without_their_literals():
    kinds = {
        "lookup": ("print(search_tools('x'))", 0),
        "atomic": ("result = a.b(x=1)['y']", 1),
        "chaining": ("result = a.b(a.c())", 2),
        "transform": ("result = [x['y'] for x in a.b()]", 1),
        "aggregate": ("result = sum(a.b(x) for x in a.c())", 9),
        "helper": ("def f(): return a.b()\nf()", 1),
    }
    assert [type_and_form(*case)[0] for case in kinds.values()] == list(kinds)
    assert type_and_form("a.b(x=1)", 1) == type_and_form("a.b(x = 'two')", 1) != type_and_form("a.c(x=1)", 1)


def test_programs_are_the_same_when_only_names_and_literals_differ():
    def program(code):
        return program_of([code], {"shop", "orders", "zoo", "animals"})

    first = program("max(all_pages(shop.orders, state='open'), key=len)")
    assert first == program("max(all_pages(zoo.animals, kind=3), key=len)")
    assert first != program("min(all_pages(shop.orders, state='open'), key=len)")
    assert first != program("max(all_pages(shop.orders), key=len)")
    assert first != program("max(all_pages(shop.orders, state='open'), default=len)")
