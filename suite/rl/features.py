"""Features: how a state becomes numbers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from suite.core.arguments import positive, whole
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, TooLarge, listing, shown
from suite.core.names import as_list, option
from suite.core.saving import State, Stored
from suite.rl.spaces import Task

MOST_SPARSE, MOST_DENSE = 20_000_000, 20_000
States: TypeAlias = Sequence[object]
FeatureFunction: TypeAlias = Callable[[Any], ArrayLike]  # It takes the user's own kind of state.


@dataclass(frozen=True)
class Encoder:
    """``encode(states)`` gives the positions and the amounts of each state's active features, among ``size``.

    ``squared_length`` is that of a typical feature vector. Step sizes are divided by it.
    """

    size: int
    squared_length: float
    encode: Callable[[States], tuple[Array, Array]]


def _dense(size: int, squared_length: float, amounts: Callable[[States], Array]) -> Encoder:
    every = np.arange(size)
    return Encoder(size, squared_length, lambda some: (np.broadcast_to(every, (len(some), size)), amounts(some)))


def _binary(size: int, active: int, positions: Callable[[States], Array]) -> Encoder:
    return Encoder(size, active, lambda states: (positions(states), np.ones((len(states), active))))


def _counted(size: int, most: int) -> int:
    if size > most:
        raise TooLarge(f"That makes {shown(size)} features, and the limit is {most:,}. Use coarser ones, or a network.")
    return size


class Features(Stored, ABC):
    @abstractmethod
    def _encoder(self, task: Task, live: States | None) -> Encoder:
        """``live`` lists the states in which actions are taken, where states are discrete."""


@dataclass(frozen=True)
class OneHot(Features):
    """A feature per state, which is the same as a table."""

    kind: ClassVar[str] = "rl.OneHot"

    def _encoder(self, task: Task, live: States | None) -> Encoder:
        if (states := task.states) is None:
            raise NotApplicable("One-hot features need discrete states. Use rl.TileCoding().")
        return _binary(len(states), 1, lambda some: np.array([[states.get_loc(state)] for state in some]))


@dataclass(frozen=True, kw_only=True)
class Bounded(Features):
    """``low`` and ``high`` bound each axis. They default to the observation space's, and a state outside is clipped."""

    low: ArrayLike | None = field(default=None, repr=False)
    high: ArrayLike | None = field(default=None, repr=False)

    def _unit(self, task: Task, live: States | None) -> tuple[int, Callable[[States], Array]]:
        """The number of axes, and a function that scales states into the unit cube."""
        name = type(self).__name__
        try:
            if task.observation_bounds is not None:
                bounds = task.observation_bounds.reshape(2, -1).astype(float)
            else:
                points = np.array(live, dtype=float).reshape(len(live or ()), -1)
                padding = (points % 1 == 0).all(axis=0) / 2
                bounds = np.stack([points.min(axis=0) - padding, points.max(axis=0) + padding])
            low, high = (
                own if given is None else np.broadcast_to(np.asarray(given, float), own.shape)
                for given, own in zip((self.low, self.high), bounds, strict=True)
            )
        except (TypeError, ValueError) as error:
            raise SuiteError(f"{name} needs states made of numbers, and a low and a high for each axis.") from error
        if len(open_axes := np.flatnonzero(~((np.abs(low) < 1e30) & (np.abs(high) < 1e30) & (low < high)))):
            raise SuiteError(
                f"The observation has no bounds on axis {listing(open_axes)}. Pass low= and high= to {name}."
            )

        def scaled(states: States) -> Array:
            points = np.array(states, dtype=float).reshape(len(states), -1)
            return np.asarray(((points - low) / (high - low)).clip(0, 1 - 1e-12))

        return len(low), scaled


@dataclass(frozen=True)
class TileCoding(Bounded):
    """Offset grids, with one active feature in each.

    Args:
        tilings: How many grids there are, up to 1,024.
        tiles: The tiles across each axis of a grid: one number, or one for each axis.
        low: Each axis's least value. The default is the observation space's, and a state below is clipped.
        high: Each axis's greatest value, likewise. An axis with no bounds of its own needs both.

    Examples:
        >>> from suite import mdp, rl
        >>> run = rl.train(rl.TD(features=rl.TileCoding(2, 4)), mdp.problems.random_walk(), steps=20_000, rng=0)
        >>> round(run.value(3), 1)
        0.5
    """

    kind: ClassVar[str] = "rl.TileCoding"
    tilings: int = 8
    tiles: int | Sequence[int] = 8

    def _encoder(self, task: Task, live: States | None) -> Encoder:
        (axes, unit), tilings = self._unit(task, live), whole(self.tilings, "tilings", 1, 1024)
        counts = [whole(count, "tiles", 1) for count in as_list(self.tiles)]
        if len(counts) not in (1, axes):
            raise SuiteError(f"tiles is one number, or one for each of the {axes} axes.")
        tiles = np.array(counts * (axes // len(counts)))
        each = math.prod((tiles + (tilings > 1)).tolist())
        size, strides = _counted(each * tilings, MOST_SPARSE), np.cumprod([1, *(tiles + (tilings > 1))[:-1]])
        # Offsets by odd multiples keep the grids from lining up along the diagonal.
        shifts = np.outer(np.arange(tilings), 2 * np.arange(axes) + 1) % tilings / tilings
        firsts = each * np.arange(tilings)
        return _binary(
            size, tilings, lambda some: (unit(some)[:, None] * tiles + shifts).astype(int) @ strides + firsts
        )


@dataclass(frozen=True)
class Aggregation(Bounded):
    """Equal ranges, within each of which the states share a value.

    Args:
        groups: The ranges across each axis: one number, or one for each axis.
        low: Each axis's least value. The default is the observation space's, and a state below is clipped.
        high: Each axis's greatest value, likewise. An axis with no bounds of its own needs both.
    """

    kind: ClassVar[str] = "rl.Aggregation"
    groups: int | Sequence[int] = 10

    def _encoder(self, task: Task, live: States | None) -> Encoder:
        return TileCoding(1, self.groups, low=self.low, high=self.high)._encoder(task, live)


def _lattice(steps: int, axes: int) -> Array:
    return np.array(np.unravel_index(np.arange(_counted(steps**axes, MOST_DENSE)), (steps,) * axes)).T


@dataclass(frozen=True)
class Fourier(Bounded):
    """Cosines over the axes: (order + 1) ** axes features, up to 20,000.

    Args:
        order: The most half-waves on each axis.
        low: Each axis's least value. The default is the observation space's, and a state below is clipped.
        high: Each axis's greatest value, likewise. An axis with no bounds of its own needs both.
    """

    kind: ClassVar[str] = "rl.Fourier"
    order: int = 3

    def _encoder(self, task: Task, live: States | None) -> Encoder:
        axes, unit = self._unit(task, live)
        waves = np.pi * _lattice(whole(self.order, "order", 1) + 1, axes)
        return _dense(len(waves), len(waves), lambda states: np.cos(unit(states) @ waves.T))


@dataclass(frozen=True)
class Radial(Bounded):
    """Gaussian bumps on a grid: centres ** axes features, up to 20,000.

    Args:
        centres: The bumps across each axis, at least 2.
        width: A bump's standard deviation, in units of their spacing.
        low: Each axis's least value. The default is the observation space's, and a state below is clipped.
        high: Each axis's greatest value, likewise. An axis with no bounds of its own needs both.
    """

    kind: ClassVar[str] = "rl.Radial"
    centres: int = 8
    width: float = 0.7

    def _encoder(self, task: Task, live: States | None) -> Encoder:
        (axes, unit), gaps = self._unit(task, live), whole(self.centres, "centres", 2) - 1
        centres, width = _lattice(gaps + 1, axes), positive(self.width, "width")

        def bumps(points: Array) -> Array:
            return np.asarray(np.exp(-((points[:, None] - centres) ** 2).sum(axis=2) / (2 * width**2)))

        middle = bumps(centres[None, 0] + gaps // 2)
        return _dense(len(centres), float((middle**2).sum()), lambda states: bumps(unit(states) * gaps))


@dataclass(frozen=True)
class Function(Features):
    """The user's function from a state to a vector."""

    kind: ClassVar[str] = ""
    function: FeatureFunction

    def _encoder(self, task: Task, live: States | None) -> Encoder:
        if live is None:
            bounds = np.asarray(task.observation_bounds)
            low, high = np.where(np.abs(bounds) < 1e30, bounds, np.sign(bounds))
            live = list(np.random.default_rng(0).uniform(low, high, (200, *low.shape)))
        space = task.observation_space if task.states is None else None

        def vector_of(state: object) -> Array:
            return np.ravel(self.function(space.value(np.asarray(state)) if space and space.parts else state))

        size = _counted(len(vector_of(live[0])), MOST_DENSE)

        def amounts(states: States) -> Array:
            vectors = [vector_of(state).astype(float) for state in states]
            for state, vector in zip(states, vectors, strict=True):
                if len(vector) != size or not np.isfinite(vector).all():
                    raise SuiteError(
                        f"The features of {shown(state)} must be {size} finite numbers, not {shown(vector)}."
                    )
            return np.array(vectors)

        return _dense(size, float((amounts(live[:: 1 + len(live) // 1000]) ** 2).sum(axis=1).mean()) or 1.0, amounts)

    def _state(self) -> State:
        raise SuiteError(
            "Can't save your own feature function, since saved files hold no code. Save run.weights yourself."
        )


@dataclass(frozen=True)
class Network(Features):
    """A small torch network in place of a linear function, trained by backpropagation. It needs the extra 'deep'.

    Args:
        hidden: The size of each hidden layer, up to 4,096.
        activation: 'relu', 'sigmoid' or 'tanh'.
    """

    kind: ClassVar[str] = "rl.Network"
    hidden: int | Sequence[int] = (32,)
    activation: str = "relu"

    def _encoder(self, task: Task, live: States | None) -> Encoder:
        """Its inputs: one-hot for discrete states, and otherwise the observation, from -1 to 1 where it is bounded."""
        option(self.activation, ("relu", "sigmoid", "tanh"), "activation")
        if task.observation_bounds is None:
            return OneHot()._encoder(task, live)
        low, high = task.observation_bounds.reshape(2, -1).astype(float)
        bounded = (high < 1e30) & (low > -1e30) & (low < high)
        low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        return _dense(len(low), 1, lambda some: 2 * (np.array(some).reshape(len(some), -1) - low) / (high - low) - 1)


def as_features(given: Features | FeatureFunction | None) -> Features | None:
    if given is None or isinstance(given, Features):
        return given
    if not callable(given) or isinstance(given, type):
        raise SuiteError(
            f"features is an object such as rl.TileCoding(), or a function of a state, not {shown(given)}."
        )
    return Function(given)
