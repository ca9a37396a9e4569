"""The user's own PyMC model or draws, given the same summary, verdict, diagnostics and report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.ab.analysis.conclusion import conclude
from suite.ab.design.options import Options, design_of, with_options
from suite.ab.metrics import Metric, moments
from suite.ab.result import ExperimentResult
from suite.core.arguments import whole
from suite.core.checks import Check
from suite.core.errors import NotApplicable, SuiteError, listing, shown
from suite.core.names import Label, match
from suite.core.posterior import Posterior
from suite.core.quiet import quiet

if TYPE_CHECKING:
    import arviz as az
    import xarray as xr

    from suite.core._pymc import pm

FEWEST_DRAWS = 1000  # With fewer, the tail that decides a verdict is a guess.
MAX_POINTWISE_VALUES = 20_000_000  # Draws x observations kept for LOO and the predictive check.
FEWEST_KEPT_PER_CHAIN = 10
EXTREME = 0.001
BY_ARM = "Give {arm: draws}, with each arm's draws in a flat array or as chains by draws."


@with_options("prior", "engine")
def from_model(
    model: pm.Model | az.InferenceData | xr.DataTree | Posterior | Mapping[Any, ArrayLike] | pd.DataFrame,
    quantity: str,
    *,
    sizes: Mapping[Any, int] | None = None,
    **options: Unpack[Options],
) -> ExperimentResult:
    """Judge an experiment by your own model, or by draws that you already have.

    Args:
        model: A ``pm.Model`` with observed data, which NUTS then samples. Or at least 1,000 draws: ArviZ's
            ``InferenceData`` or ``DataTree``, a ``Posterior``, or a dict or frame with an array for each arm, flat or
            as chains by draws.
        quantity: The variable with one value per arm, whose dimension's labels name the arms. For a dict or a frame,
            what to call the metric.
        sizes: Each arm's number of observations, for the rule and the split check. For a model, the default is read
            from its binomial likelihood or from the array that indexes the arms.
        **options: The options that every analysis shares, which ``Options`` lists.

    Returns:
        The verdict, the checks and the summary. Given chains that fail their diagnostics get no winner.

    Raises:
        SuiteError: If the quantity has no labelled dimension, the sizes are unknown, the draws are too few or not
            finite, or the sampler fails its checks.

    Examples:
        >>> import numpy as np
        >>> from suite import ab
        >>> rng = np.random.default_rng(0)
        >>> draws = {"old": rng.gamma(300, 1 / 100, 4000), "new": rng.gamma(450, 1 / 100, 4000)}
        >>> ab.from_model(draws, "visits", sizes={"old": 100, "new": 100}).verdict.winner
        'new'
    """
    from suite.core import _pymc

    if options.get("prior") is not None or "engine" in options:
        raise SuiteError("from_model takes no prior and no engine. Put the prior in the model itself.")
    source = model if isinstance(model, _pymc.pm.Model) else _given_draws(model, quantity)
    own = None if isinstance(source, Posterior) else source
    quantity, arms = _arms_of(source, quantity)
    design = design_of(arms, [quantity], options)
    counts = _given_sizes(sizes, arms) if sizes else dict(zip(arms, _read_sizes(own, len(arms)), strict=True))
    if isinstance(source, Posterior):
        fitted, checks = source, list(_checks_of(source))
    else:
        rng = np.random.default_rng(design.seed)
        fitted, sampler = _pymc.sample(source, rng, "Try tighter priors or a non-centred form.")
        fitted = _with_predictions(source, fitted, rng)
        checks = [sampler, _predictive_check(fitted)]
    draws = fitted[quantity][:, [arms.index(arm) for arm in design.arms]].astype(float)
    if len(draws) < FEWEST_DRAWS or not np.isfinite(draws).all():
        finite = np.isfinite(draws).all(axis=1).sum()
        raise SuiteError(
            f"A verdict needs {FEWEST_DRAWS:,} draws or more, all finite. Of these {len(draws):,}, {finite:,} are."
        )
    tallies = {arm: moments(counts[arm], mean, 0) for arm, mean in zip(design.arms, draws.mean(axis=0), strict=True)}
    result = conclude([Metric(quantity, tallies, summarised=True, draws=draws)], design, checks)
    return replace(result, source="a PyMC model" if own else "posterior draws", fitted=fitted, _model=own)


def _given_draws(given: object, quantity: str) -> Posterior:
    """Draws in any form as a ``Posterior``, with just the groups that the checks and the report use."""
    from suite.core import _arviz

    if isinstance(given, dict | pd.DataFrame):
        try:
            values = np.stack([np.atleast_2d(given[arm]).astype(float) for arm in given], axis=-1)
            chains, length, arms = values.shape
        except (TypeError, ValueError) as error:
            raise SuiteError(f"{BY_ARM} These are not numbers of one such shape.") from error
        if chains > length:
            raise SuiteError(f"{BY_ARM} These have the shape {chains, length}.")
        found = Posterior.from_draws({quantity: values.reshape(-1, arms)}, {"arm": list(given)}, chains=chains)
        return replace(found, from_chains=any(np.ndim(given[arm]) == 2 for arm in given))
    if isinstance(given, Posterior):
        groups, chained = {"posterior": given.draws, **given.groups}, given.from_chains
    elif hasattr(given, "posterior") and hasattr(given, "groups"):
        groups = _arviz.groups_of(cast("az.InferenceData", given))
        chained = "sample_stats" in groups or groups["posterior"].sizes["chain"] > 1
    else:
        raise SuiteError(f"from_model takes a pymc.Model or draws of its posterior, not this {type(given).__name__}.")
    draws = groups["posterior"].transpose("chain", "draw", ...)
    kept = {name: x for name, x in groups.items() if name in ("sample_stats", "observed_data", "log_likelihood")}
    observed, replicas = (groups.get(name, draws[[]]) for name in ("observed_data", "posterior_predictive"))
    # Predictions for other rows say nothing of the fit.
    if names := [name for name, x in replicas.items() if name in observed and x.shape[2:] == observed[name].shape]:
        kept["posterior_predictive"] = replicas[names]
    return Posterior(draws, kept, chained)


def _checks_of(given: Posterior) -> Iterator[Check]:
    """The user's chains can't be run again, so a failure withholds the winner."""
    from suite.core._pymc import diagnose

    if given.from_chains and given.draws.sizes["chain"] < 2:
        yield Check("sampler", False, "One chain can't show that the sampler converged. Run several.", True)
    elif given.from_chains:
        sampler = diagnose(given)
        yield replace(sampler, invalidates=not sampler.passed)
    if "posterior_predictive" in given.groups:
        yield _predictive_check(given)


def _arms_of(source: pm.Model | Posterior, quantity: str) -> tuple[str, list[Label]]:
    """The variable's own name, and the labels of its dimension."""
    if isinstance(source, Posterior):
        quantity = match(quantity, map(str, source.draws.data_vars), "variable", "in the draws")
        labels = [source.draws.indexes.get(dim) for dim in source.draws[quantity].dims[2:]]
    elif not source.observed_RVs:
        raise SuiteError("from_model takes a pymc.Model with observed data.")
    else:
        quantity = match(quantity, [variable.name for variable in source.unobserved_RVs], "variable", "in the model")
        labels = [source.coords.get(dim) for dim in source.named_vars_to_dims.get(quantity, ())]
    if len(labels) != 1 or labels[0] is None:
        raise SuiteError(
            f"{shown(quantity)} needs one labelled dimension: Model(coords={{'arm': [...]}}) and dims='arm'."
        )
    return quantity, pd.Index(list(labels[0])).tolist()


def _given_sizes(sizes: Mapping[Label, int], arms: list[Label]) -> dict[Label, int]:
    counts = {match(arm, arms, "arm", "in sizes"): whole(n, f"The size of {shown(arm)}", 1) for arm, n in sizes.items()}
    if absent := [arm for arm in arms if arm not in counts]:
        raise SuiteError(f"sizes leaves out {listing(absent)}.")
    return counts


def _read_sizes(model: pm.Model | None, arms: int) -> list[int]:
    from pytensor.graph.traversal import ancestors

    from suite.core._pymc import pm

    if model is None:
        raise SuiteError("Draws don't show how many observations each arm has. Pass sizes={arm: count, ...}.")
    observed = model.observed_RVs[0]
    with quiet():
        shape = np.shape(model.rvs_to_values[observed].eval(mode="FAST_COMPILE"))
        weights = np.ones(shape)
        if isinstance(observed.owner.op, pm.Binomial):
            weights = weights * observed.owner.op.dist_params(observed.owner)[0].eval(mode="FAST_COMPILE")  # type: ignore[attr-defined]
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


def _with_predictions(model: pm.Model, fitted: Posterior, rng: np.random.Generator) -> Posterior:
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
        pm.compute_log_likelihood(thinned, model=model, progressbar=False)  # type: ignore[arg-type]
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
    """Rank models of the same data by ArviZ's leave-one-out score.

    Args:
        results: Two or more results of ``from_model``, by name.

    Returns:
        A row per model, the best first, with its ``rank``, its score ``elpd``, its gap ``elpd_diff``, their standard
        errors, and its ``weight``.

    Raises:
        SuiteError: If there are under two, or they were fitted to different data.
        NotApplicable: If one lacks the pointwise log likelihoods of a single observed variable.

    Examples:
        >>> import numpy as np, xarray as xr
        >>> from suite import Posterior, ab
        >>> def fitted(sd):  # Normal values with a known spread, 50 in each arm.
        ...     rng, dims = np.random.default_rng(0), ("chain", "draw", "row")
        ...     y, noise = rng.normal(size=(2, 50)), rng.normal(0, sd / 50**0.5, (1000, 2))
        ...     draws = Posterior.from_draws({"mu": y.mean(axis=1) + noise}, {"arm": ["A", "B"]})
        ...     logs = -((y - draws["mu"][..., None]) / sd).reshape(1, 1000, 100) ** 2 / 2 - np.log(sd)
        ...     groups = {"log_likelihood": xr.Dataset({"y": (dims, logs)}, {"chain": [0], "draw": range(1000)})}
        ...     groups["observed_data"] = xr.Dataset({"y": ("row", y.ravel())})
        ...     return ab.from_model(Posterior(draws.draws, groups), "mu", sizes={"A": 50, "B": 50})
        >>> ab.compare_models({"too wide": fitted(3), "right": fitted(1)}).index.tolist()
        ['right', 'too wide']
    """
    from suite.core import _arviz

    fits = {name: result.fitted for name, result in results.items() if result.fitted is not None}
    if len(fits) < max(len(results), 2):
        raise SuiteError("compare_models takes a dict of two or more results of ab.from_model.")
    data = []
    for name, fit in fits.items():
        if len(fit.groups.get("log_likelihood", ())) != 1 or "observed_data" not in fit.groups:
            raise NotApplicable(
                f"LOO needs one observed variable of at most 500,000 values, which {shown(name)} hasn't."
            )
        data += [variable.to_numpy() for variable in fit.groups["observed_data"].values()]
    if not all(np.array_equal(values, data[0]) for values in data):
        raise SuiteError("The models were fitted to different data, so their scores can't be compared.")
    return _arviz.compare(fits)
