"""Interventions: what a graph identifies, and the effect of a treatment."""
