"""The rule that hands each step to a learner written in plain Python."""

from dataclasses import dataclass

import numpy as np

from suite.core.errors import SuiteError, listing, shown
from suite.rl.learners.custom import Learner
from suite.rl.rules.agent import Agent, Step


@dataclass(frozen=True)
class Custom:
    agent: Agent
    learner: Learner

    def act(self, state: int) -> tuple[int, float]:
        legal = self.agent.legal[state]
        if (action := self.learner.act(state, legal.copy())) is None:
            return self.agent.act(state)
        if action not in (offered := np.flatnonzero(legal)):
            raise SuiteError(f"act() gave {shown(action)} in state {state}, which has the actions {listing(offered)}.")
        return int(action), np.nan

    def observe(self, step: Step) -> None:
        ending = bool(step.terminated), bool(step.next_action < 0 and not step.terminated)
        self.learner.observe(int(step.state), int(step.action), float(step.reward), int(step.next_state), *ending)
        if self.learner.q is not self.agent.q.weights:
            self.agent.q.weights[:] = self.learner.q
            vars(self.learner)["q"] = self.agent.q.weights
