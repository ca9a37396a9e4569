"""Choosing what an effect adjusts for, and telling when bins would bias it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.names import Label
from suite.graphs.causal import adjustment
from suite.graphs.causal.ancestry import ancestors, children_of, descendants
from suite.graphs.model.building import Parents

MOST_ADDED, MOST_PAIRED, SIGNIFICANCE = 8, 15, 0.01


def choices(parents: Parents, treatment: Label, outcome: Label, hidden: Collection[Label]) -> list[list[Label]]:
    """Valid sets to adjust for, the safest first. There is none if a hidden variable leaves a back door open.

    The outcome's own causes give the narrowest interval (Henckel, Perković and Maathuis, 2022). The treatment's
    causes are added to them, since a learned graph may have missed either edge of a confounder.
    """
    later = descendants(parents, treatment)
    onward = {outcome, *(later & ancestors(parents, [outcome]))} - {treatment}
    narrow = {parent for name in onward for parent in parents[name]} - later
    safe = narrow.union(parents[treatment])
    if not hidden:
        return [[name for name in parents if name in chosen] for chosen in (safe, narrow)]
    found = adjustment.minimal_sets(parents, treatment, outcome, hidden, 1)
    wider = [name for name in parents if name in safe and name not in hidden]
    return [extended(parents, treatment, outcome, hidden, found[0], wider), *found] if found else []


def extended(
    parents: Parents,
    treatment: Label,
    outcome: Label,
    hidden: Collection[Label],
    chosen: Sequence[Label],
    more: Sequence[Label],
) -> list[Label]:
    """A valid set, with those of some earlier variables that keep it valid. Only a hidden cause can rule one out."""
    valid, kept = adjustment.validator(parents, treatment, outcome) if hidden else None, set(chosen)
    for name in more:
        if valid is None or valid(kept | {name}):
            kept.add(name)
    return [name for name in parents if name in kept]


def overlooked(codes: Mapping[Label, Array], residuals: Array, weights: Array) -> list[Label]:
    """The variables that still predict the outcome's or the treatment's residuals, the clearest first.

    Among a few variables, pairs are tried too: two causes may show nothing until they are seen together.
    """
    chances: dict[tuple[Label, ...], float] = {(x,): _p_value(own, residuals, weights) for x, own in codes.items()}
    for one, other in (pairs := list(combinations(codes, 2)) if len(codes) <= MOST_PAIRED else []):
        if min(chances[one,], chances[other,]) >= SIGNIFICANCE:
            joint = codes[one].astype(int) * (int(codes[other].max()) + 1) + codes[other]
            known = (codes[one] >= 0) & (codes[other] >= 0)
            chances[one, other] = len(pairs) * _p_value(np.where(known, joint, -1), residuals, weights)
    clear = sorted((names for names in chances if chances[names] < SIGNIFICANCE), key=chances.__getitem__)
    return list(dict.fromkeys(name for names in clear for name in names))[:MOST_ADDED]


def _p_value(codes: Array, residuals: Array, weights: Array) -> float:
    """The smallest among the kinds of residual, from a test that every state has the same mean."""
    known, smallest = codes >= 0, 1.0
    states, mass = codes[known], weights[known]
    for values in residuals[:, known] if known.any() else ():
        values = values - np.average(values, weights=mass)
        sums, squares = np.bincount(states, mass * values), np.bincount(states, mass * values**2)
        if (seen := squares > 0).sum() > 1:
            smallest = min(smallest, scipy.special.chdtrc(seen.sum() - 1, (sums[seen] ** 2 / squares[seen]).sum()))
    return smallest


def coarse(parents: Parents, treatment: Label, outcome: Label, binned: Collection[Label]) -> list[Label]:
    """The measurements whose bins would bias an effect that was read from the CPDs.

    A bin hides differences within it. That is harmless only for a cause that acts along one edge, and has nothing in
    common with the treatment or with the other causes there.
    """
    used = ancestors(parents, [outcome], [treatment])
    acts_on = children_of({name: () if name == treatment else parents[name] for name in used})

    def harmless(name: Label) -> bool:
        earlier = ancestors(parents, [name])
        if treatment in earlier or any(len(acts_on[x]) > 1 for x in earlier):
            return False
        return earlier.isdisjoint(ancestors(parents, set(parents[acts_on[name][0]]) - {name}))

    causes = used - {treatment, outcome}
    return [name for name in parents if name in binned and name in causes and not harmless(name)]
