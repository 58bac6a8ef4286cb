"""The walls around a worker process, and the proof that they stand."""
