"""Squared extrapolation (SQUAREM): a guess at where slow EM steps are heading."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from suite.core.arrays import Array
from suite.core.saving import State
from suite.em.families.discrete import Poisson
from suite.em.families.gaussian import Gaussian
from suite.em.models.components import Family, Model

SHARES = ("weights", "initial", "transitions", "probabilities")
PARAMETERS = (*SHARES, "rates", "means", "covariances", "coefficients")


def leap(models: Sequence[Model], limit: float) -> tuple[Model, float]:
    """A model beyond three successive ones, and its reach, from 1 (the third itself) to ``limit``."""
    last, own = models[2], _paths(models)
    families = [(same[2], _paths(same)) for same in zip(*(model.families for model in models), strict=True)]
    slopes = _paths([model.logit for model in models]) if last.logit else {}
    standard = [
        *own.values(),
        *slopes.values(),
        *(x / _unit(family, name) for family, paths in families for name, x in paths.items()),
    ]
    speed, bend = (sum(float((np.diff(x, order, axis=0)[0] ** 2).sum()) for x in standard) for order in (1, 2))
    reach = float(np.clip((speed / bend) ** 0.5 if bend else limit, 1, limit))

    def moved(paths: Mapping[str, Array]) -> State:
        return {name: _beyond(path, reach, name) for name, path in paths.items()}

    parts = tuple(replace(x, **moved(paths)) for x, paths in families)
    return replace(last, families=parts, logit=last.logit and replace(last.logit, **moved(slopes)), **moved(own)), reach


def _paths(same: Sequence[object]) -> dict[str, Array]:
    return {name: np.array([getattr(x, name) for x in same]) for name in PARAMETERS if name in vars(same[0])}


def _unit(family: Family, name: str) -> Array | float:
    if isinstance(family, Gaussian):
        return family.deviations if name == "means" else family.deviations[:, :, None] * family.deviations[:, None, :]
    return np.sqrt(family.rates) if isinstance(family, Poisson) else 1.0


def _beyond(path: Array, reach: float, name: str) -> Array:
    first, second, third = path
    value = first + 2 * reach * (second - first) + reach**2 * (third - 2 * second + first)
    if name == "covariances":
        positive = np.diagonal(value, axis1=1, axis2=2).min(axis=1) > 0
        value = np.where(positive[:, None, None], value, third)
    elif name not in ("means", "coefficients"):
        value = np.maximum(value, third / 10)
    return np.asarray(value / value.sum(axis=-1, keepdims=True) if name in SHARES else value)
