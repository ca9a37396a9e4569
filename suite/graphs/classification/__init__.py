"""Networks that are built to predict one variable."""
