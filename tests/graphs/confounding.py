"""Simulated studies with confounding, whose true effects are known."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from suite import graphs


class Design(NamedTuple):
    """``causes`` draws the confounders. ``treatment`` and ``outcome`` give log odds, or a measurement's mean."""

    causes: object
    treatment: object
    outcome: object
    measured: bool = False
    doses: tuple = ()
    spoil: object = None

    def rows(self, n, rng):
        z = self.causes(n, rng)
        x = self.treatment(**z)
        x = x + rng.normal(size=n) if self.doses else (rng.random(n) < expit(x)).astype(int)
        y = self.outcome(x, **z)
        y = y + rng.normal(size=n) if self.measured else (rng.random(n) < expit(y)).astype(int)
        table = pd.DataFrame(z | {"x": x, "y": y})
        return self.spoil(table, rng) if self.spoil else table

    def truth(self):
        z = self.causes(1_000_000, np.random.default_rng(0))
        link = (lambda x: x) if self.measured else expit
        treated, untreated = (link(self.outcome(x, **z)).mean() for x in self.doses or (1, 0))
        return treated - untreated

    def effect(self, n, seed, learned=False):
        table = self.rows(n, np.random.default_rng([n, seed]))
        options = {"weights": "cases"} if "cases" in table else {}
        causes = [name for name in table if name not in ("x", "y", "cases")]
        edges = [("x", "y"), *((name, end) for name in causes for end in "xy")]
        if learned:  # The order in time is known, and the edges aren't.
            forbidden = [(b, a) for a, b in edges]
            edges = graphs.learn_structure(table, required=edges[:1], forbidden=forbidden, restarts=0, **options)
        levels = dict(zip(("treated", "untreated"), self.doses, strict=False))
        return graphs.fit(edges, table, **options).effect("x", "y", **levels, draws=1000, rng=seed)

    def intervals(self, n, studies, learned=False, first=0):
        """Each study's interval and mean, less the truth."""
        draws = [self.effect(n, first + seed, learned)["difference"] for seed in range(studies)]
        return np.array([[*np.quantile(x, [0.025, 0.975]), x.mean()] for x in draws]) - self.truth()


def covered(intervals):
    return (intervals[:, 0] <= 0) & (intervals[:, 1] >= 0)


def normal(names):
    def causes(n, rng):
        shared = rng.normal(size=n)
        return {name: 0.5 * shared + 0.75**0.5 * rng.normal(size=n) for name in names}

    return causes


def labels(names, states):
    return lambda n, rng: {name: rng.integers(states, size=n) for name in names}


def mixed(n, rng):
    group = rng.integers(3, size=n)
    return {"a": rng.normal(size=n) + 0.5 * (group - 1), "b": group}


def counted(table, rng):
    return table.round(1).value_counts().rename("cases").reset_index()


def emptied(table, rng):
    return table.mask(rng.random(table.shape) < 0.1)


def emptied_by_outcome(table, rng):
    return table.assign(a=table["a"].mask(rng.random(len(table)) < np.where(table["y"] > table["x"], 0.5, 0.1)))


def total(z):
    return sum(z.values()) - len(z)


LABELS = {
    "one label": Design(labels("a", 2), lambda a: 2.4 * a - 1.2, lambda x, a: 0.6 * x - 2 * a + 0.8),
    "a label of 12 states": Design(labels("a", 12), lambda a: (a - 5.5) / 3, lambda x, a: x - a / 3 + 2.5),
    "a rare outcome": Design(labels("ab", 3), lambda **z: 0.7 * total(z), lambda x, **z: x + 0.6 * total(z) - 3.5),
    "four labels": Design(labels("abcd", 3), lambda **z: 0.6 * total(z), lambda x, **z: x - 0.6 * total(z) + 0.7),
    "labels that interact": Design(
        labels("abc", 3),
        lambda a, b, c: 1.5 * (a == b) + 0.5 * c - 1,
        lambda x, a, b, c: x * (0.2 + 0.6 * c) - 1.5 * (a == b) + 0.3,
    ),
    "labels with empty cells": Design(
        labels("ab", 3), lambda **z: 0.8 * total(z), lambda x, **z: x - 0.8 * total(z), spoil=emptied
    ),
}
LINEAR = Design(normal("a"), lambda a: 1.2 * a, lambda x, a: 0.7 * x - 1.5 * a)
MEASUREMENTS = {
    "linear": LINEAR,
    "linear, measured outcome": Design(normal("a"), lambda a: 1.5 * a, lambda x, a: x + 2 * a, True),
    "threshold": Design(normal("a"), lambda a: 2.4 * (a > 0.4) - 1.2, lambda x, a: 0.5 * x + 2 * (a > 0.4), True),
    "U-shaped": Design(normal("a"), lambda a: 1.5 * abs(a) - 1.2, lambda x, a: 0.6 * x + 0.8 * a**2 - 1),
    "skewed": Design(
        lambda n, rng: {"a": rng.lognormal(size=n)}, lambda a: np.log(a), lambda x, a: x + 2 * np.sqrt(a), True
    ),
    "interacting": Design(normal("a"), lambda a: a, lambda x, a: x * (1 + a + np.sin(2 * a)) + a, True),
    "three measurements": Design(
        normal("abc"),
        lambda a, b, c: 0.6 * a - 0.5 * b + np.tanh(c) + 0.3 * a * b,
        lambda x, a, b, c: 0.7 * x + a - 0.6 * b + 0.6 * abs(c) + 0.4 * a * b - 0.7,
    ),
    "a label and a measurement": Design(
        mixed, lambda a, b: 0.8 * a + (b == 1) - 0.4, lambda x, a, b: x - a * (1 + b) / 2 - (b == 1)
    ),
    "weights": LINEAR._replace(spoil=counted),
    "empty cells": LINEAR._replace(spoil=emptied),
    "cells emptied by the outcome": LINEAR._replace(spoil=emptied_by_outcome),
    "a dose": Design(
        normal("a"), lambda a: 0.7 * a, lambda x, a: np.tanh(x) + 0.3 * x * a + a + abs(a), True, (1, -0.5)
    ),
    "a dose, with two confounders": Design(
        normal("ab"), lambda a, b: 0.5 * a + 0.5 * abs(b), lambda x, a, b: 0.6 * x - a - 0.5 * b**2, False, (1, 0)
    ),
}
