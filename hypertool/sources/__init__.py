"""Where tools live. Every kind of source answers in the shape of an MCP result, so one call path serves all."""
