"""``suite query`` and ``suite predict``."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import suite
from suite.cli import gaussian
from suite.cli.common import Encoding, Json, Report, Seed, Sheet, finish, pairs, protect
from suite.core.errors import SuiteError
from suite.core.files import file_of

if TYPE_CHECKING:
    from suite.graphs import BayesianNetwork, DecisionNetwork, FittedNetwork, GaussianNetwork, MarkovNetwork
    from suite.graphs.model.evidence import Observed

NetworkFile = Annotated[
    Path, Argument(help="A BIF, XMLBIF, NET, XDSL or UAI file, gzipped or not, or a saved .suite file.")
]
NetworkEncoding = Annotated[str | None, Option(metavar="NAME", help="The network file's encoding.")]
Given = Annotated[list[str] | None, Option(metavar="VARIABLE=STATE", help="Evidence. Repeat it.")]
Intervals = Annotated[bool, Option("--intervals", help="Give credible intervals, from a fitted .suite file.")]
Level = Annotated[float, Option(help="The probability within an interval.")]
Draws = Annotated[int, Option(metavar="N", help="How many draws of a fitted network's CPDs an interval rests on.")]
Engine = Annotated[str, Option(help="Who answers exact questions: compiled, pgmpy, or auto (pgmpy where it is sound).")]


def open_model(
    file: Path, encoding: str | None
) -> "BayesianNetwork | MarkovNetwork | DecisionNetwork | GaussianNetwork":
    """A network of any kind, from a file in any format."""
    graphs = suite.graphs
    if file.suffix.lower() != ".suite":
        return graphs.read(file, encoding=encoding)
    if isinstance(found := suite.load(file), graphs.BayesianNetwork | graphs.MarkovNetwork | graphs.DecisionNetwork):
        return found
    if isinstance(found, graphs.GaussianNetwork):
        return found
    raise SuiteError(f"{file} holds a {type(found).__name__}, not a network.")


def open_network(file: Path, encoding: str | None) -> "BayesianNetwork | MarkovNetwork | GaussianNetwork":
    """A Bayesian, a Markov or a Gaussian network."""
    if isinstance(found := open_model(file, encoding), suite.graphs.BayesianNetwork | suite.graphs.MarkovNetwork):
        return found
    if isinstance(found, suite.graphs.DecisionNetwork):
        raise SuiteError(f"{file} holds a decision network, and this command needs a plain one. Use suite decide.")
    return found


def _fitted(network: object, file: Path) -> "FittedNetwork":
    if not isinstance(network, suite.graphs.FittedNetwork):
        raise SuiteError(
            f"--intervals needs the counts behind the probabilities, and {file} has none. Fit the network to a table "
            "with suite fit --out FILE.suite."
        )
    return network


def query(
    file: NetworkFile,
    variables: Annotated[
        list[str] | None, Argument(help="One variable, or several for their joint. None gives all marginals.")
    ] = None,
    given: Given = None,
    do: Annotated[
        list[str] | None, Option(metavar="VARIABLE=STATE", help="Set a variable by intervention. Repeat it.")
    ] = None,
    evidence_file: Annotated[Path | None, Option(metavar="FILE.evid", help="A UAI evidence file.")] = None,
    steps: Annotated[bool, Option("--steps", help="Show the elimination's steps and their cost too.")] = False,
    most_probable: Annotated[
        bool, Option("--map", help="Give the most probable states: of the named variables, or of all.")
    ] = False,
    samples: Annotated[int | None, Option(metavar="N", help="Estimate from this many draws.")] = None,
    method: Annotated[str, Option(help="How to search with --map, or to draw with --samples.")] = "auto",
    time_limit: Annotated[float, Option(help="The seconds that --map may search for.")] = 60,
    intervals: Intervals = False,
    level: Level = 0.95,
    draws: Draws = 2000,
    engine: Engine = "compiled",
    encoding: Encoding = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Ask a network for probabilities or the most probable states, given evidence."""
    protect([file, evidence_file], report)
    network = open_network(file, encoding)
    if not isinstance(network, suite.graphs.BayesianNetwork | suite.graphs.MarkovNetwork):
        discrete = {"--map": most_probable, "--samples": samples is not None, "--method": method != "auto"}
        gaussian.refuse(discrete | {"--steps": steps, "--evidence-file": evidence_file, "--intervals": intervals})
        return gaussian.query(
            network, variables or [], pairs(given, "--given"), pairs(do, "--do"), level, engine, as_json, report
        )
    evidence = (suite.graphs.read_evidence(evidence_file, network) if evidence_file else {}) | pairs(given, "--given")
    setting = pairs(do, "--do")
    if most_probable + (samples is not None) + steps + intervals > 1:
        raise SuiteError("Choose one of --map, --samples, --steps and --intervals.")
    if method != "auto" and samples is None and (variables or not most_probable):
        raise SuiteError("--method goes with --samples, or with --map and no variables.")
    if engine != "compiled" and (most_probable or samples is not None or intervals):
        raise SuiteError("--engine is for exact probabilities, and doesn't go with --map, --samples or --intervals.")
    if intervals:
        doubt = _fitted(network, file).uncertainty(variables, evidence, do=setting, level=level, draws=draws, rng=seed)
        parts = {"summary": doubt.summary(), "evidence": doubt.evidence, "sources": doubt.sources}
        sources = [doubt.sources.head(5)] if len(doubt.sources) else []
        return finish(doubt, parts | _set(doubt._observed) | {"checks": doubt.checks}, as_json, report, sources)
    if most_probable:
        best = (
            network.marginal_map(variables, evidence, do=setting)
            if variables
            else network.mpe(evidence, do=setting, method=method, time_limit=time_limit, rng=seed)
        )
        fields = ("assignment", "log_score", "bound", "optimal", "method", "timed_out")
        return finish(best, {name: getattr(best, name) for name in fields}, as_json, report)
    if samples is not None:
        drawn = network.sample(samples, evidence, do=setting, method=method, rng=seed)
        answer = drawn.estimate(variables) if variables else drawn
        table = answer.summary()
        found = {"summary": table, "method": drawn.method, "checks": drawn.checks}
        return finish(answer, found, as_json, report, [] if variables else [table])
    result = (
        network.explain(variables, evidence, do=setting, engine=engine)
        if variables
        else network.marginals(evidence, do=setting, engine=engine)
    )
    listed = {"steps": network.elimination(variables, evidence, do=setting).summary()} if steps else {}
    data = {"summary": result.summary(), "evidence": result.evidence, **listed, **_set(result._observed)}
    if isinstance(result, suite.graphs.Explanation):
        data |= {"findings": result.findings, "checks": result.checks}
    return finish(result, data, as_json, report, list(listed.values()))


def _set(observed: "Observed") -> dict[str, object]:
    """What an intervention adds to the JSON."""
    network = observed.network
    return {"do": network.named(network.do), "checks": observed.checks} if network.do else {}


def predict(
    file: NetworkFile,
    table: Annotated[Path, Argument(help="A table with a column for each observed variable.")],
    target: Annotated[str, Option(metavar="VARIABLE", help="The variable to predict.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the table with its predictions: .csv, .xlsx or .parquet.")
    ] = None,
    intervals: Intervals = False,
    level: Level = 0.95,
    draws: Draws = 1000,
    engine: Engine = "compiled",
    encoding: Encoding = None,
    sheet: Sheet = None,
    network_encoding: NetworkEncoding = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Score every row of a table with a network."""
    protect([file, table], out, report)
    network, rows = open_network(file, network_encoding), file_of(table, encoding, sheet)
    if not isinstance(network, suite.graphs.BayesianNetwork | suite.graphs.MarkovNetwork):
        gaussian.refuse({"--intervals": intervals, "--engine": engine != "compiled"})
        return gaussian.predict(network, rows, target, out, level, as_json, report)
    score, chances = network.score, network.predict_proba
    if intervals:
        fitted = _fitted(network, file)
        score = partial(fitted.score, level=level, draws=draws, rng=seed)
        chances = partial(fitted.predict_proba, level=level, draws=draws, rng=seed)
    scores = score(rows, target, out, engine=engine)
    data = {"summary": scores.summary(), "checks": scores.checks}
    if as_json and not out:
        found = chances(rows, target, engine=engine)
        ends = {"low": found["low"], "high": found["high"]} if intervals else {}
        data |= {"predictions": found["mean"] if intervals else found, **ends}
    return finish(scores, data, as_json, report, [scores.head.reset_index()])
