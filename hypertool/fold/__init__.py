"""From what a block did to the little text that a model reads."""
