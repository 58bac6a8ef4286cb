"""Concurrency inside a block: asyncio without sockets or threads, in which a plain call can wait."""
