"""Exact inference: elimination for one query, and a compiled plan for many."""
