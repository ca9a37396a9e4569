"""Drawing a whole MDP from a log.

Each pair's outcomes have a Dirichlet posterior: its logged outcomes, and half a step drawn from anything that followed
its state. A state that the log never leaves ends the episode, with a return anywhere in the logged range.
"""

import numpy as np

from suite.mdp.building import Outcomes, assemble
from suite.mdp.episodes import Episodes
from suite.mdp.model import Model
from suite.mdp.offline.counts import pair_codes
from suite.mdp.offline.splitting import start_weights
from suite.mdp.offline.valuation import return_range

PRIOR_STEPS = 0.5


def drawn_model(log: Episodes, discount: float, from_any_step: bool, rng: np.random.Generator) -> Model:
    """One model, in which a state has only its logged actions."""
    codes, (low, high) = pair_codes(log), return_range(log, discount)
    rows = np.column_stack([codes, log.next_state, log.reward, log.terminated])
    _, distinct, counts = np.unique(rows, axis=0, return_index=True, return_counts=True)
    pairs, by_state = np.unique(codes), np.argsort(log.state, kind="stable")
    first, owners = np.searchsorted(log.state[by_state], np.arange(len(log.states) + 1)), pairs // len(log.actions)
    pair = np.append(codes[distinct], pairs)
    order = np.argsort(pair, kind="stable")
    pair, step = pair[order], np.append(distinct, by_state[rng.integers(first[owners], first[owners + 1])])[order]
    weights = rng.standard_gamma(np.append(counts, np.full(len(pairs), PRIOR_STEPS))[order]) + 1e-300
    group, target, ends = np.searchsorted(pairs, pair), log.next_state[step], log.terminated[step]
    lost = (np.diff(first) == 0)[target] & ~ends
    reward = log.reward[step] + lost * discount * (low + rng.beta(0.5, 0.5) * (high - low))
    starts = start_weights(log.terminated | log.truncated, from_any_step) > 0
    start = rng.standard_gamma(np.bincount(log.state, starts, len(log.states)))
    outcomes = Outcomes(pair, target, weights / np.bincount(group, weights)[group], reward, ends | lost)
    return assemble(log.states, log.actions, discount, outcomes, start / start.sum())
