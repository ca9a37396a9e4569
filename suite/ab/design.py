"""The choices that every way into an analysis shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypedDict

from suite.ab.control import find_control
from suite.ab.lift_prior import LiftPrior
from suite.conjugate import Beta
from suite.core.arguments import fraction, non_negative
from suite.core.errors import SuiteError, counted, listing, shown, unknown
from suite.core.names import as_list, candidates, match
from suite.core.random import Seed, seed_of
from suite.core.saving import Stored

MAX_ARMS = 200


class Options(TypedDict, total=False):
    """The keyword arguments of every analysis. ``ab.analyze`` describes them."""

    control: Any
    planned: bool
    split: Mapping[Any, float] | Mapping[Any, Mapping[Any, float]] | None
    lower_is_better: bool | str | Sequence[str]
    higher_is_better: bool | str | Sequence[str]
    guardrails: Mapping[str, float] | None
    equivalence: float | None
    prior: Beta | LiftPrior | None
    rng: Seed


@dataclass(frozen=True)
class Design(Stored):
    """Checked options. ``arms`` starts with the control, which is ``control_assumed`` if its name left doubt.

    ``inherited`` are the guardrails that took the first metric's direction. ``among`` gives, for a metric that only
    some units have, the 0/1 metric that marks them.
    """

    kind: ClassVar[str] = "ab.Design"
    arms: tuple[Any, ...]
    seed: int
    planned: bool = False
    split: Mapping[Any, float] | None = None
    lower_is_better: tuple[str, ...] = ()
    guardrails: Mapping[str, float] = field(default_factory=dict)
    equivalence: float | None = None
    prior: Beta = field(default_factory=lambda: Beta(1, 1))
    lift_prior: LiftPrior | None = None
    higher_is_better: tuple[str, ...] = ()
    control_assumed: bool = False
    inherited: tuple[str, ...] = ()
    among: Mapping[str, str] = field(default_factory=dict)

    def title(self, metric: str) -> str:
        """A metric's name, which says so where it is a mean among some of the units."""
        return f"{metric} (among those with {self.among[metric]} = 1)" if metric in self.among else metric

    def following(self, deciding: str, followers: Sequence[str]) -> Design:
        """With these guardrails in the direction of the metric that decides."""
        side = "lower_is_better" if deciding in self.lower_is_better else "higher_is_better"
        changes: dict[str, Any] = {side: (*getattr(self, side), *followers), "inherited": tuple(followers)}
        return replace(self, **changes)

    @property
    def undirected(self) -> list[str]:
        """The guardrails whose direction is not known."""
        return [name for name in self.guardrails if name not in (*self.lower_is_better, *self.higher_is_better)]


def refuse_unknown(options: Options) -> None:
    """Refuse a misspelt keyword before any work is done."""
    for name in options:
        if name not in Options.__annotations__:
            raise unknown("argument", name, Options.__annotations__)
    for name in ("split", "guardrails"):
        if not isinstance(options.get(name) or {}, Mapping):
            raise SuiteError(f"{name} must be a dict of names and numbers, not {shown(options.get(name))}.")


def design_of(arms: Sequence[Any], metrics: Sequence[str], options: Options) -> Design:
    """Check the options against the arms that have data, and the metrics."""
    refuse_unknown(options)
    if not 2 <= len(arms) <= MAX_ARMS:
        raise SuiteError(
            f"An experiment needs 2 to {MAX_ARMS} arms with data. This has {counted(len(arms), 'arm')}: "
            f"{listing(arms, 5)}."
        )
    if options.get("control") is None:
        control, sure = find_control(arms)
    else:
        control, sure = match(options["control"], arms, "control arm"), True
    if options.get("guardrails") and not sure:
        raise SuiteError(
            f"Guardrails protect against losses from the control, and the names {listing(arms, 5)} don't show which "
            "arm that is. Name it with control= (--control)."
        )
    if is_schedule(options.get("split")):
        raise SuiteError("A split by day needs the rows of one experiment, and their dates as time= (--time).")
    lower, higher = (_named(options.get(side), metrics, side) for side in ("lower_is_better", "higher_is_better"))
    if both := [name for name in lower if name in higher]:
        raise SuiteError(f"{listing(both)} can't be in both lower_is_better and higher_is_better.")
    prior, equivalence = options.get("prior"), options.get("equivalence")
    if prior is not None and not isinstance(prior, Beta | LiftPrior):
        raise SuiteError(f"prior must be a conjugate.Beta or an ab.LiftPrior, not a {type(prior).__name__}.")
    return Design(
        arms=(control, *(arm for arm in arms if arm != control)),
        seed=seed_of(options.get("rng")),
        planned=bool(options.get("planned")),
        split=shares_of(options.get("split"), arms),
        lower_is_better=lower,
        higher_is_better=higher if metrics[0] in (*lower, *higher) else (metrics[0], *higher),
        control_assumed=not sure,
        guardrails={
            match(name, metrics, "metric", "in guardrails"): fraction(loss, f"The tolerated loss of {shown(name)}")
            for name, loss in (options.get("guardrails") or {}).items()
        },
        equivalence=None if equivalence is None else fraction(equivalence, "equivalence"),
        prior=prior if isinstance(prior, Beta) else Beta(1, 1),
        lift_prior=prior if isinstance(prior, LiftPrior) else None,
    )


def _named(given: Any, metrics: Sequence[str], argument: str) -> tuple[str, ...]:
    names = metrics[: int(given)] if isinstance(given, bool) else as_list(given)
    return tuple(match(name, metrics, "metric", f"in {argument}") for name in names)


def is_schedule(split: Any) -> bool:
    """Whether a split gives shares by first day."""
    return bool(split) and all(isinstance(shares, Mapping) for shares in split.values())


def shares_of(split: Any, arms: Sequence[Any]) -> dict[Any, float] | None:
    """The planned shares, adding up to 1, or None for an equal split."""
    if not split:
        return None
    weights = {
        next(iter(candidates(name, arms)), name): non_negative(weight, f"The planned share of {shown(name)}")
        for name, weight in split.items()
    }
    if absent := [arm for arm in arms if arm not in weights]:
        raise SuiteError(f"The planned split names {listing(split)} but not {listing(absent)}.")
    if not (total := sum(weights.values())):
        raise SuiteError("The planned split gives every arm a share of 0.")
    return {arm: weight / total for arm, weight in weights.items()}
