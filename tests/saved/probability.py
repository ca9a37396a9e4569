from scipy import stats

from suite import prob

FUNNEL = {"trial": {"trial": 0.5, "paid": 0.2, "gone": 0.3}, "paid": {"paid": 1}, "gone": {"gone": 1}}
SAMPLES = {
    "absorption": (lambda: prob.MarkovChain(FUNNEL).absorption(), lambda x: x.summary().loc["trial"]),
    "monte_carlo_draws": (
        lambda: prob.importance_sample(stats.norm(), stats.t(5), n=200, rng=0),
        lambda x: [x.expectation().value, *x.z.interval(), x.log_z.history.loc[200], x.posterior["x"].mean()],
    ),
}
