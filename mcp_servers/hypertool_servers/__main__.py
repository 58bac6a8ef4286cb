"""Runs one bundled server over stdio, or over Streamable HTTP on loopback."""

import argparse

from hypertool_servers import NAMES, build_servers
from hypertool_servers.world import DEFAULT_SEED, World


def main() -> None:
    parser = argparse.ArgumentParser("python -m hypertool_servers", description="An MCP server over synthetic data.")
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--http", type=int, metavar="PORT", help="serve at http://127.0.0.1:PORT/mcp, not over stdio")
    parser.add_argument("--seed", type=int, default=DEFAULT_SEED, help="the same seed gives the same world")
    options = parser.parse_args()
    server = build_servers(World(options.seed))[options.name]
    if options.http is None:
        server.run("stdio")
    else:
        server.run("streamable-http", host="127.0.0.1", port=options.http)


main()
