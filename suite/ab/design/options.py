"""The choices that every way into an analysis shares."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeAlias, TypedDict, TypeGuard, TypeVar

from suite.ab.design.control import find_control
from suite.ab.design.lift_prior import LiftPrior
from suite.ab.design.rule import ERROR_RATE
from suite.conjugate import Beta
from suite.core.arguments import fraction, non_negative, whole
from suite.core.errors import SuiteError, TooLarge, counted, listing, shown, unknown
from suite.core.names import Label, as_list, candidates, match, option
from suite.core.random import Seed, seed_of
from suite.core.saving import Stored

Call = TypeVar("Call", bound=Callable[..., object])
Split: TypeAlias = Mapping[Any, float] | Mapping[Any, Mapping[Any, float]] | None  # A Mapping's keys are invariant.
MAX_ARMS = 200
ENGINES = ("quadrature", "pymc")
DEFAULTS = {"planned": False, "alpha": ERROR_RATE, "lower_is_better": (), "higher_is_better": (), "engine": ENGINES[0]}


class Options(TypedDict, total=False):
    """The keyword arguments that every analysis shares.

    Attributes:
        control: The arm to measure against. The default is told from the arms' names.
        planned: True if this is the only look, at a size fixed in advance. The default allows any number of looks.
        final_size: The units in all arms together at which the test is to end, fixed in advance, as by
            ``ab.plan(..., looks="any")``. Any number of looks is allowed, and fewer units are needed than by default.
        alpha: How often equal arms may get a winner, or a scorecard a false finding.
        split: The planned share of each arm, which is equal by default. With ``time=``, also ``{first_day: shares}``.
        lower_is_better: Names of metrics, or True for the first.
        higher_is_better: Names of guardrails that may rise freely.
        guardrails: The relative loss that each of these metrics may suffer, such as {'retention': 0.02}.
        equivalence: The lift below which a difference doesn't matter.
        prior: A ``conjugate.Beta`` for binary rates, or an ``ab.LiftPrior``.
        engine: 'quadrature', or 'pymc' for a summary and draws from NUTS, which takes seconds. The verdict's evidence
            lies beyond what draws resolve, so it comes from quadrature under both.
        rng: A seed or a generator, for the draws. By quadrature, the summary and the verdict don't depend on it.
    """

    control: Label
    planned: bool
    final_size: int | None
    alpha: float
    split: Split
    lower_is_better: bool | str | Sequence[str]
    higher_is_better: bool | str | Sequence[str]
    guardrails: Mapping[str, float] | None
    equivalence: float | None
    prior: Beta | LiftPrior | None
    engine: str
    rng: Seed


def with_options(*left_out: str) -> Callable[[Call], Call]:
    """Spell out a call's ``**options`` in its signature and its docstring, for ``help`` and the reference."""
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=DEFAULTS.get(name), annotation=hint)
        for name, hint in Options.__annotations__.items()
        if name not in left_out
    ]
    entries = re.findall(r"(?m)^(    (\w+):.*(?:\n {8}.*)*)", inspect.getdoc(Options) or "")
    described = "\n".join(text for text, name in entries if name not in left_out)

    def spell_out(call: Call) -> Call:
        signature = inspect.signature(call)
        *own, _ = signature.parameters.values()
        ordered = sorted([*own, *shared], key=lambda parameter: parameter.name in ("encoding", "sheet"))
        vars(call)["__signature__"] = signature.replace(parameters=ordered)
        call.__doc__ = re.sub(r"    \*\*options:.*", described, inspect.getdoc(call) or "")
        return call

    return spell_out


@dataclass(frozen=True)
class Design(Stored):
    """Checked options. ``arms`` starts with the control, which is ``control_assumed`` if its name left doubt.

    ``inherited`` are the guardrails that took the first metric's direction. ``among`` gives, for a metric that only
    some units have, the 0/1 metric that marks them. ``ramp`` has the shares of each stage of a split by day.
    """

    kind: ClassVar[str] = "ab.Design"
    arms: tuple[Label, ...]
    seed: int
    planned: bool = False
    split: Mapping[Label, float] | None = None
    lower_is_better: tuple[str, ...] = ()
    guardrails: Mapping[str, float] = field(default_factory=dict)
    equivalence: float | None = None
    prior: Beta = field(default_factory=lambda: Beta(1, 1))
    lift_prior: LiftPrior | None = None
    higher_is_better: tuple[str, ...] = ()
    control_assumed: bool = False
    inherited: tuple[str, ...] = ()
    among: Mapping[str, str] = field(default_factory=dict)
    engine: str = ENGINES[0]
    alpha: float = ERROR_RATE
    final_size: int | None = None
    ramp: tuple[Mapping[Label, float], ...] = ()

    def title(self, metric: str) -> str:
        """A metric's name, which says so where it is a mean among some of the units."""
        return f"{metric} (among those with {self.among[metric]} = 1)" if metric in self.among else metric

    def following(self, deciding: str, followers: Sequence[str]) -> Self:
        """With these guardrails in the direction of the metric that decides."""
        if deciding in self.lower_is_better:
            return replace(self, lower_is_better=(*self.lower_is_better, *followers), inherited=tuple(followers))
        return replace(self, higher_is_better=(*self.higher_is_better, *followers), inherited=tuple(followers))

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
    _stopping(options)


def error_rate(alpha: object) -> float:
    """A checked ``alpha``."""
    if (rate := fraction(alpha, "alpha")) > 0.5:
        raise SuiteError(
            f"alpha is how often equal arms may get a winner, so it can be at most 0.5, not {shown(alpha)}. For "
            f"{100 * rate:g}% confidence, give {1 - rate:g}."
        )
    return rate


def _stopping(options: Options) -> tuple[float, int | None]:
    """The checked ``alpha`` and ``final_size``."""
    size = options.get("final_size")
    if size is not None and options.get("planned"):
        raise SuiteError(
            f"final_size={shown(size)} allows any number of looks, and planned=True (--planned) only one. Give one "
            "or the other."
        )
    return error_rate(options.get("alpha", ERROR_RATE)), None if size is None else whole(size, "final_size", 2)


def design_of(arms: Sequence[Label], metrics: Sequence[str], options: Options) -> Design:
    """Check the options against the arms that have data, and the metrics."""
    refuse_unknown(options)
    if not 2 <= len(arms) <= MAX_ARMS:
        raise (SuiteError if len(arms) < 2 else TooLarge)(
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
    alpha, final_size = _stopping(options)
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
        engine=option(options.get("engine") or ENGINES[0], ENGINES, "engine"),
        alpha=alpha,
        final_size=final_size,
    )


def _named(given: object, metrics: Sequence[str], argument: str) -> tuple[str, ...]:
    names = metrics[: int(given)] if isinstance(given, bool) else as_list(given)
    return tuple(match(name, metrics, "metric", f"in {argument}") for name in names)


def is_schedule(split: Split) -> TypeGuard[Mapping[Label, Mapping[Label, float]]]:
    """Whether a split gives shares by first day."""
    return split is not None and len(split) > 0 and all(isinstance(shares, Mapping) for shares in split.values())


def shares_of(split: Split, arms: Sequence[Label]) -> dict[Label, float] | None:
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
