import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypertool.lab.report.summary import interval
from hypertool.lab.scoring import is_right, state_fault
from hypertool.lab.tasks import Match

LOOSE = {"tolerance": 0.1, "ignore_case": True, "any_order": True}


@pytest.mark.parametrize(
    ("answer", "expected", "match"),
    [
        ("42.0", 42, {}),
        ("There are **1,234** of them.", 1234, {}),
        ("It fell by \u22123.5%.", -3.5, {}),
        ("<answer>7</answer>", 7, {}),
        ("0.30000000000000004", 0.3, {}),
        ("3.19", 3.1, LOOSE),
        ("The answer is: Corvane.", "Corvane", {}),
        ("Acme Inc.", "Acme Inc.", {}),
        ("corvane", "Corvane", LOOSE),
        ("007", "007", {}),
        ("Yes.", True, {}),
        ("None", None, {}),
        ("[]", [], {}),
        ("```json\n[1, 2]\n```", [1, 2], {}),
        ("They are ['a', 'b'].", ["a", "b"], {}),
        ("b, A", ["a", "b"], LOOSE),
        ("- 3\n- 4", [3, 4], {}),
        ("[1.05, 0.95]", [1.0, 1.1], LOOSE),
        ('{"A": [2, 1]}', {"a": [1, 2]}, LOOSE),
    ],
)
def test_right_answers(answer, expected, match):
    assert is_right(answer, expected, Match(**match))


@pytest.mark.parametrize(
    ("answer", "expected", "match"),
    [
        ("", "", {}),
        (" ", [], {}),
        ("", None, {}),
        ("", 0, {}),
        ("420", 42, {}),
        ("-42", 42, {}),
        ("41 or 42", 42, {}),
        ("[42]", 42, {}),
        ("NaN", 42, LOOSE),
        ("3.11", 3.1, {}),
        ("3.21", 3.1, LOOSE),
        (str(10**30 + 1), 10**30, {}),
        ("true", 1, {}),
        ("1", True, {}),
        ("corvane", "Corvane", {}),
        ("Corvane or Eastrake", "Corvane", LOOSE),
        ("not Corvane", "Corvane", LOOSE),
        ("7", "007", {}),
        ("[2, 1]", [1, 2], {}),
        ("[1, 1, 2]", [1, 2, 2], LOOSE),
        ("[1, 2, 3]", [1, 2], LOOSE),
        ("I don't know", [], {}),
        (",", [], {}),
        ('{"a": 1, "b": 2}', {"a": 1}, LOOSE),
        ('{"b": null}', {"a": None}, {}),
        ("[" * 5000, [1], {}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_wrong_answers(answer, expected, match):
    assert not is_right(answer, expected, Match(**match))


DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(DATA)
def test_a_value_written_as_json_is_right(value):
    assert is_right(json.dumps(value), value, Match())


@pytest.mark.parametrize("value", [["<answer>1</answer>"], {"code": "```x```"}, {"a": 1, "a ": 2}])
def test_markup_and_spaces_inside_data_are_data(value):
    assert is_right(json.dumps(value), value, Match())


def test_state_faults_are_told_apart():
    assert state_fault({"a": 1, "gone": None}, {"a": 1, "gone": None}) is None
    assert "missing" in state_fault({}, {"gone": None})
    assert "extra" in state_fault({"a": 1, "b": 2}, {"a": 1})
    assert "wrong" in state_fault({"a": 2}, {"a": 1})


def test_the_interval_is_wilsons():
    assert interval(81, 263) == (0.2553, 0.3662)  # Newcombe (1998), table II.
    assert interval(0, 20) == (0, 0.1611)
