"""MCP servers, through the official SDK. Importing it takes a second, so only a config with servers does."""
