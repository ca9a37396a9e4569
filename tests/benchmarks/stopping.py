import numpy as np

from suite import ab
from tests.ab.stopping import false_findings, stops


def _with_error(share, runs):
    return f"{share:.1%} ± {np.sqrt(share * (1 - share) / runs):.1%}"


def calibration(runs=4000):
    plan, once = ab.plan(0.1, 0.1, looks="any"), ab.plan(0.1, 0.1, planned=True)
    final = plan.final_size
    for times, name in ((1, "30 looks up to a final size"), (3, "90 looks, up to three times the final size")):
        winners, _ = stops([0.1, 0.1], times * plan.n, runs, 30 * times, final_size=final)
        yield f"A/A with {name}, names a winner ({runs:,} runs)", "5% at most", f"{1 - winners.count(None) / runs:.1%}"
    winners, used = stops([0.1, 0.11], plan.n, runs, 30, final_size=final)
    yield (
        f"Power at the final size planned for 80%, with 30 looks ({runs:,} runs)",
        "80%",
        _with_error(winners.count("B") / runs, runs),
    )
    yield "That final size, over the size for one planned look", "1.15 at most", f"{final / once.total:.3f}"
    yield "Mean users at the stop in those runs, over the same", "", f"{np.mean(used) / once.total:.2f}"
    open_ended = ab.plan(0.1, 0.1, per_day=final / 15)
    name = f"The open-ended rule's size for 80% power with {open_ended.days} looks, over the same"
    yield name, "", f"{open_ended.total / once.total:.2f}"
    for name, looks, options in (
        ("one planned look", 1, {"planned": True}),
        ("30 open-ended looks", 30, {}),
        ("30 looks up to a final size", 30, {"final_size": final}),
    ):
        count = 5 * runs if looks == 1 else runs // 2  # One look spends nearly all of alpha, so it needs precision.
        share = _with_error(false_findings(plan.n, count, looks, **options), count)
        yield f"A/A scorecard of 20 metrics shows any finding: {name} ({count:,} runs)", "5% at most", share
