"""``suite fit``."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import suite
from suite.cli.common import Encoding, Json, Missing, Report, Seed, Sheet, finish, number, pairs, protect
from suite.cli.networks import NetworkEncoding, open_network
from suite.core.errors import SuiteError, shown
from suite.core.files import file_of

if TYPE_CHECKING:
    from suite.graphs import BayesianNetwork, FittedNetwork, GaussianNetwork

Edges = list[str] | None
Exclude = Annotated[list[str] | None, Option(metavar="COLUMN", help="A column to leave out. Repeat it.")]


def fit(
    table: Annotated[Path, Argument(help="A table with a column for each variable.")],
    edge: Annotated[
        Edges, Option(metavar="PARENT:CHILD", help="An edge. Repeat it. With none, they are learned.")
    ] = None,
    network: Annotated[Path | None, Option(metavar="FILE", help="Take the edges and states from this network.")] = None,
    hidden: Annotated[list[str] | None, Option(metavar="VARIABLE=STATES", help="A variable with no column.")] = None,
    prior: Annotated[str | None, Option(help="uniform, bdeu, none, or expert (the tables of --network).")] = None,
    strength: Annotated[float | None, Option(help="The prior's pseudo-counts.")] = None,
    weights: Annotated[str | None, Option(metavar="COLUMN", help="How many cases each row stands for.")] = None,
    missing: Missing = None,
    states: Annotated[
        list[str] | None, Option(metavar="COLUMN=A,B", help="A column's states, in order. Repeat it.")
    ] = None,
    column: Annotated[list[str] | None, Option(help="Learn edges among these columns only. Repeat it.")] = None,
    exclude: Exclude = None,
    bins: Annotated[
        list[str] | None, Option(metavar="N|COLUMN=A,B", help="A measurement's most bins, or one column's edges.")
    ] = None,
    kind: Annotated[str, Option(help="discrete, or gaussian for a linear network of measurements.")] = "discrete",
    target: Annotated[str | None, Option(metavar="COLUMN", help="Build it to predict this, and test it.")] = None,
    structure: Annotated[str | None, Option(help="With --target: tree-augmented, naive or learned.")] = None,
    folds: Annotated[int | None, Option(metavar="N", help="With --target: the parts held out. Default: 5.")] = None,
    method: Annotated[str, Option(help="The search: order, hill-climb, pc, ges or chow-liu.")] = "order",
    require: Annotated[Edges, Option(metavar="PARENT:CHILD", help="An edge that the search must keep.")] = None,
    forbid: Annotated[Edges, Option(metavar="PARENT:CHILD", help="An edge that the search can't use.")] = None,
    bootstrap: Annotated[int, Option(help="Resamples, for each learned edge's confidence.")] = 0,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the network: .suite, .bif, .net and so on.")] = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    network_encoding: NetworkEncoding = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Learn a Bayesian network from a table, which may have measurements and empty cells."""
    protect([table, network], out, report)
    rows = file_of(table, encoding, sheet)
    steered = require or forbid or bootstrap or method != "order"
    searching = column or exclude or steered
    if bool(edge) + bool(network) + bool(searching) > 1 or (hidden and not (edge or network)):
        raise SuiteError("Give --edge, or --network, or the options of a search. --hidden needs one of the first two.")
    if prior == "expert" and not network:
        raise SuiteError("--prior expert takes its tables from --network.")
    listed = {name: [state.strip() for state in text.split(",")] for name, text in pairs(states, "--states").items()}
    reading: dict[str, Any] = {"weights": weights, "missing": missing or (), "states": listed, "rng": seed}
    reading |= {"bins": _bins(bins)} if bins else {}
    if target is None and (structure or folds is not None):
        raise SuiteError("--structure and --folds go with --target.")
    if target is not None:
        if edge or network or prior or strength or steered or kind != "discrete":
            raise SuiteError("--target chooses the edges and tables itself. Steer it with --structure and --exclude.")
        choices: dict[str, Any] = {"structure": structure or "tree-augmented", "folds": 5 if folds is None else folds}
        found = suite.graphs.cross_validate(
            rows, target, columns=column or None, exclude=exclude or (), **choices, **reading
        )
        _write(found.network, out)
        parts = {"summary": found.summary(), "base_rates": found.base_rates, "calibration": found.calibration}
        return finish(found, parts | {"checks": found.checks}, as_json, report)
    edges: Any = open_network(network, network_encoding) if network else _edges(edge)
    learned = (
        None
        if edges
        else suite.graphs.learn_structure(
            rows,
            kind=kind,
            method=method,
            columns=column or None,
            exclude=exclude or (),
            required=_edges(require),
            forbidden=_edges(forbid),
            bootstrap=bootstrap,
            **reading,
        )
    )
    options: dict[str, Any] = (
        reading | {"strength": strength} | ({"prior": edges if prior == "expert" else prior} if prior else {})
    )
    if learned:
        options.pop("bins", None)  # The structure's states have them.
    model: FittedNetwork | GaussianNetwork
    if hidden:
        if kind != "discrete":
            raise SuiteError("--hidden is for the discrete kind.")
        known = edges.states if network else {}
        sizes = {name: _hidden(name, count, known) for name, count in pairs(hidden, "--hidden").items()}
        model = suite.em.fit_network(edges, rows, hidden=sizes, **options).model
    else:
        model = suite.graphs.fit(learned or edges, rows, kind=kind, **options)
    _write(model, out)
    if learned:
        failed = (check for check in model.checks if not check.passed)
        learned = replace(learned, checks=tuple(dict.fromkeys([*learned.checks, *failed])), network=model)
    data = {
        "summary": model.summary(),
        "checks": list(dict.fromkeys([*(learned.checks if learned else ()), *model.checks])),
        "bins": getattr(model, "bins", {}),
        "cpds": {name: model.cpd(name) for name in model.variables},
    }
    return finish(learned or model, data | ({"edges": learned.summary()} if learned else {}), as_json, report)


def _write(model: "BayesianNetwork | GaussianNetwork", out: Path | None) -> None:
    if out and out.suffix.lower() == ".suite":
        model.save(out)
    elif out and isinstance(model, suite.graphs.BayesianNetwork):
        model.write(out)
    elif out:
        raise SuiteError(f"A Gaussian network can be written only to a .suite file, not to {out}.")


def _bins(items: list[str]) -> int | dict[str, list[float]]:
    if len(items) == 1 and items[0].strip().isdecimal():
        return int(items[0])
    return {name: [number(x, "--bins") for x in text.split(",")] for name, text in pairs(items, "--bins").items()}


def _hidden(name: str, count: str, known: Mapping[Hashable, tuple[Hashable, ...]]) -> tuple[Hashable, ...] | int:
    """A hidden variable's states: the network's own, or else a count."""
    if not count.isdecimal() or len(count) > 9:
        raise SuiteError(f"--hidden takes a whole number of states, not {shown(count)}.")
    if name in known and len(known[name]) != int(count):
        raise SuiteError(f"The network gives {shown(name)} {len(known[name])} states, not {count}.")
    return known.get(name, int(count))


def _edges(items: Edges) -> list[list[str]]:
    found = [[end.strip() for end in item.split("->" if "->" in item else ":")] for item in items or ()]
    if wrong := [item for item, ends in zip(items or (), found, strict=True) if len(ends) != 2]:
        raise SuiteError(f"An edge is PARENT:CHILD or 'PARENT->CHILD', not {shown(wrong[0])}.")
    return found
