"""Live bandits beside MABWiser and Vowpal Wabbit, and on PostgreSQL. All rewards are simulated."""

import multiprocessing
import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd
import psycopg
from mabwiser.mab import LearningPolicy
from vowpalwabbit import Workspace

from suite import bandits
from suite.bandits.evaluation import adaptive
from suite.bandits.evaluation.logs import ByRow
from suite.prob.weights import weighted_mean
from tests.bandits import writers
from tests.bandits.test_comparing import thompson_log
from tests.benchmarks.bandits import play, play_peer
from tests.benchmarks.measuring import race, ratio, seconds, span
from tests.servers import postgres_programs, postgres_server

WORKERS, SECONDS = 8, 5


def with_log(live, rewards):
    play(live, rewards)
    return live.log()


def linear_problem(arms, features, steps, rng):
    contexts, names = rng.normal(size=(steps, features)), [f"x{at}" for at in range(features)]
    pays = contexts @ rng.normal(size=(features, arms)) + rng.normal(size=(steps, arms))
    return [dict(zip(names, row, strict=True)) for row in contexts.tolist()], pays


def play_contexts(rule, contexts, pays, seed=0):
    live = bandits.Bandit(range(pays.shape[1]), rule(list(contexts[0])), rng=seed)
    for context, pay in zip(contexts, pays, strict=True):
        choice = live.choose(context)
        live.reward(choice.id, pay[choice.arm])
    return live.log()["arm"].to_numpy()


def pick(chances, rng):
    return min(int(np.searchsorted(np.cumsum(chances), rng.random())), len(chances) - 1)


def play_epsilon(contexts, pays):
    peer, rng = Workspace(f"--cb_explore {pays.shape[1]} --epsilon 0.1 --quiet"), np.random.default_rng(0)
    for context, pay in zip(contexts, pays, strict=True):
        line = "| " + " ".join(f"{name}:{value}" for name, value in context.items())
        arm = pick(chances := peer.predict(line), rng)
        peer.learn(f"{arm + 1}:{-pay[arm]}:{chances[arm]} {line}")


def in_memory():
    rng = np.random.default_rng(0)
    for arms, target in ((2, ""), (10, "3×"), (100, "")):
        clicks = (rng.random((3000, arms)) < np.linspace(0.05, 0.15, arms)).astype(int).tolist()
        ours = lambda a=arms, c=clicks: with_log(bandits.Bandit(range(a), rng=0), c)  # noqa: E731
        times = race(ours, partial(play_peer, LearningPolicy.ThompsonSampling(), clicks), 5)
        yield f"3,000 Thompson choices, rewards and the log, {arms} arms, against MABWiser", target, ratio(*times)
    shapes = [(3, 3, 2000, ""), (10, 10, 2000, "2×"), (10, 10, 50_000, ""), (30, 20, 2000, ""), (100, 50, 2000, "0.7×")]
    for arms, features, steps, target in shapes:
        contexts, pays = linear_problem(arms, features, steps, rng)
        times = race(
            partial(play_contexts, bandits.LinearThompson, contexts, pays), partial(play_epsilon, contexts, pays), 5
        )
        yield (
            f"{steps:,} linear choices likewise, {arms} arms, {features} features, against Vowpal Wabbit",
            target,
            ratio(*times),
        )
    contexts, pays = linear_problem(10, 10, 2000, rng)
    clicks = (pays > 4) * 1.0
    times = race(
        partial(play_contexts, bandits.LogisticThompson, contexts, clicks), partial(play_epsilon, contexts, clicks), 5
    )
    yield "2,000 logistic choices likewise, 10 arms, 10 features", "", ratio(*times)
    for size, target in ((20, "1×"), (1000, "")):
        yield (
            f"`choose_many({size:,})` with `reward_many`, two arms, against single calls",
            target,
            ratio(*batches(size)),
        )


def batches(size, store=None, total=4000):
    clicks, rounds = (np.random.default_rng(0).random(size) < 0.1).astype(int), max(total // size, 1)
    live = bandits.Bandit(["a", "b"], store=store, rng=0)

    def together():
        for _ in range(rounds):
            shown = live.choose_many(size)
            shown["reward"] = clicks
            live.reward_many(shown)

    def singly():
        for click in clicks.tolist() * rounds:
            live.reward(live.choose().id, click)

    return [time / rounds for time in race(together, singly, 5)]


def squarecb(options, contexts, pays):
    peer, rng, chosen = Workspace(f"--cb_explore_adf --squarecb -q sa --quiet {options}"), np.random.default_rng(0), []
    for context, pay in zip(contexts, pays, strict=True):
        lines = ["shared |s bias " + " ".join(f"{name}:{value}" for name, value in context.items())]
        lines += [f"|a arm{arm}" for arm in range(len(pay))]
        chosen.append(arm := pick(chances := peer.predict(lines), rng))
        lines[arm + 1] = f"0:{-pay[arm]}:{chances[arm]} {lines[arm + 1]}"
        peer.learn(lines)
    return chosen


def dealt(problem, steps, seed):
    rng = np.random.default_rng(seed)
    means, contexts = map(
        np.concatenate, zip(*(x for x, _ in zip(problem.rounds(1, rng), range(steps), strict=False)), strict=True)
    )
    pays = problem.pay(means.ravel(), rng).reshape(means.shape)
    return means, pd.DataFrame(contexts, columns=problem.context_names).to_dict("records"), pays


def lost(player, problems):
    return np.array([(x.max(axis=1) - x[np.arange(len(x)), player(*rest)]).sum() for x, *rest in problems])


def regret():
    grid = [f"--gamma_scale {gamma} -l {rate}" for gamma in (3, 10, 30, 100, 1000) for rate in (0.1, 0.5, 1.5)]
    for problem, rule, steps in [
        (bandits.LinearTestbed(), bandits.LinearThompson, 3000),
        (bandits.LinearTestbed(5, features=20), bandits.LinearThompson, 3000),
        (bandits.LogisticTestbed(), bandits.LogisticThompson, 10_000),
        (bandits.LogisticTestbed(4, features=8, rate=0.03), bandits.LogisticThompson, 10_000),
    ]:
        trial, problems = ([dealt(problem, steps, seed) for seed in seeds] for seeds in (range(100, 103), range(10)))
        tuned = min(grid, key=lambda options: lost(partial(squarecb, options), trial).mean())
        ours = lost(partial(play_contexts, rule), problems)
        usual, best = (lost(partial(squarecb, options), problems) for options in ("", tuned))
        found = (
            f"{ours.mean():,.0f}, against {usual.mean():,.0f} with its defaults and {best.mean():,.0f} with `{tuned}`. "
            f"Lower than the better in {(ours < min(usual, best, key=np.mean)).sum()} of {len(ours)} runs"
        )
        rate = f", clicks near {problem.rate:.0%}" if hasattr(problem, "rate") else ""
        yield (
            f"`{type(problem).__name__}`, {problem.arms} arms, {problem.features} features{rate}, {steps:,} steps",
            "lower",
            found,
        )


def bare(address):
    cursor = psycopg.connect(address, autocommit=True).cursor()
    return lambda at: cursor.execute(
        "INSERT INTO bare (arm, time, propensity) VALUES (%s, %s, %s)", (1, time.time(), 0.5)
    )


def caller(kind, address):
    if kind == "bare":
        return bare(address)
    rule = bandits.LinearThompson([f"x{at}" for at in range(10)]) if kind == "linear" else None
    live, context = bandits.Bandit(range(10), rule, store=address, name=kind), np.random.default_rng().normal(size=10)
    for at in range(100):
        live.reward(live.choose(context if rule else None).id, at % 7 == 0)
    return {
        "plain": lambda at: live.choose(),
        "linear": lambda at: live.choose(context),
        "unit": lambda at: live.choose(unit=f"{time.time_ns()}-{at}"),
        "rewarded": lambda at: live.reward(live.choose().id, at % 7 == 0),
    }[kind]


def work(kind, address, together, counts):
    call, done = caller(kind, address), 0
    together.wait(300)
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        call(done := done + 1)
    counts.put(done)


def throughput(kind, address):
    """Calls a second, with the time that it then takes to settle what is left."""
    context = multiprocessing.get_context("fork")
    together, counts = context.Barrier(WORKERS), context.Queue()
    workers = [context.Process(target=work, args=(kind, address, together, counts)) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()
    done = sum(counts.get(timeout=400) for _ in workers)
    for worker in workers:
        worker.join(60)
    return done / (SECONDS + (0 if kind == "bare" else seconds(lambda: bandits.Bandit.open(address, name=kind).arms)))


def on_postgres():
    play(bandits.Bandit(range(2), rng=0), [[0, 1]] * 3)  # The workers inherit PyMC and the compiled code.
    play_contexts(bandits.LinearThompson, *linear_problem(2, 2, 9, np.random.default_rng(0)))
    kinds = {
        "plain": ("Thompson choices, 10 arms", "0.5×"),
        "linear": ("Linear choices, 10 arms, 10 features", ""),
        "unit": ("Choices for new units", ""),
        "rewarded": ("A choice and its reward", ""),
    }
    with postgres_server(postgres_programs(), synced=True) as server, tempfile.TemporaryDirectory() as folder:
        with psycopg.connect(server.address, autocommit=True) as connection:
            connection.execute(
                "CREATE TABLE bare (id BIGSERIAL PRIMARY KEY, arm INTEGER, time FLOAT, propensity FLOAT)"
            )
        rates = pd.DataFrame(
            [{kind: throughput(kind, server.address) for kind in ("bare", *kinds)} for _ in range(3)]
        ).median()
        for kind, (words, target) in kinds.items():
            found = f"{rates[kind] / rates['bare']:.2f}× ({rates[kind]:,.0f} a second against {rates['bare']:,.0f})"
            yield f"{words}, against bare one-row inserts", target, found
        source = bandits.Bandit(range(10), store=f"{folder}/a.db", rng=0)
        source.reward_many(source.choose_many(1_000_000).assign(reward=1))
        yield (
            "Copying a million choices from SQLite",
            "",
            span(seconds(lambda: source.copy_to(server.address, name="copy"))),
        )


def under_failure():
    with postgres_server(postgres_programs(), synced=True) as server, tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        found = writers.ordeal(server, folder, rounds=100_000, kills=40, crashes=5)
    words = f"{WORKERS} workers, with {found.kills} kills of workers and {found.crashes} crashes of the server"
    yield (
        words,
        "none lost or doubled",
        (
            f"All {found.choices:,} choices and {found.rewards:,} rewards acknowledged are logged once, and the "
            f"posterior equals one rebuilt from the log ({span(time.perf_counter() - started)})"
        ),
    )


def coverage():
    rng, runs = np.random.default_rng(1), 500
    for means, steps, binary, rise in [
        ((0.3, 0.3), 3000, True, 0),
        ((0.3, 0.35), 3000, True, 0),
        ((0.02, 0.03, 0.04), 20_000, True, 0),
        (tuple(np.linspace(0.05, 0.15, 40)), 10_000, True, 0),
        ((0, 0.1, 0.3), 2000, False, 0),
        ((0, 1, 2), 2000, False, 0),
        ((0.1, 0.1), 5000, True, 0.05),
        ((0.1, 0.1), 5000, True, 0.3),
    ]:
        contrast, covered = np.eye(len(means))[[-1]] - np.eye(len(means))[0], []
        for _ in range(runs):
            log = thompson_log(means, steps, rng, binary, rise)
            found = adaptive.estimate(log, ByRow(contrast, np.zeros(len(log.arm), int)), binary)
            usual = weighted_mean(contrast[0, log.arm] / log.propensity * (log.reward - log.reward.mean()))
            ends = found.mean._replace(effective_size=found.freedom + 1).interval(), usual.interval()
            covered.append([low <= means[-1] - means[0] <= high for low, high in ends])
        ours, plain = np.mean(covered, axis=0)
        arms = ", ".join(f"{mean:g}" for mean in means) if len(means) < 4 else f"0.05 to 0.15 over {len(means)} arms"
        words = (
            f"{'Rates' if binary else 'Normal means'} of {arms}, {steps:,} choices"
            + f", all rising by {rise}" * bool(rise)
        )
        yield words, "95%", f"{ours:.1%}, against {plain:.1%} for plain inverse propensity"
