"""Measuring models on tasks. Nothing here is public but the commands and their file formats."""
