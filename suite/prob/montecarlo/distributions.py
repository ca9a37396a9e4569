"""One face for SciPy's distributions, old and new, and for plain functions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, shown

Function: TypeAlias = Callable[[Array], ArrayLike]  # Of all the draws or, failing that, of one.
Sampler: TypeAlias = Callable[[int, np.random.Generator], ArrayLike]
MOST_NUMBERS = 10**8


@dataclass(frozen=True)
class UserDistribution:
    """``role`` names it in messages. ``discrete`` is None where that isn't known."""

    role: str
    sampler: Sampler | None
    density: Function | None
    discrete: bool | None = None

    @classmethod
    def of(cls, given: object, role: str) -> UserDistribution:
        """A lone function draws for a 'distribution', and is the log density of a 'target'."""
        if hasattr(given, "rvs") or (hasattr(given, "sample") and hasattr(given, "logpdf")):
            return cls._of_scipy(given, role)
        if isinstance(given, tuple) and len(given) == 2 and all(map(callable, given)):
            return cls(role, *given)
        if callable(given) and role != "proposal":
            return cls(role, None, given) if role == "target" else cls(role, given, None)
        other = {"target": "a function that gives the log density", "distribution": "a function draw(n, rng)"}
        raise SuiteError(
            f"The {role} must be a SciPy distribution, such as stats.norm(0, 1), or "
            f"{other.get(role, 'a pair of functions (draw(n, rng), log_density(x))')}, not {shown(given)}."
        )

    @classmethod
    def _of_scipy(cls, given: Any, role: str) -> UserDistribution:
        """SciPy's kinds of distribution share no base class."""
        if isinstance(given, type) or (callable(given) and getattr(given, "numargs", True)):
            raise SuiteError(f"Give the {role} its parameters, as in stats.gamma(2).")
        if hasattr(given, "support") and (np.ndim(low := given.support()[0]) or np.isnan(low)):
            raise SuiteError(
                f"The {role} needs one valid value for each parameter. For several dimensions, use a multivariate "
                "distribution, such as stats.multivariate_normal."
            )
        if hasattr(given, "rvs"):
            discrete = hasattr(given, "logpmf") and not hasattr(getattr(given, "dist", None), "logpdf")
            density = getattr(given, "logpmf" if discrete else "logpdf", None)
            return cls(role, lambda n, rng: given.rvs(size=n, random_state=rng), density, discrete)
        # SciPy's newer classes have both methods, and give a mass point an infinite density.
        discrete = bool(np.isposinf(given.logpdf(given.median())))
        return cls(role, lambda n, rng: given.sample(n, rng=rng), given.logpmf if discrete else given.logpdf, discrete)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """``n`` draws, along the first axis."""
        if n > 1000 and (width := self.draw(2, rng)[0].size) * n > MOST_NUMBERS:
            raise TooLarge(f"{n:,} draws of {width:,} numbers each exceed the limit of {MOST_NUMBERS:,} numbers.")
        assert self.sampler is not None
        values = np.array(self.sampler(n, rng))
        if values.shape[:1] != (n,) or values.dtype.kind not in "biuf":
            raise SuiteError(
                f"Asked for {n:,} draws, the {self.role} gave {values.dtype} values of shape {values.shape}. "
                "It must give numbers, with a row for each draw."
            )
        if not (good := np.isfinite(values)).all():
            raise SuiteError(f"The {self.role} drew {values[~good][0]}. Check its parameters.")
        values.setflags(write=False)
        return values

    def log_density(self, values: Array) -> Array:
        """Minus infinity where a value is impossible."""
        if self.density is None:
            raise SuiteError(f"The {self.role} has no logpdf or logpmf.")
        return evaluated(self.density, values, f"The {self.role}'s log density", logs=True)


def evaluated(function: Function, values: Array, what: str = "The function", logs: bool = False) -> Array:
    """One number for each draw, from a function of all the draws or, failing that, of one."""
    if not callable(function):
        raise SuiteError(f"Expected a function of a draw, such as lambda x: x**2, not {shown(function)}.")
    # With as many draws as dimensions, x[0] * x[1] would pass for an answer for each draw.
    batch = np.concatenate([values, values[:1]]) if values.shape[1:2] == values.shape[:1] else values
    with np.errstate(all="ignore"):
        try:
            found = np.asarray(function(batch))
        except (TypeError, ValueError, IndexError):
            found = np.empty(0)
        if found.shape not in ((len(batch),), (len(batch), 1)):
            found = np.array([function(value) for value in batch])
    if found.size != len(batch) or found.dtype.kind not in "biuf":
        raise SuiteError(f"{what} must give one real number for each draw, not {shown(found[0])}.")
    found = found.astype(float).ravel()[: len(values)]
    if (bad := ~(found < np.inf if logs else np.isfinite(found))).any():
        advice = "Where the density is 0, return -inf." if logs else "It must be finite."
        raise SuiteError(f"{what} is {found[bad][0]} at {shown(values[bad][0])}. {advice}")
    return found
