"""Drawing a fitted network's CPDs from their posterior, or refusing where the draws would mislead."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import NotApplicable, TooLarge, counted, listing, shown
from suite.core.posterior import Posterior
from suite.core.progress import tracked
from suite.graphs.intervals.augmentation import CHAINS, Chains
from suite.graphs.intervals.dirichlet import log_table
from suite.graphs.learning.records import Block
from suite.graphs.model.fitted import Fitted
from suite.prob.factor import MAX_ENTRIES

FEWEST_DRAWS, MOST_DRAWS = 100, 1_000_000
FEWEST_CHAINED = 1000
BURN_IN, MOST_THINNING = 200, 32
MOST_WORK = 10**10  # Cells visited. A longer run is tried only below this.
R_HAT, EFFECTIVE = 1.02, 400
MOST_DIAGNOSED = 64
Logs = Mapping[int, Array]


@dataclass(frozen=True, eq=False)
class Drawn:
    """The ``logs`` of some CPDs, by position, and the ``answers`` that they give. The draws are on the last axis."""

    logs: Logs
    answers: Array
    check: Check
    chains: int = 1

    @property
    def count(self) -> int:
        return int(self.answers.shape[-1])


def draw(
    fitted: Fitted,
    factors: Sequence[int],
    named: Collection[int],
    answer: Callable[[Logs, int], Array],
    draws: int,
    rng: np.random.Generator,
) -> Drawn:
    """Draw the CPDs of ``factors``, for a question that names the states of the ``named`` variables.

    ``answer`` takes the logs and the number of draws. Where chains are needed, they run until its values have mixed.
    """
    draws, gaps = whole(draws, "draws", FEWEST_DRAWS, MOST_DRAWS), _kept_gaps(fitted)
    scope = sorted({variable for at in factors for variable in fitted.model.scopes[at]})
    chained = gaps is not None and bool((gaps.codes[scope] < 0).any())
    if chained:
        draws = CHAINS * math.ceil(max(draws, FEWEST_CHAINED) / CHAINS)
    if (entries := sum(fitted.model.tables[at].size for at in factors)) * draws > MAX_ENTRIES:
        raise TooLarge(
            f"{draws:,} draws of the {entries:,} CPD entries that matter here would pass the limit of {MAX_ENTRIES:,} "
            f"numbers (1 GB). At most {counted(MAX_ENTRIES // entries, 'draw')} would fit."
        )
    if gaps is not None and chained:
        _require_prior(fitted, range(len(fitted.model.cards)), fitted.experience.counts)
        return _augmented(fitted, Chains(fitted, gaps, rng), factors, named, answer, draws)
    # These CPDs' variables were seen in every row, so their expected counts are real ones.
    counts = fitted.expected
    _require_prior(fitted, factors, counts)
    logs = {at: log_table(fitted.experience.prior[at] + counts[at], draws, rng) for at in tracked(factors, "Drawing")}
    message = f"{draws:,} independent draws from the exact Dirichlet posterior."
    return Drawn(logs, answer(logs, draws), Check("draws", True, message))


def _kept_gaps(fitted: Fitted) -> Block | None:
    experience = fitted.experience
    gaps = Block(*experience.gaps) if experience.gaps else None
    kept = float((gaps.codes < 0).sum(axis=0) @ gaps.weights) if gaps else 0.0
    if not math.isclose(kept, experience.empty, rel_tol=1e-9):
        raise NotApplicable(
            "Intervals need the rows that had empty cells, and this fit didn't keep them: they were too many, or on "
            "Dask workers. Their expected counts would give intervals that are too narrow. Fit a sample in memory."
        )
    return gaps


def _require_prior(fitted: Fitted, factors: Sequence[int], counts: Sequence[Array]) -> None:
    bare = [
        fitted.model.variables[at] for at in factors if not fitted.experience.prior[at].any() and not counts[at].all()
    ]
    if bare:
        raise NotApplicable(
            f"The fit has no prior, and no complete row shows some entries of the CPD of {listing(bare, 5)}. Intervals "
            "would take those to be impossible. Fit again with prior='uniform' or 'bdeu'."
        )


def _augmented(
    fitted: Fitted,
    chains: Chains,
    factors: Sequence[int],
    named: Collection[int],
    answer: Callable[[Logs, int], Array],
    draws: int,
) -> Drawn:
    from suite.core import _arviz

    if nameless := sorted(chains.nameless.intersection(named)):
        raise NotApplicable(
            f"{shown(fitted.model.variables[nameless[0]])} was never observed, and the data fit equally well with its "
            "states swapped, so a question about them has no interval. Ask about observed variables, or fit with an "
            "expert's network as the prior, which tells the states apart."
        )
    thin = 1
    while True:
        logs = chains.run(factors, draws // CHAINS, thin, BURN_IN * thin)
        answers = answer(logs, draws)
        flat = answers.reshape(-1, draws)
        flat = flat[np.ptp(flat, axis=1) > 1e-10 * np.abs(flat).max(axis=1)]  # Rounding error has no need to mix.
        widest = flat[np.argsort(-flat.std(axis=1), kind="stable")[:MOST_DIAGNOSED]]
        r_hat, size = (
            _arviz.convergence(Posterior.from_draws({"x": widest.T}, {"n": range(len(widest))}, chains=CHAINS))
            if len(widest)
            else (1.0, draws)
        )
        found = f"R-hat is {r_hat:.3f} and the effective sample size {size:,.0f}"
        if r_hat <= R_HAT and size >= EFFECTIVE:
            message = f"{draws:,} draws from {CHAINS} chains that also redraw the empty cells. {found}."
            return Drawn(logs, answers, Check("draws", True, message), CHAINS)
        if thin >= MOST_THINNING or 2 * thin * draws * chains.completions.cells > MOST_WORK:
            raise NotApplicable(
                f"The chains that redraw the empty cells didn't mix in {thin * draws:,} sweeps: {found}, where at most "
                f"{R_HAT} and at least {EFFECTIVE} are needed. The data say little about this question. Raise draws, "
                "add complete rows, or use a stronger prior."
            )
        thin *= 2
