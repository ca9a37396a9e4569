import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from suite import graphs
from suite.core.quiet import quiet
from tests.benchmarks.measuring import race, ratio
from tests.benchmarks.networks import path
from tests.conftest import SHARED

TABLES = SHARED / "data/tables"


def logistic_regression():
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=2000))


def telco():
    table = pd.read_csv(TABLES / "telco_churn.csv.gz", na_values=" ")
    return table.drop(columns=["customerID", "Churn"]), table["Churn"]


def problems():
    table = pd.read_csv(TABLES / "titanic.csv")
    yield "Titanic", table.loc[:, "pclass":"embarked"], table["survived"]
    yield "Telco", *telco()
    table = pd.read_csv(TABLES / "penguins.csv").dropna(subset="sex")
    yield "Penguins' sex", table.drop(columns="sex"), table["sex"]
    table = pd.read_csv(TABLES / "election.csv.gz").dropna(subset="VOTE3")
    yield "Votes for Gore", table.drop(columns="VOTE3"), table["VOTE3"] == 1
    table = pd.read_csv(SHARED / "data/experiments/hillstrom.csv.gz")
    yield "Hillstrom's visits", table.drop(columns=["visit", "conversion", "spend"]), table["visit"]
    yield "Breast cancer", *datasets.load_breast_cancer(return_X_y=True, as_frame=True)
    yield "Digits", *datasets.load_digits(return_X_y=True, as_frame=True)
    rng = np.random.default_rng(0)
    cells = pd.DataFrame(rng.normal(size=(2000, 20)) + rng.normal(size=(2000, 1))).add_prefix("x")
    yield "A simulated logistic model", cells, cells @ rng.normal(size=20) / 2 + rng.logistic(size=2000) > 0


def accuracy():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for name, X, y in problems():
        ours, theirs = (
            pd.DataFrame(cross_validate(model, X, y, cv=folds, scoring=["roc_auc_ovr", "neg_log_loss"])).mean()
            for model in (graphs.NetworkClassifier(), logistic_regression())
        )
        areas, losses = ([abs(x[f"test_{key}"]) for x in (ours, theirs)] for key in ("roc_auc_ovr", "neg_log_loss"))
        yield name, "within 0.005", "AUC {:.3f} against {:.3f}; log loss {:.3f} against {:.3f}".format(*areas, *losses)


def speed():
    from pyagrum import skbn

    X, y = telco()
    X, y = X.dropna(), y[X.notna().all(axis=1)]  # pyAgrum takes no empty cell.

    def job(model, rows=X, classes=y):
        return lambda: model.fit(rows, classes).predict_proba(rows)

    with quiet():
        peer = skbn.createBNClassifier(learningMethod="TAN", prior="Smoothing")
        yield (
            "Fit and predict Telco, against pyAgrum's TAN",
            "2×",
            ratio(*race(job(graphs.NetworkClassifier()), job(peer))),
        )
    for label, times in (("Telco", 1), ("Telco 50 times over, with noise", 50)):
        rows, classes = pd.concat([X] * times), pd.concat([y] * times)
        rows["MonthlyCharges"] += np.random.default_rng(0).normal(0, 5 * (times > 1), len(rows))
        found = race(job(graphs.NetworkClassifier(), rows, classes), job(logistic_regression(), rows, classes), 2)
        yield f"{label}, against logistic regression", "", ratio(*found)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(20_000, 100))).add_prefix("x")
    classes = rows.mean(axis=1) * 10 + rng.logistic(size=len(rows)) > 0
    found = race(job(graphs.NetworkClassifier(), rows, classes), job(logistic_regression(), rows, classes), 2)
    yield "20,000 simulated rows of 100 measurements, against logistic regression", "", ratio(*found)
    alarm = graphs.read(path("alarm"))
    rows = alarm.sample(2000, rng=0).to_frame()
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1)
    yield (
        "Fill 2,000 rows of alarm, against pyAgrum",
        "2×",
        ratio(*race(lambda: alarm.impute(rows), lambda: filled(rows))),
    )


def filled(rows):
    import tempfile

    import pyagrum as gum

    with tempfile.TemporaryDirectory() as folder:
        graphs.read(path("alarm")).write(f"{folder}/alarm.bif")
        engine = gum.LazyPropagation(gum.loadBN(f"{folder}/alarm.bif"))
    for row in rows.to_dict("records"):
        engine.setEvidence({name: state for name, state in row.items() if isinstance(state, str)})
        row |= {name: engine.posterior(name).toarray().argmax() for name, x in row.items() if not isinstance(x, str)}


def sachs():
    """The edges that are found with no flag, against the 20 accepted ones."""
    table = pd.read_csv(TABLES / "sachs_continuous.tsv.gz", sep="\t")
    accepted = set(pd.read_csv(TABLES / "sachs_edges.csv").itertuples(index=False, name=None))
    pairs = {frozenset(edge): edge for edge in sorted(accepted)}
    for name, found in (
        ("Binned", graphs.learn_structure(table)),
        ("Gaussian, on logs", graphs.learn_structure(np.log(table), kind="gaussian")),
    ):
        groups = {
            "accepted, and pointing the accepted way": [],
            "accepted, with no direction": [],
            "accepted, but reversed": [],
            "not accepted": [],
        }
        for a, b in found.edges:
            loose = (a, b) in found.undetermined
            at = 3 if frozenset((a, b)) not in pairs else 1 if loose else 2 * ((a, b) not in accepted)
            list(groups.values())[at].append(f"{a}{'–' if loose else '→'}{b}")
        groups["missed"] = [
            f"{a}→{b}" for pair, (a, b) in pairs.items() if pair not in set(map(frozenset, found.edges))
        ]
        for group, edges in groups.items():
            yield f"{name}: {group}", "", f"{len(edges)}{': ' * bool(edges)}{', '.join(edges)}"
