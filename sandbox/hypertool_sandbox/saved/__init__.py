"""Saved tools inside a worker: the only place where their source is parsed or run."""
