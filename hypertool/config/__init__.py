"""From the user's MCP file to one validated model."""
