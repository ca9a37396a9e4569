"""How long to sample for, and whether the draws can be trusted."""

from __future__ import annotations

import numpy as np

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import TooLarge
from suite.core.progress import progress
from suite.em.models.components import Components
from suite.em.uncertainty import normal
from suite.em.uncertainty.conditionals import TUNING
from suite.em.uncertainty.convergence import convergence
from suite.em.uncertainty.evidence import Evidence
from suite.em.uncertainty.gibbs import CHAINS, Sampler, work_of

LEAST_LENGTH = 250
WANTED = 0.4  # The effective size, as a share of the draws, at which sampling stops.
MOST_THINNING = 32
BUDGET, MOST_WORK = 1.2e10, 2e11  # Operations are counted, and not timed, so that a seed repeats its draws.
MAX_R_HAT, MIN_EFFECTIVE = 1.05, 100


def sample(
    model: Components, evidence: Evidence, draws: int, stream: np.random.Generator
) -> tuple[dict[str, Array], Check]:
    """So many draws, chain after chain. The chains double in length until they have mixed or the budget is spent."""
    length, work = max(-(-draws // CHAINS), LEAST_LENGTH), work_of(model, evidence)
    if work * LEAST_LENGTH > MOST_WORK:
        raise TooLarge("the model is too large to sample in a minute or so. Lower k, or use fewer columns.")
    sampler, thinning, old, method = Sampler(model, evidence, stream), 1, 2 * length // 5, "Gibbs sampling"
    with progress("Drawing the posterior") as advance:
        sampler.run(TUNING, 1, advance)
        found = sampler.run(length, 1, advance)
        while (mixing := convergence(found.values()))[1] < WANTED * CHAINS * length:
            spent = thinning == MOST_THINNING or 2.4 * thinning * LEAST_LENGTH * work > BUDGET
            # Slow mixing means overlap, which a sample of the rows shows too roughly.
            slow = not evidence.whole and thinning == 1
            if (slow or (spent and not _mixed(*mixing))) and (better := _approximated(model, evidence, found, stream)):
                found, mixing, method = better, convergence(better.values()), "a normal approximation"
                break
            if spent:
                break
            thinning *= 2  # The earliest fifth of the draws goes, as further warm-up.
            more = sampler.run(length - old, thinning, advance)
            found = {name: np.hstack([x[:, length + 1 - 2 * old :: 2], more[name]]) for name, x in found.items()}
    text = (
        f"The posterior has {draws:,} draws, by {method}. R-hat is at most {mixing[0]:.2f} (limit {MAX_R_HAT}), and "
        f"the effective sample size is at least {min(mixing[1], draws):,.0f} (floor {MIN_EFFECTIVE})."
    )
    advice = f" So the intervals are rough. The {model.noun}s may overlap too much: lower k, or ask for more draws."
    check = Check("posterior", _mixed(*mixing), text + advice * (not _mixed(*mixing)))
    which = np.linspace(0, CHAINS * length, draws, endpoint=False).astype(int)
    return {name: x[which] for name, x in _pooled(found).items()}, check


def _mixed(r_hat: float, effective: float) -> bool:
    return r_hat <= MAX_R_HAT and effective >= MIN_EFFECTIVE


def _pooled(chains: dict[str, Array]) -> dict[str, Array]:
    return {name: x.reshape(-1, *x.shape[2:]) for name, x in chains.items()}


def _approximated(
    model: Components, evidence: Evidence, chains: dict[str, Array], stream: np.random.Generator
) -> dict[str, Array]:
    """Draws in place of the chains', or none if what they take over from the chains has not mixed."""
    arrays = normal.approximate(model, evidence, _pooled(chains), stream) or {}
    found = {name: x.reshape(chains[name].shape) for name, x in arrays.items()}
    return found if _mixed(*convergence(found.values())) else {}
