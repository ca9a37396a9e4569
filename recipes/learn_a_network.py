"""A Bayesian network from a table with holes: its edges, its tables, and how well it predicts.

python learn_a_network.py              # simulated students, with 15% of the cells empty
python learn_a_network.py cases.csv    # any table of labels and measurements
"""

import sys

import numpy as np
import pandas as pd

from suite import SuiteError, graphs
from suite.data import read_frame


def simulated() -> pd.DataFrame:
    print("Using simulated students.")
    students = graphs.examples.student().sample(4000, rng=0).to_frame()
    return students.mask(np.random.default_rng(0).random(students.shape) < 0.15)


try:
    table = read_frame(sys.argv[1]).astype(object) if len(sys.argv) > 1 else simulated()
    held_out = np.random.default_rng(1).random(len(table)) < 0.2
    # Labels come from all the rows, since a rare one may be held out. Bins are learned without those rows.
    columns = graphs.fit([], table)
    labels = {name: states for name, states in columns.states.items() if name not in columns.bins}
    bins = dict.fromkeys(columns.bins, 10)
    structure = graphs.learn_structure(table[~held_out], states=labels, bins=bins, bootstrap=20)
    network, no_edges = structure.fit(table[~held_out]), graphs.fit([], table[~held_out], states=structure.states)
    print(structure, end="\n\n")
    print(
        f"Held-out log loss: {network.log_loss(table[held_out]):.3f}, against {no_edges.log_loss(table[held_out]):.3f} "
        f"with no edges."
    )
    network.update(table[held_out]).save("learn_a_network.suite")
    print(f"Wrote learn_a_network.suite and {structure.report('learn_a_network.html')}")
except SuiteError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
