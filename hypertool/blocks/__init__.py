"""Runs blocks: between a worker, the call path and the fold."""
