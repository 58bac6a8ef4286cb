"""`hypertool train`: a thin layer on TRL and PEFT. Needs the `train` extra."""
