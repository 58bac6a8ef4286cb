"""A run's figures, and the ways to show them."""
