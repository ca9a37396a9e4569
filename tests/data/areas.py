"""One small table that every area can take, and what each makes of its column ``state``."""

import re
import zipfile
from collections import Counter

import numpy as np
import openpyxl
import pandas as pd

from suite import ab, bandits, em, graphs, mdp, prob, rl

STATES = ["north"] * 12 + ["south"] * 20 + ["west"] * 8


def table(states=STATES):
    rows = np.arange(len(states))
    return pd.DataFrame(
        {"note": "fine", "episode": rows, "state": states, "action": "go", "reward": (rows % 3 == 0) * 1}
        | {"next_state": None, "terminal": True, "propensity": 0.25}
    )


def workbook(frame, path, change=lambda book: None):
    frame.to_excel(path, index=False, sheet_name="Data")
    change(book := openpyxl.load_workbook(path))
    book.save(path)
    return path


def rewritten(path, old, new):
    """The workbook, with its sheet's XML changed as another program would have written it."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts[name], count = re.subn(old, new, parts[name := "xl/worksheets/sheet1.xml"])
    assert count
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def _experiment(table, **file):
    return ab.analyze(table, "state", "reward", rng=0, **file).summary().set_index("arm")["n"]


def _network(table, **file):
    return graphs.fit({"state": []}, table, **file).counts("state").iloc[0]


def _scoring(table, **file):
    """The rows' likelihoods tell their states apart."""
    states = list(_network(table, **file).index)
    shares = np.arange(1, len(states) + 1) / sum(range(len(states) + 1))
    found = graphs.BayesianNetwork({"state": dict(zip(states, shares, strict=True))}).log_likelihood(table, **file)
    return {state: np.isclose(found, np.log(share)).sum() for state, share in zip(states, shares, strict=True)}


def _classes(fit):
    return fit.model.probabilities["state"].iloc[0] * fit.rows


def _chain(table, **file):
    """Every row but the last is followed by another."""
    chain = prob.MarkovChain.fit(table, "state", prior=1e-9, **file)
    moves = chain.transitions()
    leaving, entering = (moves.groupby(end)["count"].sum() for end in ("from", "to"))
    return np.maximum(leaving, entering)


def _log(table, **file):
    log = mdp.Episodes.from_frame(table, **file)
    assert list(rl.train(rl.QLearning(), table, discount=0.9, **file).task.states) == list(log.states)
    return Counter(log.states[log.state])


def _bandit(table, **file):
    assert bandits.evaluate(table, arm="state", rng=0, **file).rows
    return bandits.Bandit.from_history(table, arm="state", **file).summary().set_index("arm")["n"]


AREAS = {
    "experiment": _experiment,
    "network": _network,
    "scoring": _scoring,
    "mixture": lambda table, **file: _classes(
        em.fit_mixture(table, 1, columns="state", categorical="state", restarts=1, rng=0, **file)
    ),
    "hmm": lambda table, **file: _classes(
        em.fit_hmm(table, 1, emission="categorical", columns="state", restarts=1, rng=0, **file)
    ),
    "chain": _chain,
    "log": _log,
    "bandit": _bandit,
}


def counts(area, table, **file):
    """How many rows the area sees in each state."""
    return {str(state): round(count) for state, count in dict(AREAS[area](table, **file)).items()}
