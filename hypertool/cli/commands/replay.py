"""`hypertool replay`"""

from typing import Annotated

import typer

from hypertool.cli.common import IsolationChoice, IsolationOption, show


def replay(
    file: Annotated[str, typer.Argument(metavar="FILE", help="What --trace wrote.")],
    isolation: IsolationOption = None,
) -> None:
    """Run a trace's blocks again on its recorded results, with no server or model."""
    import asyncio

    from hypertool.traces.replay import replayed, report

    verdicts = asyncio.run(replayed(file, (isolation or IsolationChoice.REQUIRED).value))
    show(report(verdicts))
    raise typer.Exit(1 if any(verdict.differences for verdict in verdicts) else 0)
