"""Which update rule each learner uses, and its defaults."""

import copy
from functools import singledispatch

import numpy as np

from suite.core.arguments import finite, non_negative, positive, whole
from suite.core.errors import NotApplicable
from suite.core.names import option
from suite.rl.learners import control, gradients, models, prediction
from suite.rl.learners.custom import Learner
from suite.rl.loops.setup import Alphas, Setup
from suite.rl.rules.agent import LEARNING, STEPS, Agent, Rule, empty_path
from suite.rl.rules.custom import Custom
from suite.rl.rules.gradients import Actor, Critic, Reinforce
from suite.rl.rules.models import Counts, Dyna, Queue, Sweeping, empty_counts, record, with_room
from suite.rl.rules.posterior import Sampler
from suite.rl.rules.returns import Returns
from suite.rl.rules.temporal import PENG, PLAIN, WATKINS, Double, NStep, Traces
from suite.rl.schedules import Decay, Schedule, encoded

ADP_BACKUPS, ADP_THRESHOLD = 1000, 1e-4


@singledispatch
def rule_for(learner: object, setup: Setup) -> Rule:
    """The rule that trains a learner. Each kind of learner registers its own."""
    raise NotApplicable(f"{setup.name} has no update rule.")


def _greedy(learner: control.Controller, setup: Setup, usual: Schedule | None = None, alphas: Alphas = None) -> Agent:
    """An agent that learns about the greedy policy, whatever it follows. ``usual`` is the default epsilon."""
    epsilon = usual if learner.epsilon is None else learner.epsilon
    return setup.agent(None, learner.behaviour, epsilon, alphas, greedy=True, needs_none=True)


def _exploration(learner: control.Controller, setup: Setup, far_sighted: bool) -> Schedule | None:
    """Long returns carry the cost of early exploration far back, and then never ending can look best."""
    gentle = learner.epsilon is None and far_sighted and setup.encoder is None
    return Decay(0.15, 1000, power=0.7) if gentle else learner.epsilon


def _traces(agent: Agent, lam: float, traces: str, variant: int = PLAIN) -> Traces:
    replacing = option(traces, ("replacing", "accumulating"), "kind of trace") == "replacing"
    return Traces(agent, encoded(lam, "lam")[0], replacing, variant)


def _patience(setup: Setup) -> int:
    """The most steps that a return adds up before it ends on an estimate."""
    patience = getattr(setup.options, "patience", None)
    return setup.task.limit if patience is None else whole(patience, "patience", 1)


def _returns(setup: Setup, agent: Agent, first_visit: bool, sampling: str, lam: float = 1, leak: float = 0) -> Returns:
    """With features, every visit counts."""
    ordinary, (rows, columns) = option(sampling, ("weighted", "ordinary"), "sampling") == "ordinary", agent.visits.shape
    averaged = agent.weighted and not ordinary and setup.options.alpha is None
    stamps = np.zeros((rows * bool(first_visit), columns - 1, 2), np.int64)
    setup.remember(mass=(mass := np.zeros((rows * averaged, columns - 1))))
    path = empty_path(setup.task.limit)
    return Returns(
        agent, path, encoded(lam, "lam")[0], ordinary, stamps, mass, encoded(leak, "leak")[0], _patience(setup)
    )


def _counts(setup: Setup, agent: Agent) -> Counts:
    """Empty counts, or those that an earlier run left."""
    if setup.encoder is not None:
        raise NotApplicable(f"{setup.name} counts transitions in a table, so it takes no features.")
    outcomes, totals = (setup.memory.get(name, ()) for name in ("outcomes", "totals"))
    size, width = agent.legal.shape
    counts = with_room(empty_counts(size, width), len(outcomes))
    for (state, action, target), (times, paid) in zip(outcomes, totals, strict=True):
        record(counts, range(size)[state], range(width)[action], min(target, size - 1), times, paid)
    return counts


def _sweeping(setup: Setup, agent: Agent, planning: int, threshold: float, tries: int = 1) -> Sweeping:
    counts, size = _counts(setup, agent), len(agent.legal)
    queue = Queue(np.zeros(size, np.int64), np.full(size, -1), np.zeros(size), np.zeros(1, np.int64))
    values, largest = np.where(agent.legal.any(axis=1), agent.q.weights.max(axis=1), 0.0), np.zeros(1)
    setup.remember(worth=values, largest=largest)
    return Sweeping(agent, counts, queue, values, largest, planning, threshold, tries)


def _actor(learner: gradients.PolicyGradient, setup: Setup, with_features: Schedule) -> Actor:
    task, usual = setup.task, Decay(0.05, 5000) if setup.encoder is None else with_features
    if setup.source.log is not None:
        raise NotApplicable(
            "A policy gradient must act for itself, so it can't learn from a log. Use QLearning, or mdp.from_log."
        )
    width = 0 if task.action_bounds is None else task.action_bounds[0].size
    outputs = 2 * width if task.actions is None else len(task.actions)
    h, moments = setup.estimator(outputs, 0.0), np.zeros(2)
    setup.remember(actor=h.weights, moments=moments)
    alpha = encoded(usual if learner.actor_alpha is None else learner.actor_alpha, "actor_alpha", 1e6)
    bonus = Decay(0.3 * bool(learner.normalise), 300 if setup.encoder is None else 3000)
    entropy = encoded(bonus if learner.entropy is None else learner.entropy, "entropy", 1e6)
    # A table's best policy is best in every state, so weighting late steps less would only slow it.
    discount = 1.0 if learner.normalise and setup.encoder is None else task.discount
    taken = np.zeros((len(setup.legal), width))
    return Actor(h, np.zeros(outputs), taken, moments, alpha, bool(learner.normalise), entropy, discount)


@rule_for.register
def _monte_carlo(learner: prediction.MonteCarloPrediction, setup: Setup) -> Rule:
    agent = setup.agent(learner.policy, learner.behaviour, alphas=(Decay(1, 1), Decay(0.02, 2000)), corrects=True)
    return _returns(setup, agent, learner.first_visit, learner.sampling)


@rule_for.register
def _td(learner: prediction.TD, setup: Setup) -> Rule:
    agent = setup.agent(learner.policy, learner.behaviour, corrects=True)
    return NStep(agent, empty_path(setup.task.limit), whole(learner.n, "n", 1), False)


@rule_for.register
def _td_lambda(learner: prediction.TDLambda, setup: Setup) -> Rule:
    return _traces(setup.agent(learner.policy), learner.lam, learner.traces)


@rule_for.register
def _lambda_return(learner: prediction.LambdaReturn, setup: Setup) -> Rule:
    return _returns(setup, setup.agent(learner.policy), False, "weighted", learner.lam)


@rule_for.register
def _sarsa(learner: control.SARSA, setup: Setup) -> Rule:
    n, averages, greedy = whole(learner.n, "n", 1), isinstance(learner, control.ExpectedSARSA), learner.off_policy
    epsilon = _exploration(learner, setup, n > 1 and not greedy and learner.policy is None)
    free = n == 1 and averages  # No sampled action needs a weight.
    agent = setup.agent(learner.policy, learner.behaviour, epsilon, greedy=greedy, corrects=not free, needs_none=free)
    return NStep(agent, empty_path(setup.task.limit), n, averages)


@rule_for.register
def _q_learning(learner: control.QLearning, setup: Setup) -> Rule:
    return NStep(_greedy(learner, setup), empty_path(setup.task.limit), 1, True)


@rule_for.register
def _double(learner: control.DoubleQLearning, setup: Setup) -> Rule:
    return Double(_greedy(learner, setup))


@rule_for.register
def _sarsa_lambda(learner: control.SARSALambda, setup: Setup) -> Rule:
    epsilon = _exploration(learner, setup, learner.lam != 0)
    return _traces(setup.agent(None, learner.behaviour, epsilon), learner.lam, learner.traces)


@rule_for.register
def _q_lambda(learner: control.QLambda, setup: Setup) -> Rule:
    variants = {"watkins": WATKINS, "peng": PENG, "naive": PLAIN}
    variant = variants[option(learner.variant, variants, "variant")]
    # Traces that outlive exploration learn about it too, so they need it to fade as it does on-policy.
    usual = Decay(0.1, 1000, power=0.5) if variant == PLAIN else setup.default_epsilon(variant == WATKINS)
    agent = _greedy(learner, setup, usual, (Decay(0.2, 250), Decay(0.1, 200_000)))
    return _traces(agent, learner.lam, learner.traces, variant)


@rule_for.register
def _monte_carlo_control(learner: control.MonteCarloControl, setup: Setup) -> Rule:
    if learner.exploring_starts and setup.source.model is None:
        raise NotApplicable("Exploring starts need an MDP, in which an episode can begin anywhere.")
    epsilon = 0.0 if learner.exploring_starts and learner.epsilon is None else learner.epsilon
    alphas = Decay(1, 2, power=0.8), Decay(0.05, 100_000)
    agent = setup.agent(None, learner.behaviour, epsilon, alphas, greedy=learner.off_policy, corrects=True)
    return _returns(setup, agent, learner.first_visit and not learner.off_policy, learner.sampling, leak=learner.leak)


@rule_for.register
def _dyna(learner: models.DynaQ, setup: Setup) -> Rule:
    agent = _greedy(learner, setup)
    return Dyna(agent, _counts(setup, agent), whole(learner.planning, "planning", 0, 10**5))


@rule_for.register
def _prioritized(learner: models.PrioritizedSweeping, setup: Setup) -> Rule:
    planning, threshold = whole(learner.planning, "planning", 1, 10**5), non_negative(learner.threshold, "threshold")
    return _sweeping(setup, _greedy(learner, setup), planning, threshold)


@rule_for.register
def _adp(learner: models.ADP, setup: Setup) -> Rule:
    hopeful = learner.optimism is not None
    agent = _greedy(learner, setup, 0.0 if hopeful else None)
    if hopeful and not setup.memory:
        agent.q.weights[:] = finite(learner.optimism, "optimism")
    return _sweeping(setup, agent, ADP_BACKUPS, ADP_THRESHOLD, whole(learner.tries, "tries", 1) if hopeful else 1)


@rule_for.register
def _passive_adp(learner: models.PassiveADP, setup: Setup) -> Rule:
    policy = setup.usual_policy() if learner.policy is None else learner.policy
    return _sweeping(setup, setup.agent(policy, needs_none=True), ADP_BACKUPS, ADP_THRESHOLD)


@rule_for.register
def _posterior_sampling(learner: models.PosteriorSampling, setup: Setup) -> Rule:
    agent = setup.agent(epsilon=0.0, greedy=True, needs_none=True)
    discount = agent.discount if agent.discount < 1 else 1 - 1 / max(min(setup.task.limit, 1000), 100)
    period, scale = whole(learner.period, "period", 1), positive(learner.reward_scale, "reward_scale")
    return Sampler(agent, _counts(setup, agent), period, scale, discount)


@rule_for.register
def _reinforce(learner: gradients.REINFORCE, setup: Setup) -> Rule:
    actor = _actor(learner, setup, Decay(0.02, 200_000 if setup.task.states is None else 10_000))
    agent = setup.agent(alphas=(Decay(1, 1, end=0.01), 0.02), acts=False, predicts=True)
    return Reinforce(agent, actor, empty_path(setup.task.limit), bool(learner.baseline), _patience(setup))


@rule_for.register
def _actor_critic(learner: gradients.ActorCritic, setup: Setup) -> Rule:
    by_state = option(learner.critic, ("state", "action"), "critic") == "state"
    if not by_state and setup.task.actions is None:
        raise NotApplicable("An action-value critic needs discrete actions. Use critic='state'.")
    actor = _actor(learner, setup, Decay(0.03, 200_000))
    agent = setup.agent(alphas=(Decay(1, 10, end=0.02), 0.2), acts=False, predicts=by_state)
    return Critic(agent, actor, encoded(learner.lam, "lam")[0])


@rule_for.register
def _custom(given: Learner, setup: Setup) -> Rule:
    learner = copy.deepcopy(setup.memory.get("learner", given))
    agent = setup.agent(epsilon=learner.epsilon, greedy=True, needs_none=True)
    rng = np.random.default_rng(agent.streams[LEARNING] + np.uint64(agent.clock[STEPS]))
    vars(learner).update(q=agent.q.weights, discount=agent.discount, rng=rng)
    if "learner" not in setup.memory:
        learner.start()
    setup.kept["learner"] = learner
    return Custom(agent, learner)
