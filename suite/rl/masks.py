"""Action masks: reading one, and remembering which one went with each observation."""

from __future__ import annotations

from functools import reduce
from typing import ClassVar

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.saving import State, Stored
from suite.rl.gym_spaces import MISFIT
from suite.rl.spaces import Task

MOST_REMEMBERED_BYTES = 200 * 2**20


def legal_of(mask: object, task: Task, by_part: bool, state: object) -> Array:
    """Whether each listed action is legal or, where parts are chosen apart, each choice of each part.

    A mask covers all the actions, or one part after another. ``by_part`` says which, where both have one length.
    """
    space, width = task.action_space, None if task.actions is None else len(task.actions)
    sizes = space.counts if space and space.family != "Discrete" and space.whole.all() else np.array([width])
    try:
        nested = isinstance(mask, tuple | list) and np.ndim(mask[0]) > 0
        given = np.asarray(np.hstack(mask) if nested else mask, float).ravel() != 0  # type: ignore[call-overload]
    except MISFIT:
        nested, given = False, np.zeros(0, bool)
    if len(given) == width and not ((by_part or nested) and width == sizes.sum()):
        parts = [given]
    else:
        parts = np.split(given, sizes.cumsum()[:-1]) if len(given) == sizes.sum() else []
    if not parts or not all(part.any() for part in parts):
        each = f"some of the {width} actions" if len(sizes) == 1 else f"a choice in each part, of {sizes.tolist()}"
        raise SuiteError(f"The action mask in state {shown(state)} must allow {each}, not {shown(mask)}.")
    return given if width is None else np.asarray(reduce(np.logical_and.outer, parts)).ravel()


class SeenMasks(Stored):
    """What training showed of an environment's masks, so that its policy can do without one where that is safe.

    ``known`` has the mask of each observation of integers, unless one of them had two. ``offsets`` say where in the
    observation's numbers the mask itself has always been.
    """

    kind: ClassVar[str] = "rl.SeenMasks"

    def __init__(self, by_part: bool, offsets: list[int] | None, known: dict[bytes, Array] | None) -> None:
        self.by_part, self.offsets, self.known = by_part, offsets, known

    def copy(self) -> SeenMasks:
        return SeenMasks(self.by_part, self.offsets, None if self.known is None else dict(self.known))

    def note(self, task: Task, observation: object, legal: Array) -> None:
        space = task.observation_space
        if space is None or (self.known is None and self.offsets == []):
            return
        numbers = space.numbers(observation) + 0.0  # Without minus zeros.
        if self.offsets is None:
            # A part that merely happens to match, such as stock of every product, is no mask. So its name must say so.
            ends = np.cumsum([leaf.size for leaf in space.leaves.values()]).tolist()
            leaves = zip(space.leaves.items(), ends, strict=True)
            self.offsets = [
                end - x.size for (name, x), end in leaves if "mask" in name.lower() and x.size == len(legal)
            ]
        self.offsets = [at for at in self.offsets if ((numbers[at : at + len(legal)] != 0) == legal).all()]
        if self.known is not None:
            room = len(self.known) * (numbers.nbytes + 200) < MOST_REMEMBERED_BYTES
            first = (self.known.setdefault if room else self.known.get)(numbers.tobytes(), legal)
            if first is not legal and not np.array_equal(first, legal):
                self.known = None

    def recalled(self, task: Task, observation: object) -> Array | None:
        """The observation's mask, if it can be told."""
        if task.observation_space is None or (self.known is None and not self.offsets):
            return None
        numbers = task.observation_space.numbers(observation) + 0.0
        if self.offsets:
            return legal_of(numbers[self.offsets[0] :][: task.choices], task, False, observation)
        return None if self.known is None else self.known.get(numbers.tobytes())

    def _state(self) -> State:
        known = self.known or {}
        rows = np.array([np.frombuffer(key) for key in known]), np.array(list(known.values()))
        return {"by_part": self.by_part, "offsets": self.offsets, "known": None if self.known is None else rows}

    @classmethod
    def _restore(cls, state: State) -> SeenMasks:
        known = state["known"] and {row.tobytes(): legal for row, legal in zip(*state["known"], strict=True)}
        return cls(state["by_part"], state["offsets"], known)


def noted(masks: SeenMasks | None, task: Task, by_part: bool, observation: object, legal: Array) -> SeenMasks:
    """The masks, with one more."""
    if masks is None:
        whole = task.observation_space is not None and task.observation_space.whole.all()
        masks = SeenMasks(by_part, None, {} if whole else None)
    masks.note(task, observation, legal)
    return masks
