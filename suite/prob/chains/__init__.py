"""Finite Markov chains. ``structure`` and ``long_run`` are plain functions of a CSR matrix whose rows sum to one."""
