"""The host's side of the worker processes. Nothing that a worker sends is trusted."""
