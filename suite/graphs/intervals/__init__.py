"""Queries that carry the uncertainty of fitted CPDs."""
