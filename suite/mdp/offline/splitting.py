"""Setting a part of a log aside, and cutting a long run into stretches so that it can be done."""

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import NotApplicable, counted

FEWEST_EPISODES = 20
FEWEST_RUN_STEPS = 400


def require_ends(terminated: Array, discount: float) -> None:
    if discount == 1 and not terminated.any():
        raise NotApplicable(
            "No episode in the log terminates, so with a discount of 1 there is no value. Use a discount below 1."
        )


def split(
    terminated: Array, truncated: Array, discount: float, holdout: float, rng: np.random.Generator
) -> tuple[Array, Array, bool]:
    """Where the record is cut, whether each episode or stretch is held out, and whether values start from any step.

    A few long episodes have too few starts to value a policy from, so every step of theirs counts as one.
    """
    require_ends(terminated, discount)
    episodes, steps = int((terminated | truncated).sum()), len(terminated)
    if from_any_step := episodes < FEWEST_EPISODES:
        if steps < FEWEST_RUN_STEPS or discount == 1:
            raise NotApplicable(
                f"The log has {counted(episodes, 'episode')} of {counted(steps, 'step')} in all, and needs "
                f"{FEWEST_EPISODES} episodes, or else {FEWEST_RUN_STEPS} steps and a discount below 1."
            )
        length = int(np.sqrt(steps) / 2)
        truncated = truncated | (np.arange(1, steps + 1) % length == 0) & ~terminated
        episodes = int((terminated | truncated).sum())
    return truncated, rng.permutation(episodes) < np.clip(round(holdout * episodes), 2, episodes - 2), from_any_step


def episode_of(ends: Array) -> Array:
    """Each step's episode, given which steps are the last of theirs."""
    return np.asarray(np.cumsum(ends) - ends)


def start_weights(ends: Array, from_any_step: bool) -> Array:
    """Each step's share of the start."""
    starts = np.ones(len(ends)) if from_any_step else np.append(True, ends[:-1])
    return np.asarray(starts / starts.sum())
