"""A learned policy beside a random one, and beside any that the user names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from suite import mdp
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import NotApplicable, SuiteError, shown
from suite.core.intervals import student_margin
from suite.mdp.policy import PolicyLike
from suite.rl.source import Source
from suite.rl.spaces import Task
from suite.rl.trials import Visits, mean_and_margin, played, tried

Baselines: TypeAlias = Mapping[str, PolicyLike] | Literal[False] | None
LEARNED, RANDOM = "learned", "random"
FEWEST, USUAL, MOST = 3, 100, 1000  # Episodes.
FEWEST_STEPS = 2000
PLAIN_GAP = 5  # Standard errors, at which no more episodes are needed.


def checked(baselines: Baselines) -> Mapping[str, PolicyLike]:
    if baselines is None or baselines is False:
        return {}
    if not isinstance(baselines, Mapping) or {LEARNED, RANDOM} & set(baselines):
        raise SuiteError(
            f"baselines is a dict of policies by names other than {LEARNED} and {RANDOM}, not {shown(baselines)}."
        )
    return baselines


def named_trials(named: Mapping[str, PolicyLike], source: Source, seed: int) -> dict[str, Array]:
    """Each policy's returns or, in a model, its one exact value."""
    if named and source.log is not None:
        raise NotApplicable("A log can't show how good a baseline is. Use mdp.from_log(...).value_of(policy).")
    found, limit = {}, source.task.limit
    for name, policy in named.items():
        try:
            if source.copies is not None:
                found[str(name)] = tried(policy, source.copies, USUAL, limit, source.mask, _stream(seed)).returns
            elif source.model is not None:
                found[str(name)] = np.array([exact_value(source.model, policy, limit)])
        except SuiteError as error:
            raise SuiteError(f"In the baseline {shown(name)}: {error}") from error
    return found


def _stream(seed: int) -> np.random.Generator:
    """Every policy meets the same starts, and none that training met."""
    return np.random.default_rng([seed, 3])


def exact_value(model: mdp.MDP, policy: PolicyLike, limit: int) -> float:
    """From the start, or from any state if there is none. A policy that may never end is given ``limit`` steps."""
    if model.start is None:
        model = model.with_start(~model.is_terminal / (~model.is_terminal).sum())
    try:
        return mdp.evaluate(model, policy).start_value
    except NotApplicable:
        return mdp.evaluate(model, policy, horizon=limit).start_value


def against_random(
    policy: mdp.Policy,
    source: Source,
    task: Task,
    known: Array | None,
    steps: int,
    fewest: int,
    seed: int,
    visits: Visits,
) -> dict[str, Array]:
    """Returns of both, until the gap is plain or a twentieth of the training's ``steps`` is spent.

    ``known`` has the policy's returns, if it has been tried already.
    """
    assert source.copies is not None
    env, left = source.copies.envs[0], max(steps // 20, FEWEST_STEPS)
    streams: dict[str, Iterator[tuple[float, int, bool]]] = {
        name: played(x, env, task, source.mask, _stream(seed), visits.watch)
        for name, x in ((LEARNED, policy), (RANDOM, None))
        if name == RANDOM or known is None
    }
    found, batch = {LEARNED: [] if known is None else known.tolist(), RANDOM: list[float]()}, fewest
    while batch:
        for name, stream in streams.items():
            for total, length, _ in islice(stream, batch):
                found[name].append(total)
                left -= length
        gap, error = _gap(np.array(found[LEARNED]), np.array(found[RANDOM]))
        count = len(found[RANDOM])
        plain = count > FEWEST + 1 and abs(gap) > PLAIN_GAP * error
        batch = 0 if plain or left <= 0 else min(1 + count // 5, MOST - count)
    return {name: np.array(returns) for name, returns in found.items()}


def _gap(ours: Array, theirs: Array) -> tuple[float, float]:
    """The difference of the means, and its standard error."""
    variance = sum(x.var(ddof=1) / len(x) for x in (ours, theirs) if len(x) > 1)
    return float(ours.mean() - theirs.mean()), float(np.sqrt(variance))


def baseline_table(trials: Mapping[str, Array], exact: bool) -> pd.DataFrame:
    names = sorted(trials, key=lambda name: (name != LEARNED, name != RANDOM))
    means, margins = np.array([mean_and_margin(trials[name]) for name in names]).reshape(-1, 2).T
    table = pd.DataFrame({"policy": names, "value": means})
    counts = [len(trials[name]) for name in names]
    return table if exact else table.assign(low=means - margins, high=means + margins, episodes=counts)


def random_check(ours: Array, theirs: Array, sign: float, subject: str = "The policy") -> Check:
    """``sign`` is -1 where less is better. A single figure is exact."""
    gap, error = _gap(sign * ours, sign * theirs)
    # One-sided, at 95%.
    needed = student_margin(error, min(len(x) for x in (ours, theirs) if len(x) > 1), 0.9) if error else 0
    figures = f"{number(ours.mean())} against {number(theirs.mean())}"
    if len(theirs) > 1:
        figures += f" over {len(theirs):,} episodes at random"
    if gap > max(needed, 1e-9 * abs(theirs.mean())):
        return Check("baseline", True, f"{subject} does better than acting at random: {figures}.")
    verdict = "not clearly" if error and gap > 0 else "no"
    return Check("baseline", False, f"{subject} is {verdict} better than acting at random: {figures}.")
