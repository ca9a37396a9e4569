"""The public ways in."""
