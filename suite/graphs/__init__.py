"""Bayesian, Markov and decision networks: build, read, reason about and query them."""

from typing import TYPE_CHECKING

from suite.core.exports import on_use
from suite.graphs.formats.files import read_evidence
from suite.graphs.independence import Trail
from suite.graphs.networks.bayesian import BayesianNetwork
from suite.graphs.networks.conversion import from_pgmpy, read
from suite.graphs.networks.markov import MarkovNetwork
from suite.graphs.results.elimination import Elimination
from suite.graphs.results.queries import Explanation, Marginals
from suite.prob import Factor

if TYPE_CHECKING:
    from suite.graphs import examples
    from suite.graphs.networks.chain_crf import ChainCRF
    from suite.graphs.networks.classifier import NetworkClassifier
    from suite.graphs.networks.crf import CRF
    from suite.graphs.networks.decision import DecisionNetwork
    from suite.graphs.networks.fitted import FittedNetwork, fit, fit_markov
    from suite.graphs.networks.gaussian import GaussianNetwork
    from suite.graphs.networks.grid import GridModel
    from suite.graphs.networks.strategy import Strategy
    from suite.graphs.networks.structure import Structure, learn_structure
    from suite.graphs.networks.validation import Validation, cross_validate
    from suite.graphs.results.assignment import Assignment
    from suite.graphs.results.crf import Accuracy
    from suite.graphs.results.effect import Effect
    from suite.graphs.results.gaussian import GaussianDistribution, GaussianExplanation, GaussianSamples
    from suite.graphs.results.gaussian_scores import GaussianScores
    from suite.graphs.results.information import Information
    from suite.graphs.results.labelling import Labelling
    from suite.graphs.results.samples import Estimate, Samples
    from suite.graphs.results.scores import Scores
    from suite.graphs.results.uncertainty import Uncertainty
else:  # A plain query needs none of these.
    __getattr__ = on_use(__name__, {
        "examples": "", "ChainCRF": "networks.chain_crf", "CRF": "networks.crf", "DecisionNetwork": "networks.decision",
        "FittedNetwork": "networks.fitted", "fit": "networks.fitted", "GridModel": "networks.grid",
        "GaussianNetwork": "networks.gaussian", "GaussianDistribution": "results.gaussian",
        "GaussianExplanation": "results.gaussian", "GaussianSamples": "results.gaussian",
        "GaussianScores": "results.gaussian_scores",
        "Strategy": "networks.strategy", "Structure": "networks.structure", "learn_structure": "networks.structure",
        "Assignment": "results.assignment", "Accuracy": "results.crf", "Information": "results.information",
        "Labelling": "results.labelling", "Estimate": "results.samples", "Samples": "results.samples",
        "Scores": "results.scores", "Uncertainty": "results.uncertainty",
        "fit_markov": "networks.fitted", "NetworkClassifier": "networks.classifier",
        "Validation": "networks.validation", "cross_validate": "networks.validation", "Effect": "results.effect",
    })  # fmt: skip

__all__ = [
    "CRF",
    "Accuracy",
    "Assignment",
    "BayesianNetwork",
    "ChainCRF",
    "DecisionNetwork",
    "Effect",
    "Elimination",
    "Estimate",
    "Explanation",
    "Factor",
    "FittedNetwork",
    "GaussianDistribution",
    "GaussianExplanation",
    "GaussianNetwork",
    "GaussianSamples",
    "GaussianScores",
    "GridModel",
    "Information",
    "Labelling",
    "Marginals",
    "MarkovNetwork",
    "NetworkClassifier",
    "Samples",
    "Scores",
    "Strategy",
    "Structure",
    "Trail",
    "Uncertainty",
    "Validation",
    "cross_validate",
    "examples",
    "fit",
    "fit_markov",
    "from_pgmpy",
    "learn_structure",
    "read",
    "read_evidence",
]
