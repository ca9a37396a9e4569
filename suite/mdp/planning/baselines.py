"""A plan's value beside a random policy's, and beside others that the user names."""

import math
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, TooLarge, shown
from suite.mdp.model import Model
from suite.mdp.planning import averages
from suite.mdp.planning.methods import evaluated, mean_value
from suite.mdp.planning.plan import RELATIVE, Plan
from suite.mdp.policy import Policy, PolicyLike, pair_shares

OWN, RANDOM = "this policy", "random"


def shares_of(model: Model, policies: Mapping[str, PolicyLike] | None) -> dict[str, Array]:
    """Each named policy's probability of each pair."""
    if not isinstance(policies, Mapping | None):
        raise SuiteError(f"baselines is a dict of names and policies, not {shown(policies)}.")
    found = {}
    for name, policy in (policies or {}).items():
        if name in (OWN, RANDOM):
            raise SuiteError(f"The baselines always have a row named {shown(name)}. Choose another name.")
        try:
            found[str(name)] = pair_shares(policy, model)
        except SuiteError as error:
            raise SuiteError(f"In the baseline {shown(name)}: {error}") from error
    return found


def beside(plan: Plan, others: Mapping[str, Array]) -> Plan:
    """The plan, with the values of these policies."""
    return replace(plan, named_values={name: _value(plan, shares) for name, shares in others.items()})


def table(plan: Plan) -> pd.DataFrame:
    own = _value(plan, plan.shares) if plan.method == RELATIVE else mean_value(plan, _origin(plan.model))
    random = _value(plan, pair_shares(Policy.uniform(plan.model), plan.model))
    values = {OWN: own, RANDOM: random, **plan.named_values}
    return pd.DataFrame({"policy": list(values), "value": list(values.values())})


def _origin(model: Model) -> Array:
    return ~model.is_terminal / (~model.is_terminal).sum() if model.start is None else model.start


def _value(plan: Plan, shares: Array) -> float:
    """Another policy's value, measured as the plan's is."""
    model = plan.model
    try:
        if plan.method == RELATIVE:
            return averages.per_step(replace(model, start=_origin(model)), shares)
        return mean_value(evaluated(model, shares, plan.horizon, plan.final_values), _origin(model))
    except (NotApplicable, TooLarge):
        return math.nan
