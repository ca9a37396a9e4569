"""The state that a bandit starts in: blank, from an experiment, or from a table of past rewards."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from suite.bandits import inputs, ordering, periods
from suite.bandits.ledger.records import State
from suite.bandits.strategies.base import Strategy
from suite.bandits.strategies.contextual import with_categories
from suite.bandits.strategies.thompson import Thompson
from suite.conjugate import Beta
from suite.core.errors import NotApplicable, SuiteError, shown
from suite.core.names import Label, fold, match
from suite.core.progress import tracked

if TYPE_CHECKING:
    from suite.data import TableLike

KEPT_CONTEXTS = 500  # Of a history. They stand for the contexts to come, until the log has its own.


def blank(arms: Iterable[Label], strategy: Strategy) -> State:
    """No rewards yet."""
    names = inputs.arm_names(arms)
    return State(names, strategy.start(1, len(names)), [0] * len(names), [0] * len(names))


def from_experiment(result: object, metric: str | None, strategy: Strategy) -> tuple[Strategy, State]:
    """Each arm's totals for one metric and, for a rate, the experiment's prior."""
    from suite.ab.result import ExperimentResult

    if not isinstance(result, ExperimentResult):
        raise SuiteError(f"Expected the result of ab.analyze or ab.from_counts, not a {type(result).__name__}.")
    if result.verdict.outcome == "invalid":
        raise SuiteError(f"An invalid experiment can't start a bandit. {result.verdict.text}")
    metrics = {found.name: found for found in result.metrics}
    chosen = result.metrics[0] if metric is None else metrics[match(metric, metrics, "metric")]
    if chosen.name in result.design.lower_is_better:
        raise NotApplicable(
            f"A bandit seeks high rewards, but lower is better for {shown(chosen.name)}. Analyse its opposite instead."
        )
    weighted = chosen.period_counts is not None and len(chosen.period_counts) > 1
    own_model = chosen.draws is not None and not chosen.model
    if own_model or chosen.informative or chosen.variance_saved or chosen.from_binary or weighted:
        raise NotApplicable(
            f"{shown(chosen.name)} is a ratio, is adjusted, is weighted by period or comes from your own model, so it "
            "isn't a record of rewards. Analyse the plain column, or use Bandit.from_history."
        )
    if chosen.is_binary and isinstance(strategy, Thompson) and strategy.prior is None:
        prior: Beta | str = "binary" if result.design.prior == Beta(1, 1) else result.design.prior
        strategy = Thompson(prior, discount=strategy.discount)
    strategy = strategy.suited("real")
    tallies = [chosen.arms[arm] for arm in result.design.arms]
    n, mean, squares = (np.array([getattr(x, name) for x in tallies], float) for name in ("n", "mean", "squares"))
    counts = chosen.pooled.low >= 0 and np.allclose(n * mean, (n * mean).round(), rtol=1e-12)
    if not {"binary": chosen.is_binary, "count": counts, "real": True}[strategy.reward_kind]:
        raise NotApplicable(f"For {strategy!r}, {shown(chosen.name)} must be {inputs.RULES[strategy.reward_kind]}.")
    arms, memory = inputs.arm_names(result.design.arms), strategy.start_from(n, mean, squares)
    return strategy, State(arms, memory, [0] * len(arms), [x.n for x in tallies], binary=bool(chosen.is_binary))


def from_history(
    table: TableLike, arm: str, reward: str, arms: Iterable[Label] | None, strategy: Strategy
) -> tuple[Strategy, State]:
    """The rows in order of time, as if each had just arrived. Those with no reward are left out."""
    strategy = with_categories(strategy, table)
    dated = [name for name in ordering.COLUMNS if name not in (fold(arm), fold(reward))]
    frame = strategy._coding.read(table, [arm, *dated], [reward], [reward, *dated], dated)
    names, codes, _ = inputs.arm_codes(frame, arm, arms)
    rewards, order = frame.numbers[reward].astype(float), ordering.in_time(frame)[0]
    if not len(known := order[~np.isnan(rewards[order])]):
        raise SuiteError(f"Column {shown(reward)} has no rewards to start from.")
    strategy = strategy.suited(inputs.kind_of(rewards[known]))
    inputs.require_rewards(frame, reward, strategy.reward_kind)
    state, contexts = blank(names, strategy), strategy._coding.rows(frame).terms
    if (
        stacked := ordering.by_reward(rewards[known])
    ) and contexts.size:  # A regression mustn't meet all the ones first.
        known = np.random.default_rng(0).permutation(known)
    for row in tracked(known.tolist(), "Reading the history"):
        state.learn(strategy, int(codes[row]), float(rewards[row]), contexts[row : row + 1] if contexts.size else None)
    state.past = None if stacked else periods.of_history(codes[known], rewards[known], contexts[known])
    state.past_contexts = contexts[known[:: math.ceil(len(known) / KEPT_CONTEXTS)]] if contexts.size else None
    return strategy, state
