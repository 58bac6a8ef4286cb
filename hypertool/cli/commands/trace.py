"""`hypertool trace`"""

from typing import Annotated

import typer

from hypertool.cli.common import tell


def trace(
    file: Annotated[str, typer.Argument(metavar="FILE", help="What --trace wrote.")],
    html: Annotated[str | None, typer.Option(metavar="OUT", help="Write a page that steps through it.")] = None,
) -> None:
    """Print a recorded run, or make a page of it."""
    from hypertool.cli.narrator import narrate
    from hypertool.traces.file import read
    from hypertool.traces.page import write_page

    if html is None:
        narrate(*read(file))
    else:
        write_page(file, html)
        tell(f"Wrote {html}. Open it in a browser.")
