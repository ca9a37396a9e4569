"""Comparing NUTS's draws with exact figures, to within their Monte Carlo error."""

import numpy as np

from suite.core import _arviz, _pymc

CHAINS = 4
ERRORS = 4.5  # There are some hundreds of comparisons, and PyMC 6 doesn't repeat its draws.


def nuts(model):
    return _pymc.sample(model, np.random.default_rng(0), "", [x for x in model.named_vars if "::" not in x])[0]


def assert_share(happened, chance, other=np.inf):
    """The error is that of ArviZ's effective number of draws, and of any ``other`` draws behind the exact figure."""
    size = _arviz.mixing(np.reshape(happened, (CHAINS, -1, 1)))[1].item()
    error = np.sqrt(chance * (1 - chance) * (1 / size + 1 / other))
    assert abs(np.mean(happened) - chance) <= ERRORS * error + 3 / size


def assert_quantiles(draws, quantiles, levels, other=np.inf):
    for quantile, level in zip(quantiles, levels, strict=True):
        assert_share(draws <= quantile, level, other)
