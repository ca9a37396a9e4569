"""The bridge to both generations of ArviZ: 0.23 (InferenceData, axes) and 1.x (DataTree, plot collections)."""

from __future__ import annotations

import math
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from suite.core.arrays import Array
from suite.core.display import number
from suite.core.draws import LabelledDraws
from suite.core.figures import GREY, canvas, colour, short
from suite.core.quiet import exclusive, quiet_import

with quiet_import():
    import arviz

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    Container: TypeAlias = arviz.InferenceData | xr.DataTree

az: ModuleType = arviz  # A type checker sees only the installed generation, and this file calls both.
MODERN = int(az.__version__.split(".")[0]) >= 1
MOST_PANELS = 12
MOST_REPLICAS = 50


def container(groups: Mapping[str, xr.Dataset]) -> Container:
    """ArviZ's native object. Names lose their slashes, which netCDF and DataTree take for paths."""
    safe = {
        group: data.copy(deep=True).rename({name: str(name).replace("/", " per ") for name in data if "/" in str(name)})
        for group, data in groups.items()
    }
    with exclusive():
        return xr.DataTree.from_dict(safe) if MODERN else az.InferenceData(**safe)


def groups_of(data: Container) -> dict[str, xr.Dataset]:
    """The groups of ArviZ's native object."""
    if isinstance(data, xr.DataTree):
        return {name: node.to_dataset() for name, node in data.children.items()}
    return {name: data[name] for name in data.groups()}


def summary(posterior: LabelledDraws) -> pd.DataFrame:
    """ArviZ's own summary, unrounded, with a 95% interval: equal-tailed in 1.x, highest-density in 0.23.

    Its diagnostics are for chains alone.
    """
    kind = "all" if posterior.from_chains else "stats"
    options = {"ci_prob": 0.95, "ci_kind": "eti"} if MODERN else {"hdi_prob": 0.95}
    with exclusive():
        table = az.summary(container({"posterior": posterior.draws}), kind=kind, round_to="none", **options)
    return pd.DataFrame(table).astype(float).drop(columns="mcse_sd", errors="ignore").rename_axis("quantity")


def _of_array(values: Array) -> Container:
    return container({"posterior": xr.Dataset({"x": (("chain", "draw", "scalar"), values)})})


def convergence(posterior: LabelledDraws) -> tuple[float, float]:
    """The largest R-hat, and the smallest bulk or tail effective sample size, among the scalars that vary."""
    frame = posterior.to_frame().astype(float)
    moving = frame.loc[:, frame.min() != frame.max()].to_numpy()
    if not moving.size or not np.isfinite(moving).all():
        return math.inf, 0.0
    shaped = moving.reshape(posterior.draws.sizes["chain"], -1, moving.shape[1])
    data = _of_array(shaped)
    with exclusive():
        sizes = [az.ess(data, method=method)["x"].to_numpy() for method in ("bulk", "tail")]
        return float(az.rhat(data)["x"].to_numpy().max()), float(np.nanmin(sizes))


def mixing(draws: ArrayLike) -> tuple[Array, Array]:
    """Split R-hat and the effective sample size of each mean, for an array of chains by draws by scalars."""
    values = np.asarray(draws, dtype=float)
    r_hat, size = np.ones(values.shape[2]), np.full(values.shape[2], float(values[..., 0].size))
    if values.shape[1] < 4:
        return r_hat, 0 * size
    if (moving := values.min(axis=(0, 1)) != values.max(axis=(0, 1))).any():
        data = _of_array(values[..., moving])
        with exclusive():
            r_hat[moving] = np.nan_to_num(az.rhat(data, method="split")["x"].to_numpy(), nan=np.inf, posinf=np.inf)
            size[moving] = np.minimum(np.nan_to_num(az.ess(data, method="mean")["x"].to_numpy()), size[moving])
    return r_hat, size


def _pointwise(posterior: LabelledDraws) -> Container:
    """The log likelihoods with the draws that they belong to, which may be a thinned set."""
    likelihood = posterior.groups["log_likelihood"]
    return container({"posterior": posterior.draws.sel(draw=likelihood["draw"]), "log_likelihood": likelihood})


def loo(posterior: LabelledDraws) -> tuple[float, float, int]:
    """ArviZ's leave-one-out score, its standard error, and how many observations make it unreliable."""
    with exclusive():
        found = az.loo(_pointwise(posterior), pointwise=True)
    return float(found.elpd if MODERN else found.elpd_loo), float(found.se), int((found.pareto_k > found.good_k).sum())


def compare(posteriors: Mapping[str, LabelledDraws]) -> pd.DataFrame:
    """ArviZ's ranking of models by LOO, with the columns that both generations have."""
    with exclusive():
        options = {"round_to": "none"} if MODERN else {}
        table = az.compare({name: _pointwise(posterior) for name, posterior in posteriors.items()}, **options)
    table = pd.DataFrame(table).rename(columns={"elpd_loo": "elpd", "p_loo": "p"}).rename_axis("model")
    table["elpd_diff"] = table["elpd_diff"].abs()
    return table[["rank", "elpd", "se", "p", "elpd_diff", "dse", "weight"]]


def _scalars(posterior: LabelledDraws, most: int) -> tuple[pd.DataFrame, Container]:
    """The first scalars as variables of their own, so that both generations lay them out alike."""
    frame = posterior.to_frame().iloc[:, :most].astype(float)
    chains = posterior.draws.sizes["chain"]
    data = {f"x{i}": (("chain", "draw"), frame[name].to_numpy().reshape(chains, -1)) for i, name in enumerate(frame)}
    coords = {"chain": np.arange(chains), "draw": np.arange(len(frame) // chains)}
    return frame, container({"posterior": xr.Dataset(data, coords)})


def _collection(data: Container, figure: Figure, axes: Mapping[str, Axes], **options: object) -> object:
    """A 1.x plot collection over our own axes. Left to itself, ArviZ would make a figure in the caller's pyplot."""
    plots = xr.Dataset({name: xr.DataArray(np.array(axis, object)) for name, axis in axes.items()})
    layout = xr.DataTree.from_dict({"/": xr.Dataset({"figure": np.array(figure, object)}), "plot": plots})
    return az.PlotCollection(groups_of(data)["posterior"][list(axes)], layout, backend="matplotlib", **options)


def plot_densities(posterior: LabelledDraws) -> Figure:
    """One panel per scalar. The interval is drawn here, since ArviZ 0.23 has no equal-tailed one."""
    frame, data = _scalars(posterior, MOST_PANELS)
    columns = 2 if frame.shape[1] == 4 else min(3, frame.shape[1])
    rows = math.ceil(frame.shape[1] / columns)
    varying = [f"x{i}" for i, name in enumerate(frame) if np.ptp(frame[name]) > 1e-12 * frame[name].abs().max()]
    with canvas(rows, columns, height=2.2) as (figure, axes):
        chosen = [axes[int(name[1:])] for name in varying]
        if varying and MODERN:
            collection = _collection(data, figure, dict(zip(varying, chosen, strict=True)))
            hidden = dict.fromkeys(("credible_interval", "point_estimate", "point_estimate_text", "title"), False)
            az.plot_dist(data, var_names=varying, plot_collection=collection, kind="kde", visuals=hidden)
        elif varying:
            az.plot_posterior(
                data, var_names=varying, hdi_prob="hide", point_estimate=None, textsize=9, ax=np.array(chosen)
            )
        for axis, name in zip(axes, frame, strict=False):
            low, high = frame[name].quantile([0.025, 0.975])
            axis.axvspan(low, high, color=colour(0), alpha=0.12, linewidth=0)
            axis.axvline(frame[name].mean(), color=GREY, linewidth=0.8)
            axis.set_title(f"{short(name, 38)}\n95%: {number(low)} to {number(high)}", fontsize=9, wrap=False)
            axis.locator_params(axis="x", nbins=4)
            axis.tick_params(labelsize=9)
            axis.set_yticks([])
            axis.spines["left"].set_visible(False)
        for axis in axes[frame.shape[1] :]:
            axis.set_visible(False)
    return figure


def plot_traces(posterior: LabelledDraws) -> Figure:
    """Each chain's path, for the first few scalars."""
    frame, data = _scalars(posterior, 4)
    with canvas(frame.shape[1], 1 if MODERN else 2, height=1.6) as (figure, axes):
        if MODERN:
            colours = [colour(chain) for chain in range(posterior.draws.sizes["chain"])]
            panels = {f"x{i}": axis for i, axis in enumerate(axes)}
            collection = _collection(data, figure, panels, aes={"color": ["chain"]}, color=colours)
            az.plot_trace(data, plot_collection=collection, visuals={"title": False})
        else:
            az.plot_trace(data, axes=np.array(axes).reshape(-1, 2), compact=False)
        for row, name in zip(np.array(axes).reshape(frame.shape[1], -1), frame, strict=True):
            for axis in row:
                axis.set_title(short(name, 50), fontsize=9, wrap=False)
                axis.tick_params(labelsize=8)
    return figure


def plot_predictive(posterior: LabelledDraws, variable: str) -> Figure:
    """The observed values of a variable against replicas. ArviZ's own plot would reseed NumPy's global generator."""
    observed = posterior.groups["observed_data"][variable].to_numpy().ravel().astype(float)
    replicas = posterior.groups["posterior_predictive"][variable].to_numpy().reshape(-1, observed.size).astype(float)
    levels = np.linspace(0, 1, 400)
    with canvas() as (figure, (axis,)):
        curves = np.quantile(replicas[:: -(-len(replicas) // MOST_REPLICAS)], levels, axis=1, method="inverted_cdf")
        faint = axis.step(curves, levels, color=colour(0), alpha=0.25, linewidth=0.8)
        bold = axis.step(np.quantile(observed, levels, method="inverted_cdf"), levels, color="black")
        axis.legend([bold[0], faint[0]], ["observed", "replicas from the model"], loc="lower right")
        axis.set(xlabel=short(variable, 60), ylabel="share at or below")
    return figure
