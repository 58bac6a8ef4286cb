"""`hypertool login`"""

from typing import Annotated

import typer

from hypertool.cli.common import ConfigOption, fail, show, tell


def login(
    server: Annotated[str, typer.Argument(metavar="SERVER", help="A server in your config that has a url.")],
    config: ConfigOption = None,
    scopes: Annotated[
        list[str] | None, typer.Option("--scope", metavar="SCOPE", help="A further right to ask for. Can repeat.")
    ] = None,
) -> None:
    """Log in to a remote server with OAuth, in your browser."""
    import asyncio
    import logging

    from hypertool.config.load import load
    from hypertool.sources.mcp.login import LoginFailed, log_in

    if not config:
        fail("Pass --config with your MCP file (or set HYPERTOOL_CONFIG).")
    chosen = load(config)
    logging.getLogger("hypertool").setLevel(logging.ERROR)  # That the server wants a login is no news here.
    try:
        show(chosen.mask(asyncio.run(log_in(server, chosen, scopes or ()))))
    except LoginFailed as error:
        tell(f"hypertool: {chosen.mask(str(error))}")
        raise typer.Exit(1) from None
