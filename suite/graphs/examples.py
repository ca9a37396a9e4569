"""Textbook networks."""

import numpy as np
from numpy.typing import ArrayLike

from suite.graphs.networks.bayesian import BayesianNetwork
from suite.graphs.networks.decision import DecisionNetwork

__all__ = ["asia", "oil_wildcatter", "six_nodes", "student"]


def student() -> BayesianNetwork:
    """A student's grade and reference letter, from Koller and Friedman's *Probabilistic Graphical Models*."""
    return BayesianNetwork(
        {
            "Difficulty": {"easy": 0.6, "hard": 0.4},
            "Intelligence": {"low": 0.7, "high": 0.3},
            "Grade | Intelligence, Difficulty": {
                ("low", "easy"): {"A": 0.3, "B": 0.4, "C": 0.3},
                ("low", "hard"): [0.05, 0.25, 0.7],
                ("high", "easy"): [0.9, 0.08, 0.02],
                ("high", "hard"): [0.5, 0.3, 0.2],
            },
            "SAT | Intelligence": {"low": {"low": 0.95, "high": 0.05}, "high": [0.2, 0.8]},
            "Letter | Grade": {"A": {"weak": 0.1, "strong": 0.9}, "B": [0.4, 0.6], "C": [0.99, 0.01]},
        },
        name="Student",
    )


def asia() -> BayesianNetwork:
    """Lauritzen and Spiegelhalter's fictitious chest clinic, with bnlearn's names."""
    return _binary(
        "Asia",
        ("yes", "no"),
        {
            ("asia",): 0.01,
            ("tub", "asia"): [0.05, 0.01],
            ("smoke",): 0.5,
            ("lung", "smoke"): [0.1, 0.01],
            ("bronc", "smoke"): [0.6, 0.3],
            ("either", "lung", "tub"): [[1, 1], [1, 0]],
            ("xray", "either"): [0.98, 0.05],
            ("dysp", "bronc", "either"): [[0.9, 0.8], [0.7, 0.1]],
        },
    )


def six_nodes() -> BayesianNetwork:
    """The usual exercise in d-separation, X1 to X6. Only the graph is standard: the probabilities are made up."""
    return _binary(
        "Six nodes",
        (0, 1),
        {
            ("X1",): 0.6,
            ("X2", "X1"): [0.8, 0.3],
            ("X3", "X1"): [0.25, 0.7],
            ("X4", "X2"): [0.9, 0.4],
            ("X5", "X3"): [0.85, 0.2],
            ("X6", "X2", "X5"): [[0.95, 0.4], [0.3, 0.1]],
        },
    )


def oil_wildcatter() -> DecisionNetwork:
    """Raiffa's wildcatter, who may pay for a seismic test before deciding whether to drill."""
    untested = {("no", oil): [0, 0, 0, 1] for oil in ("dry", "wet", "soaking")}
    return DecisionNetwork(
        {
            "Oil": {"dry": 0.5, "wet": 0.3, "soaking": 0.2},
            "Result | Test, Oil": {
                ("yes", "dry"): {"closed": 0.1, "open": 0.3, "diffuse": 0.6, "none": 0},
                ("yes", "wet"): [0.3, 0.4, 0.3, 0],
                ("yes", "soaking"): [0.5, 0.4, 0.1, 0],
                **untested,
            },
        },
        decisions={"Test": ["yes", "no"], "Drill | Test, Result": ["yes", "no"]},
        utilities={
            "Cost | Test": {"yes": -10, "no": 0},
            "Payoff | Drill, Oil": {"yes": {"dry": -70, "wet": 50, "soaking": 200}, "no": 0},
        },
        name="Oil wildcatter",
    )


def _binary(name: str, states: tuple[object, object], first: dict[tuple[str, ...], ArrayLike]) -> BayesianNetwork:
    """From the probability of the first state, for each (child, *parents)."""
    parents = {family[0]: family[1:] for family in first}
    # Rounding makes 1 - 0.9 the 0.1 that a file would hold.
    tables = {family[0]: np.stack([p, np.round(np.subtract(1, p), 12)], axis=-1) for family, p in first.items()}
    return BayesianNetwork.from_arrays(dict.fromkeys(parents, states), parents, tables, name)
