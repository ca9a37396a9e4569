"""Labelled probability tables, Markov chains and Monte Carlo estimates."""

from typing import TYPE_CHECKING

from suite.core.exports import on_use
from suite.prob.distribution import Distribution
from suite.prob.factor import Factor

if TYPE_CHECKING:
    from suite.prob.chains.absorption import Absorption
    from suite.prob.chains.chain import MarkovChain
    from suite.prob.montecarlo.draws import Draws
    from suite.prob.montecarlo.estimate import Estimate
    from suite.prob.montecarlo.samplers import expectation, importance_sample, rejection_sample
else:  # Every query of a network imports this package, and needs none of these.
    __getattr__ = on_use(__name__, {
        "Absorption": "chains.absorption", "MarkovChain": "chains.chain", "Draws": "montecarlo.draws",
        "Estimate": "montecarlo.estimate", "expectation": "montecarlo.samplers",
        "importance_sample": "montecarlo.samplers", "rejection_sample": "montecarlo.samplers",
    })  # fmt: skip

__all__ = [
    "Absorption",
    "Distribution",
    "Draws",
    "Estimate",
    "Factor",
    "MarkovChain",
    "expectation",
    "importance_sample",
    "rejection_sample",
]
