from suite import graphs


def student():
    return graphs.examples.student()


def effect():
    fitted = graphs.fit(student(), student().sample(300, rng=0).to_frame())
    return fitted.effect("Grade", "Letter", treated="A", untreated="C", state="strong", draws=100, rng=0)


SAMPLES = {
    "effect": (effect, lambda x: [x["difference"].mean(), x.risks["treated"].mean(), len(x.checks)]),
    "intervention": (
        lambda: student().marginals({"SAT": "high"}, do={"Grade": "A"}),
        lambda x: [*x["Intelligence"].values, "Grade set to A" in repr(x)],
    ),
}
