"""The tools that a session has: their names, signatures, return shapes, and how to find them."""
