"""The demo's stops."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import suite

if TYPE_CHECKING:
    from suite.report import Result

CREDIT = "Retention counts from the mobile game Cookie Cats, published by Tactile Entertainment"
RETAINED = {
    "retention_7": {"gate_30": (8502, 44700), "gate_40": (8279, 45489)},
    "retention_1": {"gate_30": (20034, 44700), "gate_40": (20119, 45489)},
}


def experiments() -> Result:
    return replace(suite.ab.from_counts(RETAINED, control="gate_30", planned=True, rng=0), source=CREDIT)


def rates() -> Result:
    return suite.conjugate.Beta(1, 1).update(successes=7, failures=33)


def networks() -> Result:
    return suite.graphs.examples.asia().explain("lung", {"smoke": "yes", "xray": "yes", "dysp": "yes"})


def decisions() -> Result:
    return suite.graphs.examples.oil_wildcatter().solve()


def chains() -> Result:
    return suite.prob.MarkovChain({"dry": {"dry": 0.9, "wet": 0.1}, "wet": {"dry": 0.5, "wet": 0.5}})


def mixtures() -> Result:
    spreads = [[[60, 4], [4, 3]], [[300, -6], [-6, 1]]]
    truth = suite.em.Mixture.of([0.6, 0.4], columns=["basket", "visits"], means=[[30, 8], [90, 3]], covariances=spreads)
    return suite.em.fit_mixture(truth.sample(500, rng=0).drop(columns="component"), k=range(1, 4), rng=0)


def bandits() -> Result:
    area = suite.bandits
    return area.simulate([area.Greedy(), area.EpsilonGreedy(0.1), area.UCB(c=2)], area.GaussianTestbed(arms=10), rng=0)


def planning() -> Result:
    return suite.mdp.solve(suite.mdp.problems.four_by_three())


def learning() -> Result:
    learners = {
        "SARSA": suite.rl.SARSA(alpha=0.1, epsilon=0.1),
        "Q-learning": suite.rl.QLearning(alpha=0.1, epsilon=0.1),
    }
    return suite.rl.compare(learners, suite.mdp.problems.cliff_walking(), steps=60_000, rng=0)


def logs() -> Result:
    world = suite.mdp.problems.four_by_three()
    log = suite.mdp.simulate(world, suite.mdp.solve(world).policy.softened(world, 0.6), 1000, rng=0)
    return suite.mdp.from_log(log, discount=1, rng=0)


# By area: its introduction, and how to make its result.
STOPS = {
    "experiments": (f"{CREDIT}.\nShould its first gate stand at level 30 or at level 40?", experiments),
    "rates": ("What is the rate behind 7 successes in 40 tries?", rates),
    "networks": ("A smoker is short of breath and has an abnormal X-ray. Is it lung cancer?", networks),
    "decisions": ("Should a wildcatter pay for a seismic test before drilling?", decisions),
    "chains": ("How often is it wet in the long run, in a made-up climate?", chains),
    "mixtures": ("How many kinds of customer are in a simulated table?", mixtures),
    "bandits": ("Which strategy earns most on ten simulated arms?", bandits),
    "planning": ("What is the best way across a slippery grid?", planning),
    "learning": ("Which learner finds the shortest path along a cliff?", learning),
    "logs": ("Can a simulated log of a careless agent teach a better policy?", logs),
}
