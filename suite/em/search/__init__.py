"""Looking for the best fit: starts, moves, the choice of k and the checks."""
