"""Sweeps that redraw each variable or block given the rest: Gibbs sampling, annealing and local search."""
