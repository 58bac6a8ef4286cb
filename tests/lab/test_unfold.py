import pytest

from hypertool.lab.unfold import RecordedCall, unfold, without_repeats
from hypertool.outcome import Call


def made(tool, gives=None, *, status="ok", **arguments):
    return RecordedCall(Call(tool, arguments, status), {"structuredContent": gives}, tool.startswith("write"))


@pytest.mark.parametrize(
    ("calls", "known", "turns"),
    [
        ([made("a", ["x"], id="p"), made("b", id="x")], "p and x", "a b"),
        ([made("a", ["x"], id="p"), made("b", id="x")], "p and xx", "a | b"),
        ([made("a", [7]), made("b", n=7), made("c", n=70)], "", "a c | b"),
        ([made("a", "[FILE] x.log"), made("b", path="logs/x.log")], "logs", "a | b"),
        (
            [made("a", ["x", "y"]), made("b", "x2", id="x"), made("c", id="x2"), made("b", id="y"), made("c", id="y")],
            "",
            "a | b b c | c",
        ),
        ([made("a", {"next": n + 1}, page=n) for n in (1, 2, 3)], "1 2 3", "a | a a"),
        ([made("a", {"next": "k2"}), made("a", {"next": "k3"}, cursor="k2"), made("a", cursor="k3")], "", "a | a | a"),
        ([made("a"), made("write1"), made("write2"), made("b")], "", "a | write1 write2 b"),
        ([made("write1", status="error"), made("write2")], "", "write1 | write2"),
        ([], "", ""),
    ],
)
def test_calls_share_a_turn_unless_one_needs_another(calls, known, turns):
    assert " | ".join(" ".join(call.tool for call in turn) for turn in unfold(calls, known)) == turns


@pytest.mark.parametrize(
    ("blocks", "kept"),
    [
        ([[made("a", 1, id="x"), made("b", 1, id="x"), made("a", 1, id="y"), made("a", 1, id="x")]], "a b a"),
        ([[made("a", 1), made("b")], [made("a", 1)], [made("c")]], "a b |  | c"),
        ([[made("a", "queued"), made("a", "done"), made("a", "done")]], "a a"),
        ([[made("a", 1), made("write"), made("a", 1), made("a", 1)]], "a write a"),
        ([[made("write"), made("write")]], "write write"),
        ([[made("a", status="error"), made("a", status="error")]], "a a"),
    ],
)
def test_a_read_is_made_again_only_if_it_could_tell_something_new(blocks, kept):
    assert " | ".join(" ".join(each.call.tool for each in calls) for calls in without_repeats(blocks)) == kept
