"""``suite fit``."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import suite
from suite.cli.common import Encoding, Json, Missing, Report, Seed, Sheet, finish, pairs, protect
from suite.cli.networks import NetworkEncoding, open_network
from suite.core.errors import SuiteError, shown
from suite.core.files import file_of

Edges = list[str] | None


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
    method: Annotated[str, Option(help="The search: hill-climb, pc, ges or chow-liu.")] = "hill-climb",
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
    """Learn a Bayesian network from a table, which may have empty cells."""
    protect([table, network], out, report)
    rows = file_of(table, encoding, sheet)
    searching = column or require or forbid or bootstrap or method != "hill-climb"
    if bool(edge) + bool(network) + bool(searching) > 1 or (hidden and not (edge or network)):
        raise SuiteError("Give --edge, or --network, or the options of a search. --hidden needs one of the first two.")
    if prior == "expert" and not network:
        raise SuiteError("--prior expert takes its tables from --network.")
    listed = {name: [state.strip() for state in text.split(",")] for name, text in pairs(states, "--states").items()}
    reading: dict[str, Any] = {"weights": weights, "missing": missing or (), "states": listed, "rng": seed}
    edges: Any = open_network(network, network_encoding) if network else _edges(edge)
    learned = (
        None
        if edges
        else suite.graphs.learn_structure(
            rows,
            method=method,
            columns=column or None,
            required=_edges(require),
            forbidden=_edges(forbid),
            bootstrap=bootstrap,
            **reading,
        )
    )
    options: dict[str, Any] = (
        reading | {"strength": strength} | ({"prior": edges if prior == "expert" else prior} if prior else {})
    )
    if hidden:
        known = edges.states if network else {}
        sizes = {name: _hidden(name, count, known) for name, count in pairs(hidden, "--hidden").items()}
        model = suite.em.fit_network(edges, rows, hidden=sizes, **options).model
    else:
        model = suite.graphs.fit(learned or edges, rows, **options)
    if out:
        (model.save if out.suffix.lower() == ".suite" else model.write)(out)
    if learned:
        learned = replace(learned, checks=(*learned.checks, *(check for check in model.checks if not check.passed)))
    data = {
        "summary": model.summary(),
        "checks": list(dict.fromkeys([*(learned.checks if learned else ()), *model.checks])),
        "cpds": {name: model.cpd(name) for name in model.variables},
    }
    finish(learned or model, data | ({"edges": learned.summary()} if learned else {}), as_json, report)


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
