"""The bridge to PyMC 5 and 6: exact draws compiled once, and NUTS that is never believed without its diagnostics."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from suite.core import _arviz
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError
from suite.core.posterior import Posterior
from suite.core.progress import progress
from suite.core.quiet import quiet, quiet_import

with quiet_import():
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt
    from pytensor.compile.io import In
    from pytensor.compile.mode import get_mode
    from pytensor.tensor.random.type import random_generator_type
    from pytensor.tensor.variable import TensorVariable

__all__ = ["pm", "pt"]

Tensor: TypeAlias = TensorVariable[Any, Any]
MAX_R_HAT = 1.01
MIN_EFFECTIVE_DRAWS = 400
CHAINS = 4
# (target acceptance, tuning steps, draws per chain), from quick to safe.
ATTEMPTS = ((0.9, 500, 750), (0.97, 1000, 1500), (0.995, 2000, 3000))
_DRAWING = threading.Lock()
COMPILING = threading.RLock()  # PyTensor changes its own global settings while it compiles a model.


@cache
def _drawer(
    distribution: str, parameters: tuple[str, ...], dimensions: int, advance: bool = False
) -> Callable[..., Array]:
    """``pm.draw`` compiles on every call. This compiles once, to plain Python, with the generator as an input."""
    with quiet():
        inputs = [pt.tensor(name, shape=(None,) * dimensions) for name in parameters]
        source = random_generator_type()
        drawn = getattr(pm, distribution).dist(**dict(zip(parameters, inputs, strict=True)), rng=source)
        mode = get_mode("FAST_COMPILE").including(*["random_make_inplace"] * advance)
        arguments: list[Any] = [In(source, mutable=advance), *inputs]
        compiled: Callable[..., Array] = pytensor.function(  # type: ignore[attr-defined]
            arguments, drawn, mode=mode, trust_input=advance
        )
        return compiled


def draw(distribution: str, rng: np.random.Generator, size: tuple[int, ...] = (), **parameters: ArrayLike) -> Array:
    """Independent draws from ``pm.<distribution>``, of shape ``size`` followed by the parameters' broadcast shape."""
    shape = size + np.broadcast_shapes(*(np.shape(value) for value in parameters.values()))
    values = [np.broadcast_to(np.asarray(value, dtype=float), shape) for value in parameters.values()]
    # PyTensor draws from a copy of the generator, so each call is given a new one.
    source = np.random.default_rng(rng.integers(2**63, size=2))
    with _DRAWING:
        return np.asarray(_drawer(distribution, tuple(parameters), len(shape))(source, *values))


def draw_in_loop(distribution: str, rng: np.random.Generator, **parameters: Array) -> Array:
    """A leaner ``draw``, for float matrices of one shape. Nothing is checked, and ``rng`` is advanced, not copied."""
    with _DRAWING:
        return np.asarray(_drawer(distribution, tuple(parameters), 2, True)(rng, *parameters.values()))


@contextmanager
def new_model(coords: Mapping[str, Sequence[object]]) -> Iterator[pm.Model]:
    """An open model that stands alone, even if the caller has another open."""
    with COMPILING, quiet(), pm.Model(coords=dict(coords), model=None) as model:
        yield model


def variable(distribution: str, name: str, dims: str | tuple[str, ...] | None = None, **parameters: object) -> Tensor:
    """A new ``pm.<distribution>`` in the open model. PyTensor would keep a plain float in single precision."""
    exact = {key: np.float64(value) if isinstance(value, float) else value for key, value in parameters.items()}
    declared: Tensor = getattr(pm, distribution)(name, dims=dims, **exact)
    return declared


def named(name: str, value: Tensor, dims: str | tuple[str, ...] | None = None) -> Tensor:
    """A value that the open model records."""
    recorded: Tensor = pm.Deterministic(name, value, dims=dims)
    return recorded


def student_scores(name: str, freedom: Array, *dims: str) -> Tensor:
    """Student's t along ``dims`` and then the arms, as normals over a root precision, which suits NUTS."""
    precision = variable("Gamma", f"{name}::precision", "arm", alpha=freedom / 2, beta=freedom / 2)
    scores: Tensor = variable("Normal", f"{name}::score", (*dims, "arm")) / precision**0.5
    return scores


def logistic(log_odds: Tensor) -> Tensor:
    """The chance that has these log odds."""
    chance: Tensor = pm.math.sigmoid(log_odds)
    return chance


def resampled(name: str, draws: Array) -> Tensor:
    """One row of draws (a column per arm), picked at random. It stands in for a model whose code is not at hand."""
    row = (variable("Uniform", f"{name}::position") * len(draws)).astype("int64").clip(0, len(draws) - 1)
    return named(name, pt.constant(draws)[row], "arm")


def diagnose(posterior: Posterior) -> Check:
    """Whether MCMC draws can be trusted: R-hat, effective sample size and divergences."""
    r_hat, effective = _arviz.convergence(posterior)
    statistics = posterior.groups.get("sample_stats")
    divergences = int(statistics["diverging"].sum()) if statistics and "diverging" in statistics else 0
    return Check(
        "sampler",
        bool(r_hat <= MAX_R_HAT and effective >= MIN_EFFECTIVE_DRAWS and not divergences),
        f"R-hat is at most {r_hat:.3f} (limit {MAX_R_HAT}), the effective sample size is at least {effective:,.0f} "
        f"(floor {MIN_EFFECTIVE_DRAWS}), and {divergences:,} transitions diverged.",
    )


def sample(
    model: pm.Model, rng: np.random.Generator, advice: str, kept: Sequence[str] | None = None
) -> tuple[Posterior, Check]:
    """Run NUTS, with safer settings each time the diagnostics fail. If they still fail, refuse with ``advice``.

    Only the ``kept`` variables, which are all by default, are recorded and judged.
    """
    for acceptance, tune, draws in ATTEMPTS:
        with COMPILING, quiet(), progress("Sampling", CHAINS * (tune + draws)) as advance:
            try:
                data = pm.sample(
                    draws,
                    tune=tune,
                    chains=CHAINS,
                    cores=1,  # Worker processes would need the user's script to guard its __main__.
                    target_accept=acceptance,
                    nuts_sampler="pymc",
                    random_seed=int(rng.integers(2**31)),
                    model=model,
                    var_names=kept,
                    progressbar=False,
                    compute_convergence_checks=False,
                    callback=lambda **_: advance(1),
                )
            except (pm.exceptions.SamplingError, ValueError) as error:
                raise SuiteError(f"PyMC could not sample the model: {str(error).splitlines()[0]} {advice}") from error
        groups = _arviz.groups_of(data)
        posterior = Posterior(groups.pop("posterior"), groups, from_chains=True)
        if (posterior.draws.sizes["chain"], posterior.draws.sizes["draw"]) != (CHAINS, draws):
            raise KeyboardInterrupt  # PyMC swallows Ctrl-C and returns what it has.
        if (check := diagnose(posterior)).passed:
            return posterior, check
    raise SuiteError(f"The sampler failed its checks, even with safer settings. {check.message} {advice}")
