"""Mixtures and hidden chains as parameters, with their E and M steps."""
