"""A run on disk: its record, its replay, and its page."""
