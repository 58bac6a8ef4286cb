"""`hypertool tools`"""

from typing import Annotated

import typer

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

_RESULTS = 8


def tools(
    query: Annotated[str | None, typer.Argument(help="What the tool should do.")] = None,
    config: ConfigOption = None,
    demo: DemoOption = False,
    isolation: IsolationOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the tools' signatures, or search them."""
    from hypertool.runtime import HyperTool

    # No block runs, so this works where the kernel can't confine one.
    chosen = chosen_config(config, demo, isolation).with_settings(isolation="best-effort", modules=[])
    with HyperTool(chosen) as hypertool, hypertool.session() as session:
        manual, catalog = session._conversation.manual(), session._conversation.catalog()
        if query:
            catalog.index.wait_for_embeddings()
        entries = manual.search(query, _RESULTS) if query else list(map(manual.entry, catalog.tools))
    if as_json:
        show_json(entries)
        return
    for entry in entries:
        summary = entry["description"].strip().partition("\n")[0]
        show(entry["signature"] + (f"\n    {summary}" if summary else ""))
    if not entries:
        tell("hypertool: No tool matches." if query else "hypertool: There are no tools.")
