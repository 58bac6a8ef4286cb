"""What tools have been seen to return."""
