"""An experiment's posterior as a PyMC model, on sufficient statistics. Importing this loads PyMC."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.ab.posteriors import hierarchy, likelihoods
from suite.ab.posteriors.bootstrap import Bootstrap, padded, saddlepoint
from suite.ab.posteriors.means import DRAWS, arm_posteriors, draw_means, log_means, shared_level, variable_names
from suite.conjugate.posteriors import StudentPosterior
from suite.core._pymc import Tensor, named, new_model, pm, pt, resampled, sample, variable
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.posterior import Posterior

MOST_ATOMS = 8
LEAST_COUNT = 0.25  # NUTS is slow to cross the log of a Gamma variable with a smaller shape.
SCORES = np.linspace(-5.5, 5.5, 221)


def model_of(
    metrics: Sequence[Metric], design: Design, by_difference: Sequence[str], segments: pd.DataFrame | None
) -> pm.Model:
    """Each metric's means and effects, and the hierarchy of any segments. Helper variables have '::' in their names."""
    with new_model({"arm": design.arms, "treatment": design.arms[1:]}) as model:
        ready = likelihoods.declare(metrics, design)
        for metric, names in zip(metrics, variable_names(metrics, by_difference), strict=True):
            name, effect = map(_allowed, names)
            if metric.model:
                for parameter, values in ready[metric.name].items():
                    named(name if parameter == "mean" else f"{name}::{parameter}", values, "arm")
                means = model[name]
            else:
                means = _means(name + "::adjusted" * bool(metric.level_variance), metric, design)
            if metric.level_variance:
                draws = draw_means(metric, design, np.random.default_rng(0), 40_000)
                slopes, rest = shared_level(metric, design, draws)
                level = (means - draws.mean(axis=0)) @ slopes + rest * variable("Normal", f"{name}::level")
                means = named(name, means + level, "arm")
            size = 1 if metric.name in by_difference else pt.maximum(abs(means[0]), 1e-100)
            named(effect, (means[1:] - means[0]) / size, "treatment")
        if segments is not None:
            _segments(model, segments)
    return model


def fit(
    metrics: Sequence[Metric], design: Design, by_difference: Sequence[str], segments: pd.DataFrame | None
) -> tuple[Posterior, Check]:
    """NUTS's draws of the means, the effects and the segments' mean and spread, with its diagnostics."""
    names = {_allowed(name): name for pair in variable_names(metrics, by_difference) for name in pair}
    kept = [*names, *(() if segments is None else ("segment_mean", "segment_spread"))]
    model, advice = model_of(metrics, design, by_difference, segments), "The default engine needs no sampler."
    fitted, check = sample(model, np.random.default_rng(design.seed), advice, kept)
    return Posterior(fitted.draws.rename(names), fitted.groups, from_chains=True), check


def fit_ready(
    metrics: Sequence[Metric], design: Design, rng: np.random.Generator
) -> tuple[dict[str, dict[str, Array]], Posterior, Check]:
    """Each ready model's parameters, with a column per arm; the one run of NUTS that drew them; and its diagnostics."""
    with new_model({"arm": design.arms}) as model:
        names = {
            metric: {parameter: str(named(f"{parameter}_{at}", x, "arm").name) for parameter, x in parameters.items()}
            for at, (metric, parameters) in enumerate(likelihoods.declare(metrics, design).items())
        }
    kept = [name for own in names.values() for name in own.values()]
    run, check = sample(model, rng, "The default model needs no sampler: leave out models=.", kept)
    step = -(-len(run[kept[0]]) // DRAWS)  # A second try runs for longer than a result has draws.
    thinned, statistics = (x.isel(draw=slice(None, None, step)) for x in (run.draws, run.groups["sample_stats"]))
    run = Posterior(thinned, {"sample_stats": statistics}, from_chains=True)
    return {metric: {parameter: run[x] for parameter, x in own.items()} for metric, own in names.items()}, run, check


def _allowed(name: str) -> str:
    """PyMC takes a slash for a path, outer colons for a nested model, and two last underscores for its own."""
    return name.replace("/", " per ").lstrip(":") + "value" * name.endswith((":", "__"))


def _means(name: str, metric: Metric, design: Design) -> Tensor:
    if metric.draws is not None:
        return resampled(name, metric.draws)
    if prior := metric.lift_prior(design):
        logs, errors = log_means(metric, design)
        control = logs[0] + errors[0] * variable("Normal", f"{name}::control", shape=1)
        centre, variances = control + np.float64(prior.centre), pt.constant(np.square([prior.scales]))
        treated = _shrunk(name, "treatment", logs[1:], errors[1:] ** 2, centre, variances, np.array(prior.weights))
        return named(name, pt.exp(pt.concatenate([control, treated])), "arm")
    if metric.is_binary:
        trials, mean = np.array([(metric.arms[arm].n, metric.arms[arm].mean) for arm in design.arms]).T
        rates = variable("Beta", name, "arm", alpha=design.prior.alpha, beta=design.prior.beta)
        variable("Binomial", f"{name}::successes", "arm", n=trials, p=rates, observed=np.rint(trials * mean))
        return rates
    arms = arm_posteriors(metric, design)
    if isinstance(arms[0], StudentPosterior):
        return StudentPosterior(*np.array(arms).T).declare(name)
    return _bootstrap(name, metric, design, np.array([arm.at(SCORES) for arm in arms]))


def _bootstrap(name: str, metric: Metric, design: Design, widened: Array) -> Tensor:
    """Dirichlet shares of each arm's values give the plain bootstrap, whose quantiles then map to the widened ones."""
    values, counts, knots = [], [], []
    for at, arm in enumerate(design.arms):  # Each arm gets its own stretch of one axis, so one table serves them all.
        atoms, weights = padded(metric.arms[arm], metric.pooled)
        atoms = 2 * at + (atoms - atoms.min()) / np.ptp(atoms)
        knots.append(Bootstrap(*saddlepoint(atoms, weights)).at(SCORES))
        atoms, weights = _condensed(atoms, weights)
        values.append(atoms)
        counts.append(weights)
    member = np.repeat(np.eye(len(counts)), list(map(len, counts)), axis=0)
    gammas, table = variable("Gamma", f"{name}::weights", alpha=np.concatenate(counts), beta=1.0), np.array(knots)
    plain = ((gammas * np.concatenate(values)) @ member / (gammas @ member)).clip(table[:, 0], table[:, -1])
    above = pt.searchsorted(table.ravel(), plain)  # pt.interp would loop in Python.
    slopes = np.append(0, np.diff(widened.ravel()) / np.maximum(np.diff(table.ravel()), 1e-16))
    knot, mean, slope = (pt.constant(x.ravel())[above] for x in (table, widened, slopes))
    return named(name, mean + slope * (plain - knot), "arm")


def _condensed(atoms: Array, weights: Array) -> tuple[Array, Array]:
    """Gauss's rule: a few values and counts with the same first 15 moments, and so the same bootstrap of the mean."""
    centre, basis = atoms @ weights / weights.sum(), np.sqrt(weights / weights.sum())[:, None]
    for _ in range(min(MOST_ATOMS, len(set(atoms))) - 1):
        basis = np.linalg.qr(np.column_stack([basis, (atoms - centre) * basis[:, -1]]))[0]
    while True:
        nodes, vectors = np.linalg.eigh(basis.T * (atoms - centre) @ basis)
        if (counts := weights.sum() * vectors[0] ** 2).min() >= LEAST_COUNT:
            return centre + nodes, counts
        basis = basis[:, :-1]


def _segments(model: pm.Model, table: pd.DataFrame) -> None:
    group, names = hierarchy.comparisons_of(table)
    rows = [f"{names[at]}, {segment}" for at, segment in zip(group, table["segment"], strict=True)]
    model.add_coords({"comparison": names, "segment_comparison": rows})
    estimates, low, high = table[["raw_difference", "raw_low", "raw_high"]].to_numpy(float).T
    noise = np.maximum((high - low) / 2 / hierarchy.Z95, np.spacing(estimates)) ** 2
    scales = [hierarchy.prior_scales(estimates[group == at], noise[group == at]) for at in range(len(names))]
    unit, origin, width = np.array(scales).T
    mean = variable("Normal", "segment::mean", "comparison", sigma=hierarchy.MEAN_PRIOR_SCALE)
    spread = variable("HalfStudentT", "segment::spread", "comparison", nu=3, sigma=width)
    mean, spread = (
        named("segment_mean", origin + unit * mean, "comparison"),
        named("segment_spread", unit * spread, "comparison"),
    )
    variances = spread[group, None] ** 2 + np.outer(unit[group], hierarchy.EXTRA_SCALES) ** 2
    effects = _shrunk("segment", "segment_comparison", estimates, noise, mean[group], variances, hierarchy.SHARES)
    named("segment_difference", effects, "segment_comparison")


def _shrunk(
    name: str, dim: str, estimates: Array, noise: Array, centre: Tensor, variances: Tensor, shares: Array
) -> Tensor:
    """True values with a mixture of normals (on the last axis) for a prior, given estimates with normal noise.

    The likelihood has them integrated out, and they are then drawn exactly, so NUTS meets no funnel.
    """
    total, gap = variances + noise[:, None], estimates - centre
    variable(
        "NormalMixture", f"{name}::estimates", dim, w=shares, mu=centre[:, None], sigma=total**0.5, observed=estimates
    )
    chances = pt.special.softmax(np.log(shares) - (pt.log(total) + gap[:, None] ** 2 / total) / 2, axis=1)
    picked = (chances.cumsum(axis=1) < variable("Uniform", f"{name}::component", dim)[:, None]).sum(axis=1)
    kept = (variances / total)[np.arange(len(noise)), picked.clip(0, len(shares) - 1)]
    values: Tensor = centre + kept * gap + (kept * noise) ** 0.5 * variable("Normal", f"{name}::score", dim)
    return values
