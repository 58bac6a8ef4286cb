"""`execute` inside other agents: as an MCP server, and through one small adapter for each framework."""
