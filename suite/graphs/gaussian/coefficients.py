"""The coefficients' intervals and draws, and the effects that follow from them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from suite.core.arguments import tails
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, listing
from suite.graphs.gaussian.model import CoefficientPosterior, Equations
from suite.prob.factor import refuse_large

INTERCEPT, SD = "(intercept)", "(sd)"


def tabulated(
    model: Equations, posterior: CoefficientPosterior | None, variables: Sequence[int], level: float
) -> pd.DataFrame:
    """A row for each term of these variables, with its interval if there is a posterior."""
    ends, names, figures = np.array(tails(level)), [], []
    for at in variables:
        variable = model.graph.variables[at]
        names += [(variable, term) for term in (INTERCEPT, *model.parents[variable], SD)]
        estimates = np.append(model.coefficients[at], model.sds[at])[:, None]
        figures.append(np.hstack([estimates, _intervals(model, posterior, at, ends)]) if posterior else estimates)
    numbers = pd.DataFrame(np.vstack(figures), columns=["estimate", "low", "high"][: 3 if posterior else 1])
    return pd.DataFrame(names, columns=["variable", "term"], dtype=object).join(numbers)


def _intervals(model: Equations, posterior: CoefficientPosterior, at: int, ends: Array) -> Array:
    if not (freedom := posterior.freedom[at]):
        return np.array([*[[-np.inf, np.inf]] * len(model.coefficients[at]), [0, np.inf]])
    shift = _uncentring(model, posterior, at)
    errors = np.sqrt((shift @ posterior.scales[at] @ shift.T).diagonal())
    spread = model.sds[at] * np.sqrt(freedom / scipy.special.chdtri(freedom, ends))
    return np.vstack([model.coefficients[at][:, None] + np.outer(errors, scipy.special.stdtrit(freedom, ends)), spread])


def _uncentring(model: Equations, posterior: CoefficientPosterior, at: int) -> Array:
    shift = np.eye(len(model.coefficients[at]))
    shift[0, 1:] = -posterior.centre[model.sources[at]]
    return shift


def _drawn(
    model: Equations, posterior: CoefficientPosterior, variables: Sequence[int], draws: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """For each of these variables, the draws of its coefficients (a row for each) and of its sd."""
    if vague := [at for at in variables if not posterior.freedom[at]]:
        raise NotApplicable(
            f"Too few rows have {listing(model.graph.names(vague))} together with all the parents, so the coefficients "
            "have no posterior."
        )
    if posterior.joint is None:
        errors = (_normal(posterior.scales[at], draws, rng) for at in variables)
    else:
        starts = np.cumsum([0, *map(len, model.coefficients)])
        terms = [term for at in variables for term in range(starts[at], starts[at + 1])]
        refuse_large([len(terms), draws], "Drawing the coefficients", "Ask for fewer draws.")
        joint = _normal(posterior.joint[np.ix_(terms, terms)], draws, rng)
        errors = (x for x in np.split(joint, np.cumsum(np.diff(starts)[list(variables)])[:-1]))
    for at, error in zip(variables, errors, strict=False):
        ratios = np.sqrt(posterior.freedom[at] / rng.chisquare(posterior.freedom[at], draws))
        yield (
            model.coefficients[at][:, None] + _uncentring(model, posterior, at) @ error * ratios,
            model.sds[at] * ratios,
        )


def _normal(covariance: Array, draws: int, rng: np.random.Generator) -> Array:
    return np.asarray(np.linalg.cholesky(covariance) @ rng.standard_normal((len(covariance), draws)))


def drawn_model(model: Equations, posterior: CoefficientPosterior | None, rng: np.random.Generator) -> Equations:
    """One draw of the equations, or the equations themselves if they weren't fitted."""
    if posterior is None:
        return model
    coefficients, sds = zip(*_drawn(model, posterior, range(len(model.sds)), 1, rng), strict=True)
    return replace(model, coefficients=[x[:, 0] for x in coefficients], sds=np.concatenate(sds))


def unit_effects(
    model: Equations, posterior: CoefficientPosterior, cause: int, outcome: int, draws: int, rng: np.random.Generator
) -> Array:
    """Draws of what one more unit of the cause adds to the outcome: the sum over paths of the slopes' products."""
    above, reached = set(model.graph.relevant([outcome])), [cause]
    for at in model.order:
        reached += [at] * bool(at in above and np.isin(model.sources[at], reached).any())
    refuse_large([len(reached), draws], "Drawing the effect", "Ask for fewer draws.")
    effects = {cause: np.ones(draws)}
    for at, (coefficients, _) in zip(reached[1:], _drawn(model, posterior, reached[1:], draws, rng), strict=True):
        slopes = zip(model.sources[at].tolist(), coefficients[1:], strict=True)
        effects[at] = np.sum([slope * effects[parent] for parent, slope in slopes if parent in effects], axis=0)
    return effects.get(outcome, np.zeros(draws))
