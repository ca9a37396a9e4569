import tempfile

import numpy as np
import pandas as pd
from mabwiser.mab import MAB, LearningPolicy

from suite import bandits
from tests.benchmarks.measuring import ratio, seconds, span
from tests.conftest import SHARED

ARMS = list(range(10))
STEPS, RUNS, PEER_RUNS = 1000, 2000, 2
TESTBED = {
    "greedy": (bandits.Greedy(), 1.04, LearningPolicy.EpsilonGreedy(0)),
    "epsilon 0.01": (bandits.EpsilonGreedy(0.01), 1.32, LearningPolicy.EpsilonGreedy(0.01)),
    "epsilon 0.1": (bandits.EpsilonGreedy(0.1), 1.37, LearningPolicy.EpsilonGreedy(0.1)),
    "UCB, c = 2": (bandits.UCB(c=2), 1.49, LearningPolicy.UCB1(2**0.5)),  # Its bonus has a 2 under the root.
    "Thompson": (bandits.Thompson(), 1.52, None),  # MABWiser's takes only binary rewards.
}


def play(live, rewards):
    for row in rewards:
        choice = live.choose()
        live.reward(choice.id, row[choice.arm])


def play_peer(policy, rewards):
    peer = MAB(list(range(len(rewards[0]))), policy, seed=0)
    peer.fit([], [])
    for row in rewards:
        arm = peer.predict()
        peer.partial_fit([arm], [row[arm]])


def speed():
    rng = np.random.default_rng(0)
    clicks = (rng.random((3000, 10)) < np.linspace(0.05, 0.15, 10)).astype(int).tolist()
    with tempfile.TemporaryDirectory() as folder, bandits.Bandit(ARMS, store=f"{folder}/a.db", rng=0) as live:
        play(live, clicks[:10])
        rate = 1000 / seconds(lambda: play(live, clicks[:1000]))
        yield "Thompson in a SQLite store, 10 arms, synced to disk", "", f"{rate:,.0f} choices and rewards a second"

        def opening():
            return span(min(seconds(lambda: bandits.Bandit.open(f"{folder}/a.db").close()) for _ in range(10)))

        short = opening()
        live.choose_many(299_000)
        yield "Opening a store of 1,000 choices, and of 300,000", "no slower", f"{short} and {opening()}"
    yield from testbed(rng)
    yield from open_bandit()


def testbed(rng):
    ours = theirs = 0
    for name, (strategy, target, policy) in TESTBED.items():
        found = []
        time = seconds(
            lambda s=strategy, f=found: f.append(
                bandits.simulate([s], bandits.GaussianTestbed(arms=10), steps=STEPS, runs=RUNS, rng=0)
            )
        )
        reward = found[0].summary()["final_reward"][0]
        yield f"Testbed, mean reward of the last 100 steps: {name}", f"{target} ± 0.05", f"{reward:.3f} in {span(time)}"
        if policy:
            part = (rng.normal(size=(PEER_RUNS, 1, 10)) + rng.normal(size=(PEER_RUNS, STEPS, 10))).tolist()
            ours += time
            theirs += sum(seconds(lambda p=policy, r=run: play_peer(p, r)) for run in part) * RUNS / PEER_RUNS
    yield f"The first four, against MABWiser's loop (extrapolated from {PEER_RUNS} runs)", "300×", ratio(ours, theirs)


def open_bandit():
    columns = {"arm": "item_id", "reward": "click", "propensity": "propensity_score"}
    result = bandits.evaluate(SHARED / "data/bandits/obd_bts_men.csv.gz", "uniform", rng=0, **columns)
    own = pd.read_csv(SHARED / "data/bandits/obd_random_men.csv.gz")["click"]
    yield "Open Bandit: the random log's own click rate", "", f"{own.mean():.2%} of {len(own):,} rows"
    for row in result.summary().itertuples():
        found = f"{row.mean:.2%} ({row.low:.2%} to {row.high:.2%}), effective size {row.ess:,.0f}"
        yield f"The uniform policy from the Thompson log: {row.method}", "covers it", found
