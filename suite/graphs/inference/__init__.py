"""Answers from a network: exact ones, the most probable states, and samples."""
