"""Judging a policy from a log."""
