"""Thompson sampling over the user's own PyMC model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.bandits.posteriors import ArmPosterior, FittedDraws
from suite.bandits.priors import Memory
from suite.bandits.strategies.base import Context
from suite.bandits.strategies.thompson import PRIORS, Sampling
from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.errors import SuiteError, counted, shown
from suite.core.names import Label, match, option
from suite.core.quiet import quiet

if TYPE_CHECKING:
    from suite.core._pymc import pm

DRAWS = 3000
ADVICE = "Try tighter priors, or a non-centred form of the model."


@dataclass(frozen=True, repr=False)
class ModelThompson(Sampling):
    """Thompson sampling over your own PyMC model, which NUTS refits in batches. Choices are even until the first fit.

    Args:
        model: A function from a table with a row per arm (columns n, total, mean and variance) to a ``pm.Model``. With
            None, it serves a store's draws and never refits.
        quantity: The model's vector of the arms' mean rewards.
        batch: How many rewards pass between fits. With None, only ``Bandit.refit`` fits it.
        rewards: Which rewards to accept: 'binary', 'count' or 'real'.

    Raises:
        SuiteError: If ``model`` is not a function, or a setting is out of range.

    Examples:
        >>> import pymc as pm
        >>> from suite import bandits
        >>> def rates(arms):
        ...     with pm.Model() as model:
        ...         pm.Binomial("clicks", arms["n"], pm.Beta("rate", 1, 1, shape=len(arms)), observed=arms["total"])
        ...     return model
        >>> bandits.Bandit(["a", "b"], bandits.ModelThompson(rates, "rate", rewards="binary")).allocation().tolist()
        [0.5, 0.5]
    """

    name: ClassVar[str] = "model-thompson"
    model: Callable[[pd.DataFrame], pm.Model] | None = field(compare=False)
    quantity: str
    batch: int | None = field(default=100, kw_only=True)
    rewards: str = field(default="real", kw_only=True)

    def __post_init__(self) -> None:
        if self.model is not None and not callable(self.model):
            raise SuiteError(f"model must be a function from the arms' totals to a pm.Model, not {shown(self.model)}.")
        object.__setattr__(self, "batch", None if self.batch is None else whole(self.batch, "batch", 1))
        object.__setattr__(self, "rewards", option(self.rewards, PRIORS, "kind of reward"))

    @property
    def reward_kind(self) -> str:
        return self.rewards

    def start(self, runs: int, arms: int) -> Memory:
        unfitted = {"draws": np.full((runs, arms, DRAWS), np.nan), "fitted": np.zeros((runs, arms))}
        return super().start(runs, arms) | unfitted

    def posterior(self, memory: Memory, context: Context, binary: bool) -> ArmPosterior:
        return FittedDraws(memory["draws"])

    def due(self, memory: Memory) -> Array | None:
        if self.model is None or self.batch is None:
            return None
        return np.flatnonzero((memory["weight"] - memory["fitted"]).sum(axis=1) >= self.batch)

    def refit(self, memory: Memory, run: int, arms: Sequence[Label], rng: np.random.Generator) -> Memory:
        from suite.core import _pymc

        model = self._build(memory, run, arms)
        draws = _pymc.sample(model, rng, ADVICE)[0][self.quantity].astype(float)
        if not np.isfinite(draws).all():
            raise SuiteError(f"Some draws of {shown(self.quantity)} are not finite. {ADVICE}")
        kept = np.linspace(0, len(draws) - 1, DRAWS).round().astype(int)
        return {"draws": draws[kept].T, "fitted": memory["weight"][run].copy()}

    def _build(self, memory: Memory, run: int, arms: Sequence[Label]) -> pm.Model:
        """The user's model of one run's rewards, checked."""
        from suite.core._pymc import pm

        if self.model is None:
            raise SuiteError("A store doesn't hold the model's code. Open it with strategy=ModelThompson(model, ...).")
        n, mean, squares = (memory[name][run] for name in ("weight", "mean", "squares"))
        total = n * mean if self.rewards == "real" else (n * mean).round().astype(int)
        columns = {"n": n.astype(int), "total": total, "mean": mean, "variance": squares / np.maximum(n - 1, 1)}
        with quiet():
            model = self.model(pd.DataFrame(columns, pd.Index(list(arms), name="arm")))
            if not isinstance(model, pm.Model):
                raise SuiteError(f"The model function must return a pm.Model, not {shown(model)}.")
            names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
            variable = model[match(self.quantity, names, "quantity", "in the model")]
            shape = tuple(variable.shape.eval(mode="FAST_COMPILE").tolist())
        if shape != (len(arms),):
            raise SuiteError(f"{shown(self.quantity)} has shape {shape}, but there are {counted(len(arms), 'arm')}.")
        return model
