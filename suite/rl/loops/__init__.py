"""Training a learner that has an update rule. Importing any module here loads numba."""
