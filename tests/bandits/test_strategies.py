import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from suite import SuiteError, ab, bandits
from suite.bandits import UCB, Bandit, EpsilonGreedy, Greedy, LinearThompson, ModelThompson, Thompson, simulate
from suite.bandits.posteriors import chance_best, chances_of
from suite.conjugate import Beta, Gamma, Normal
from suite.conjugate.posteriors import BetaPosterior, GammaPosterior, StudentPosterior


def after(strategy, arms=None, **rewards):
    rows = [(arm, reward) for arm, values in rewards.items() for reward in values]
    return Bandit.from_history(pd.DataFrame(rows, columns=["arm", "reward"]), strategy, arms=arms, rng=0)


def test_an_idle_arms_index_rises():
    indices = [
        after(UCB(), idle=[0, 1] * 5, busy=[1] * n).summary().set_index("arm")["index"]["idle"] for n in (10, 90)
    ]
    assert indices == pytest.approx([1.27405, 1.45971], abs=5e-6)


def test_ucb_tries_an_untried_arm_next():
    assert after(UCB(), ["a", "new"], a=[1000] * 5).choose().arm == "new"


def test_estimates_are_sample_averages_or_take_constant_steps():
    assert after(Greedy(), a=[1, 1, 0, 0]).summary()["index"][0] == pytest.approx(0.5)
    assert after(Greedy(step=0.5, initial=8), a=[0, 2]).summary()["index"][0] == 3


def test_epsilon_decays_and_ties_are_shared():
    shares = after(EpsilonGreedy(0.6, decay=0.5), a=[1], b=[1], c=[0, 0]).allocation()
    assert list(shares) == pytest.approx([0.4 + 0.2 / 3, 0.4 + 0.2 / 3, 0.2 / 3])


@pytest.mark.parametrize(
    ("prior", "rewards"),
    [(Beta(2, 5), [1, 0, 1]), (Gamma(2, 3), [0, 4, 7]), (Normal.from_mean(1, 2, sd=3), [0.5, -2, 9])],
    ids=["binary", "count", "real"],
)
def test_thompson_holds_the_conjugate_posterior(prior, rewards):
    live, exact = after(Thompson(prior), a=rewards), prior.update(rewards)
    assert list(live.summary().loc[0, ["mean", "low", "high"]]) == pytest.approx([exact.mean, *exact.interval()])
    assert stats.kstest(live.status().posterior["reward"][:, 0], next(iter(exact._marginals().values())).cdf)[1] > 1e-3


def test_forgetting_weights_rewards_by_their_age():
    assert after(Thompson(discount=0.5), a=[1, 0], b=[1]).summary()["mean"][0] == pytest.approx(1.25 / 2.75)


def test_real_rewards_need_no_unit_and_a_run_of_zeros_is_not_certainty():
    rewards = {"a": np.array([0.0, 0, 0]), "b": np.array([0, 30, 0, 12])}
    shares = [
        after(Thompson("real"), **{arm: x * scale + shift for arm, x in rewards.items()}).allocation()["a"]
        for scale, shift in [(1, 0), (1e-9, 0), (1, 1e9)]
    ]
    assert shares == pytest.approx([shares[0]] * 3, rel=1e-4) and 0.05 < shares[0] < 0.5


@pytest.mark.parametrize(
    ("posterior", "exact"),
    [
        (BetaPosterior([1, 30_000, 3, 0.5], [1, 20_000, 9, 0.5]), stats.beta),
        (BetaPosterior([20, 60, 35], [980, 940, 965]), stats.beta),
        (GammaPosterior([1, 5000, 40], [0.1, 1000, 9]), lambda shape, rate: stats.gamma(shape, scale=1 / rate)),
        (BetaPosterior([0.05, 0.05, 1.05], [2, 300, 900]), stats.beta),
        (BetaPosterior([3e7, 3.0001e7], [7e7, 7e7]), stats.beta),
        (GammaPosterior([1e12, 1.000001e12], [1, 1]), lambda shape, rate: stats.gamma(shape, scale=1 / rate)),
        (StudentPosterior([2] * 12, range(12), [0.3] * 12), stats.t),
        (StudentPosterior([1e6] * 30, np.linspace(0, 1, 30) + 1e6, np.linspace(1, 0.2, 30)), stats.t),
        (StudentPosterior([2, 500, 3], [0, 1, 0.5], [5, 0.001, 0.3]), stats.t),
    ],
)
@pytest.mark.parametrize("rule", [chance_best, chances_of])
def test_propensities_match_a_dense_quadrature(rule, posterior, exact):
    arms = [exact(*row) for row in zip(*posterior, strict=True)]
    edges = np.unique([arm.ppf(stats.norm.cdf(np.linspace(-6, 6, 4000))) for arm in arms])
    cdfs = np.array([arm.cdf(edges) for arm in arms])
    expected = [integrate.trapezoid(np.delete(cdfs, at, 0).prod(axis=0), cdfs[at]) for at in range(len(arms))]
    found = rule(type(posterior)(*(np.array([values], float) for values in posterior)))
    assert found == pytest.approx(expected, rel=0.02, abs=2e-5) and found == pytest.approx(expected, abs=5e-4)


@given(st.lists(st.tuples(st.floats(1e-3, 1e9), st.floats(1e-3, 1e9)), min_size=1, max_size=6))
def test_any_posteriors_give_a_distribution_that_ignores_order(pairs):
    alpha, beta = np.array(pairs).T[:, None]
    chances = chance_best(BetaPosterior(alpha, beta))
    assert chances.min() >= 0 and chances.sum() == pytest.approx(1)
    assert chance_best(BetaPosterior(alpha[:, ::-1], beta[:, ::-1]))[::-1] == pytest.approx(chances, abs=1e-6)


@given(st.integers(0, 10**6), st.integers(1, 12), st.sampled_from([BetaPosterior, GammaPosterior, StudentPosterior]))
def test_the_quick_rule_agrees_with_the_general_one(seed, arms, family):
    rng = np.random.default_rng(seed)
    n = 10 ** rng.uniform(0, rng.uniform(0, 7), (1, arms))
    won = rng.binomial(n.astype(int), 10 ** rng.uniform(-3, 0))
    parameters = {
        BetaPosterior: (1 + won, 1 + n - won),
        GammaPosterior: (0.3 + won, n),
        StudentPosterior: (1 + n, 3 * rng.normal(size=n.shape) / n**0.5, n**-0.5),
    }
    posterior = family(*(x + 0.0 for x in parameters[family]))
    assert chances_of(posterior) == pytest.approx(chance_best(posterior), abs=1e-3)


@pytest.mark.parametrize(
    "strategy",
    [
        Thompson(),
        Thompson(discount=0.9),
        Thompson("count"),
        Thompson("real"),
        EpsilonGreedy(0.5, decay=0.1),
        UCB(),
        LinearThompson("x"),
    ],
    ids=repr,
)
def test_logged_propensities_match_the_frequencies_of_choice(strategy):
    live, rng, n = Bandit(list("abcd"), strategy, rng=0), np.random.default_rng(0), 2500
    context = {"x": 0.3} if strategy.context_names else None
    for _ in range(20):
        live.reward(live.choose(context).id, rng.integers(2))
    live.retire_arm("b")
    shares = live.allocation(context)
    counts = pd.Series([live.choose(context).arm for _ in range(n)]).value_counts().reindex(shares.index, fill_value=0)
    assert counts.sum() == n and (abs(counts - n * shares) <= 4 * np.sqrt(n * shares * (1 - shares)) + 1e-6).all()
    log = live.log(after=20)
    assert list(log["propensity"]) == pytest.approx(list(shares[log["arm"]]))


def test_draws_made_ahead_follow_each_reward():
    # After one success, Beta(2, 1) beats Beta(1, 1) with chance 2/3; after one failure, with chance 1/3.
    rng, n = np.random.default_rng(0), 500
    for reward, chance in [(1, 2 / 3), (0, 1 / 3)]:
        repeats = 0
        for _ in range(n):
            live = Bandit([0, 1], rng=rng)
            live.reward((first := live.choose()).id, reward)
            repeats += live.choose().arm == first.arm
        assert stats.binomtest(repeats, n, chance).pvalue > 1e-3


def test_linear_thompson_is_ridge_regression_and_follows_the_context():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": rng.choice(["up", "down"], 400), "x": rng.normal(size=400)})
    table["reward"] = 50 + np.where(table["arm"] == "up", 1, -1) * table["x"] + rng.normal(size=400)
    live, up = Bandit.from_history(table, LinearThompson(["x"], ridge=2)), table[table["arm"] == "up"]
    x = np.column_stack([np.ones(len(up)), up["x"]])
    covariance = np.linalg.inv(x.T @ x + np.diag([1e-6, 2]))
    row = live.status({"x": 2}).summary().set_index("arm").loc["up"]
    assert row["mean"] == pytest.approx([1, 2] @ covariance @ x.T @ up["reward"])
    assert row["high"] - row["mean"] == pytest.approx(1.97 * np.sqrt([1, 2] @ covariance @ [1, 2]), rel=0.15)
    assert list(live.choose_many(pd.DataFrame({"x": [2, -2]}))["arm"]) == ["up", "down"]
    assert list(live.log()["x"]) == [2, -2]


def rates(arms):
    from suite.core._pymc import pm

    with pm.Model() as model:
        pm.Binomial("clicks", arms["n"], pm.Beta("rate", 1, 1, shape=len(arms)), observed=arms["total"])
    return model


def test_your_own_model_is_refitted_in_batches(tmp_path, monkeypatch):
    strategy = ModelThompson(rates, "rate", batch=60, rewards="binary")
    live = Bandit(["a", "b"], strategy, store=tmp_path / "a.db", rng=0)
    first = live.choose_many(60)
    first["reward"] = (first["id"] % np.where(first["arm"] == "a", 2, 3) == 0) * 1
    live.reward_many(first[:59])
    assert list(live.allocation()) == [0.5, 0.5]
    live.reward_many(first)
    exact = Bandit.from_history(first).allocation()["a"]
    assert Bandit.open(tmp_path / "a.db").allocation()["a"] == pytest.approx(exact, abs=0.04)

    def failing(*_):
        raise SuiteError("The sampler failed its checks.")

    monkeypatch.setattr("suite.core._pymc.sample", failing)
    with pytest.warns(UserWarning, match="keeps its last fit"):
        assert live.reward_many(live.choose_many(60).assign(reward=0)).accepted == 60
    assert live.allocation()["a"] == pytest.approx(exact, abs=0.04) and "last refit failed" in repr(live)
    with pytest.raises(SuiteError, match="Unknown quantity 'rat'"):
        Bandit(["a", "b"], ModelThompson(rates, "rat"))


def test_an_experiments_posterior_carries_on():
    result = ab.from_counts({"old": (100, 1000), "new": (115, 1000)}, control="old", prior=Beta(5, 45), rng=0)
    summary = Bandit.from_experiment(result).summary()
    assert list(summary["mean"]) == pytest.approx([105 / 1050, 120 / 1050])
    assert list(summary["share"]) == pytest.approx(list(result.summary()["p_best"]), abs=3e-4)
    spend = pd.DataFrame({"arm": ["a", "b"], "n": [900, 900], "mean": [10, 10.2], "variance": [16, 9]})
    result = ab.from_summary(spend, control="a")
    assert Bandit.from_experiment(result).allocation()["b"] == pytest.approx(
        result.summary()["p_best"].iloc[-1], abs=2e-3
    )
    with pytest.raises(SuiteError, match="must be 0 or 1"):
        Bandit.from_experiment(result, Thompson("binary"))
    with pytest.raises(SuiteError, match="lower is better"):
        Bandit.from_experiment(ab.from_summary(spend, control="a", lower_is_better=True))


def test_the_ten_armed_testbed():
    strategies = [Greedy(), EpsilonGreedy(0.01), EpsilonGreedy(0.1), UCB(c=2), Thompson()]
    result = simulate(strategies, bandits.GaussianTestbed(arms=10), steps=1000, runs=2000, rng=0)
    assert list(result.summary()["final_reward"]) == pytest.approx([1.04, 1.32, 1.37, 1.49, 1.52], abs=0.05)


def test_curves_and_intervals_match_the_closed_form_for_random_play():
    problem = bandits.BernoulliTestbed(means=[0.2, 0.6])
    curves = simulate(EpsilonGreedy(1), problem, steps=400, runs=300, rng=0).curves()
    for curve, truth in [("reward", 0.4), ("optimal", 0.5)]:
        assert 0.91 < ((curves[f"{curve}_low"] < truth) & (truth < curves[f"{curve}_high"])).mean() < 0.99
    last = curves.iloc[-1]
    assert last["regret"] == pytest.approx(80, abs=1)
    assert last["regret_high"] - last["regret"] == pytest.approx(1.97 * 4 / 300**0.5, rel=0.15)


@pytest.mark.parametrize(
    ("better", "worse", "problem"),
    [
        (Thompson(discount=0.97), Thompson(), bandits.DriftingTestbed(3, drift=0.2)),
        (UCB(discount=0.97), UCB(), bandits.DriftingTestbed(3, drift=0.2)),
        (EpsilonGreedy(step=0.3), EpsilonGreedy(), bandits.DriftingTestbed(3, drift=0.2)),
        (Greedy(initial=1.5, step=0.1), Greedy(step=0.1), bandits.BernoulliTestbed(5)),
        (LinearThompson(), Thompson(), bandits.LinearTestbed(3, features=2)),
        (Thompson(), Greedy(), bandits.PoissonTestbed(3)),
    ],
    ids=repr,
)
def test_a_strategy_wins_where_it_should(better, worse, problem):
    table = simulate([better, worse], problem, steps=400, runs=200, rng=0).summary()
    assert table["regret_high"][0] < table["regret_low"][1]


def test_a_result_does_not_depend_on_its_rivals():
    alone, among = (simulate(x, bandits.GaussianTestbed(), steps=20, runs=5, rng=1) for x in (UCB(), [Greedy(), UCB()]))
    assert alone.totals["UCB()"].equals(among.totals["UCB()"])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: EpsilonGreedy(10), "epsilon must be"),
        (lambda: UCB(discount=0), "discount must be above 0"),
        (lambda: Thompson(Gamma(0.001, 0.001)), "shape must be at least 0.01"),
        (lambda: Thompson("binry"), "Did you mean 'binary'"),
        (lambda: LinearThompson(["reward"]), "must differ"),
        (lambda: bandits.BernoulliTestbed(means=[0.5, 2]), "from 0 to 1"),
        (lambda: simulate([Thompson], bandits.GaussianTestbed()), "Expected a strategy"),
        (lambda: simulate([Thompson("binary")], bandits.GaussianTestbed()), "takes binary rewards"),
        (lambda: simulate([UCB(), UCB()], bandits.GaussianTestbed()), "different strategies"),
        (lambda: simulate([UCB()], bandits.GaussianTestbed(), runs=10**9), "GB"),
        (lambda: simulate([ModelThompson(rates, "rate")], bandits.BernoulliTestbed()), "2,000 fits"),
    ],
)
def test_bad_settings_are_refused(attempt, message):
    with pytest.raises(SuiteError, match=message):
        attempt()
