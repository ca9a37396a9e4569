"""Searches for a graph, and the scores that guide them. Variables are positions, so nothing depends on hashing."""
