"""Spoils a solution as a model might, so that an example can show the real error message and then the fix."""

from random import Random

from hypertool.lab.suites.worlds.code import literal
from hypertool.lab.suites.worlds.program import LookUp, Program, fields_read_by
from hypertool.lab.suites.worlds.world import World


def spoiled(lines: list[str], program: Program, world: World, random: Random) -> list[str]:
    """Returns lines that are sure to fail. `lines` are the program's own, and one that is left out becomes empty."""
    code = "\n".join(lines)
    main = world.main
    tool = world.tool("get" if program.fetch.keys else "list", main.noun)
    taken = {each.name for each in world.tools}
    wrong_tools = [name for verb in ("retrieve", "select", "pull") if (name := f"{verb}_{main.noun}") not in taken]
    ways = [code.replace(tool.python_name, f"{tool.server}.{random.choice(wrong_tools)}", 1)]

    read = sorted(each.name for step in (*program.steps, program.reduce) for each in fields_read_by(step))
    if read:
        name = random.choice(read)
        wrong = random.choice((f"{main.noun}_{name}", f"{name}_value", name.upper()))
        ways += [code.replace(f"[{literal(name)}]", f"[{literal(wrong)}]")] * 2
        if tool.paging != "none":
            arguments = lines[0].partition(tool.python_name)[2].removeprefix(", ")
            ways.append("\n".join([f"rows = {tool.python_name}({arguments}", *lines[1:]]))
    if tool.action == "list" and tool.paging == "none":
        arguments = lines[0].partition(f"{tool.python_name}(")[2].removesuffix(")")
        needless = f"rows = all_pages({', '.join(filter(None, [tool.python_name, arguments]))})"
        ways += ["\n".join([needless, *lines[1:]])] * 2
    if program.fetch.where:
        name = program.fetch.where[0].name
        ways.append(code.replace(f"{name}=", f"{random.choice(('filter', 'where', f'{name}_name'))}=", 1))
    for place, step in enumerate(program.steps, 1):
        if isinstance(step, LookUp):
            ways.append("\n".join([*lines[:place], "", *lines[place + 1 :]]))
    return random.choice(ways).split("\n")


def misread(lines: list[str], program: Program, world: World, random: Random) -> list[str]:
    """Returns failing lines for a question about one row. They guess a tool's name, page, or skip a look-up."""
    main = world.main
    tool = world.tool("get", main.noun)
    asked = program.reduce.field
    assert asked
    arguments = lines[0].partition(f"{tool.python_name}(")[2]
    guessed = random.choice([asked, main.key, *(step.link for step in program.steps if isinstance(step, LookUp))])
    middle = [""] * len(program.steps)
    ways = [
        [f"row = {tool.server}.get_{guessed.name}({arguments}", *middle, lines[-1]],
        [f"rows = all_pages({tool.python_name}, {arguments}", *middle, "result = len(rows)"],
    ]
    if program.steps:
        ways.append([lines[0], *middle, lines[-1]])
    return random.choice(ways)
