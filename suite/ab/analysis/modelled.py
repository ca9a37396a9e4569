"""Fitting the metrics that have a ready model, and putting their chains among a result's draws."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from suite.ab.design.options import Design
from suite.ab.findings import Findings, draws_of
from suite.ab.metrics import Metric
from suite.ab.posteriors.predictive import predictive_check
from suite.ab.posteriors.ready import refuse_unsuited
from suite.core.checks import Check
from suite.core.errors import listing
from suite.core.posterior import Posterior


def with_models(metrics: Sequence[Metric], design: Design) -> tuple[list[Metric], list[Check], Posterior | None]:
    """The metrics with any ready model's draws of their means, the models' checks, and the one run behind them all."""
    if not (modelled := [metric for metric in metrics if metric.model]):
        return list(metrics), [], None
    for metric in modelled:
        refuse_unsuited(metric, design)
    from suite.ab.posteriors.pymc_model import fit_ready

    rng, deciding = np.random.default_rng(design.seed), (metrics[0].name, *design.guardrails)
    parameters, run, sampler = fit_ready(modelled, design, rng)
    checks = [replace(sampler, message=f"For {listing(parameters)}: {sampler.message}")]
    checks += [predictive_check(x, design, parameters[x.name], x.name in deciding, rng) for x in modelled]
    return [replace(x, draws=parameters[x.name]["mean"]) if x.model else x for x in metrics], checks, run


def draws_with(run: Posterior, found: Findings) -> Posterior:
    """As many draws of every metric as the ``run`` has. They count as chains only if all of them came from it."""
    chains, length = run.draws.sizes["chain"], run.draws.sizes["draw"]
    draws = draws_of(found).draws.isel(draw=slice(chains * length))
    if not all(metric.model for metric in found.metrics):
        return Posterior(draws)
    parts = {name: (x.dims, x.to_numpy().reshape(chains, length, -1), x.attrs) for name, x in draws.data_vars.items()}
    coords = {**draws.coords, "chain": run.draws["chain"], "draw": run.draws["draw"]}
    return Posterior(type(draws)(parts, coords), {"sample_stats": run.groups["sample_stats"]}, from_chains=True)
