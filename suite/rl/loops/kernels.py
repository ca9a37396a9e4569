"""The inner loops, against a model, along a log or with a live environment. Each runs compiled or interpreted."""

import inspect
from collections.abc import Iterator
from pathlib import Path

from suite.core.arrays import Array
from suite.core.compiled import jitted
from suite.mdp.simulation import Dynamics, pick
from suite.rl.policies import spread
from suite.rl.rules.agent import ACTING, STEPS, TIME, WORLD, Rule, Step
from suite.rl.rules.compiling import shared, uniform, unsigned

STATE, ACTION, PROPENSITY, GAIN = range(4)  # Where an episode stands between slices.
AFTER, REWARD, ENDING = range(4, 7)  # What a live step gave. An ending is 1 for a cut and 2 for termination.
# Every other file that holds code which these loops compile.
SOURCES = [
    *sorted(Path(inspect.getfile(Step)).parent.glob("*.py")),
    *(Path(inspect.getfile(x)) for x in (pick, spread)),
]
shared(pick)


@shared
def advance(
    rule: Rule, state: int, action: int, propensity: float, reward: float, after: int, terminated: bool, last: bool
) -> tuple[int, float]:
    """Choose the next action, then learn from the step."""
    following, chance = (-1, 1.0) if last else rule.act(after)
    rule.observe(Step(state, action, propensity, reward, after, following, chance, terminated))
    rule.agent.tick(state, last)
    return following, chance


@shared
def _note(
    log: Array, at: int, state: int, action: int, reward: float, after: int, terminated: bool, last: bool, chance: float
) -> None:
    row = float(state), float(action), reward, float(after), 1.0 * terminated, 1.0 * last, chance
    for column, value in enumerate(row):
        log[at, column] = value


def replay(rule: Rule, columns: tuple[Array, ...], start: int, end: int) -> None:
    state, action, propensity, reward, after, terminated, last = columns
    for at in range(start, end):
        following, chance = (-1, 1.0) if last[at] else (action[at + 1], propensity[at + 1])
        step = Step(state[at], action[at], propensity[at], reward[at], after[at], following, chance, terminated[at])
        rule.observe(step)
        rule.agent.tick(state[at], last[at])


def simulate(
    rule: Rule,
    world: Dynamics,
    cursor: Array,
    steps: int,
    final: bool,
    limit: int,
    anywhere: bool,
    ended: Array,
    log: Array,
) -> tuple[int, int]:
    """Run for ``steps``, or until ``ended`` is full of rows of return, length, termination and finishing step.

    If the slice is ``final``, its last step truncates. Returns the numbers of steps and of episodes.
    """
    streams, clock, done, episodes = rule.agent.streams, rule.agent.clock, 0, 0
    state, action, propensity, gain = int(cursor[STATE]), int(cursor[ACTION]), cursor[PROPENSITY], cursor[GAIN]
    while done < steps and episodes < len(ended):
        if action < 0:
            state, gain = pick(world.start, 0, len(world.start), uniform(streams, WORLD)), 0.0
            action, propensity = rule.act(state)
            if anywhere:
                options = world.first_pair[state + 1] - world.first_pair[state]
                action = world.pair_action[world.first_pair[state] + int(uniform(streams, ACTING) * options)]
                propensity = 1 / options
        first = world.first_pair[unsigned(state)]
        pair = min(world.first_pair[unsigned(state + 1)] - 1, first + action)
        while world.pair_action[unsigned(pair)] > action and pair > first:
            pair -= 1
        low, high = world.first_outcome[unsigned(pair)], world.first_outcome[unsigned(pair + 1)]
        at = unsigned(low if high == low + 1 else pick(world.cumulative, low, high, uniform(streams, WORLD)))
        after, reward, terminated, length = world.targets[at], world.payoffs[at], world.ends[at], clock[TIME] + 1
        gain, done, over = gain + reward, done + 1, terminated or length >= limit
        last = over or (final and done == steps)
        if len(log):
            _note(log, done - 1, state, action, reward, int(after), terminated, last, propensity)
        if over:
            ended[episodes, 0], ended[episodes, 1] = gain, length
            ended[episodes, 2], ended[episodes, 3] = terminated, clock[STEPS] + 1
            episodes += 1
        action, propensity = advance(rule, state, action, propensity, reward, int(after), terminated, last)
        state = after
    cursor[STATE], cursor[ACTION], cursor[PROPENSITY], cursor[GAIN] = state, action, propensity, gain
    return done, episodes


def converse(rule: Rule, given: Array, log: Array) -> Iterator[int]:
    """Each turn reads what a live environment last gave, learns from it, and yields the next action, or -1.

    A generator takes its rule in once, where a call would unpack all of the rule's arrays at every step.
    """
    done = 0
    while True:
        state, action, propensity = int(given[STATE]), int(given[ACTION]), given[PROPENSITY]
        after, reward, terminated, last = int(given[AFTER]), given[REWARD], given[ENDING] == 2, given[ENDING] > 0
        if action < 0:
            action, propensity = rule.act(after)
        else:
            _note(log, done, state, action, reward, after, terminated, last, propensity)
            action, propensity = advance(rule, state, action, propensity, reward, after, terminated, last)
            done += 1
        given[STATE], given[ACTION], given[PROPENSITY] = after, action, propensity
        yield action


compiled_converse = jitted(converse, SOURCES, _nrt=False, fastmath=False, nogil=False)
compiled_simulate = jitted(simulate, SOURCES, _nrt=False, fastmath=False)
compiled_replay = jitted(replay, SOURCES, _nrt=False, fastmath=False)
