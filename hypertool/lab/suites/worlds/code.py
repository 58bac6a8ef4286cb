"""Writes a program as Python, with one line for each clause of its question.

Every line reads `rows` and sets it again, so lines fit together in any order. That lets a small model learn each
operator once, and not each combination of them. For the same reason each line comes after its clause, as a comment.
Without those, a small model picks the operator that usually follows the last one, whatever the question says.
"""

import json
from typing import Any

from hypertool.lab.suites.worlds.program import Derive, Fetch, Filter, Group, LookUp, Program, Reduce, Sort, Step
from hypertool.lab.suites.worlds.world import Field, World

_REDUCTIONS = {
    "count": "len(rows)",
    "distinct": "len({{{field} for r in rows}})",
    "sum": "sum({field} for r in rows)",
    "mean": "round(sum({field} for r in rows) / len(rows), 2)",
    "max": "max({field} for r in rows)",
    "min": "min({field} for r in rows)",
    "list": "[{field} for r in rows]",
    "best": "max(rows, key=lambda r: {by})[{name}]",
    "worst": "min(rows, key=lambda r: {by})[{name}]",
    "value": "row[{name}]",
}


def lines_of(program: Program, world: World) -> list[str]:
    """Returns a line for the fetch, one for each step, and one for the reduction."""
    lines = [_fetch(program.fetch, world)]
    for step in program.steps:
        if program.is_about_one_row and isinstance(step, LookUp):
            lines.append(f"row = {world.tool('get', step.link.target).python_name}(row[{_name(step.link)}])")
        else:
            lines.append(f"rows = {_step(step, world)}")
    return [*lines, f"result = {_reduction(program.reduce)}"]


def commented(lines: list[str], clauses: list[str], program: Program, world: World) -> list[str]:
    """Puts each clause above its line. An empty line stays empty."""
    comments = [f"# {clause}\n" for clause in clauses] or [""] * len(lines)
    if not program.fetch.keys:  # A model that has just copied the parameters can tell whether the tool pages.
        comments[0] += f"# {_listing_signature(world)}\n"
    return [line and comment + line for comment, line in zip(comments, lines, strict=True)]


def _listing_signature(world: World) -> str:
    main = world.main
    tool = world.tool("list", main.noun)
    paging = {"none": [], "page": ["page=1"], "offset": ["offset=0", f"limit={tool.page_size}"], "cursor": ["cursor?"]}
    parameters = [main.scope.name] if main.scope else [f"{each.name}?" for each in tool.filters]
    return f"{tool.python_name}({', '.join(parameters + paging[tool.paging])})"


def literal(value: Any) -> str:
    return json.dumps(value)


def _name(field: Field | None) -> str:
    return literal(field.name) if field else ""


def _read(field: Field | None) -> str:
    return f"r[{_name(field)}]"


def _fetch(fetch: Fetch, world: World) -> str:
    main = world.main
    arguments = [f"{fetch.where[0].name}={literal(fetch.where[1])}"] if fetch.where else []
    if not fetch.keys:
        listing = world.tool("list", main.noun)
        if listing.paging == "none":
            return f"rows = {listing.python_name}({', '.join(arguments)})"
        return f"rows = all_pages({', '.join([listing.python_name, *arguments])})"
    key = literal(fetch.keys[0]) if len(fetch.keys) == 1 else "k"
    call = f"{world.tool('get', main.noun).python_name}({', '.join([*arguments, f'{main.key.name}={key}'])})"
    return f"row = {call}" if len(fetch.keys) == 1 else f"rows = [{call} for k in {literal(fetch.keys)}]"


def _step(step: Step, world: World) -> str:
    name = _name(step.field)
    match step:
        case Filter():
            return f"[r for r in rows if {_condition(step)}]"
        case LookUp(link=link):
            call = f"{world.tool('get', link.target).python_name}({_read(link)})"
            return f"[r | {{{name}: {call}[{name}]}} for r in rows]"
        case Derive(operator=operator, operands=operands):
            formula = f" {operator} ".join(map(_read, operands))
            return f"[r | {{{name}: {f'len({formula})' if operator == 'len' else formula}}} for r in rows]"
        case Group(by=by, how=how, of=of):
            each = f"{how}({_read(of)}" if of else "sum(1"
            aggregate = f"{each} for r in rows if {_read(by)} == k)"
            return f"[{{{_name(by)}: k, {name}: {aggregate}}} for k in sorted({{{_read(by)} for r in rows}})]"
        case Sort(highest=highest, count=count):
            return f"sorted(rows, key=lambda r: {_read(step.field)}{', reverse=True' * highest})[:{count}]"


def _condition(step: Filter) -> str:
    field = _read(step.field)
    if step.field.kind == "flag":
        return field if step.value else f"not {field}"
    return f"{literal(step.value)} in {field}" if step.test == "has" else f"{field} {step.test} {literal(step.value)}"


def _reduction(reduce: Reduce) -> str:
    return _REDUCTIONS[reduce.how].format(field=_read(reduce.field), by=_read(reduce.by), name=_name(reduce.field))
