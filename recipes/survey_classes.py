"""Find classes of respondents in their ratings, and ask whether a covariate predicts the class.

python survey_classes.py                 # a simulated survey
python survey_classes.py election.csv    # the twelve RATINGS below, and PARTY from 1 to 7
"""

import sys

import numpy as np
import pandas as pd

from suite import SuiteError, em
from suite.data import read_frame

RATINGS = [trait + candidate for candidate in "GB" for trait in ("MORAL", "CARES", "KNOW", "LEAD", "DISHON", "INTEL")]
COVARIATE, CLASSES = "PARTY", 3


def simulated() -> pd.DataFrame:
    print("Using a simulated survey, in which people favour one of two candidates or neither.")
    stream, scale = np.random.default_rng(0), ["1 Extremely well", "2 Quite well", "3 Not too well", "4 Not at all"]
    party = stream.integers(1, 8, 1000)
    leaning = (np.outer(party - 4, [-0.7, 0, 0.7]) + stream.gumbel(size=(1000, 3))).argmax(axis=1) - 1
    signs = [1 if name.endswith("G") else -1 for name in RATINGS]
    answers = np.digitize(1.2 * np.outer(leaning, signs) + stream.normal(size=(1000, 12)), [-1, 0, 1])
    return pd.DataFrame(np.array(scale)[answers], columns=RATINGS).assign(**{COVARIATE: party})


try:
    table = read_frame(sys.argv[1] if len(sys.argv) > 1 else simulated(), RATINGS, numbers=[COVARIATE])
    # Published fits use only the rows with every rating. Without this line, the other rows count too.
    table = table.dropna(subset=RATINGS)
    plain = em.fit_mixture(table, CLASSES, columns=RATINGS, categorical=RATINGS, rng=0)
    fit = em.fit_mixture(table, CLASSES, columns=RATINGS, categorical=RATINGS, covariates=COVARIATE, rng=0)
    print(f"With no covariate, the log likelihood is {plain.log_likelihood:,.2f} on {plain.rows:,.0f} rows.\n")
    print(fit, f"Log odds against component 0:\n{fit.coefficients().round(2).to_string()}", sep="\n\n")
    print(f"\nWrote {fit.report('survey_classes.html')}")
except SuiteError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
