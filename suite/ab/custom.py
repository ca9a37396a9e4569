"""The user's own PyMC model, given the same summary, verdict, diagnostics and report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd

from suite.ab.design import Options, design_of
from suite.ab.metric import Metric, moments
from suite.ab.result import ExperimentResult
from suite.core.arguments import whole
from suite.core.checks import Check
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import match
from suite.core.posterior import Posterior
from suite.core.quiet import quiet

MAX_POINTWISE_VALUES = 20_000_000  # Draws x observations kept for LOO and the predictive check.
FEWEST_KEPT_PER_CHAIN = 10
EXTREME = 0.001


def from_model(
    model: Any, quantity: str, *, sizes: Mapping[Any, int] | None = None, **options: Unpack[Options]
) -> ExperimentResult:
    """Sample a ``pymc.Model`` and judge the experiment on ``quantity``, a variable with one value per arm.

    The labels of its dimension name the arms. The rule and the split check need each arm's number of observations:
    they are read from a binomial likelihood or from the array that indexes the arms, or else given as ``sizes``.
    It takes the options of ``analyze`` from ``control`` on, except ``prior``.
    """
    from suite.core import _pymc

    if not isinstance(model, _pymc.pm.Model) or not model.observed_RVs:
        raise SuiteError("from_model takes a pymc.Model with observed data.")
    if options.get("prior") is not None:
        raise SuiteError("Put the prior in the model itself.")
    quantity = match(quantity, [variable.name for variable in model.unobserved_RVs], "variable", "in the model")
    dims = model.named_vars_to_dims.get(quantity, ())
    if len(dims) != 1 or model.coords.get(dims[0]) is None:
        raise SuiteError(
            f"{shown(quantity)} needs one labelled dimension: Model(coords={{'arm': [...]}}) and dims='arm'."
        )
    arms = np.array(model.coords[dims[0]]).tolist()
    design = design_of(arms, [quantity], options)
    counts = _given_sizes(sizes, arms) if sizes else dict(zip(arms, _read_sizes(model, len(arms)), strict=True))
    rng = np.random.default_rng(design.seed)
    fitted, sampler = _pymc.sample(model, rng, "Try tighter priors or a non-centred form.")
    fitted = _with_predictions(model, fitted, rng)
    draws = fitted[quantity][:, [arms.index(arm) for arm in design.arms]].astype(float)
    tallies = {arm: moments(counts[arm], mean, 0) for arm, mean in zip(design.arms, draws.mean(axis=0), strict=True)}
    metric = Metric(quantity, tallies, summarised=True, draws=draws)
    metric.refuse_empty_arms(design)
    return ExperimentResult.of(
        [metric], design, [sampler, _predictive_check(fitted)], source="a PyMC model", fitted=fitted
    )


def _given_sizes(sizes: Mapping[Any, int], arms: list[Any]) -> dict[Any, int]:
    counts = {match(arm, arms, "arm", "in sizes"): whole(n, f"The size of {shown(arm)}", 1) for arm, n in sizes.items()}
    if absent := [arm for arm in arms if arm not in counts]:
        raise SuiteError(f"sizes leaves out {listing(absent)}.")
    return counts


def _read_sizes(model: Any, arms: int) -> list[int]:
    from pytensor.graph.traversal import ancestors

    from suite.core._pymc import pm

    observed = model.observed_RVs[0]
    with quiet():
        shape = np.shape(model.rvs_to_values[observed].eval(mode="FAST_COMPILE"))
        weights = np.ones(shape)
        if isinstance(observed.owner.op, pm.Binomial):
            weights = weights * observed.owner.op.dist_params(observed.owner)[0].eval(mode="FAST_COMPILE")
    arrays = [
        np.asarray(node.get_value() if hasattr(node, "get_value") else getattr(node, "data", None))
        for node in ancestors([observed])
        if node.owner is None
    ]
    found = {
        tuple(np.bincount(array, weights).astype(int).tolist())
        for array in arrays
        if len(shape) == 1
        and array.shape == shape
        and array.dtype.kind in "iu"
        and set(array.tolist()) == set(range(arms))
    }
    if not found and shape == (arms,) and weights.max() > 1:
        found = {tuple(weights.astype(int).tolist())}
    if len(found) != 1 or len(model.observed_RVs) > 1:
        raise SuiteError("The model doesn't show how many observations each arm has. Pass sizes={arm: count, ...}.")
    return list(found.pop())


def _with_predictions(model: Any, fitted: Posterior, rng: np.random.Generator) -> Posterior:
    """Add replicas and pointwise log likelihoods. With many observations they are kept for a thinned set of draws."""
    from suite.core import _arviz
    from suite.core._pymc import COMPILING, pm

    observations = sum(variable.size for variable in fitted.groups["observed_data"].values())
    chains, draws = fitted.draws.sizes["chain"], fitted.draws.sizes["draw"]
    kept = MAX_POINTWISE_VALUES // (chains * observations)
    if kept < FEWEST_KEPT_PER_CHAIN:
        return fitted
    thinned = _arviz.container({"posterior": fitted.draws.isel(draw=slice(None, None, -(-draws // min(kept, draws))))})
    with COMPILING, quiet():
        replicas = pm.sample_posterior_predictive(
            thinned, model=model, random_seed=int(rng.integers(2**31)), progressbar=False
        )
        pm.compute_log_likelihood(thinned, model=model, progressbar=False)
    added = _arviz.groups_of(replicas)["posterior_predictive"], _arviz.groups_of(thinned)["log_likelihood"]
    return Posterior(
        fitted.draws, {**fitted.groups, "posterior_predictive": added[0], "log_likelihood": added[1]}, True
    )


def _predictive_check(fitted: Posterior) -> Check:
    """Replicas should resemble the data. Too little spread in them makes the model overconfident, which invalidates."""
    if "posterior_predictive" not in fitted.groups:
        return Check(
            "posterior_predictive", False, "There are too many observations to replicate, so the fit is unchecked."
        )
    misfits, overconfident = [], False
    for name, replicas in fitted.groups["posterior_predictive"].items():
        data = fitted.groups["observed_data"][name].to_numpy().ravel()
        copies = replicas.to_numpy().reshape(-1, data.size)
        for described, statistic in (("mean", np.mean), ("spread", np.std), ("minimum", np.min), ("maximum", np.max)):
            seen, expected = statistic(data), statistic(copies, axis=1)
            if min((expected >= seen).mean(), (expected <= seen).mean()) < EXTREME:
                misfits.append(f"the {described} of {name} ({seen:.3g}, where it expects {np.median(expected):.3g})")
                overconfident |= bool(described == "spread" and seen > np.median(expected))
    if not misfits:
        return Check(
            "posterior_predictive", True, "Replicas from the model match the data's mean, spread and extremes."
        )
    return Check("posterior_predictive", False, f"The model doesn't reproduce {'; '.join(misfits)}.", overconfident)


def compare_models(results: Mapping[str, ExperimentResult]) -> pd.DataFrame:
    """Rank results of ``from_model`` on the same data by ArviZ's leave-one-out score, the best first."""
    from suite.core import _arviz

    fits = {name: result.fitted for name, result in results.items() if result.fitted is not None}
    if len(fits) < max(len(results), 2):
        raise SuiteError("compare_models takes a dict of two or more results of ab.from_model.")
    data = []
    for name, fit in fits.items():
        if len(fit.groups.get("log_likelihood", ())) != 1:
            raise SuiteError(f"LOO needs one observed variable of at most 500,000 values, which {shown(name)} hasn't.")
        data += [variable.to_numpy() for variable in fit.groups["observed_data"].values()]
    if not all(np.array_equal(values, data[0]) for values in data):
        raise SuiteError("The models were fitted to different data, so their scores can't be compared.")
    return _arviz.compare(fits)
