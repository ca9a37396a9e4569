"""From an experiment's rows to each metric's statistics."""
