import pandas as pd

from suite import graphs
from tests.saved.chains import ITEMS
from tests.saved.networks import students

STUDENT, SEEN = graphs.examples.student(), {"SAT": "high", "Letter": {"weak": 0.2, "strong": 0.7}}


def fitted():
    return graphs.fit(STUDENT, students())


def strategy():
    worth = {"Worth | Admit, Intelligence": {"yes": {"high": 10, "low": -4}, "no": 0}}
    return graphs.DecisionNetwork(fitted(), {"Admit | Letter": ["yes", "no"]}, worth).solve({"SAT": "low"}, draws=100)


def numbers(result):
    return result.summary().select_dtypes("number").fillna(-1).to_numpy().ravel()


def accuracy():
    return graphs.ChainCRF.fit(ITEMS, [["D", "N"], ["N", "V"]]).evaluate(ITEMS, [["D", "N"], ["N", "N"]])


SAMPLES = {
    "marginals": (lambda: STUDENT.marginals(SEEN), lambda x: [*numbers(x), x["Grade"]["A"]]),
    "explanation": (lambda: STUDENT.explain("Grade", SEEN), numbers),
    "elimination": (lambda: STUDENT.elimination("Letter"), lambda x: [*numbers(x), x.cost, x.width]),
    "scores": (lambda: STUDENT.score(pd.DataFrame({"SAT": ["high", None]}), "Grade"), numbers),
    "assignment": (lambda: STUDENT.mpe(SEEN), lambda x: [x.log_score, x.probability, x.assignment["Grade"] == "A"]),
    "labelling": (lambda: graphs.GridModel([[[2, 0], [0, 0.5], [0, 3]]]).mpe(), lambda x: [x.log_score, *numbers(x)]),
    "network_estimate": (
        lambda: STUDENT.sample(500, SEEN, method="likelihood-weighting", rng=0).estimate("Grade"),
        lambda x: [*numbers(x), x.samples.log_z, *numbers(x.samples)],
    ),
    "uncertainty": (
        lambda: fitted().uncertainty("Grade", SEEN, draws=100, rng=0),
        lambda x: [*numbers(x), *x.sources["share"]],
    ),
    "strategy": (strategy, lambda x: [*numbers(x), *x.options, x.value["expected_utility"].mean()]),
    "information": (lambda: graphs.examples.oil_wildcatter().value_of_information(), lambda x: [*numbers(x), x["Oil"]]),
    "accuracy": (accuracy, lambda x: [x.accuracy, x.exact, *numbers(x)]),
}
