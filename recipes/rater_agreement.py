"""Find the kinds of case behind several raters' yes and no, with no gold standard.

python rater_agreement.py                # simulated raters
python rater_agreement.py ratings.csv    # a row for each case and a column for each rater, with codes such as 1 and 2
"""

import sys

import pandas as pd

from suite import SuiteError, em


def simulated() -> pd.DataFrame:
    print("Using six simulated raters, who agree on clear cases and differ on doubtful ones.")
    doubtful = {"Ames": 0.85, "Bell": 0.9, "Cole": 0.1, "Diaz": 0.15, "Eng": 0.8, "Fox": 0.2}
    answers = {
        rater: pd.DataFrame({"no": [0.96, 1 - yes, 0.06], "yes": [0.04, yes, 0.94]}) for rater, yes in doubtful.items()
    }
    return em.Mixture.of([0.45, 0.2, 0.35], probabilities=answers).sample(400, rng=0).drop(columns="component")


try:
    fit = em.fit_mixture(sys.argv[1] if len(sys.argv) > 1 else simulated(), k=range(1, 5), rng=0)
    print(fit, fit.sizes().round(2).to_string(), fit.candidates.round(2).to_string(index=False), sep="\n\n")
    print(f"\nWrote {fit.report('rater_agreement.html')}")
except SuiteError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
