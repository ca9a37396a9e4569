"""A model from a function, by finding every state that can be reached."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from suite.core.arguments import finite, not_one, whole
from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, listing, shown
from suite.core.names import Label
from suite.core.progress import progress
from suite.mdp.building import Outcomes, assemble, check_chances
from suite.mdp.labels import as_index, plain
from suite.mdp.model import Model, proportion
from suite.mdp.records import as_tuples, parts

# States and actions are of the user's own types.
OutcomeFunction: TypeAlias = Callable[[Any, Any], Iterable[tuple[float, object, float]]]
Actions: TypeAlias = Iterable[Label] | Callable[[Any], Iterable[Label] | None]
MAX_STATES = 1_000_000
MOST_OUTCOMES = 100_000_000
MOST_GROWTH = 4000  # Bytes by which a state may outgrow twice the first.
FIRST_BATCH, LARGEST_BATCH = 10_000, 1_000_000  # Outcomes that are read before they are checked and merged.
COSTLY = 2  # Outcomes read per state found, above which it pays to look ahead for an endless model.
NOT_A_STATE = "A dict as start gives each state's probability. For a state with named parts, use a NamedTuple."
FORM = "outcomes(state, action) yields (probability, next_state, reward)."


def from_function(
    outcomes: OutcomeFunction, start: object, actions: Actions, discount: float, costs: bool, max_states: int
) -> Model:
    proportion(discount, "discount")
    if not callable(outcomes):
        raise SuiteError(f"Expected a function, not {shown(outcomes)}. {FORM}")
    search = _Search(outcomes, actions, whole(max_states, "max_states", 1, 2**31 - 1))
    shares: dict[Label, float] = {}
    spread = isinstance(start, Mapping | pd.Series) and not isinstance(start, Hashable)
    for state, share in start.items() if spread else [(start, 1)]:  # type: ignore[attr-defined]
        if finite(share, "A start probability"):
            shares[search.states[search.states.code(state)]] = share
    if not shares:
        raise SuiteError("start needs a state, or a dict of states with probabilities that sum to 1.")
    if not_one(total := sum(shares.values())):
        raise SuiteError(f"start's probabilities must sum to 1, not {total:.6g}. {NOT_A_STATE}")
    try:
        pair, target, chance, rewards = search.run()
    except SuiteError as error:
        if spread and all(isinstance(state, str) for state in shares) and len(search.states) == len(shares):
            raise SuiteError(f"{error} {NOT_A_STATE}") from error
        raise
    states, state_rank = _ordered(list(search.states), "state")
    moves, action_rank = _ordered(list(search.actions), "action", search.listed is None)
    owners = state_rank[np.asarray(search.pair_state)]
    acting = np.bincount(owners, minlength=len(states)) > 0
    codes, target = owners * len(moves) + action_rank[np.asarray(search.pair_action)], state_rank[target]
    found = Outcomes(codes[pair], target, chance, rewards, ~acting[target])
    return assemble(states, moves, discount, found, shares, costs=costs)


class _States(list[Label]):
    """The states found so far, with the position of each."""

    def __init__(self, most: int) -> None:
        self.most, self.codes = most, dict[object, int]()

    def code(self, state: Label) -> int:
        """A state's position, which is the next one if the state is new."""
        try:
            at = self.codes.setdefault(state, len(self))
        except TypeError:
            return self.code(_hashable(state, "state"))
        if at == len(self):
            self.append(state)
            if at >= self.most:
                raise self._endless(f"More than {self.most:,} states can be reached", "raise max_states")
            if not at % 64 and _bytes(state) > 2 * _bytes(self[0]) + MOST_GROWTH:
                raise TooLarge(
                    f"The states keep growing: from {shown(self[0])}, one has reached {_bytes(state):,} bytes. Keep "
                    "in a state only what the future depends on, and cap each number."
                )
        return at

    def _endless(self, what: str, remedy: str) -> TooLarge:
        drifting = any(map(_has_float, self[-10:]))
        return TooLarge(
            f"{what}, such as {listing(self[-2:])}. Cap whatever grows without end, as in min(stock, 100), or {remedy}."
            + " These states hold floats, which drift (0.1 + 0.2 is not 0.3): round them, or count in whole units."
            * drifting
        )


class _Search:
    """A breadth-first search, which gathers the outcomes of each state's actions."""

    def __init__(self, outcomes: OutcomeFunction, actions: Actions, most: int) -> None:
        self.outcomes, self.states, self.given = outcomes, _States(most), actions
        self.listed = None if callable(actions) and not isinstance(actions, Iterable) else _actions(actions, "")
        self.actions = {action: at for at, action in enumerate(self.listed or ())}
        self.pair_state, self.pair_action = array("q"), array("q")

    def run(self) -> list[Array]:
        """Each outcome's pair, next state, probability and reward."""
        batches, done, read, kept = [], 0, 0, 0
        with progress("Finding states") as advance:
            while done < len(self.states):
                first = len(self.pair_state)
                done, counts, *columns = self._expand(done, min(max(read, FIRST_BATCH), LARGEST_BATCH), advance)
                pair = first + np.repeat(np.arange(len(counts)), counts)
                check_chances(columns[1], lambda at, pair=pair: self._named(pair[at]))  # type: ignore[misc]
                batches.append(_merged(pair, *columns))
                read, kept = read + len(pair), kept + len(batches[-1][0])
                if kept > MOST_OUTCOMES:
                    raise TooLarge(f"The model has more than {MOST_OUTCOMES:,} transitions. Use coarser states.")
                if done < len(self.states) < read / COSTLY:
                    self._look_ahead(advance)
        if not kept:
            raise SuiteError(f"The start {shown(self.states[0])} has no actions, so the model has no transitions.")
        return [np.concatenate(column) for column in zip(*batches, strict=True)]

    def _expand(
        self, done: int, batch: int, advance: Callable[[float], None]
    ) -> tuple[int, Array, Array, Array, Array]:
        counts, targets, chances, rewards = array("q"), array("q"), array("d"), array("d")
        states, codes, outcomes = self.states, self.states.codes, self.outcomes
        while done < len(states) and len(targets) < batch:
            state = states[done]
            for action in self._actions_in(state):
                before = len(targets)
                try:
                    for chance, after, reward in outcomes(state, action):
                        if chance != 0:
                            chances.append(chance)
                            rewards.append(reward)
                            try:
                                targets.append(codes[after])
                            except (KeyError, TypeError):
                                targets.append(states.code(after))
                except Exception as error:
                    raise _failure(error, state, action) from error
                if len(targets) == before:
                    raise SuiteError(
                        f"Action {shown(action)} in state {shown(state)} has no outcome. Make actions a function of "
                        "the state, and leave it out there. A state with no actions is terminal."
                    )
                counts.append(len(targets) - before)
                self.pair_state.append(done)
                self.pair_action.append(self.actions.setdefault(action, len(self.actions)))
            done += 1
            if not done % 32:
                advance(32)
        return done, np.asarray(counts), np.asarray(targets), np.asarray(chances), np.asarray(rewards)

    def _look_ahead(self, advance: Callable[[float], None]) -> None:
        """Walk on from the newest state to any new one, so that an endless model meets the limit in few calls."""
        states, lucky = self.states, 1
        while True:
            state, known = states[-1], len(states)
            actions = self._actions_in(state)
            for back in range(lucky, lucky + len(actions)):  # The action that last led somewhere new goes first.
                action = actions[-back % len(actions)]
                try:
                    wasted = 0
                    for chance, after, _ in self.outcomes(state, action):
                        # Once one is new, read as many more as came before it, since those often lead further.
                        if chance > 0:
                            states.code(after)
                        if (wasted := wasted + (1 if len(states) == known else -1)) < 0:
                            break
                except Exception as error:
                    raise _failure(error, state, action) from error
                if len(states) > known:
                    lucky = back
                    break
            else:
                return
            if not known % 32:
                advance(0)

    def _actions_in(self, state: Label) -> list[Label]:
        if self.listed is not None:
            return self.listed
        assert callable(self.given)
        try:
            offered = self.given(state)
            offered = list(offered) if isinstance(offered, Iterator) else offered
        except Exception as error:
            raise SuiteError(f"actions failed in state {shown(state)} with {error!r}.") from error
        return _actions(offered, state)

    def _named(self, pair: int) -> str:
        action, state = list(self.actions)[self.pair_action[pair]], self.states[self.pair_state[pair]]
        return f"action {shown(action)} in state {shown(state)}"


def _actions(given: object, state: Label) -> list[Label]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        where = f" in state {shown(state)}" * (state != "")
        raise SuiteError(f"The actions{where} must be a list, not {shown(given)}. An empty list ends the episode.")
    listed = given.tolist() if isinstance(given, np.ndarray) else list(given)
    if isinstance(given, set | frozenset):  # A set's order changes from run to run.
        listed.sort(key=repr)
    try:
        return list(dict.fromkeys(listed))
    except TypeError:
        return list(dict.fromkeys(_hashable(action, "action") for action in listed))


def _failure(error: Exception, state: Label, action: Label) -> SuiteError:
    if isinstance(error, TooLarge):
        return TooLarge(*error.args)
    where = f"action {shown(action)} in state {shown(state)}"
    if isinstance(error, SuiteError):
        return SuiteError(f"For {where}: {error}")
    return SuiteError(f"The outcomes of {where} failed with {error!r}. {FORM}")


def _hashable(name: object, what: str) -> Label:
    """A list or an array stands for a tuple."""
    try:
        hash(found := plain(name))
    except TypeError:
        raise SuiteError(
            f"The {what} {shown(name)} can't be hashed. Use a number, text, a tuple or a frozen dataclass."
        ) from None
    return found


def _bytes(state: object) -> int:
    return sys.getsizeof(state) + sum(map(_bytes, parts(state)))


def _has_float(state: object) -> bool:
    return isinstance(state, float | np.floating) or any(map(_has_float, parts(state)))


def _merged(pair: Array, target: Array, chance: Array, rewards: Array) -> tuple[Array, Array, Array, Array]:
    """One outcome for each pair and next state, with the mean reward."""
    _, first, group = np.unique(pair << 31 | target, return_index=True, return_inverse=True)
    total, mean = np.bincount(group, chance), rewards[first]
    with np.errstate(invalid="ignore", over="ignore"):  # A reward that isn't finite is refused later.
        apart = np.where(rewards == mean[group], 0, rewards - mean[group])  # So equal rewards keep every digit.
        return pair[first], target[first], total, mean + np.bincount(group, chance * apart) / total


def _ordered(names: list[Label], what: str, sort: bool = True) -> tuple[pd.Index, Array]:
    """The names, sorted if they are numbers or have parts that compare, and where each one went."""
    order = list(range(len(names)))
    if sort and not isinstance(names[0], str):
        keys = names if isinstance(names[0], tuple) else [as_tuples(name) for name in names]
        with suppress(TypeError):
            order = sorted(order, key=keys.__getitem__)  # type: ignore[arg-type]
    return as_index([names[at] for at in order], what), np.argsort(order)
