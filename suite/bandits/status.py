"""What a live bandit believes at one moment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.bandits import plots, remaining
from suite.bandits.ledger.records import State, floored
from suite.bandits.periods import Period, Totals, correction, timeline, trend
from suite.bandits.posteriors import ArmPosterior, LogOddsPosterior, chance_best, of_arms, sample
from suite.bandits.strategies.base import Context, Strategy
from suite.bandits.strategies.contextual import Contextual
from suite.bandits.strategies.model import ModelThompson
from suite.bandits.strategies.registry import saved_settings, strategy_from
from suite.bandits.strategies.thompson import Sampling
from suite.core.arguments import tails
from suite.core.arrays import Array
from suite.core.checks import Check, failures
from suite.core.display import chance, number
from suite.core.errors import NotApplicable, counted, listing, shown
from suite.core.posterior import Posterior
from suite.core.saving import State as Saved
from suite.report import Page, Result, Section, posterior_section

if TYPE_CHECKING:
    import arviz as az
    import xarray as xr
    from matplotlib.figure import Figure

    from suite.core._pymc import pm

DRAWS = 4000
FEWEST_TO_DOUBT = 20
DRIFT_SCORE = 3.5  # A trend or a correction of so many standard errors is more than chance.


@dataclass(frozen=True, eq=False, repr=False)
class Status(Result):
    """A snapshot, which later choices and rewards leave as it is.

    Attributes:
        strategy: The bandit's strategy.
        state: Its arms, its counts and what it has learned.
        context: The features that the figures are for, as one row, or None.
        window: How many seconds a choice waits for its reward, or None.
        seed: The seed of the draws.
        totals: The counted rewards, by period and arm.
        periods: The runs of choices that ``timeline`` reports on.
        recent: For a contextual strategy, the terms of the latest choices, or else None.
    """

    kind: ClassVar[str] = "bandits.Status"
    strategy: Strategy
    state: State
    context: Context
    window: float | None
    seed: int
    totals: Totals
    periods: Sequence[Period] = ()
    recent: Array | None = None

    @property
    def choices(self) -> int:
        """How many choices have been made."""
        return self.state.choices

    @property
    def pending(self) -> int:
        """How many choices have not been counted yet."""
        return self.state.choices - self.state.closed

    @cached_property
    def _marginals(self) -> ArmPosterior:
        if isinstance(self.strategy, Contextual) and self._population is not None:
            return self.strategy._averaged(self.state.memory, self._population)
        return self.strategy.posterior(self.state.memory, self.context, self.state.binary)

    @property
    def _population(self) -> Array | None:
        """The contexts that the figures are averaged over, if they are."""
        return self.recent if self.context is None and self.recent is not None and len(self.recent) else None

    @cached_property
    def _correction(self) -> tuple[Array, Array]:
        state, active = self.state, np.array(self.state.active())
        if not len(self.totals):
            return np.zeros(len(active)), np.zeros(len(active))
        shift, variance = correction(self.totals, self.strategy, state.memory, state.counted, state.last, active)
        return shift[active], variance[active]

    @cached_property
    def _contenders(self) -> ArmPosterior:
        if isinstance(self.strategy, Contextual):
            return of_arms(self._marginals, self.state.playing())
        return self.strategy.posterior(self.state.in_play(), self.context, self.state.binary)

    @cached_property
    def _chance_best(self) -> Array:
        """For the arms in play, from the periods in which they were played together."""
        return chance_best(self._contenders, *self._correction)

    @cached_property
    def _shares(self) -> Array:
        if isinstance(self.strategy, Contextual) and self._population is not None:
            own = self.strategy._shares_over(self.state.memory, self._population, self.state.playing())
            return floored(own, self.state.floor)
        if isinstance(self.strategy, Sampling):  # By the rule of p_best, so that only drift sets the two apart.
            return floored(chance_best(self._contenders), self.state.floor)
        return floored(self.strategy._among(self.state.memory, self.context, self.state.playing()), self.state.floor)

    @cached_property
    def _remaining(self) -> tuple[float, float]:
        contexts = self.recent if self.context is None else self.context
        return remaining.value(self.strategy, self.state, contexts, self._correction, np.random.default_rng(self.seed))

    @property
    def value_remaining(self) -> float:
        """The most that could still be gained per choice, with 95% probability, over settling on the leader now.

        A contextual bandit would settle on a leader for each context, so its figure is for the status's context or
        else for those of the latest choices. It is NaN while some arm in play has no posterior.
        """
        return self._remaining[0]

    @property
    def relative_value_remaining(self) -> float:
        """``value_remaining`` as a share of the leader's mean reward, or NaN unless that is surely above 0."""
        return self._remaining[1]

    def timeline(self) -> pd.DataFrame:
        """Allocation and reward over time.

        Returns:
            A row per period and arm: the ``first`` id and the ``time`` at which the period began, how often the arm was
            ``chosen`` in it, its ``share``, and the ``n`` rewards counted for those choices with their ``average``.
        """
        return timeline(self.periods, self.totals, self.state.arms, self.state.chosen)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """What is known of each arm. A figure is empty while nothing is known about it.

        Args:
            level: The probability that each equal-tailed interval holds, between 0 and 1.

        Returns:
            A row per arm: how often it was ``chosen``, the ``n`` rewards counted and their ``average``, the posterior
            ``mean`` from ``low`` to ``high``, ``p_best``, its ``share`` of the next choices, and any ``index``.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        state, active, memory = self.state, self.state.active(), self.state.memory
        mean, (p_best, share) = self._marginals.mean()[0], np.zeros((2, len(state.arms)))
        low, high = np.where(np.isnan(mean), np.nan, self._marginals.quantile(np.array(tails(level))[:, None]))
        p_best[active] = np.nan if np.isnan(mean[active]).any() else self._chance_best
        share[active] = self._shares
        columns = {
            "arm": state.arms,
            "active": np.isin(np.arange(len(state.arms)), active),
            "chosen": state.chosen,
            "n": state.counted,
            "average": np.where(memory["weight"][0] > 0, memory["mean"][0], np.nan),
            "mean": mean,
            "low": low,
            "high": high,
            "p_best": p_best,
            "share": share,
        }
        if (index := self.strategy.index(state.in_play())) is not None:
            columns["index"] = pd.Series(index[0], list(active)).reindex(range(len(state.arms)))
        return pd.DataFrame(columns)

    def _known(self) -> ArmPosterior:
        if blind := [arm for arm, x in zip(self.state.arms, self._marginals.mean()[0], strict=True) if np.isnan(x)]:
            raise NotApplicable(f"There is no posterior yet for {listing(blind)}. It needs a reward, or a model's fit.")
        return self._marginals

    @cached_property
    def posterior(self) -> Posterior:
        """Draws of each arm's mean reward."""
        draws = sample(self._known(), DRAWS, np.random.default_rng(self.seed))
        return Posterior.from_draws({"reward": draws}, {"arm": self.state.arms})

    def to_arviz(self) -> az.InferenceData | xr.DataTree:
        """The draws of ``posterior``, in the installed ArviZ's own container."""
        return self.posterior.to_arviz()

    def to_pymc(self) -> pm.Model:
        """A model in which ``reward``, along ``arm``, has the posterior that ``summary`` describes.

        Returns:
            A ``pm.Model``. A contextual strategy adds its ``coefficients``. ``ModelThompson`` gives your own model of
            the rewards counted so far or, without its code, one that resamples the last fit.

        Raises:
            NotApplicable: If some arm has no posterior yet, for want of a reward or of a model's fit.
        """
        from suite.core._pymc import new_model

        strategy, state = self.strategy, self.state
        if isinstance(strategy, ModelThompson) and strategy.model is not None:
            return strategy._build(state.memory, 0, state.arms)
        marginals = self._known()
        if isinstance(strategy, Contextual):
            mixed = strategy._logistic and self.context is None
            return strategy._regressions(state.memory, self._population if mixed else self.context, state.arms)
        assert not isinstance(marginals, LogOddsPosterior)
        with new_model({"arm": state.arms}) as model:
            marginals.declare("reward")
        return model

    @property
    def checks(self) -> tuple[Check, ...]:
        """Whether rewards are arriving, whether they drift, and whether the last refit worked."""
        state = self.state
        message = f"Still waiting to be counted: {self.pending:,} of {counted(state.choices, 'choice')}."
        only_ones = state.binary and (state.memory["mean"][state.memory["weight"] > 0] == 1).all()
        silent = bool(not self.window and self.pending >= FEWEST_TO_DOUBT and state.closed and only_ones)
        if silent:
            message += " Every reward so far is 1. If silence means no, give the bandit a window or send the zeros."
        refit = [Check("refit", False, f"The last refit failed. {state.trouble}")] if state.trouble else []
        return (Check("feedback", not silent, message, invalidates=silent), *self._drift(), *refit)

    def _drift(self) -> list[Check]:
        shift, variance = self._correction
        moved = ((variance > 0) & (shift**2 > DRIFT_SCORE**2 * variance)).any()
        if not (moved or (variance.any() and abs(trend(self.totals, self.strategy, self.state.memory)) > DRIFT_SCORE)):
            return []
        message = (
            "Rewards change over time, and the arms were played at different times, so their averages can "
            "mislead. p_best allows for that; the means and the shares don't."
        )
        message += " With discount=, choices follow the change." * ("discount" in self.strategy.settings())
        return [Check("drift", False, message)]

    def plot(self) -> Figure:
        """Each arm's mean reward with its 95% interval, and its share of the next choices. The 30 best are shown."""
        return plots.arms(self.summary())

    def _answer(self) -> str:
        table = self.summary()
        so_far = f"{counted(self.choices, 'choice')} made, {counted(sum(self.state.counted), 'reward')} counted."
        if not any(self.state.counted) or table["p_best"].isna().any():
            return f"It is too early to rank the arms. {so_far}"
        where = f" {'on average over the contexts' if self.context is None else 'in this context'}" * bool(
            self.strategy.context_names
        )
        top = table.iloc[int(table["p_best"].argmax())]
        return (
            f"{shown(top['arm'])} leads, with a mean reward of {number(top['mean'])} and a {chance(top['p_best'])} "
            f"chance of being the best{where}. {self._worth()}{so_far}"
        )

    def _worth(self) -> str:
        if np.isnan(gain := self.value_remaining):
            return ""
        share = "" if np.isnan(relative := self.relative_value_remaining) else f" ({relative:.1%})"
        settled = "each context's leader" if self.recent is not None and self.context is None else "it"
        if not gain:
            return f"Nothing is left to gain over {settled}, with 95% probability. "
        return f"At most {number(gain)} a choice{share} is left to gain over {settled}, with 95% probability. "

    def _table(self) -> pd.DataFrame:
        return self.summary().astype(object).map(lambda value: "" if pd.isna(value) else value)

    def _headline(self) -> str:
        return self._answer() + failures(self.checks, "\n! ")

    def _page(self) -> Page:
        text = (
            "n counts rewards, and average is their plain mean. The arm's true mean lies between low and high with 95% "
            "probability. p_best is the chance that it is the best arm in play, judged from the times when the arms "
            "were played together, and share is how often it is chosen next."
        )
        if self.strategy.context_names:
            text += (
                " These are averages over the latest contexts."
                if self.context is None
                else " These are for one context."
            )
        sections = [Section("Arms", text, self.summary(), {"What the bandit believes, and does.": self.plot()})]
        if len(table := self.timeline()):
            start, end = (f"{time:%Y-%m-%d %H:%M}" for time in table["time"].agg(["min", "max"]))
            text = (
                f"The choices are taken in periods, of which the first began at {start} and the last at {end} UTC. "
                "A reward belongs to the period of its choice."
            )
            sections.append(Section("Over time", text, None, {"Allocation and reward.": plots.over_time(table)}))
        if not np.isnan(self._marginals.mean()[0]).any():
            sections.append(posterior_section(self.posterior))
        window = f"{self.window:,g} seconds, after which silence counts as 0" if self.window else "None"
        method = {"Strategy": repr(self.strategy), "Window": window, "Floor": self.state.floor, "Seed": self.seed}
        return Page("Bandit", self._answer(), sections, self.checks, method)

    def _state(self) -> Saved:
        return super()._state() | {"strategy": saved_settings(self.strategy), "state": vars(self.state)}

    @classmethod
    def _restore(cls, state: Saved) -> Status:
        state.update(strategy=strategy_from(state["strategy"]), state=State(**state["state"]))
        state.update(periods=list(map(Period._make, state.get("periods", ()))))
        return cls(**state)
