"""The one policy type."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from suite.core.arguments import non_negative, not_one
from suite.core.arrays import Array
from suite.core.display import Shown
from suite.core.errors import SuiteError, counted, listing, shown
from suite.core.files import Sheet, file_of
from suite.core.names import Label, match
from suite.core.random import Seed, generator
from suite.core.saving import Saveable, State
from suite.data import TableLike, Wanted
from suite.data.table.reading import read
from suite.mdp.backups import Sparse, rows_scaled
from suite.mdp.labels import as_index, coded, plain, position, positions, stored
from suite.mdp.model import Model, actions_of, proportion
from suite.mdp.records import field_names

# A state may be any label or observation, so its type is left open.
Choices: TypeAlias = Mapping[Any, object] | pd.DataFrame | pd.Series
Chooser: TypeAlias = Callable[[Any], object]  # A Policy, or a function that gives an action or probabilities.
PolicyLike: TypeAlias = Chooser | Choices


class Policy(Shown, Saveable):
    """The action to take in each state, or the probability of each action. Call it with a state to get an action.

    Args:
        choices: ``{state: action}``, ``{state: {action: probability}}``, or a DataFrame of states by actions.

    Attributes:
        states: The names of the states.
        actions: The names of the actions.
        matrix: The probabilities, as a sparse array of states by actions.

    Raises:
        SuiteError: A state's probabilities are negative or don't sum to 1.

    Examples:
        >>> from suite import mdp
        >>> policy = mdp.Policy({"good": "run", "worn": {"run": 0.25, "repair": 0.75}})
        >>> policy("good"), policy.probabilities("worn")["repair"]
        ('run', 0.75)
    """

    kind: ClassVar[str] = "mdp.Policy"
    _has_table: ClassVar[bool] = True

    def __init__(self, choices: Choices) -> None:
        if isinstance(choices, pd.DataFrame | pd.Series):
            choices = choices.to_dict("index") if isinstance(choices, pd.DataFrame) else choices.to_dict()
        if not isinstance(choices, Mapping) or not choices:
            raise SuiteError(f"A policy is a dict of each state's action or probabilities, not {shown(choices)}.")
        rows = [row if isinstance(row, Mapping) else {plain(row): 1} for row in choices.values()]
        columns = {action: at for at, action in enumerate(dict.fromkeys(action for row in rows for action in row))}
        entries = [
            (non_negative(p, "A probability"), at, columns[action])
            for at, row in enumerate(rows)
            for action, p in row.items()
        ]
        shares, *cells = np.array(entries).reshape(-1, 3).T
        matrix = sparse.csr_array((shares, tuple(x.astype(int) for x in cells)), (len(rows), len(columns)))
        totals, states = matrix.sum(axis=1), as_index(choices, "state")
        if (odd := not_one(totals) & (totals > 0)).any():
            state = shown(states[int(odd.argmax())])
            raise SuiteError(f"The policy's probabilities in state {state} sum to {totals[odd][0]:.6g}, not 1.")
        self._fill(states, as_index(columns, "action"), rows_scaled(matrix, 1 / np.where(totals > 0, totals, 1)))

    def _fill(self, states: pd.Index, actions: pd.Index, matrix: Sparse | Array) -> None:
        self.states, self.actions = states, actions
        self.matrix: Sparse = sparse.csr_array(matrix).astype(np.float64)
        self.matrix.eliminate_zeros()

    @staticmethod
    def from_matrix(states: pd.Index, actions: pd.Index, matrix: Sparse | Array) -> Policy:
        """Make a policy from probabilities that are known to be valid. They are not checked.

        Args:
            states: The names of the rows.
            actions: The names of the columns.
            matrix: The probabilities, dense or sparse.

        Returns:
            The policy.
        """
        policy = Policy.__new__(Policy)
        policy._fill(states, actions, matrix)
        return policy

    @staticmethod
    def from_table(table: TableLike, *, encoding: str | None = None, sheet: Sheet = None) -> Policy:
        """Read a policy from rows such as ``summary`` gives.

        Args:
            table: A frame or a file with state, action and, optionally, probability.
            encoding: A text file's encoding. The default is UTF-8.
            sheet: A workbook's sheet.

        Returns:
            The policy.

        Raises:
            SuiteError: A column is missing, or a state's probabilities don't sum to 1.
        """
        wanted = Wanted(["state", "action"], ["probability", "step"], ["probability", "step"], ["probability"])
        frame = read(file_of(table, encoding, sheet), wanted)
        if len(steps := np.unique(frame.numbers.get("step", [0]))) > 1:
            raise SuiteError(f"The table has a policy for each of {len(steps):,} steps. Keep the rows of one step.")
        (states, (rows,)), (actions, (columns,)) = coded(frame, ["state"], "state"), coded(frame, ["action"], "action")
        shares = frame.numbers.get("probability", np.ones(len(frame))).tolist()
        choices: dict[Label, dict[Label, float]] = {}
        for state, action, share in zip(states[rows].tolist(), actions[columns].tolist(), shares, strict=True):
            choices[state][action] = choices.setdefault(state, {}).get(action, 0) + share
        return Policy(choices)

    @staticmethod
    def uniform(model: Model) -> Policy:
        """Make the policy that acts at random.

        Args:
            model: The MDP whose states and actions it is for.

        Returns:
            A policy that takes each of a state's actions equally often.
        """
        return policy_of_pairs(model, _even_shares(model))

    def softened(self, model: Model, epsilon: float) -> Policy:
        """Add exploration to this policy.

        Args:
            model: The MDP that says which actions each state has.
            epsilon: The share of steps, from 0 to 1, on which an action is drawn uniformly instead.

        Returns:
            The mixed policy.

        Raises:
            SuiteError: Epsilon is out of range, or this policy doesn't fit the model.
        """
        epsilon = proportion(epsilon, "epsilon")
        return policy_of_pairs(model, (1 - epsilon) * pair_shares(self, model) + epsilon * _even_shares(model))

    @property
    def deterministic(self) -> bool:
        """Whether no state has a choice left to chance."""
        return bool(np.diff(self.matrix.indptr).max() <= 1)

    def probabilities(self, state: object) -> dict[Label, float]:
        """Give the actions that may be taken in a state.

        Args:
            state: The state's name.

        Returns:
            Each of those actions, with its probability.

        Raises:
            SuiteError: The state is unknown, or has no action.
        """
        at = position(self.states, state)
        row = slice(self.matrix.indptr[at], self.matrix.indptr[at + 1])
        if row.start == row.stop:
            raise SuiteError(f"The policy has no action in state {shown(state)}, which may be terminal.")
        entries = zip(self.matrix.indices[row], self.matrix.data[row], strict=True)
        return {plain(self.actions[action]): float(p) for action, p in entries}

    def __call__(self, state: object, rng: Seed = None) -> Any:
        """Choose an action.

        Args:
            state: The state's name.
            rng: A seed or a generator, for a state that has several actions.

        Returns:
            The action's name.

        Raises:
            SuiteError: The state is unknown, or has no action.
        """
        actions, shares = zip(*self.probabilities(state).items(), strict=True)
        return actions[0 if len(actions) == 1 else generator(rng).choice(len(actions), p=shares)]

    def many(self, states: Iterable[object], rng: Seed = None) -> Array:
        """Choose an action for each of many states at once.

        Args:
            states: The states' names. A row of an array or a frame stands for a tuple. Where states have named
                fields, a frame's columns are matched to those.
            rng: A seed or a generator, for states that have several actions.

        Returns:
            The actions' names, in the same order.

        Raises:
            SuiteError: A state is unknown, or has no action.
        """
        given: Any = states
        if isinstance(states, pd.DataFrame):
            kind: type = type(self.states[0])
            columns = [match(field, states.columns, "column") for field in field_names(kind)]
            given = (states[columns] if columns else states).to_numpy(object)
        if isinstance(given, np.ndarray) and given.shape[1:] == (1,) and not isinstance(self.states[0], tuple):
            given = given[:, 0]
        flat = isinstance(given, np.ndarray | pd.Series | pd.Index) and given.ndim == 1
        codes, names = pd.factorize(pd.Index(given if flat else list(map(plain, given)), tupleize_cols=False))
        if (codes < 0).any():
            raise SuiteError(f"State number {int(codes.argmin()):,} is missing.")
        rows = positions(self.states, names)[codes]
        first, end = self.matrix.indptr[rows], self.matrix.indptr[rows + 1]
        if (idle := first == end).any():
            self.probabilities(self.states[rows[idle.argmax()]])  # It refuses.
        if not self.deterministic:
            totals = np.append(0, self.matrix.data.cumsum())
            drawn = totals[first] + generator(rng).random(len(rows)) * (totals[end] - totals[first])
            first = (totals.searchsorted(drawn, "right") - 1).clip(first, end - 1)
        return np.asarray(self.actions.to_numpy()[self.matrix.indices[first]])

    def summary(self) -> pd.DataFrame:
        """One row for each state and each action that it may take."""
        entries = self.matrix.tocoo()
        return pd.DataFrame(
            {"state": self.states[entries.row], "action": self.actions[entries.col], "probability": entries.data}
        )

    def to_frame(self) -> pd.DataFrame:
        """Probabilities, with a row per state and a column per action."""
        return pd.DataFrame(self.matrix.toarray(), self.states, self.actions)

    def _headline(self) -> str:
        kind = "deterministic" if self.deterministic else "stochastic"
        return f"A {kind} policy for {counted(len(self.states), 'state')}."

    def _state(self) -> State:
        matrix = self.matrix.data, self.matrix.indices, self.matrix.indptr
        return {"states": stored(self.states), "actions": stored(self.actions), "matrix": matrix}

    @classmethod
    def _restore(cls, state: State) -> Policy:
        states, actions = as_index(state["states"], "state"), as_index(state["actions"], "action")
        matrix = sparse.csr_array(state["matrix"], (len(states), len(actions)))
        matrix.check_format()
        return cls.from_matrix(states, actions, matrix)


def policy_of_pairs(model: Model, shares: Array) -> Policy:
    matrix = sparse.csr_array((shares, model.pair_action, model.first_pair), (len(model.states), len(model.actions)))
    return Policy.from_matrix(model.states, model.actions, matrix)


def _even_shares(model: Model) -> Array:
    return np.asarray(1 / np.diff(model.first_pair)[model.pair_state])


def chooser(policy: PolicyLike) -> Chooser:
    return policy if callable(policy) else Policy(policy)


def choices_of(policy: Chooser, state: object) -> Mapping[Label, float]:
    """The probabilities that a policy gives in one state."""
    found = getattr(policy, "probabilities", policy)(state)
    return found if isinstance(found, Mapping) else {plain(found): 1.0}


def tabulated(policy: PolicyLike, states: pd.Index) -> Policy:
    """Any kind of policy as a table. A function is asked in each of these states."""
    if isinstance(policy, Policy) and policy._has_table:
        return policy
    return Policy({state: choices_of(policy, state) for state in states.tolist()} if callable(policy) else policy)


def aligned(given: PolicyLike, states: pd.Index, actions: pd.Index, needed: Array) -> Sparse:
    """Any kind of policy as a sparse matrix over these states and actions. It must cover the ``needed`` states."""
    policy = tabulated(given, states[needed])
    entries, rows = policy.matrix.tocoo(), positions(states, policy.states, strict=False)
    kept = (rows[entries.row] >= 0) & needed[rows[entries.row]]
    used, column = np.unique(entries.col[kept], return_inverse=True)
    cells = rows[entries.row[kept]], positions(actions, policy.actions[used])[column]
    matrix = sparse.csr_array((entries.data[kept], cells), (len(states), len(actions)))
    if (absent := needed & (np.diff(matrix.indptr) == 0)).any():
        raise SuiteError(f"The policy has no action in state {listing(states[absent].tolist(), 5)}.")
    return matrix


def pair_shares(policy: PolicyLike | None, model: Model) -> Array:
    """The probability of each of the model's pairs. With no policy, no state may have a choice."""
    if policy is None:
        if np.diff(model.first_pair).max() > 1:
            raise SuiteError("The model has a choice of actions, so pass a policy.")
        return np.ones(len(model.pair_action))
    matrix = aligned(policy, model.states, model.actions, ~model.is_terminal)
    shares = np.asarray(matrix[model.pair_state, model.pair_action])
    if (lost := ~model.is_terminal & (np.bincount(model.pair_state, shares, len(model.states)) < 1 - 1e-9)).any():
        state, offered = model.states[int(lost.argmax())], actions_of(model, int(lost.argmax()))
        raise SuiteError(f"In state {shown(state)} the policy takes an action other than {listing(offered)}.")
    return shares
