"""The posterior of the parameters."""
