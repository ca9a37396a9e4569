"""What every learner has."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from suite.core.saving import Stored
from suite.rl.features import FeatureFunction, Features, OneHot
from suite.rl.gym_spaces import Space
from suite.rl.schedules import Schedule


class Trainable(Stored):
    """Anything that ``rl.train`` takes."""

    def _listing(self, seen: Space, done: Space) -> tuple[bool, bool]:
        """Whether it wants an environment's observations, and its actions, as lists of names."""
        return True, True

    def __repr__(self) -> str:
        brief = []
        for option in getattr(self, "__dataclass_fields__", {}).values():
            value = vars(self).get(option.name, option.default)
            if value is not option.default and not np.array_equal(value, option.default):
                brief.append(f"{option.name}={repr(value) if len(repr(value)) < 60 and not callable(value) else '...'}")
        return f"{type(self).__name__}({', '.join(brief)})"


@dataclass(frozen=True, kw_only=True, repr=False)
class RuleLearner(Trainable):
    """A learner that ``loops.building`` gives an update rule."""

    alpha: Schedule | None = None
    initial: ArrayLike = 0.0
    features: Features | FeatureFunction | None = None

    def _listing(self, seen: Space, done: Space) -> tuple[bool, bool]:
        return self.features is None or isinstance(self.features, OneHot) or seen.is_choice, True
