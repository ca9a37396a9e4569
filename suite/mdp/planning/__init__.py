"""Optimal policies, and the values of a given one."""
