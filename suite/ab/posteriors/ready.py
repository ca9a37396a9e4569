"""The ready PyMC models: their names, their priors in words, and the data that they can't take. No PyMC is loaded."""

from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, counted, shown
from suite.data import Tally

MODELS = LOGNORMAL, GAMMA, COUNTS = ("hurdle-lognormal", "hurdle-gamma", "negative-binomial")
LEVEL_SCALE = 1.5  # Of the normal prior on the log of an arm's mean, around that of all the arms.
SHAPE_SCALE = 1.0  # The same for the log of sigma, or of a gamma's shape.
FEWEST_POSITIVE = 10  # In all the arms together, since those set the priors.
MOST_ALIKE = 4  # More positive values than this, all equal, drive a fitted spread to 0.
LEAST_RANGE = 1e-6  # As a share of the values. Any less is rounding.


def in_words(model: str) -> str:
    """The model and its priors."""
    level = f"is normal around that of all the arms, with a standard deviation of {LEVEL_SCALE:g}"
    if model == COUNTS:
        return (
            "A negative binomial for each arm, fitted by PyMC's NUTS, with the variance mean + dispersion * mean². "
            f"Priors: the log of the mean {level}, and 1 / (1 + dispersion) is uniform."
        )
    family, shape = ("log-normal", "sigma") if model == LOGNORMAL else ("gamma", "the shape")
    return (
        f"A hurdle model for each arm, fitted by PyMC's NUTS: a value is 0, or else {family}. Priors: the chance of a "
        f"value above 0 is uniform; the log of those values' mean {level}; so is the log of {shape}, with "
        f"{SHAPE_SCALE:g}."
    )


def positives(values: Tally) -> Tally:
    """The values above 0."""
    return Tally(values.cells[values.cells[:, 4] > 0])


def refuse_unsuited(metric: Metric, design: Design) -> None:
    """Refuse a metric that its model can't describe."""
    metric.refuse_empty_arms(design)
    if reason := _objection(metric, design):
        raise NotApplicable(f"The {metric.model} model can't be fitted to {shown(metric.name)}: {reason}")


def _objection(metric: Metric, design: Design) -> str:
    default, above = "Leave it out of models= to use the default model", positives(metric.pooled)
    if metric.lift_prior(design):
        return f"it has its own priors, and takes no prior on lift. {default}, or drop prior=."
    if metric.pooled.low < 0:
        return f"it takes no values below 0, and the lowest is {metric.pooled.low:g}. {default}."
    if above.n < FEWEST_POSITIVE:
        return f"the arms have {counted(above.n, 'value')} above 0 in all, and it needs {FEWEST_POSITIVE}. {default}."
    if metric.model == COUNTS:
        ends: Array = above.cells[:, 4:]
        broken = ends[ends % 1 > 0]
        return f"it takes whole counts, not {float(broken[0])}. {default}, or use {GAMMA!r}." if len(broken) else ""
    for where, values in {"": above, **{f" in {arm}": positives(metric.arms[arm]) for arm in design.arms}}.items():
        if values.n > MOST_ALIKE and values.high - values.low < LEAST_RANGE * values.high:
            return f"every value above 0{where} is {values.high:g}, so there is no spread to fit. {default}."
    return ""
