"""What a log says of a policy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
import scipy

from suite.core.checks import Check, failures
from suite.core.display import chance, number
from suite.core.errors import NotApplicable
from suite.core.figures import GREY, canvas, colour
from suite.core.posterior import Posterior
from suite.core.saving import State as Saved
from suite.prob.weights import WeightedMean
from suite.report import Page, Result, Section, posterior_section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DRAWS = 4000


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """What a policy would have earned per choice, by the evidence of a log.

    Attributes:
        policy: The policy, in words.
        estimates: Its mean reward, standard error and effective size, by method.
        logged: The same for what the log itself earned.
        rows: The rows that had a reward.
        binary: Whether every reward was 0 or 1.
        checks: Whether the log can judge this policy.
        seed: The seed that repeats the replay.
        versus: The policy that it was compared with, in words, or None.
        versus_estimate: That policy's doubly robust estimate.
        gap: The paired estimate from which ``difference`` is drawn.
    """

    kind: ClassVar[str] = "bandits.Evaluation"
    policy: str
    estimates: Mapping[str, WeightedMean]
    logged: WeightedMean
    rows: int
    binary: bool
    checks: tuple[Check, ...]
    seed: int
    versus: str | None = None
    versus_estimate: WeightedMean | None = None
    gap: WeightedMean | None = None

    @property
    def method(self) -> str:
        """The estimate that ``value`` and ``interval`` give: doubly robust, or replay for a strategy that learns."""
        return "doubly robust" if "doubly robust" in self.estimates else "replay"

    @property
    def value(self) -> float:
        """The estimate of the policy's mean reward."""
        return self.estimates[self.method].value

    @property
    def reliable(self) -> bool:
        """Whether no check invalidates the estimate."""
        return not any(check.invalidates for check in self.checks)

    @cached_property
    def difference(self) -> Posterior:
        """Draws of ``difference``: the policy's mean reward less that of ``versus``, from the same rows."""
        if self.gap is None:
            raise NotApplicable("There is no difference, since no second policy was given. Pass it as versus=.")
        # Even quantiles in a random order, so that no figure moves with the seed.
        places = (np.random.default_rng(self.seed).permutation(DRAWS) + 0.5) / DRAWS
        scores = scipy.special.stdtrit(max(self.gap.effective_size - 1, 1), places)
        return Posterior.from_draws({"difference": self.gap.value + self.gap.standard_error * scores})

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The interval of ``value``: Student's t, or Wilson's for rewards of 0 and 1.

        Args:
            level: The probability that the interval holds, between 0 and 1.

        Returns:
            The low end and the high end.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        return self.estimates[self.method].interval(level, share=self.binary)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Every method's estimate.

        Args:
            level: The probability that each equal-tailed interval holds, between 0 and 1.

        Returns:
            A row per method: the ``mean`` reward from ``low`` to ``high``, its ``standard_error``, and the effective
            sample size ``ess``. After a comparison, the rows ``versus`` and ``difference`` follow.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        rows = [
            (name, x.value, *x.interval(level, share=self.binary), x.standard_error, x.effective_size)
            for name, x in {**self.estimates, "versus": self.versus_estimate}.items()
            if x is not None
        ]
        if (gap := self.gap) is not None:
            ends = gap.interval(level) if gap.standard_error else (gap.value, gap.value)
            rows.append(("difference", gap.value, *ends, gap.standard_error, np.nan))
        return pd.DataFrame(rows, columns=["method", "mean", "low", "high", "standard_error", "ess"])

    def plot(self) -> Figure:
        """Each estimate with its 95% interval, against what the log earned."""
        table = self.summary().replace([np.inf, -np.inf], np.nan)
        table = table[table["method"] != "difference"]
        other = table[table["method"] == "versus"]
        with canvas(height=1.6 + 0.35 * len(table)) as (figure, (axis,)):
            axis.axvline(self.logged.value, color=GREY, linestyle="--", label="what the log earned")
            for at, (name, part) in enumerate([("the policy", table.drop(other.index)), ("the other", other)]):
                if len(part):
                    axis.hlines(-part.index, part["low"], part["high"], color=colour(at), lw=2)
                    axis.scatter(part["mean"], -part.index, color=colour(at), label=f"{name}, with 95% interval")
            axis.set(
                yticks=-table.index, yticklabels=table["method"], xlabel="mean reward", ylim=(0.5 - len(table), 0.5)
            )
            figure.legend(loc="outside lower center", ncols=3)
        return figure

    def _answer(self) -> str:
        if not self.reliable:
            against = f" against {self.versus}" if self.versus else ""
            return f"This log can't give a reliable estimate for {self.policy}{against}."
        if self.gap is not None:
            return self._comparison(self.gap)
        low, high = map(number, self.interval())
        return (
            f"The mean reward of {self.policy} is about {number(self.value)} (95% interval {low} to {high}, "
            f"{self.method}). The log itself earned {number(self.logged.value)}."
        )

    def _comparison(self, gap: WeightedMean) -> str:
        if not gap.standard_error and not gap.value:
            return f"On this log, {self.policy} and {self.versus} earn the same."
        low, high = map(number, gap.interval())
        better = float(scipy.special.stdtr(max(gap.effective_size - 1, 1), gap.value / (gap.standard_error or 1e-300)))
        side = "below" if gap.value < 0 else "above"
        return (
            f"The mean reward of {self.policy} is about {number(abs(gap.value))} {side} "
            f"that of {self.versus} (95% interval for the difference {low} to {high}), and the chance that it is "
            f"higher is {chance(better)}."
        )

    def _headline(self) -> str:
        return self._answer() + failures(self.checks, "\n! ")

    def _page(self) -> Page:
        text = (
            "ess is how many rows chosen by the policy itself would be as informative as this log. If the log's own "
            "policy learned as it went, only the doubly robust interval allows for that."
        )
        sections = [Section("Estimates", text, self.summary(), {"The policy against the log.": self.plot()})]
        if self.gap is not None and self.gap.standard_error:
            sections.append(posterior_section(self.difference, "The difference"))
        method = {"Policy": self.policy, **({"Versus": self.versus} if self.versus else {})}
        method |= {"Rows": f"{self.rows:,}", "Seed": str(self.seed)}
        return Page("A policy judged from a log", self._answer(), sections, self.checks, method)

    @classmethod
    def _restore(cls, state: Saved) -> Evaluation:
        state["estimates"] = {method: WeightedMean(*figures) for method, figures in state["estimates"].items()}
        state.update({x: WeightedMean(*state[x]) for x in ("logged", "versus_estimate", "gap") if state.get(x)})
        return cls(**state)
