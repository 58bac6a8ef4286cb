"""`hypertool synth`"""

from pathlib import Path
from typing import Annotated

import typer

from hypertool.cli.commands.agent import Protocol
from hypertool.cli.commands.bench import JobsOption, SchedulerOption
from hypertool.cli.common import (
    ConfigOption,
    DemoOption,
    IsolationOption,
    JsonOption,
    chosen_config,
    show,
    show_json,
    tell,
)

_TASKS = (
    "A task file, a trace or a folder of them; worlds, everyday or compose (generated); or propose (the teacher writes "
    "them)."
)
_MODEL = "The teacher: openai:NAME, anthropic:NAME, local:DIR, or reference, which plays each task's solution."
_OUT = "The JSON Lines file to write. A run goes on from the log beside it."
_COUNT = "Trajectories to keep. By default all of a file's, 1,000 generated, 20 proposed."
_EXCLUDE = "Test tasks, as a file or a suite's name, whose questions are left out."
_PROTOCOL = "How the data holds calls: text (the default), short (the default for made-up worlds) or tools."
_ROLES = "Also write the data of a planner, a caller and a summarizer."


def synth(
    tasks: Annotated[str, typer.Argument(metavar="TASKS", help=_TASKS)],
    model: Annotated[str, typer.Option("--model", metavar="MODEL", help=_MODEL)],
    out: Annotated[Path, typer.Option(metavar="FILE", help=_OUT)],
    config: ConfigOption = None,
    demo: DemoOption = False,
    count: Annotated[int | None, typer.Option(min=1, metavar="N", help=_COUNT)] = None,
    exclude: Annotated[list[str] | None, typer.Option(metavar="TASKS", help=_EXCLUDE)] = None,
    steps: Annotated[bool, typer.Option("--steps", help="Also write the step-wise version of each.")] = False,
    roles: Annotated[bool, typer.Option("--roles", help=_ROLES)] = False,
    protocol: Annotated[Protocol | None, typer.Option(help=_PROTOCOL)] = None,
    judge: Annotated[str | None, typer.Option(metavar="MODEL", help="The teacher, by default.")] = None,
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="The teacher's endpoint.")] = None,
    allow_writes: Annotated[bool, typer.Option("--allow-writes", help="Lets propose use tools that write.")] = False,
    jobs: JobsOption = 4,
    scheduler: SchedulerOption = None,
    isolation: IsolationOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write verified trajectories, to fine-tune a model on."""
    import asyncio

    from hypertool.lab.report.terminal import progress
    from hypertool.lab.synth.export import as_text, beside
    from hypertool.lab.synth.rollout import Rollout
    from hypertool.lab.synth.run import GENERATED, MADE_UP, Synth, SynthOptions, traces_in

    bundled = demo or tasks in GENERATED or bool(traces_in(tasks))
    chosen = chosen_config(config, bundled, isolation)
    rollout = Rollout(model, judge, base_url, protocol.value if protocol else None, steps, roles)
    if tasks in MADE_UP:
        rollout.default_protocol = "short"
    options = SynthOptions(out.expanduser(), bundled or not config, count, exclude or (), allow_writes, jobs, scheduler)
    with Synth(tasks, rollout, chosen, options) as run:
        if run.known:
            tell(f"hypertool: Going on from {len(run.known)} tasks in {run.log.path}.")
        try:
            with progress(sum(each.passed for each in run.known.values()), run.wanted) as advance:
                summary = asyncio.run(run.run(advance))
        except KeyboardInterrupt:
            tell(f"hypertool: Stopped after {len(run.known)} tasks. The same command goes on from there.")
            raise typer.Exit(130) from None
    if as_json:
        show_json(summary)
    else:
        show(as_text(summary, with_names=True))
    tell(f"hypertool: Wrote {out}, and its data card {beside(out, 'card.md')}")
    raise typer.Exit(0 if summary["kept"] else 1)
