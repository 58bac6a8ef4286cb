"""The builtins and modules that a block sees."""
