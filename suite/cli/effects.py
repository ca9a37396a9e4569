"""``suite effect``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import suite
from suite.cli.common import Encoding, Json, Missing, Report, Seed, Sheet, finish, number, protect
from suite.cli.learning import Edges, _edges
from suite.cli.networks import open_network
from suite.core.errors import SuiteError
from suite.core.files import file_of

if TYPE_CHECKING:
    from suite.graphs import FittedNetwork, GaussianNetwork


def effect(
    file: Annotated[Path, Argument(help="A table with a column for each variable, or a fitted .suite file.")],
    treatment: Annotated[str, Argument(help="The variable to set.")],
    outcome: Annotated[str, Argument(help="The variable that it may change.")],
    treated: Annotated[str | None, Option(metavar="VALUE", help="The state or number to set. Default: yes.")] = None,
    untreated: Annotated[str | None, Option(metavar="VALUE", help="The one to compare it with.")] = None,
    state: Annotated[
        str | None, Option(metavar="VALUE", help="The outcome's state to count. Default: yes, or the mean of numbers.")
    ] = None,
    edge: Annotated[
        Edges, Option(metavar="CAUSE:EFFECT", help="An edge. Repeat it. With none, they are learned.")
    ] = None,
    require: Annotated[Edges, Option(metavar="CAUSE:EFFECT", help="An edge that the search must keep.")] = None,
    forbid: Annotated[Edges, Option(metavar="CAUSE:EFFECT", help="An edge that the search can't use.")] = None,
    before: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="It came before the treatment. Repeat it.")
    ] = None,
    kind: Annotated[str, Option(help="discrete, or gaussian for a linear network of measurements.")] = "discrete",
    column: Annotated[list[str] | None, Option(help="Learn edges among these columns only. Repeat it.")] = None,
    table: Annotated[Path | None, Option(metavar="FILE", help="The rows to adjust on, for a .suite file.")] = None,
    weights: Annotated[str | None, Option(metavar="COLUMN", help="How many cases each row stands for.")] = None,
    missing: Missing = None,
    draws: Annotated[int, Option(metavar="N", help="How many draws the interval rests on.")] = 4000,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Estimate a treatment's effect on an outcome, adjusted for their common causes."""
    protect([file, table], report)
    graphs, searching, saved = suite.graphs, require or forbid or before or column, file.suffix.lower() == ".suite"
    if saved and (edge or searching or missing):
        raise SuiteError(f"{file} is fitted already. --edge, --missing and the options of a search go with a table.")
    if table and not saved:
        raise SuiteError(f"--table goes with a fitted .suite file, and {file} is read as the table.")
    if edge and searching:
        raise SuiteError("Give --edge, or the options of a search.")
    rows = file_of(table or file, encoding, sheet) if table or not saved else None
    if saved or rows is None:
        network = _fitted(file)
    else:
        edges = _edges(edge) or graphs.learn_structure(
            rows,
            kind=kind,
            columns=column or None,
            required=_edges(require),
            forbidden=[*_edges(forbid), *([end, name] for name in before or () for end in (treatment, outcome))],
            weights=weights,
            missing=missing or (),
            rng=seed,
        )
        network = graphs.fit(edges, rows, kind=kind, weights=weights, missing=missing or (), rng=seed)
        if isinstance(network, graphs.GaussianNetwork) or network.fitted.rows or (edge and not network.bins):
            rows, weights = None, None  # The table needn't be read again.
    if isinstance(network, graphs.GaussianNetwork):
        if state or rows is not None or weights:
            raise SuiteError("--state, --table and --weights don't go with a fitted Gaussian network.")
        high, low = number(treated or "1", "--treated"), number(untreated or "0", "--untreated")
        found = network.effect(treatment, outcome, treated=high, untreated=low, draws=draws, rng=seed)
    else:
        found = network.effect(
            treatment,
            outcome,
            treated=treated,
            untreated=untreated,
            state=state,
            table=rows,
            weights=weights,
            draws=draws,
            rng=seed,
        )
    fields = ("treatment", "outcome", "treated", "untreated", "state", "adjusted", "checks")
    data = {"summary": found.summary(), "risks": found.risks.summary(), "edges": network.edges}
    finish(found, data | {name: getattr(found, name) for name in fields}, as_json, report)


def _fitted(file: Path) -> "FittedNetwork | GaussianNetwork":
    if not isinstance(network := open_network(file, None), suite.graphs.FittedNetwork | suite.graphs.GaussianNetwork):
        raise SuiteError(f"An effect needs the data behind a network, and {file} has none. Try suite query --do.")
    return network
