"""A whole bandit as the parts of a saved file."""

import math
from copy import deepcopy

import numpy as np

from suite.bandits.ledger import log
from suite.bandits.ledger.records import Contents, Entry, Origin, State, terms_of
from suite.bandits.periods import Period, added, described, regular, totals_of
from suite.bandits.strategies.registry import saved_settings, strategy_from
from suite.core.saving import State as Saved

DETAILS = ("labels", "lineup", "eligible", "unit", "priority")


def taken_apart(contents: Contents) -> Saved:
    """``log`` has a row of numbers and terms per choice. Each detail is its distinct values, and a code per choice."""
    rows, width = [], contents.strategy._coding.width
    details: dict[str, tuple[dict[object, int], list[int]]] = {name: ({}, []) for name in DETAILS}
    for block in log.blocks(contents.entries):
        rows.append(np.hstack([log.numbers_of(block).T, terms_of(block, width)]))
        for name, (values, codes) in details.items():
            codes += [values.setdefault(getattr(entry, name), len(values)) for entry in block]
    return {
        "strategy": saved_settings(contents.strategy),
        "window": contents.window,
        "state": vars(deepcopy(contents.state)) | {"past": contents.totals[contents.totals[:, 0] < 1]},
        "log": np.vstack(rows),
        "periods": np.array([period[:2] for period in contents.periods]),
        "origin": list(contents.origin),
        "details": {name: [list(values), np.array(codes, int)] for name, (values, codes) in details.items()},
    }


def put_together(saved: Saved) -> Contents:
    """The reverse. The first files had no periods, origin or details."""
    rows, state, fixed = saved["log"], State(**saved["state"]), len(log.NUMBERS)
    entries = [
        Entry(
            int(choice),
            int(arm),
            time,
            rows[at : at + 1, fixed:] if rows.shape[1] > fixed else None,
            propensity,
            None if math.isnan(received) else received,
            None if math.isnan(reward) else reward,
        )
        for at, (choice, arm, time, propensity, received, reward) in enumerate(rows[:, :fixed].tolist())
    ]
    for name, (values, codes) in saved.get("details", {}).items():
        for entry, code in zip(entries, codes.tolist(), strict=True) if name in DETAILS else ():
            setattr(entry, name, values[code])
    spans = [Period(*span) for span in saved["periods"].tolist()] if "periods" in saved else regular(len(entries))
    contents = Contents.starting(strategy_from(saved["strategy"]), saved["window"], state)
    counted = rows[~np.isnan(rows[:, 5]) & (saved["window"] is None or rows[:, 0] <= state.last_closed)]
    fresh = totals_of(np.delete(counted, [2, 3, 4], axis=1), [period.first for period in spans])
    contents.totals, contents.entries = added(np.vstack([contents.totals, fresh])), entries
    contents.periods = described(spans, [rows], len(state.arms))
    contents.origin = Origin(*saved.get("origin", [state.arms[:], [0] * len(state.arms)]))
    return contents
