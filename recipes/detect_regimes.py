"""Find the regimes of a series, and forecast it.

python detect_regimes.py               # simulated daily returns, calm and turbulent
python detect_regimes.py series.csv    # columns: date, value
"""

import sys

import pandas as pd

from suite import SuiteError, em


def simulated() -> pd.DataFrame:
    print("Using simulated daily returns.")
    truth = em.HMM.of([1, 0], [[0.985, 0.015], [0.04, 0.96]], means=[0.1, -0.3], covariances=[0.5, 5])
    return pd.DataFrame({"date": pd.date_range("2022-01-01", periods=900), "value": truth.sample(900, rng=0)["value"]})


try:
    table = sys.argv[1] if len(sys.argv) > 1 else simulated()
    fit = em.fit_hmm(table, k=range(1, 4), emission="gaussian", columns="value", time="date", rng=0)
    print(fit, f"How long they last:\n{fit.dwell_times().T.round(2)}", sep="\n\n", end="\n\n")
    print(f"The next five steps:\n{fit.model.forecast(table, 5).round(3)}")
    print(f"\nWrote {fit.report('detect_regimes.html')}")
except SuiteError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
