"""The distributions of columns within a component."""
