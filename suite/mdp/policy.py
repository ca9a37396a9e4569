"""The one policy type."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from suite.core.arguments import non_negative
from suite.core.arrays import Array
from suite.core.display import Shown
from suite.core.errors import SuiteError, counted, listing, shown
from suite.core.files import Sheet, file_of
from suite.core.random import Seed, generator
from suite.core.saving import Saveable
from suite.data import TableLike, Wanted
from suite.data.table.reading import read
from suite.mdp.labels import as_index, coded, plain, position, positions, stored

if TYPE_CHECKING:
    from suite.mdp.model import MDP


class Policy(Shown, Saveable):
    """``Policy({state: action})``, ``Policy({state: {action: probability}})``, or a DataFrame of states by actions.

    Call it with a state to get an action. A stochastic policy draws one.
    """

    kind: ClassVar[str] = "mdp.Policy"

    def __init__(self, choices: Any) -> None:
        if isinstance(choices, pd.DataFrame | pd.Series):
            choices = choices.to_dict("index") if choices.ndim == 2 else choices.to_dict()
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
        if (odd := (np.abs(totals - 1) > 1.001e-3) & (totals > 0)).any():
            raise SuiteError(
                f"The policy's probabilities in state {shown(states[odd.argmax()])} sum to {totals[odd][0]:.6g}, not 1."
            )
        self._fill(
            states, as_index(columns, "action"), sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ matrix
        )

    def _fill(self, states: pd.Index, actions: pd.Index, matrix: Any) -> None:
        self.states, self.actions, self.matrix = states, actions, sparse.csr_array(matrix, dtype=float, copy=True)
        self.matrix.eliminate_zeros()

    @staticmethod
    def from_matrix(states: pd.Index, actions: pd.Index, matrix: Any) -> Policy:
        """From probabilities of states by actions that are known to be valid."""
        policy = Policy.__new__(Policy)
        policy._fill(states, actions, matrix)
        return policy

    @staticmethod
    def from_table(table: TableLike, *, encoding: str | None = None, sheet: Sheet = None) -> Policy:
        """From rows of state, action and, optionally, probability, as ``summary`` gives them."""
        frame = read(
            file_of(table, encoding, sheet),
            Wanted(["state", "action"], ["probability"], ["probability"], ["probability"]),
        )
        (states, (rows,)), (actions, (columns,)) = coded(frame, ["state"], "state"), coded(frame, ["action"], "action")
        choices: dict[Any, dict[Any, float]] = {}
        for state, action, share in zip(
            states[rows].tolist(),
            actions[columns].tolist(),
            frame.numbers.get("probability", np.ones(len(frame))).tolist(),
            strict=True,
        ):
            choices[state][action] = choices.setdefault(state, {}).get(action, 0) + share
        return Policy(choices)

    @staticmethod
    def from_pairs(model: MDP, shares: Array) -> Policy:
        matrix = sparse.csr_array(
            (shares, model.pair_action, model.first_pair), (len(model.states), len(model.actions))
        )
        return Policy.from_matrix(model.states, model.actions, matrix)

    @staticmethod
    def uniform(model: MDP) -> Policy:
        """Each of a state's actions equally often."""
        return Policy.from_pairs(model, 1 / np.diff(model.first_pair)[model.pair_state])

    def softened(self, model: MDP, epsilon: float) -> Policy:
        """This policy, but with a uniform action ``epsilon`` of the time."""
        if non_negative(epsilon, "epsilon") > 1:
            raise SuiteError(f"epsilon must lie from 0 to 1, not {epsilon}.")
        return Policy.from_pairs(
            model, (1 - epsilon) * pair_shares(self, model) + epsilon * pair_shares(Policy.uniform(model), model)
        )

    @property
    def deterministic(self) -> bool:
        return bool(np.diff(self.matrix.indptr).max() <= 1)

    def probabilities(self, state: Any) -> dict[Any, float]:
        """The actions that may be taken in a state, with their probabilities."""
        at = position(self.states, state)
        row = slice(self.matrix.indptr[at], self.matrix.indptr[at + 1])
        if row.start == row.stop:
            raise SuiteError(f"The policy has no action in state {shown(state)}, which may be terminal.")
        return {
            plain(self.actions[action]): float(p)
            for action, p in zip(self.matrix.indices[row], self.matrix.data[row], strict=True)
        }

    def __call__(self, state: Any, rng: Seed = None) -> Any:
        actions, shares = zip(*self.probabilities(state).items(), strict=True)
        return actions[0 if len(actions) == 1 else generator(rng).choice(len(actions), p=shares)]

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

    def _state(self) -> dict[str, Any]:
        return {
            "states": stored(self.states),
            "actions": stored(self.actions),
            "matrix": (self.matrix.data, self.matrix.indices, self.matrix.indptr),
        }

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> Any:
        states, actions = as_index(state["states"], "state"), as_index(state["actions"], "action")
        matrix = sparse.csr_array(state["matrix"], (len(states), len(actions)))
        matrix.check_format()
        return cls.from_matrix(states, actions, matrix)


def choices_of(policy: Any, state: Any) -> Mapping[Any, float]:
    """The probabilities that a ``Policy``, or a function from a state to an action or to probabilities, gives."""
    found = policy.probabilities(state) if isinstance(policy, Policy) else policy(state)
    return found if isinstance(found, Mapping) else {plain(found): 1.0}


def aligned(policy: Any, states: pd.Index, actions: pd.Index, needed: Array) -> Any:
    """Any kind of policy as a sparse matrix over these states and actions. It must cover the ``needed`` states."""
    if type(policy) is not Policy:
        policy = Policy(
            {state: choices_of(policy, state) for state in states[needed].tolist()} if callable(policy) else policy
        )
    entries, rows = policy.matrix.tocoo(), positions(states, policy.states, strict=False)
    kept = (rows[entries.row] >= 0) & needed[rows[entries.row]]
    used, column = np.unique(entries.col[kept], return_inverse=True)
    cells = rows[entries.row[kept]], positions(actions, policy.actions[used])[column]
    matrix = sparse.csr_array((entries.data[kept], cells), (len(states), len(actions)))
    if (absent := needed & (np.diff(matrix.indptr) == 0)).any():
        raise SuiteError(f"The policy has no action in state {listing(states[absent].tolist(), 5)}.")
    return matrix


def pair_shares(policy: Any, model: MDP) -> Array:
    """The probability of each of the model's pairs. With no policy, no state may have a choice."""
    if policy is None:
        if np.diff(model.first_pair).max() > 1:
            raise SuiteError("The model has a choice of actions, so pass a policy.")
        return np.ones(len(model.pair_action))
    matrix = aligned(policy, model.states, model.actions, ~model.is_terminal)
    shares = np.asarray(matrix[model.pair_state, model.pair_action])
    if (lost := ~model.is_terminal & (np.bincount(model.pair_state, shares, len(model.states)) < 1 - 1e-9)).any():
        state = model.states[lost.argmax()]
        raise SuiteError(
            f"In state {shown(state)} the policy takes an action other than {listing(model.actions_in(state))}."
        )
    return shares
