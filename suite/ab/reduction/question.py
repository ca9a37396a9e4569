"""What is asked of an experiment's tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from suite.ab.design.events import EventMetric


@dataclass(frozen=True)
class Question:
    """The arguments of ``ab.analyze`` that bear on the reduction. With no ``arm``, all the rows are one arm."""

    arm: str | None
    metrics: Sequence[str | EventMetric]
    unit: str | None = None
    by: str | None = None
    covariates: Sequence[str | EventMetric] = ()
    time: str | None = None
    dayfirst: bool | None = None
    until: object = None
    caps: Mapping[str, float] = field(default_factory=dict)
    models: Mapping[str, str] = field(default_factory=dict)
    final_size: int | None = None

    @property
    def groups(self) -> list[str]:
        return [name for name in (self.arm, self.by) if name is not None]

    @property
    def covariate_columns(self) -> list[str]:
        return [x for x in self.covariates if isinstance(x, str)]
