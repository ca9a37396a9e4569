"""What a cell means: a gap, a number or a date."""
