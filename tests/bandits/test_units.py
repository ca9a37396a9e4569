"""Units that return, arms that are eligible, and the floor, in every kind of store."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import suite
from suite import SuiteError
from suite.bandits import UCB, Bandit, EpsilonGreedy, Greedy, LinearThompson, LogisticThompson, Thompson
from suite.bandits.ledger import chooser
from tests.breaking import fails_when
from tests.commands import data, run

ARMS = list("abcd")


def test_a_unit_keeps_its_choice_and_counts_once(store):
    live = Bandit(ARMS, EpsilonGreedy(1), store=store, rng=0)
    units = ["Ann", "ann", "ann ", 17, "017", "'; DROP TABLE choices; %s ? {x}", "é☃", uuid.UUID(int=5)]
    first = [live.choose(unit=unit) for unit in units]
    assert [choice.id for choice in first] == list(range(1, 9))
    assert [live.choose(unit=unit) for unit in units] == first
    assert {live.choose(unit=same) for same in ("17", 17.0, np.int64(17))} == {first[3]}
    assert [live.reward(live.choose(unit="Ann").id, 1) for _ in range(2)] == [(1, 0, 0), (0, 1, 0)]
    with pytest.raises(SuiteError, match="unit that returns"):
        live.reward(1, 0)
    assert live.summary()[["chosen", "n"]].sum().tolist() == [8, 1] and list(live.log()["unit"]) == [*map(str, units)]
    for bad in ("", " ", float("nan"), 1.5, 2.0**60, True, ["a"], "x" * 501, "a\0b", "\ud800"):
        with pytest.raises(SuiteError, match="unit's id"):
            live.choose(unit=bad)


def test_a_unit_moves_for_good_when_its_arm_retires_but_not_when_it_is_ineligible(store):
    live = Bandit(ARMS, EpsilonGreedy(1), store=store, rng=0)
    own = live.choose(unit="u")
    others = [arm for arm in ARMS if arm != own.arm]
    stand_in = live.choose(unit="u", eligible=others)
    assert stand_in.arm in others and live.choose(unit="u", eligible=others) == stand_in
    assert live.choose(unit="u") == own
    live.retire_arm(own.arm)
    assert live.choose(unit="u") == stand_in
    live.retire_arm(stand_in.arm)
    moved = live.choose(unit="u")
    live.add_arm(own.arm)
    assert moved.id == 3 and live.choose(unit="u") == moved


def test_a_batch_of_units_agrees_with_single_calls(store, tmp_path):
    live = Bandit(ARMS, LinearThompson("x"), store=store, rng=0)
    early = live.choose([0], unit="007")
    (tmp_path / "visits.csv").write_text("User;x\n7;0,5\n007;1\n8;2\n7;3\n")
    made = live.choose_many(tmp_path / "visits.csv", unit="user")
    assert list(made["id"]) == [2, 1, 3, 2] and made["arm"].iloc[1] == early.arm
    assert live.log()[["unit", "x"]].to_numpy().tolist() == [["007", 0], ["7", 0.5], ["8", 2]]
    assert list(live.choose_many(pd.DataFrame({"u": [8, 7], "x": 0}), unit="u")["id"]) == [3, 2]
    with pytest.raises(SuiteError, match="no value in column 'u'"):
        live.choose_many(pd.DataFrame({"u": ["a", None], "x": 0}), unit="u")
    with pytest.raises(SuiteError, match="Give a table"):
        live.choose_many(3, unit="u")


def test_units_last_across_workers_restarts_and_saved_files(lasting, tmp_path):
    Bandit(ARMS, EpsilonGreedy(1), store=lasting).close()

    def worker(_):
        with Bandit.open(lasting) as live:
            return [live.choose(unit=unit) for unit in range(25)]

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(worker, range(4), timeout=90))
    assert seen == [worker(0)] * 4 and len({*seen[0]}) == 25
    with Bandit.open(lasting) as live:
        live.save(tmp_path / "saved")
        assert len(live.log()) == 25 and suite.load(tmp_path / "saved").log().equals(live.log())
    loaded = suite.load(tmp_path / "saved")
    assert [loaded.choose(unit=unit) for unit in range(25)] == seen[0]


def test_another_worker_sees_a_change_of_arms_at_once(lasting):
    one, other = (Bandit(["a", "b"], Greedy(), store=lasting, rng=0) for _ in range(2))
    held = other.choose(unit="u", eligible="a")
    one.retire_arm("a")
    assert held.arm == "a" and other.choose(unit="u").arm == "b"
    one.add_arm("c")
    assert other.choose(eligible=["c"]).arm == "c"
    one.retire_arm("b")
    assert set(other.choose_many(20)["arm"]) == {"c"}


@given(st.lists(st.tuples(st.sampled_from(["choose", "toggle"]), st.sets(st.sampled_from(ARMS), min_size=1))))
def test_a_unit_always_gets_an_allowed_arm_and_never_two_choices_of_one(steps):
    live = Bandit(ARMS, EpsilonGreedy(1), rng=0)
    for verb, arms in steps:
        if verb == "toggle" and (arm := min(arms)) not in live.arms:
            live.add_arm(arm)
        elif verb == "toggle" and len(live.arms) > 1:
            live.retire_arm(arm)
        elif allowed := arms & {*live.arms}:
            choice = live.choose(unit="u", eligible=arms)
            assert choice.arm in allowed and live.choose(unit="u", eligible=arms) == choice
    assert live.log()["arm"].is_unique


def test_the_log_shows_which_arms_each_choice_had(store):
    live = Bandit(["a", 2, "é"], EpsilonGreedy(1), store=store, rng=0)
    live.choose(eligible=["a", "2", "É"])
    assert "eligible" not in live.log() and "unit" not in live.log()
    live.choose(eligible=iter(["É", 2]))
    live.retire_arm(2)
    live.choose_many(2, eligible=["a", 2])
    live.choose()
    live.add_arm("z")
    log = live.log()
    assert list(map(json.loads, log["eligible"])) == [["a", 2, "é"], [2, "é"], ["a"], ["a"], ["a", "é"]]
    assert list(log["propensity"]) == pytest.approx([1 / 3, 1 / 2, 1, 1, 1 / 2])
    for bad, message in [
        (["q"], "Unknown arm 'q' in eligible"),
        ([], "in play"),
        ([2], "in play"),
        ({"a": 1}, "a list"),
    ]:
        with pytest.raises(SuiteError, match=message):
            live.choose(eligible=bad)
    assert len(live.log()) == 5


def test_the_floor_is_kept_and_leaves_room(store):
    live = Bandit(["a", "b"], UCB(), store=store, floor=0.4, rng=0)
    live.reward((first := live.choose()).id, 1)
    assert live.allocation()[first.arm] == pytest.approx(0.4) and live.allocation(floor=0)[first.arm] == 0
    assert sorted(live.summary()["share"]) == pytest.approx([0.4, 0.6])
    for attempt in (lambda: live.add_arm("c"), lambda: live.set_floor(0.6), lambda: Bandit(ARMS, floor=0.3)):
        with pytest.raises(SuiteError, match="floor can be at most"):
            attempt()
    live.set_floor(0.1)
    live.add_arm("c")
    if store:
        assert Bandit.open(store).floor == Bandit(["a", "b"], UCB(), store=store, floor=0.4).floor == 0.1
        with pytest.raises(SuiteError, match="a floor of 0.1, not one of 0.2.*set_floor"):
            Bandit(["a", "b"], UCB(), store=store, floor=0.2)


def assert_frequencies(live, context, n):
    """While the bandit learns, each arm's count matches the sum of its chances, and those are what the log says."""
    rng, sets, chances = np.random.default_rng(0), [None, ["a", "b"], ["d", "b", "c"], None], []
    for step in range(n):
        if step % 50 == 0:
            shares = {str(x): live.allocation(context, eligible=x).reindex(ARMS, fill_value=0).to_numpy() for x in sets}
            waiting = []
        waiting.append(live.choose(context, eligible=(eligible := sets[step % 4])))
        chances.append(shares[str(eligible)])
        if step % 50 == 49:
            paid = [(x.id, int(rng.random() < 0.2 + 0.06 * ARMS.index(x.arm))) for x in waiting[:15]]
            live.reward_many(pd.DataFrame(paid, columns=["id", "reward"]))
    log, chances = live.log(), np.array(chances)
    played = log["arm"].to_numpy()[:, None] == np.array(ARMS)
    assert list(log["propensity"]) == pytest.approx(list(chances[played]), rel=1e-4)
    assert chances[chances > 0].min() >= 0.08 - 1e-12
    for rows in (np.arange(n) % 4 == at for at in range(4)):
        for part in (chances[rows] < 0.15, chances[rows] >= 0.15):
            gap, variance = (
                ((x * part).sum(axis=0)) for x in (played[rows] - chances[rows], (chances * (1 - chances))[rows])
            )
            assert (abs(gap) <= 4.2 * np.sqrt(variance) + 1).all()  # 32 scores, each with a chance of 1 in 40,000.


STRATEGIES = [Thompson(), Thompson("count"), Thompson("real"), UCB(), LinearThompson("x"), LogisticThompson("x")]


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
def test_propensities_match_frequencies_with_a_floor_and_eligibility(strategy):
    assert_frequencies(Bandit(ARMS, strategy, floor=0.08, rng=1), {"x": 0.5} if strategy.context_names else None, 4000)


def test_propensities_match_frequencies_in_a_store(lasting):
    assert_frequencies(Bandit(ARMS, store=lasting, floor=0.08, rng=1), None, 1500)


def the_floor_is_only_logged(patch):
    patch.setattr(chooser.Chooser, "choose", lambda self, *_: (self._drawn(None, None, None)[0], 0.1))


@fails_when(the_floor_is_only_logged)
def test_a_hopeless_arm_gets_its_floor():
    past = pd.DataFrame({"arm": ["a", "b"] * 100, "reward": [0, 1] * 100})
    live = Bandit.from_history(past, floor=0.1, rng=0)
    for arms in ([live.choose().arm for _ in range(1000)], list(live.choose_many(1000)["arm"])):
        assert stats.binomtest(arms.count("a"), 1000, 0.1).pvalue > 1e-4


def test_the_commands_take_units_eligibility_and_names(lasting):
    named = ("--name", "Spring offers")
    assert data("bandit", "create", lasting, *ARMS, "--floor", "2%", *named)["floor"] == 0.02
    first = data("bandit", "choose", lasting, "--unit", "u1", "--eligible", "c,d", *named)
    assert first["arm"] in "cd" and data("bandit", "choose", lasting, "--unit", "u1") == first
    assert {x["arm"] for x in data("bandit", "choose", lasting, "--count", 5, "--eligible", "a")} == {"a"}
    assert data("bandit", "reward", lasting, first["id"], 1, *named)["accepted"] == 1
    assert data("bandit", "status", lasting, *named)["value_remaining"] > 0
    assert (
        "no bandit named 'other'. Its bandits are 'Spring offers'"
        in run("bandit", "status", lasting, "--name", "other").err
    )


@pytest.mark.parametrize("column", ["eligible", "offers"])
def test_each_row_of_a_batch_may_have_its_own_eligible_arms(column, store, tmp_path):
    live, cells = Bandit(ARMS, EpsilonGreedy(1), store=store, rng=0), [["a"], ["b", "c"], None, ["d"]]
    table = pd.DataFrame({column: cells * 30, "user": [*range(119), 0]}, index=range(240, 0, -2))
    table.to_csv(tmp_path / "rows.csv", index=False)
    named = None if column == "eligible" else column
    made = live.choose_many(table, unit="user", eligible=named)
    assert made.index.equals(table.index) and made["id"].is_unique
    assert [set(made["arm"].iloc[at::4]) for at in range(4)] == [{"a"}, {"b", "c"}, {*ARMS}, {"d"}]
    assert list(live.log()["propensity"]) == pytest.approx([1, 0.5, 0.25, 1] * 30)
    assert live.choose_many(tmp_path / "rows.csv", unit="user", eligible=named).equals(made.reset_index(drop=True))
    assert set(live.choose_many(tmp_path / "rows.csv", eligible="b")["arm"]) == {"b"}
    assert len(live.choose_many(table.assign(eligible=True))) == 120
    with pytest.raises(SuiteError, match="name of the table's column"):
        live.choose_many(table, unit=table["user"])
