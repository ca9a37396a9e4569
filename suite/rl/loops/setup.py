"""The arrays that a rule works on: its features, its estimates, and the policies that it follows and learns about."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, TooLarge, shown
from suite.mdp import Policy
from suite.mdp.policy import Chooser, PolicyLike, aligned, chooser
from suite.rl.approximation import NO_SLOTS
from suite.rl.features import Encoder, Features, Network, as_features
from suite.rl.learner_state import ELSEWHERE
from suite.rl.learners.base import RuleLearner
from suite.rl.learners.control import DoubleQLearning
from suite.rl.learners.custom import Learner
from suite.rl.learners.prediction import Predictor
from suite.rl.masks import SeenMasks
from suite.rl.rules.agent import Agent, Estimator
from suite.rl.rules.linear import linear
from suite.rl.schedules import Decay, Schedule, encoded
from suite.rl.source import Source
from suite.rl.spaces import MOST_LISTED

MOST_FEATURE_CELLS = MOST_WEIGHTS = 2 * 10**8
Alphas: TypeAlias = tuple[Schedule, Schedule] | None  # The default step size in a table, and with features.


class Setup:
    """``memory`` is what an earlier run left, and ``kept`` what this one will."""

    def __init__(self, learner: RuleLearner | Learner, source: Source, memory: Mapping[str, Any], seed: int) -> None:
        self.name, self.source, self.task, self.seed = type(learner).__name__, source, source.task, seed
        self.options = learner if isinstance(learner, RuleLearner) else RuleLearner(initial=learner.initial)
        self.memory, self.kept, self.features = memory, dict[str, Any](), as_features(self.options.features)
        self.fixed: list[tuple[Chooser, Array]] = []  # Policies to ask at each live observation, and their tables.
        self.masks: SeenMasks | None = memory["masks"].copy() if memory.get("masks") else None
        if self.task.part_sizes is not None:
            raise TooLarge(f"{self.name} takes at most {MOST_LISTED:,} actions. Use rl.PPO, which chooses each part.")
        if self.task.states is None and self.features is None:
            many = self.task.observation_space and self.task.observation_space.whole.all()
            raise NotApplicable(
                f"A table needs discrete states, and these are {f'over {MOST_LISTED:,}' if many else 'continuous'}. "
                "Pass features=rl.TileCoding(), or use rl.DQN or rl.PPO."
            )
        if self.task.states is not None and self.task.actions is None:
            raise NotApplicable(
                "Continuous actions need a Box of observations. Wrap the environment in gymnasium's FlattenObservation."
            )
        self.legal, self.slots = source.legal, NO_SLOTS
        self.encoder: Encoder | None = None
        if self.features is not None:
            self.encoder, self.slots = self._encoded(self.features)

    def _encoded(self, features: Features) -> tuple[Encoder, tuple[Array, Array]]:
        """The encoder, and each slot's positions and amounts of features. A continuous state's are filled in later."""
        states, active, bounds = self.task.states, self._active(), self.task.observation_bounds
        live = None if states is None else states[active].tolist()
        encoder = features._encoder(self.task, live)
        sample = (live or [])[:1] if bounds is None else [np.zeros(bounds.shape[1:]).clip(*bounds)]
        if len(active) * (width := encoder.encode(sample)[0].shape[1]) > MOST_FEATURE_CELLS:
            raise TooLarge(
                f"{len(active):,} states or steps with {width:,} features each pass the limit of "
                f"{MOST_FEATURE_CELLS:,}. Use fewer, or set max_steps."
            )
        positions, amounts = np.zeros((len(active), width), np.int64), np.zeros((len(active), width))
        if live:
            positions[active], amounts[active] = encoder.encode(live)
        return encoder, (positions, amounts)

    def _active(self) -> Array:
        """The slots in which an action may be needed."""
        if (log := self.source.log) is None:
            return np.asarray(self.legal.any(axis=1))
        return np.isin(np.arange(len(self.legal)), np.append(log.state, log.next_state[log.truncated]))

    def estimator(self, outputs: int, initial: ArrayLike) -> Estimator:
        """A table, a linear function or a network, which starts at ``initial``: a value, or the weights themselves."""
        if isinstance(self.features, Network) and self.encoder:
            from suite.rl._torch import Neural

            network = Neural(self.features, self.encoder.size, outputs, *self.slots, self.seed + len(self.kept))
            network.weights[-1 - outputs : -1] += np.asarray(initial)
            return network
        rows, scale = (self.encoder.size, 1 / self.encoder.squared_length) if self.encoder else (len(self.legal), 1.0)
        if (size := rows * outputs) > MOST_WEIGHTS:
            raise TooLarge(f"That needs {size:,} weights, and the limit is {MOST_WEIGHTS:,}. Use coarser features.")
        try:
            start = np.asarray(initial, dtype=float)
            weights = np.zeros((rows, outputs)) + (start.reshape(rows, -1) if start.ndim else start * scale)
        except (TypeError, ValueError):
            weights = np.array([np.nan])
        if not np.isfinite(weights).all():
            raise SuiteError(f"initial is a finite number, or {rows:,} rows of weights, not {shown(initial)}.")
        return linear(weights, *self.slots, scale)

    def remember(self, **arrays: Array) -> None:
        """These arrays are saved with the run, and start from where an earlier one left them."""
        for name, array in arrays.items():
            if np.shape(earlier := self.memory.get(name, array)) != array.shape:
                raise SuiteError(ELSEWHERE)
            array[...] = earlier
            self.kept[name] = array

    def default_epsilon(self, greedy: bool) -> Schedule:
        """A greedy target loses nothing by exploring. An on-policy one is optimal only once exploring has faded."""
        if self.encoder is not None:
            return Decay(0.2, 1000, power=0.5) if greedy else Decay(0.2, 2000)
        return Decay(1, 1000, power=0.5) if greedy else Decay(1, 50, power=0.7)

    def _default_alpha(self, alphas: Alphas, predicts: bool) -> Schedule:
        """In a table, the first steps are large for as long as a change takes to travel, and then average out noise."""
        with_features = Decay(0.1, 2000) if predicts else Decay(0.3, 200_000)
        alphas = alphas or (Decay(1, 1 / max(1 - self.task.discount, 0.02)), with_features)
        return alphas[self.encoder is not None]

    def usual_policy(self) -> PolicyLike:
        """Uniform or, on a log, the logged frequencies."""
        states, actions, counts = self.task.states, self.task.actions, self.legal.astype(float)
        assert actions is not None
        if states is None:
            return lambda _: dict.fromkeys(actions, 1 / len(actions))
        if (log := self.source.log) is not None:
            counts[log.state] = 0
            np.add.at(counts, (log.state, log.action), 1)
        return Policy.from_matrix(states, actions, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))

    def agent(
        self,
        policy: PolicyLike | None = None,
        behaviour: PolicyLike | None = None,
        epsilon: Schedule | None = None,
        alphas: Alphas = None,
        *,
        greedy: bool = False,
        corrects: bool = False,
        needs_none: bool = False,
        acts: bool = True,
        predicts: bool = False,
    ) -> Agent:
        """``corrects`` says that the rule can weight by importance, and ``needs_none`` that it is off-policy anyway."""
        options, log, width = self.options, self.source.log, self.legal.shape[1]
        predicts, doubled = predicts or isinstance(options, Predictor), isinstance(options, DoubleQLearning)
        if self.task.actions is None and acts:
            raise NotApplicable(
                f"{self.name} needs discrete actions. For continuous ones, use rl.ActorCritic, rl.REINFORCE or rl.PPO."
            )
        apart = (behaviour is not None or (log is not None and policy is not None) or greedy) and width > 1
        if apart and not (corrects or needs_none):
            raise NotApplicable(
                f"{self.name} learns about the policy that it follows. To learn about another, use TD, "
                f"MonteCarloPrediction, SARSA or QLearning."
            )
        if log is not None and policy is not None:
            self.legal[:] = True
        target = self._table(self.usual_policy() if policy is None and predicts and acts else policy)
        following = target if behaviour is None else self._table(behaviour)
        if log is not None:
            following = self._table(self.usual_policy())
            self.legal = self.source.legal
        if apart and len(following) and self.task.states is not None:
            self._check_coverage(target if len(target) else self.legal, following)
        weighted, greedy = bool(apart and corrects), bool(greedy and not len(target))
        if weighted and log is not None and log.propensity is None:
            raise NotApplicable(f"{self.name} weights by importance here, so the log needs a column named propensity.")
        columns = 1 if predicts else width * (1 + doubled)
        q = self.estimator(columns, options.initial)
        visits = np.zeros((len(self.legal) * (self.encoder is None), columns + 1))
        clock, streams = np.zeros(3, np.int64), np.random.SeedSequence(self.seed).generate_state(3, np.uint64)
        self.first_size = float(np.abs(q.weights).max())
        self.remember(weights=q.weights, visits=visits, clock=clock, streams=streams)
        if self.source.copies and self.task.states is not None:
            self.remember(legal=self.legal)
        alpha = self._default_alpha(alphas, predicts) if options.alpha is None else options.alpha
        epsilon = self.default_epsilon(greedy) if epsilon is None else epsilon
        rates = encoded(alpha, "alpha", 1 if self.encoder is None else 1e6), encoded(epsilon, "epsilon")
        tables = self.legal, self.legal.sum(axis=1).clip(1), visits, target, following, np.zeros(width)
        return Agent(q, *tables, clock, streams, *rates, self.task.discount, predicts, doubled, greedy, weighted)

    def _table(self, policy: PolicyLike | None) -> Array:
        """A fixed policy's probabilities in each slot."""
        if policy is None:
            return np.zeros((0, self.legal.shape[1]))
        if self.source.copies:  # Many listed states never occur, so a live policy is asked only as they do.
            self.fixed.append((chooser(policy), np.zeros(self.legal.shape)))
            return self.fixed[-1][1]
        assert self.task.states is not None and self.task.actions is not None
        table = aligned(policy, self.task.states, self.task.actions, self._active()).toarray()
        if (lacking := (table > 0) & ~self.legal).any():
            raise SuiteError(f"The policy takes {self._pair(lacking)}, which that state lacks.")
        return np.asarray(table)

    def _pair(self, marked: Array) -> str:
        state, action = np.argwhere(marked)[0]
        assert self.task.states is not None and self.task.actions is not None
        return f"action {shown(self.task.actions[action])} in state {shown(self.task.states[state])}"

    def _check_coverage(self, target: Array, behaviour: Array) -> None:
        uncovered = (target > 0) & (behaviour == 0) & behaviour.any(axis=1, keepdims=True)
        # With propensities, an action that a log happens to lack was still possible, and the weights allow for it.
        if uncovered.any() and (self.source.log is None or self.source.log.propensity is None):
            raise SuiteError(f"The behaviour doesn't cover the target policy: it never takes {self._pair(uncovered)}.")
