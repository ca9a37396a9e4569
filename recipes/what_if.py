"""Ask what a treatment would change, where those who got it differ from those who didn't.

python what_if.py                                    # simulated patients
python what_if.py patients.csv Drug Recovered Age    # your table, the treatment, the outcome, then their common causes
"""

import sys

import numpy as np
import pandas as pd

from suite import SuiteError, graphs


def simulated(n=5000):
    """Older patients get the drug more often, and recover less often. The drug adds 10 points."""
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 90, n).round(1)
    drug = rng.random(n) < age / 100
    recovered = rng.random(n) < 1 - age / 110 + 0.1 * drug
    return pd.DataFrame(
        {"Age": age, "Drug": np.where(drug, "yes", "no"), "Recovered": np.where(recovered, "yes", "no")}
    )


try:
    table = sys.argv[1] if len(sys.argv) > 1 else simulated()
    treatment, outcome, *causes = sys.argv[2:] if len(sys.argv) > 3 else ["Drug", "Recovered", "Age"]
    edges = [(treatment, outcome), *((cause, end) for cause in causes for end in (treatment, outcome))]
    network = graphs.fit(edges, table)
    effect = network.effect(treatment, outcome, rng=0)
    if effect.state is not None:
        seen = [network.query(outcome, {treatment: x})[effect.state] for x in (effect.treated, effect.untreated)]
        print(f"As observed, {outcome} = {effect.state} in {seen[0]:.1%} of the treated and {seen[1]:.1%} of the rest.")
    print(effect, f"Wrote {effect.report('what_if.html')}", sep="\n")
except SuiteError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
