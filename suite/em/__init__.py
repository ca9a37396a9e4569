"""Expectation-maximisation: mixtures, hidden Markov models, networks with hidden variables, and your own steps."""

from typing import TYPE_CHECKING

from suite.core.em import Degenerate
from suite.core.exports import on_use
from suite.em.hmm import HMM
from suite.em.hmm_fit import fit_hmm
from suite.em.mixture import Mixture
from suite.em.mixture_fit import fit_mixture
from suite.em.own_steps import fit
from suite.em.results import Fit, HMMFit, MixtureFit

if TYPE_CHECKING:
    from suite.em.estimators import MixtureClusterer, MixtureImputer
    from suite.em.network import NetworkFit, fit_network
else:  # These bring in scikit-learn, or all of graphs.
    _ESTIMATORS = {"MixtureClusterer": "estimators", "MixtureImputer": "estimators"}
    __getattr__ = on_use(__name__, _ESTIMATORS | {"NetworkFit": "network", "fit_network": "network"})

__all__ = [
    "HMM",
    "Degenerate",
    "Fit",
    "HMMFit",
    "Mixture",
    "MixtureClusterer",
    "MixtureFit",
    "MixtureImputer",
    "NetworkFit",
    "fit",
    "fit_hmm",
    "fit_mixture",
    "fit_network",
]
