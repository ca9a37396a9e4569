"""Linear Gaussian networks as plain data, and the functions that fit and answer them."""
