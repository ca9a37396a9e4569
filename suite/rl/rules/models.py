"""Rules that count transitions, and plan on the counts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.rl.rules.agent import LEARNING, Agent, Step
from suite.rl.rules.compiling import compiled_methods, leaf, uniform

STATE, ACTION, TARGET, SIBLING, RIVAL = range(5)  # An outcome, the pair's next one, and the next with its target.
COUNT, PAID = range(2)


class Counts(NamedTuple):
    """The outcomes seen, in lists by pair (from ``heads``) and by target (from ``into``). A target of -1 is the end.

    ``used`` holds the number of outcomes and of ``pairs``; a pair is listed there by its first outcome.
    """

    links: Array
    totals: Array
    heads: Array
    into: Array
    tried: Array
    pairs: Array
    used: Array


def empty_counts(states: int, actions: int) -> Counts:
    outcomes = np.zeros((0, 5), np.int64), np.zeros((0, 2))
    lists = np.full((states, actions), -1), np.full(states, -1)
    return Counts(*outcomes, *lists, np.zeros((states, actions)), np.zeros(states * actions, int), np.zeros(2, int))


def with_room(counts: Counts, more: int) -> Counts:
    needed = min(counts.used[0] + more, counts.heads.size * (len(counts.into) + 1))
    if needed <= len(counts.links):
        return counts
    extra = ((0, max(needed, 2 * len(counts.links)) - len(counts.links)), (0, 0))
    return counts._replace(links=np.pad(counts.links, extra), totals=np.pad(counts.totals, extra))


@leaf
def record(counts: Counts, state: int, action: int, target: int, times: float, paid: float) -> None:
    links, at = counts.links, counts.heads[state, action]
    while at >= 0 and links[at, TARGET] != target:
        at = links[at, SIBLING]
    if at < 0:
        at = counts.used[0]
        counts.used[0] += 1
        if counts.heads[state, action] < 0:
            counts.pairs[counts.used[1]] = at
            counts.used[1] += 1
        links[at, STATE], links[at, ACTION], links[at, TARGET] = state, action, target
        links[at, SIBLING], counts.heads[state, action] = counts.heads[state, action], at
        if target >= 0:
            links[at, RIVAL], counts.into[target] = counts.into[target], at
    counts.totals[at, COUNT] += times
    counts.totals[at, PAID] += paid
    counts.tried[state, action] += times


@compiled_methods
class Dyna(NamedTuple):
    """Q-learning on each real step, and on ``planning`` steps drawn from the counts."""

    agent: Agent
    counts: Counts
    planning: int

    def act(self, state: int) -> tuple[int, float]:
        return self.agent.act(state)

    def observe(self, step: Step) -> None:
        agent, counts = self.agent, self.counts
        state, action, target, reward = step.state, step.action, -1 if step.terminated else step.next_state, step.reward
        record(counts, state, action, target, 1.0, reward)
        for imagined in range(self.planning + 1):
            if imagined:
                at = counts.pairs[int(uniform(agent.streams, LEARNING) * counts.used[1])]
                state, action = counts.links[at, STATE], counts.links[at, ACTION]
                at, left = counts.heads[state, action], uniform(agent.streams, LEARNING) * counts.tried[state, action]
                while left >= counts.totals[at, COUNT] and counts.links[at, SIBLING] >= 0:
                    at, left = counts.links[at, SIBLING], left - counts.totals[at, COUNT]
                target, reward = counts.links[at, TARGET], counts.totals[at, PAID] / counts.totals[at, COUNT]
            agent.update(state, action, reward + agent.discount * agent.onward(target, -1, target < 0), 1.0)


class Queue(NamedTuple):
    """A heap of states by ``priority``. ``place`` is each state's position in it, or -1."""

    heap: Array
    place: Array
    priority: Array
    length: Array


@leaf
def _lift(queue: Queue, state: int) -> None:
    at = queue.place[state]
    if at < 0:
        at = queue.length[0]
        queue.length[0] += 1
    while at and queue.priority[queue.heap[(at - 1) // 2]] < queue.priority[state]:
        queue.heap[at] = queue.heap[(at - 1) // 2]
        queue.place[queue.heap[at]] = at
        at = (at - 1) // 2
    queue.heap[at], queue.place[state] = state, at


@leaf
def _pop(queue: Queue) -> int:
    queue.length[0] -= 1
    top, last, at = queue.heap[0], queue.heap[queue.length[0]], 0
    while 2 * at + 1 < queue.length[0]:
        child = 2 * at + 1
        child += (
            child + 1 < queue.length[0] and queue.priority[queue.heap[child + 1]] > queue.priority[queue.heap[child]]
        )
        if queue.priority[queue.heap[child]] <= queue.priority[last]:
            break
        queue.heap[at], queue.place[queue.heap[child]] = queue.heap[child], at
        at = child
    queue.heap[at], queue.place[last] = last, at
    queue.place[top], queue.priority[top] = -1, 0.0
    return int(top)


@compiled_methods
class Sweeping(NamedTuple):
    """Up to ``planning`` backups a step, of the states whose successors changed most. With many, it is ADP.

    A pair keeps its initial value until it has been tried ``tries`` times. ``threshold`` is relative to ``largest[0]``,
    the largest reward so far.
    """

    agent: Agent
    counts: Counts
    queue: Queue
    values: Array
    largest: Array
    planning: int
    threshold: float
    tries: int

    def act(self, state: int) -> tuple[int, float]:
        return self.agent.act(state)

    def observe(self, step: Step) -> None:
        record(self.counts, step.state, step.action, -1 if step.terminated else step.next_state, 1.0, step.reward)
        self.largest[0] = max(self.largest[0], abs(step.reward))
        self.queue.priority[step.state] = np.inf
        _lift(self.queue, step.state)
        for _ in range(self.planning):
            if not self.queue.length[0]:
                break
            self.back_up(_pop(self.queue))

    def back_up(self, state: int) -> None:
        agent, counts, links, totals = self.agent, self.counts, self.counts.links, self.counts.totals
        for action in range(len(agent.row)):
            if counts.tried[state, action] >= self.tries:
                at, total = counts.heads[state, action], 0.0
                while at >= 0:
                    onward = self.values[links[at, TARGET]] if links[at, TARGET] >= 0 else 0.0
                    total += totals[at, PAID] + agent.discount * totals[at, COUNT] * onward
                    at = links[at, SIBLING]
                agent.q.weights[state, action] = total / counts.tried[state, action]
        value = agent.state_value(state)
        change, self.values[state], at = abs(value - self.values[state]), value, counts.into[state]
        while at >= 0 and change:
            source = links[at, STATE]
            self.queue.priority[source] += change * totals[at, COUNT] / counts.tried[source, links[at, ACTION]]
            if self.queue.priority[source] > self.threshold * self.largest[0]:
                _lift(self.queue, source)
            at = links[at, RIVAL]
