"""From logged episodes to a policy with an honest value.

python policy_from_a_log.py              # a simulated log of subscribers and the offers that they were sent
python policy_from_a_log.py steps.csv    # columns: episode, state, action, reward, next_state, terminal[, truncated]
python policy_from_a_log.py steps.csv stock price    # with these columns in place of state and next_state
"""

import sys

import pandas as pd

from suite import SuiteError, mdp

DISCOUNT = 0.95


def subscribers() -> mdp.MDP:
    levels, rows = ["lapsing", "occasional", "regular", "devoted"], []
    for at, state in enumerate(levels):
        for action, cost, lift in (("nothing", 0, 0), ("email", 0.2, 0.04), ("discount", 4, 0.35 - 0.1 * at)):
            leaves, rises = 0.3 / (1 + at) ** 1.5, 0.1 + lift
            outcomes = {"gone": leaves, "up": rises, "down": 0.15, "same": 0.85 - leaves - rises}
            after = {"gone": "gone", "up": levels[min(at + 1, 3)], "down": levels[max(at - 1, 0)], "same": state}
            rows += [(state, action, after[move], p, 10 - cost, move == "gone") for move, p in outcomes.items()]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward", "terminal"])
    return mdp.MDP.from_table(table, DISCOUNT, start="occasional")


try:
    truth = None if len(sys.argv) > 1 else subscribers()
    log = mdp.simulate(truth, mdp.Policy.uniform(truth), 8000, max_steps=24, rng=0) if truth else sys.argv[1]
    advice = mdp.from_log(log, DISCOUNT, features=sys.argv[2:] or None, rng=0)
    print(advice, advice.changes.head(10).to_string(index=False), sep="\n\n")
    if truth:
        print(
            f"\nThe log is simulated, so the true value is known: {mdp.evaluate(truth, advice.policy).start_value:.2f}"
        )
    print(f"Wrote {advice.report('policy_from_a_log.html')}")
except SuiteError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
