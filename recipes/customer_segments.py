"""Find customer segments in a table of numbers and labels with empty cells.

python customer_segments.py                  # simulated customers
python customer_segments.py customers.csv    # a customer_id column, and any others to segment by
"""

import sys

import numpy as np
import pandas as pd

from suite import SuiteError, em
from suite.data import read_frame, write_table

ID = "customer_id"


def simulated() -> pd.DataFrame:
    print("Using simulated customers in three segments, with 5% of the cells empty.")
    truth = em.Mixture.of(
        [0.5, 0.35, 0.15],
        columns=["basket", "days_between_orders"],
        means=[[30, 45], [55, 18], [120, 35]],
        covariances=[[[60, 20], [20, 110]], [[130, -20], [-20, 25]], [[500, 70], [70, 80]]],
        probabilities={
            "channel": pd.DataFrame({"app": [0.1, 0.7, 0.2], "shop": [0.6, 0.1, 0.1], "web": [0.3, 0.2, 0.7]})
        },
    )
    table = truth.sample(2000, rng=0).drop(columns="component")
    return table.mask(np.random.default_rng(1).random(table.shape) < 0.05).rename_axis(ID).reset_index()


try:
    table = sys.argv[1] if len(sys.argv) > 1 else simulated()
    cells = read_frame(table, optional=[ID])
    fit = em.fit_mixture(table, k=range(1, 6), columns=[name for name in cells if name != ID], rng=0)
    shares = fit.model.responsibilities(table)
    write_table(cells.assign(segment=shares.idxmax(axis=1), probability=shares.max(axis=1)), "customer_segments.csv")
    marks = fit.profiles().groupby("component").head(2).round(2).to_string(index=False)
    print(fit, f"What sets each segment apart:\n{marks}", sep="\n\n", end="\n\n")
    print(f"Wrote customer_segments.csv and {fit.report('customer_segments.html')}")
except SuiteError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
