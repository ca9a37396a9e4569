"""The shares of labelled categories, from categorical or multinomial data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeGuard

import numpy as np
import pandas as pd
import scipy

from suite.conjugate.beta import Beta
from suite.conjugate.family import Family, Marginal, estimate, in_pymc
from suite.conjugate.numerics import log_dirichlet_multinomial, log_orderings, log_sequence
from suite.conjugate.observations import form, is_many, whole_numbers
from suite.conjugate.predictive import MAX_TRIALS, Predictive
from suite.core.arguments import not_one, positive, whole
from suite.core.arrays import Array
from suite.core.display import Shown
from suite.core.errors import NotApplicable, SuiteError, counted, listing, shown
from suite.core.names import Label, as_list, label, match
from suite.core.posterior import MAX_DRAWS, Posterior
from suite.core.random import Seed, generator
from suite.core.saving import Saveable

if TYPE_CHECKING:
    from suite.core._pymc import Tensor, pm

ByCategory: TypeAlias = "Mapping[Any, float] | pd.Series"
Counts: TypeAlias = "ByCategory | Iterable[ByCategory] | pd.DataFrame | None"
MAX_CELLS = 5 * MAX_DRAWS


@dataclass(frozen=True, repr=False, init=False)
class Dirichlet(Family):
    """A belief about shares that sum to one.

    Args:
        categories: Two or more names, each text or a number, or a mapping from each to its alpha.
        alpha: How many sightings of each category it is worth: one number for all (1 by default), or one each.
        prior: The belief before the first update. ``update`` sets it, and it takes no part in ``==``.

    Raises:
        SuiteError: If there are under two categories, one repeats, or an alpha is not above 0.

    Examples:
        >>> from suite.conjugate import Dirichlet
        >>> Dirichlet(["free", "paid"]).update(["free", "free"]).mean.to_dict()
        {'free': 0.75, 'paid': 0.25}
    """

    kind: ClassVar[str] = "conjugate.Dirichlet"
    _title: ClassVar[str] = "The share of each category"
    _model: ClassVar[str] = "Independent observations of categories whose shares have a Dirichlet prior"
    categories: tuple[Label, ...]
    alpha: tuple[float, ...]

    def __init__(
        self,
        categories: Iterable[Label],
        alpha: float | Sequence[float] | None = None,
        *,
        prior: Dirichlet | None = None,
    ) -> None:
        weights: object = 1.0 if alpha is None else alpha
        if _is_mapping(categories) and alpha is not None:
            raise SuiteError("The mapping already gives each category's alpha, so leave alpha out.")
        if _is_mapping(categories):
            pairs = _pairs(categories, "categories")
            categories, weights = [name for name, _ in pairs], [weight for _, weight in pairs]
        names = tuple(name.item() if isinstance(name, np.generic) else name for name in as_list(categories))
        if len(names) < 2:
            raise SuiteError(f"A Dirichlet needs at least two categories, but got {listing(names) or 'none'}.")
        for name in names:
            if not isinstance(name, str | int | float) or pd.isna(name):
                raise SuiteError(f"A category must be text or a number, not {shown(name)}.")
        for keys in (names, map(label, names)):
            if repeated := [name for name, times in Counter(keys).items() if times > 1]:
                raise SuiteError(f"Categories are names and must differ, but these repeat: {listing(repeated)}.")
        if _is_mapping(weights):
            raise SuiteError("Give the mapping from category to alpha alone: Dirichlet({'a': 1, 'b': 2}).")
        weights = list(weights) if is_many(weights) else [weights] * len(names)
        if len(weights) != len(names):
            raise SuiteError(f"There are {len(names):,} categories but {counted(len(weights), 'alpha')}.")
        checked = (positive(weight, f"alpha of {shown(name)}") for name, weight in zip(names, weights, strict=True))
        object.__setattr__(self, "categories", names)
        object.__setattr__(self, "alpha", tuple(checked))
        object.__setattr__(self, "prior", prior)

    @classmethod
    def from_mean(cls, mean: ByCategory, strength: float) -> Dirichlet:
        """The prior with given mean shares.

        Args:
            mean: Each category's expected share. They must sum to 1, to within 0.01, and are rescaled.
            strength: How many observations the prior is worth.

        Returns:
            The prior.

        Raises:
            SuiteError: If a share is not above 0, or they don't sum to 1.
        """
        pairs, strength = _pairs(mean, "mean"), positive(strength, "strength")
        shares = [positive(share, f"The mean of {shown(name)}") for name, share in pairs]
        if not_one(total := sum(shares)):
            raise SuiteError(f"The mean shares must sum to 1, not {total:.7g}.")
        return cls([name for name, _ in pairs], [share / total * strength for share in shares])

    @classmethod
    def from_interval(
        cls, low: float, high: float, level: float = 0.95, *, category: Label, others: Iterable[Label]
    ) -> Dirichlet:
        """The prior in which one category's share has this equal-tailed interval, which fixes the whole strength.

        Args:
            low: The low end, above 0.
            high: The high end, below 1.
            level: The probability that the interval holds, between 0 and 1.
            category: The category that the interval is for.
            others: The other categories. They split the rest equally or, in a mapping, in proportion to their weights.

        Returns:
            The prior.

        Raises:
            SuiteError: If no Beta fits the interval, or the categories are not valid.
        """
        share = Beta.from_interval(low, high, level)
        pairs = _pairs(others, "others") if _is_mapping(others) else [(name, 1) for name in as_list(others)]
        weights = [positive(weight, f"The weight of {shown(name)}") for name, weight in pairs]
        total = sum(weights)
        rest = [share.beta * weight / total for weight in weights]
        return cls([category, *(name for name, _ in pairs)], [share.alpha, *rest])

    def update(self, observations: Label | Iterable[Label] = None, *, counts: Counts = None) -> Dirichlet:
        """The belief after more data.

        Args:
            observations: One category or a list.
            counts: Instead, a mapping from category to count, a list of such mappings, or a DataFrame with a column per
                category and a row per batch.

        Returns:
            A new belief.

        Raises:
            SuiteError: If both or neither are given, a category is unknown or missing, or a count is not whole.
        """
        return self._updated(alpha=self.alpha + self._batches(observations, counts).sum(axis=0))

    def log_marginal_likelihood(self, observations: Label | Iterable[Label] = None, *, counts: Counts = None) -> float:
        """The log probability, under this belief, of data given as to ``update``.

        Args:
            observations: One category or a list.
            counts: Instead, a mapping from category to count, a list of such mappings, or a DataFrame with a column per
                category and a row per batch.

        Returns:
            The natural log. ``counts`` covers every order, and ``observations`` only one.

        Raises:
            SuiteError: If both or neither are given, a category is unknown or missing, or a count is not whole.
        """
        batches = self._batches(observations, counts)
        orderings = 0.0 if counts is None else float(log_orderings(batches).sum())
        return log_sequence(self.alpha, batches.sum(axis=0)) + orderings

    @property
    def mean(self) -> pd.Series:
        """The expected share of each category."""
        return pd.Series(np.array(self.alpha) / self._weight, self._index, name="mean")

    @property
    def mode(self) -> pd.Series:
        """The shares at which the joint density peaks."""
        excess = np.array(self.alpha) - 1
        if len(excess) == 2:
            first = Beta(*self.alpha).mode
            return pd.Series([first, 1 - first], self._index, name="mode")
        if excess.min() < 0 or not excess.any():
            raise NotApplicable(f"{self._formula()} has no single mode: it is flat, or an alpha is below 1. Use mean.")
        return pd.Series(excess / excess.sum(), self._index, name="mode")

    def interval(self, level: float = 0.95) -> pd.DataFrame:
        """Each share's own equal-tailed interval.

        Args:
            level: The probability that each equal-tailed interval holds, between 0 and 1.

        Returns:
            A row per category, with ``low`` and ``high``.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        return self.summary(level)[["low", "high"]].set_axis(self._index)

    def marginal(self, category: Label) -> Beta:
        """The belief about one category's share.

        Args:
            category: One of the categories.

        Returns:
            A Beta, of that category against all the rest.

        Raises:
            SuiteError: If the category is unknown.
        """
        position = self._position(category)
        rest = sum(self.alpha[:position]) + sum(self.alpha[position + 1 :])
        return Beta(self.alpha[position], rest, prior=self.prior.marginal(category) if self.prior else None)

    def predictive(self, trials: int = 1) -> CategoryPredictive:
        """How some further observations fall into the categories.

        Args:
            trials: How many, up to 5 million.

        Returns:
            The joint distribution of their counts.

        Raises:
            SuiteError: If ``trials`` is below 1.
            TooLarge: If there are too many.
        """
        return CategoryPredictive(self, whole(trials, "trials", 1, MAX_TRIALS))

    def to_pymc(self, name: str = "share") -> Tensor | pm.Model:
        """This belief as a ``pm.Dirichlet`` along the dimension NAME_category.

        Args:
            name: The variable's name, with no slash.

        Returns:
            Inside ``with pm.Model()``, a new variable of that model. Outside, a new model that holds it.

        Raises:
            SuiteError: If the name is not valid, or the model already has it.
        """
        from suite.core._pymc import pm, variable

        def declare() -> Tensor:
            pm.modelcontext(None).add_coord(f"{name}_category", self.categories)
            return variable("Dirichlet", name, f"{name}_category", a=np.array(self.alpha))

        return in_pymc(name, declare)

    @property
    def _index(self) -> pd.Index:
        return pd.Index(list(self.categories), name="category")

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {label(name): position for position, name in enumerate(self.categories)}

    def _position(self, category: Label, where: str = "") -> int:
        if label(category) not in self._positions:
            category = match(category, self.categories, "category", where)
        return self._positions[label(category)]

    def _batches(self, observations: object, counts: object) -> Array:
        """One row of counts per batch. Single observations are pooled into one row."""
        form(("observations", "counts"), observations=observations, counts=counts)
        if counts is None:
            return self._tally(observations)[None]
        if isinstance(counts, pd.DataFrame):
            rows = np.zeros((len(counts), len(self.alpha)))
            for name, column in counts.items():
                rows[:, self._position(name, "in counts")] += whole_numbers(column, f"counts[{shown(name)}]")
            return rows
        batches = [counts] if _is_mapping(counts) else as_list(counts)
        rows = np.zeros((len(batches), len(self.alpha)))
        for row, batch in zip(rows, batches, strict=True):
            for name, count in _pairs(batch, "counts"):
                row[self._position(name, "in counts")] += whole(count, f"The count of {shown(name)}")
        return rows

    def _tally(self, observations: object) -> Array:
        if isinstance(observations, Mapping) or getattr(observations, "ndim", 1) > 1:
            raise SuiteError("observations must be a list of categories. Give a mapping or a table as counts=.")
        items = list(observations) if is_many(observations) else [observations]
        try:
            seen = Counter(items)
        except TypeError as error:
            raise SuiteError("observations must be a flat list of categories. Give batches as counts=.") from error
        totals = np.zeros(len(self.alpha))
        for name, times in seen.items():
            missing = pd.isna(name) is True
            where = ""
            if missing or label(name) not in self._positions:
                where = f"observations[{next(i for i, item in enumerate(items) if item is name)}]"
            if missing:
                raise SuiteError(f"{where} is missing. Drop it, or give it a category.")
            totals[self._position(name, f"at {where}")] += times
        return totals

    def _shares(self, rng: np.random.Generator, draws: int) -> Array:
        whole(draws, f"With {len(self.alpha):,} categories, draws", 1, MAX_CELLS // len(self.alpha))
        from suite.core._pymc import draw

        # Gamma(a) is Gamma(a + 1) times U^(1/a). In logs, a tiny alpha can't underflow to 0/0.
        alpha = np.array(self.alpha)
        logs = np.log(draw("Gamma", rng, (draws,), alpha=alpha + 1, beta=1.0))
        return np.asarray(scipy.special.softmax(logs - draw("Exponential", rng, (draws,), lam=alpha), axis=1))

    def _draw(self, rng: np.random.Generator, draws: int) -> Posterior:
        return Posterior.from_draws({"share": self._shares(rng, draws)}, {"category": self.categories})

    def _marginals(self) -> dict[Label, Marginal]:
        # Summed from each side, since subtracting a dominant alpha from the total can round the rest to nothing.
        alpha = np.array(self.alpha)
        rest = np.r_[0, np.cumsum(alpha[:-1])] + np.r_[np.cumsum(alpha[:0:-1])[::-1], 0]
        return {name: scipy.stats.beta(a, b) for name, a, b in zip(self.categories, alpha, rest, strict=True)}

    @property
    def _weight(self) -> float:
        return sum(self.alpha)

    def _formula(self) -> str:
        parts = [f"{shown(name)}: {alpha:.10g}" for name, alpha in zip(self.categories[:12], self.alpha, strict=False)]
        return f"Dirichlet({{{', '.join(parts)}{', ...' if len(self.alpha) > 12 else ''}}})"

    def _answer(self) -> str:
        most = max(self.alpha)
        leaders = [name for name, alpha in zip(self.categories, self.alpha, strict=True) if alpha == most]
        share = self.marginal(leaders[0])
        subject = "has" if len(leaders) == 1 else "tie for"
        figures = estimate(share.mean, share.interval(), percent=True)
        return f"{listing(leaders, 5)} {subject} the largest estimated share: {figures}."


@dataclass(frozen=True, repr=False)
class CategoryPredictive(Shown, Saveable):
    """The counts in future observations: a Dirichlet-multinomial. Index it by a category for that count alone.

    Attributes:
        belief: The belief about the shares.
        trials: How many observations are to come.
    """

    kind: ClassVar[str] = "conjugate.CategoryPredictive"
    belief: Dirichlet
    trials: int

    def __getitem__(self, category: Label) -> Predictive:
        return self.belief.marginal(category).predictive(self.trials)

    @property
    def mean(self) -> pd.Series:
        """Each category's expected count. With one trial, that is its chance of coming next."""
        return self.belief.mean * self.trials

    def probability(self, counts: ByCategory | Label) -> float:
        """The chance of exactly these counts.

        Args:
            counts: A mapping from category to count. With one trial, a category will do.

        Returns:
            The probability.

        Raises:
            SuiteError: If a category is unknown, or the counts don't sum to ``trials``.
        """
        row = self.belief._batches(None, counts if _is_mapping(counts) else [{label(counts): 1}])
        if len(row) != 1 or row.sum() != self.trials:
            raise SuiteError(f"The counts must sum to the {counted(self.trials, 'trial')}, not {row.sum():,.0f}.")
        return float(np.exp(log_dirichlet_multinomial(self.belief.alpha, row[0])))

    def interval(self, level: float = 0.95) -> pd.DataFrame:
        """Each count's own equal-tailed interval.

        Args:
            level: The probability that each equal-tailed interval holds, between 0 and 1.

        Returns:
            A row per category, with ``low`` and ``high``.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        return self.summary(level)[["low", "high"]]

    def sample(self, draws: int = 4000, *, rng: Seed = None) -> pd.DataFrame:
        """Simulated counts.

        Args:
            draws: How many, up to 10 million, and 50 million times categories.
            rng: A seed or a generator.

        Returns:
            A row per draw and a column per category.

        Raises:
            SuiteError: If ``draws`` is below 1.
            TooLarge: If there are too many.
        """
        source = generator(rng)
        shares = self.belief._shares(source, whole(draws, "draws", 1, MAX_DRAWS))
        return pd.DataFrame(source.multinomial(self.trials, shares), columns=self.belief._index)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Exact figures for each count.

        Args:
            level: The probability that each equal-tailed interval holds, between 0 and 1.

        Returns:
            A row per category, with its ``mean``, ``low``, ``high`` and ``median``.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        return pd.concat([self[name].summary(level) for name in self.belief.categories]).set_axis(self.belief._index)

    def _headline(self) -> str:
        return f"The counts in {counted(self.trials, 'trial')}, with 95% intervals"


def _is_mapping(value: object) -> TypeGuard[ByCategory]:
    return isinstance(value, Mapping | pd.Series)


def _pairs(mapping: object, name: str) -> list[tuple[Label, object]]:
    if not _is_mapping(mapping):
        raise SuiteError(f"{name} must map each category to a number, as in {{'a': 3, 'b': 1}}, not {shown(mapping)}.")
    return list(mapping.items())
