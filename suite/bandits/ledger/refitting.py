"""Refitting a live bandit's model. No lock is held while NUTS runs."""

import warnings
from copy import deepcopy

from suite.bandits.ledger.base import Ledger
from suite.bandits.ledger.records import stream
from suite.core.errors import SuiteError
from suite.core.names import as_list


def refit(ledger: Ledger, seed: int) -> None:
    """Fit the rewards counted so far. An arm that is added meanwhile waits for the next fit."""
    with ledger.transaction(write=False):
        state = deepcopy(ledger.state)
    fit = ledger.strategy.refit(state.memory, 0, state.arms, stream(seed, sum(state.counted), 1))
    with ledger.transaction():
        for name, values in fit.items():
            ledger.state.memory[name][0, : len(values)] = values
        ledger.state.trouble = ""
        ledger.altered()


def refit_if_due(ledger: Ledger, seed: int) -> None:
    """Refit once a batch is complete. A failure is a warning, since the rewards themselves were accepted."""
    if (due := ledger.strategy.due(ledger.state.memory)) is None or not len(due):
        return
    with ledger.transaction():  # Claim this batch, so that no other process fits it too.
        if not as_list(ledger.strategy.due(ledger.state.memory)):
            return
        ledger.state.memory["fitted"] = ledger.state.memory["weight"].copy()
        ledger.altered()
    try:
        refit(ledger, seed)
    except SuiteError as error:
        with ledger.transaction():
            ledger.state.trouble = str(error)
            ledger.altered()
        warnings.warn(f"The refit failed, so the bandit keeps its last fit. {error}", stacklevel=4)
