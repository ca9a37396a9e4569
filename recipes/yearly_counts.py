"""Find quiet and busy spells in yearly counts of events, such as major earthquakes.

python yearly_counts.py               # simulated counts
python yearly_counts.py counts.csv    # columns: year, count
"""

import sys

import pandas as pd

from suite import SuiteError, em

STATES = 3  # Or a range, for BIC to choose from.


def simulated() -> pd.DataFrame:
    print("Using simulated counts, at three rates.")
    truth = em.HMM.of([1, 0, 0], [[0.9, 0.07, 0.03], [0.08, 0.85, 0.07], [0.05, 0.15, 0.8]], rates=[8, 18, 32])
    return pd.DataFrame({"year": range(1870, 2020), "count": truth.sample(150, rng=0)["value"]})


try:
    table = sys.argv[1] if len(sys.argv) > 1 else simulated()
    others = em.fit_hmm(table, range(1, 5), "poisson", columns="count", time="year", rng=0)
    fit = em.fit_hmm(table, STATES, "poisson", columns="count", time="year", rng=0)
    print(fit, f"How many years each lasts:\n{fit.dwell_times().T.round(2)}", sep="\n\n", end="\n\n")
    print(f"Other numbers of states:\n{others.candidates.round(2).to_string(index=False)}", end="\n\n")
    print(f"The next three years:\n{fit.model.forecast(table, 3).round(2)}")
    print(f"\nWrote {fit.report('yearly_counts.html')}")
except SuiteError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
