"""Posterior sampling: Thompson sampling for MDPs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from suite.mdp.backups import Bellman, action_values
from suite.mdp.planning import discounted
from suite.rl.rules.agent import LEARNING, STEPS, TIME, Agent, Step
from suite.rl.rules.models import ACTION, COUNT, PAID, STATE, TARGET, Counts, record

PRIOR_TARGETS = 3  # The prior's one step is spread over this many random states, which keeps a drawn model sparse.


@dataclass
class Sampler:
    """It acts best for a drawn model, which it draws again every ``period`` steps of an episode."""

    agent: Agent
    counts: Counts
    period: int
    scale: float
    discount: float
    drawn_at: int = -2

    def act(self, state: int) -> tuple[int, float]:
        clock = self.agent.clock
        if clock[TIME] % self.period == 0 and self.drawn_at < clock[STEPS] - 1:
            self.drawn_at = int(clock[STEPS])
            self.solve(np.random.default_rng([self.agent.streams[LEARNING], np.uint64(clock[STEPS])]))
        return self.agent.act(state)[0], np.nan

    def observe(self, step: Step) -> None:
        record(self.counts, step.state, step.action, -1 if step.terminated else step.next_state, 1.0, step.reward)

    def _replace(self, counts: Counts) -> Sampler:
        return replace(self, counts=counts)

    def solve(self, rng: np.random.Generator | None) -> None:
        """Set the action values to those of a drawn model or, with no generator, of the counts."""
        legal, links = self.agent.legal, self.counts.links[: self.counts.used[0]]
        kept = np.flatnonzero(legal[links[:, STATE], links[:, ACTION]])
        links, totals, size, tried = links[kept], self.counts.totals[kept], legal.sum(), self.counts.tried[legal]
        pair = (legal.cumsum() - 1)[links[:, STATE] * legal.shape[1] + links[:, ACTION]]
        target, weight = links[:, TARGET], totals[:, COUNT]
        rewards = np.bincount(pair, totals[:, PAID], size) / np.maximum(tried + (rng is not None), 1)
        if rng is not None:
            scale = max(self.scale, np.abs(totals[:, PAID] / weight).max(initial=0))
            rewards += scale * rng.standard_normal(size) / np.sqrt(tried + 1)
            pair = np.append(pair, np.repeat(np.arange(size), PRIOR_TARGETS))
            target = np.append(target, rng.integers(len(legal), size=size * PRIOR_TARGETS))
            weight = rng.standard_gamma(np.append(weight, np.full(size * PRIOR_TARGETS, 1 / PRIOR_TARGETS))) + 1e-300
        order, going = np.argsort(pair, kind="stable"), weight / np.bincount(pair, weight)[pair] * (target >= 0)
        firsts = np.append(0, legal.sum(axis=1).cumsum()), np.searchsorted(pair[order], np.arange(size + 1))
        leaving = (1 - np.bincount(pair, going, size)).clip(1e-300)
        bellman = Bellman.of(*firsts, target[order].clip(0), going[order], rewards, leaving, self.discount)
        tol = (1e-8 if rng is None else 1e-2) * self.scale
        found = discounted.solve(bellman, "modified-policy-iteration", tol, 1000)
        self.agent.q.weights[legal] = action_values(bellman, found.values)
