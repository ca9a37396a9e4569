"""Asking a log about a policy, and checking that it can answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from suite.bandits import inputs
from suite.bandits.evaluation import adaptive, estimators, logs, policies
from suite.bandits.evaluation.logs import ByRow, Logged, Reading
from suite.bandits.evaluation.result import Evaluation
from suite.bandits.ledger.records import stream
from suite.bandits.live import Bandit
from suite.bandits.strategies.base import Strategy
from suite.bandits.strategies.contextual import with_categories
from suite.core.addresses import is_address
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import NotApplicable, SuiteError, counted
from suite.core.files import Sheet, file_of, is_database, is_path
from suite.core.names import as_list
from suite.core.random import Seed, seed_of
from suite.prob.montecarlo.tails import check_tail
from suite.prob.weights import FEWEST_EFFECTIVE, WeightedMean, weighted_mean

if TYPE_CHECKING:
    from suite.data import TableLike

LARGEST_SHARE = 0.02  # Of all the weight. While no row has more, a heavy tail does no harm.


def evaluate(
    table: TableLike | Bandit,
    policy: policies.Policy | Strategy = "uniform",
    *,
    versus: policies.Policy | None = None,
    arm: str = "arm",
    reward: str = "reward",
    propensity: str = "propensity",
    features: Sequence[str] = (),
    eligible: str | None = None,
    name: str | None = None,
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> Evaluation:
    """Estimate from a log what another policy would have earned per choice.

    Args:
        table: A log in time order, as a file's path or a frame, or else a bandit, or its store's path or address.
        policy: 'uniform', an arm, or a dict of arms and probabilities. One that varies is an arm for each row, a
            DataFrame with a column of probabilities per arm, or a function from the table of ``features`` to either. A
            strategy is replayed, learning as it goes.
        versus: Another fixed policy, for the paired ``difference`` between the two.
        arm: The column of chosen arms.
        reward: The column of rewards. Rows with none are left out.
        propensity: The column of the chance that the logged arm had.
        features: Columns of numbers or labels, for the policy and for the doubly robust estimate's regression.
        eligible: The column that lists the arms which each row allowed. A bandit's own log needs no telling.
        name: Which of a store's bandits to judge from.
        rng: A seed or a generator, for the replay.
        encoding: A text file's encoding, if it isn't UTF-8 or UTF-16.
        sheet: A workbook's sheet, by name or position.

    Returns:
        The estimates, with checks of whether the log supports them.

    Raises:
        SuiteError: If a propensity is not in (0, 1], there are under two rewards, or the policy is malformed or names
            an arm that was never played.
        NotApplicable: If too few rows agree with a policy, or ``versus`` is used with a strategy.
        TooLarge: If there are over 200 features, or a varying policy has over 200 million rows times arms.

    Examples:
        >>> import pandas as pd
        >>> from suite import bandits
        >>> log = pd.DataFrame({"arm": ["a", "b"] * 200, "reward": [0, 1, 0, 0] * 100, "propensity": 0.5})
        >>> round(bandits.evaluate(log, "b", rng=0).value, 1)
        0.5
    """
    source, seed, names, known = file_of(table, encoding, sheet), seed_of(rng), as_list(features), None
    if is_path(source) and (is_address(table) or is_database(source)):
        with Bandit.open(source, name=name) as live:
            named = partial(evaluate, arm=arm, reward=reward, propensity=propensity, eligible=eligible)
            return named(live, policy, versus=versus, features=names, rng=seed)
    if name is not None:
        raise SuiteError("name= picks one of a store's bandits, but this log is not a store.")
    own = source if isinstance(source, Bandit) else None
    if isinstance(source, Bandit):
        source, known = source.log(), source.strategy._coding
        if not len(source):
            raise SuiteError("This bandit has made no choices yet, so it has no log to judge from.")
        names = names or list(known.names)
    read = partial(logs.read, source, arm, reward, propensity, eligible, own)
    if not isinstance(policy, Strategy) and not isinstance(versus, Strategy):
        reading = read(logs.coding_for(source, names, known))
        return _fixed(reading, [policy] if versus is None else [policy, versus], seed)
    if versus is not None or not isinstance(policy, Strategy):
        raise NotApplicable(
            "versus= compares two fixed policies row by row, but a strategy learns as it is replayed. Evaluate it "
            "alone, or compare strategies with simulate."
        )
    rule = with_categories(policy.suited("real", names), source)
    coding = rule._coding if rule.context_names else logs.coding_for(source, names, known)
    reading = read(coding)
    log = reading.log.only(reading.order)
    rule = rule if rule.context_names else policy.suited(inputs.kind_of(log.reward))
    inputs.require_rewards(reading.columns, reward, rule.reward_kind)
    if len(earned := estimators.replay(log, rule, reading.arms, stream(seed))) < 2:
        raise _too_few(repr(policy))
    # A strategy may choose any eligible arm, so the log must have been able to.
    choices = log.arms if log.eligible is None else log.eligible.table.sum(axis=1)[log.eligible.places]
    checks = [*reading.checks, _enough(len(earned), len(log.arm)), _overlap(1 / (choices * log.propensity))]
    return _result(repr(policy), {"replay": weighted_mean(earned)}, log, checks, seed)


def _fixed(reading: Reading, given: list[policies.Policy], seed: int) -> Evaluation:
    whole, checks = reading.log, list(reading.checks)
    words, chances = zip(
        *(policies.within(x, reading.arms, reading.features, whole.eligible) for x in given), strict=True
    )
    if len(words) == 2 and words[0] == words[1]:
        words = words[0].replace("given", "first"), words[1].replace("given", "second")
    kept = reading.order[np.all([x.table.any(axis=1)[x.places[reading.order]] for x in chances], axis=0)]
    if barred := len(reading.order) - len(kept):
        who = "the policy" if len(given) == 1 else "one of the policies"
        message = f"{counted(barred, 'row')} left out, of {len(reading.order):,}, where {who} had no eligible arm."
        checks.append(Check("eligible", False, f"{message} The estimates are for the other occasions."))
    log, policy = whole.only(kept), [x.only(kept) for x in chances]
    weights, binary = [x.of(log.arm) / log.propensity for x in policy], inputs.kind_of(log.reward) == "binary"
    for text, weight in zip(words, weights, strict=True):
        if len(weight) < 2 or not weight.any():
            raise _too_few(text)
    gap, rows = _difference(log, *policy, binary=binary) if len(given) == 2 else (None, None)
    found = [adaptive.estimate(log, x, binary, rows) for x in policy]
    for text, weight, own in zip(words, weights, found, strict=True):
        lead = f"{text[0].upper()}{text[1:]}: " * (len(given) == 2)
        more = _enough(own.mean.effective_size, len(weight)), _overlap(weight, own.rows), _tail(weight * own.rows)
        checks += [replace(check, message=lead + check.message) for check in more]
    estimates = estimators.of_weights(log, weights[0], stream(seed)) | {"doubly robust": found[0].mean}
    result = _result(words[0], estimates, log, checks, seed)
    return result if gap is None else replace(result, versus=words[1], versus_estimate=found[1].mean, gap=gap)


def _difference(log: Logged, policy: ByRow, other: ByRow, *, binary: bool) -> tuple[WeightedMean, Array | None]:
    """The estimate, with the effective size for Student's t, and how much each row counts in it."""
    first, second, places = policy.beside(other)
    contrast = ByRow(np.where(np.abs(first - second) > 1e-12, first - second, 0), places)
    if not contrast.table.any():
        return WeightedMean(0.0, 0.0, len(places)), None
    found = adaptive.estimate(log, contrast, binary)
    return found.mean._replace(effective_size=found.freedom + 1), found.rows


def _result(words: str, estimates: dict[str, WeightedMean], log: Logged, checks: list[Check], seed: int) -> Evaluation:
    binary = inputs.kind_of(log.reward) == "binary"
    return Evaluation(words, estimates, weighted_mean(log.reward), len(log.arm), binary, tuple(checks), seed)


def _too_few(words: str) -> NotApplicable:
    return NotApplicable(
        f"Too few of the log's rows agree with {words} to judge it. It needs a log that explores more."
    )


def _enough(size: float, rows: int) -> Check:
    message = f"The log's {rows:,} rows are worth {size:,.0f} of the policy's own (floor {FEWEST_EFFECTIVE})."
    return Check("effective size", size >= FEWEST_EFFECTIVE, message, invalidates=size < FEWEST_EFFECTIVE)


def _tail(weights: Array) -> Check:
    share = float(weights.max() / weights.sum())
    passed = share <= LARGEST_SHARE or check_tail(weights * len(weights), "weights").passed
    advice = (
        "" if passed else " The weights have a heavy tail, so a few rows can move the estimate. A floor prevents that."
    )
    return Check("tail of the weights", passed, f"The heaviest row has {share:.1%} of the weight.{advice}")


def _overlap(weights: Array, rows: Array | None = None) -> Check:
    """The weights average 1 if the propensities are right and the log could choose whatever the policy does."""
    mean = weighted_mean(weights, rows)
    # Rare, huge weights leave a sound log somewhat short of 1, so only a wide gap invalidates.
    gap = abs(mean.value - 1) if abs(mean.value - 1) > 4 * mean.standard_error else 0
    message = f"The importance weights average {number(mean.value)}, and should average 1."
    if gap > 0.01:
        message += " Either the propensities are wrong, or the log seldom or never made choices that the policy makes."
    return Check("overlap", gap <= 0.01, message, invalidates=gap > 0.2)
