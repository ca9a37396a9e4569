"""Monte Carlo estimates for SciPy distributions and plain functions."""
