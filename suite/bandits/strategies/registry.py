"""The built-in strategies, by the names that stores and saved files know them by."""

from collections.abc import Callable
from typing import Any

from suite.bandits.strategies.base import Strategy
from suite.bandits.strategies.contextual import LinearThompson, LogisticThompson
from suite.bandits.strategies.greedy import UCB, EpsilonGreedy, Greedy
from suite.bandits.strategies.model import ModelThompson
from suite.bandits.strategies.thompson import PRIORS, Thompson
from suite.core.errors import SuiteError, shown

STRATEGIES: dict[str, Callable[..., Strategy]] = {
    kind.name: kind for kind in (Thompson, EpsilonGreedy, Greedy, UCB, LinearThompson, LogisticThompson, ModelThompson)
}


def strategy_from(settings: dict[str, Any]) -> Strategy:
    """The strategy whose ``settings()`` these are."""
    arguments = dict(settings)
    if (kind := STRATEGIES.get(name := arguments.pop("name"))) is None:
        raise SuiteError(f"The strategy {shown(name)} is not built in. Pass it as strategy=, or upgrade.")
    if kind is Thompson:
        prior = dict(arguments["prior"])
        default = PRIORS[rewards := prior.pop("rewards")]
        stored = type(default)(**prior)
        arguments["prior"] = stored if arguments.pop("given", False) or stored != default else rewards
    return kind(None, **arguments) if kind is ModelThompson else kind(**arguments)


def saved_settings(strategy: Strategy) -> dict[str, object]:
    """The settings of a strategy that ``strategy_from`` can make again."""
    if type(strategy) not in STRATEGIES.values():
        raise SuiteError(f"A saved file holds no code, so it can't hold {strategy!r}. Use store= instead.")
    return strategy.settings()
