"""`hypertool synth`: from tasks to verified trajectories."""
