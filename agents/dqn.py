"""Deep Q-learning: Mnih et al. 2015, https://doi.org/10.1038/nature14236.

Three later additions are settings: double Q-learning (https://arxiv.org/abs/1509.06461), the
dueling head (https://arxiv.org/abs/1511.06581) and prioritised replay
(https://arxiv.org/abs/1511.05952).
"""

from functools import partial
from math import log, prod
from operator import itemgetter
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from rlrepro.agents.agent import GradientAgent
from rlrepro.agents.backend import Backend
from rlrepro.agents.collect.metrics import CycleLog
from rlrepro.agents.collect.replay import ReplayCollector, ReplayState
from rlrepro.agents.networks.extractors import Extractor, check_images, front_end
from rlrepro.agents.networks.feed_forward import DuelingTowers, FeedForward
from rlrepro.agents.networks.initialisers import initial_theta, with_policy
from rlrepro.agents.parts import sum_tree
from rlrepro.agents.parts.optimisers import OptimiserKind, Slots, tally
from rlrepro.agents.parts.replay_buffer import Buffer, Transitions
from rlrepro.agents.parts.state import Clock, TrainState
from rlrepro.agents.settings import Length, OffPolicySettings, Rate
from rlrepro.core.algorithm import Context, Metrics
from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.schema import Count, Decay, Fraction, NonNegative, Positive, Repeats, Whole, Widths
from rlrepro.system.arrays import Array, Tree, tree_map
from rlrepro.system.runtime import tf

_GREEDY = Head(kind="argmax")


class DQNSettings(OffPolicySettings):
    policy: Literal["MlpPolicy", "CnnPolicy"] = "MlpPolicy"
    """With `CnnPolicy`, `layers` follow the convolutions."""
    cnn_extractor: Extractor = "nature"
    """The convolutions of `CnnPolicy`: those of Mnih et al. 2015, of 2013 (`nips`), or
    Deep-RL-Keras's two with pooling."""
    double_q: bool = True
    """The network picks the next action, and its target values it."""
    dueling: bool = False
    """The network gives a value V and advantages A, and Q = V + A − mean A."""
    value_layers: Widths | None = None
    """With `dueling`, V has these hidden layers of its own after any convolutions, as in
    stable-baselines, and `layers` serve A alone. A snapshot then holds A, whose best is Q's."""

    train_freq: Length = 1
    """Steps of play between rounds of updates; or `episode`."""
    gradient_steps: Repeats = 1
    """Batches in each round."""
    nminibatches: Annotated[Repeats, Field(le=256)] = 1  # each adds to the graph
    """Optimiser steps on each batch, whose targets are computed once."""
    learning_starts: Whole = 1000
    """Steps before the first update; never fewer than a batch, or a full replay if that is less."""
    learning_rate: Rate = 5e-4
    """The optimiser's rate."""
    optimiser: OptimiserKind = "adam"
    """The paper's is `rmsprop_centred`."""
    epsilon: Positive = 1e-8
    """The optimiser's ε."""
    alpha: Decay = 0.95
    """RMSProp's decay."""
    initial_mean_square: NonNegative | None = None
    """Where RMSProp's mean square starts. None is 1, or 0 for `rmsprop_outer_epsilon`."""
    clip_grad_per_variable: bool = False
    """`max_grad_norm` applies to each kernel and bias on its own, as in stable-baselines."""
    loss: Literal["huber", "mse", "mse_all_actions"] = "huber"
    """The last is the mean over every output, as Keras's `fit` takes it: the other actions are held
    to their values before the update."""
    target_network_update_freq: Count | None = 500
    """Steps between moves of the target network. None is no target network."""
    tau: Fraction = 1.0
    """How far the target then moves; 1 is a copy."""

    exploration_schedule: Literal["linear", "per_episode", "per_batch"] = "linear"
    """How ε, the share of random actions, falls: over a share of the budget, by subtracting the
    decay after each episode, or by losing that share of itself after each batch."""
    exploration_initial_eps: Fraction = 1.0
    """ε at the start."""
    exploration_final_eps: Fraction = 0.02
    """The least ε."""
    exploration_fraction: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The share of the budget over which a `linear` ε falls."""
    exploration_decay: Decay = 0.01
    """The decay of the other two schedules."""

    prioritized_replay: bool = False
    """Draw transitions in proportion to (|δ| + ε)^α, one from each of `batch_size` equal slices of
    the total. All the batches of a round are drawn together."""
    prioritized_replay_alpha: Fraction = 0.6
    """α of the priorities."""
    prioritized_replay_eps: Positive = 1e-6
    """ε of the priorities."""
    prioritized_replay_beta0: Fraction | None = 0.4
    """β of the importance weights, which rises to 1 over the budget. They are divided by the
    batch's largest. None drops them."""
    first_priority: Literal["largest", "error"] = "largest"
    """A new transition has the largest priority so far, or that of its own error."""

    @model_validator(mode="after")
    def _check_minibatches(self) -> Self:
        if self.batch_size % self.nminibatches:
            raise ValueError(
                f"nminibatches is {self.nminibatches}, which does not divide batch_size "
                f"({self.batch_size}); choose a divisor"
            )
        return self

    @model_validator(mode="after")
    def _check_dueling(self) -> Self:
        if self.value_layers is not None and not self.dueling:
            raise ValueError("value_layers is given, but there is no V; set dueling to true")
        return self

    @property
    def rollout_shape(self) -> tuple[int | str, int]:
        return self.train_freq, 1

    @property
    def batches_per_rollout(self) -> int:
        return self.gradient_steps

    @property
    def convolutional(self) -> bool:
        return self.policy == "CnnPolicy"

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        if info.action.kind != "discrete":
            others = "ddpg or ppo" if info.action.kind == "box" else "ppo or a2c"
            raise InputError(
                f"dqn needs Discrete actions, but those of {env.id} are {info.action.kind}; "
                f"use {others}"
            )
        super().check(env, info, steps)
        if self.convolutional:
            check_images(self.policy, self.cnn_extractor, env, info)


class QLearner(NamedTuple):
    theta: Array
    slots: Slots
    target: Array  # None without a target network
    largest_priority: Array  # so far


class DQN(GradientAgent):
    settings: DQNSettings
    settings_type = DQNSettings
    statistics = ("loss", "q", "grad_norm")

    def __init__(self, settings: DQNSettings, context: Context) -> None:
        super().__init__(settings, context)
        (self._choices,) = self.env.info.action.choices
        self.q = q_network(settings, self.env.input_shape, self._choices, self.compiler)
        prioritised = settings.prioritized_replay
        self.collector = ReplayCollector(settings, self.env, _GREEDY, prioritised, self.q)
        sizes = tuple(
            prod(variable.shape) for part in self.q.parts for variable in part.variables()
        )
        self.optimiser = self.compiler.optimiser(
            settings.optimiser,
            settings.epsilon,
            settings.max_grad_norm,
            settings.alpha,
            initial_mean_square=settings.initial_mean_square,
            variable_sizes=sizes if settings.clip_grad_per_variable else (),
        )
        self._learn = self.collector.updater(self.update, self.compiler)
        self._priority_of = self.compiler.part(self.priority_of)

    def cycle(self, state: TrainState, clock: Clock, draws: Tree) -> tuple[TrainState, CycleLog]:
        """Algorithm 1: act ε-greedily into the replay, update on batches, move the target."""
        xp, settings, (learner, replay) = self.env.xp, self.settings, state
        q = self.q.bind(learner.theta)

        def explore(inputs: Array, now: ReplayState, draw: Tree) -> tuple[Array, None]:
            chance, random_action = draw
            explores = chance < self.exploration_rate(state.learner, now)
            return xp.where(explores, random_action, xp.argmax(q(inputs))), None

        priority_of = partial(self.first_priority, learner) if settings.prioritized_replay else None
        replay, episodes = self.collector.collect(replay, explore, draws[0], priority_of)
        learner, replay, tallies = self.learn(learner, replay, draws[1])
        if period := settings.target_network_update_freq:
            due = replay.buffer.added // period > clock.steps // period
            learner = self.with_target_moved(learner, due)
        return TrainState(learner, replay), CycleLog(episodes, tallies)

    def exploration_rate(self, learner: QLearner, replay: ReplayState) -> Array:
        xp, settings = self.env.xp, self.settings
        initial, final = settings.exploration_initial_eps, settings.exploration_final_eps
        if settings.exploration_schedule == "linear":
            span = settings.exploration_fraction * (self.context.schedule_steps or 0)
            rate = initial - (initial - final) / span * xp.cast(replay.buffer.added, np.float64)
        elif settings.exploration_schedule == "per_episode":
            rate = initial - settings.exploration_decay * xp.cast(replay.episodes, np.float64)
        else:
            batches = xp.cast(learner.slots.updates // settings.nminibatches, np.float64)
            rate = initial * xp.exp(batches * log(1 - settings.exploration_decay))
        return xp.maximum(rate, final)

    def learn(
        self, learner: QLearner, replay: ReplayState, shares: Array
    ) -> tuple[QLearner, ReplayState, Array]:
        """An update for each row of `shares`, whose transitions then get new priorities."""
        buffer = replay.buffer
        slots = self.collector.slots(buffer, shares)
        learner, results = self._learn(learner, replay, slots, self.importance(buffer, slots))
        tallies, priorities = results or (None, None)
        if priorities is not None:
            buffer = buffer.reprioritised(self.env.xp, slots, priorities)
        return learner, replay._replace(buffer=buffer), tallies

    def targets(self, learner: QLearner, batch: Transitions) -> Array:
        """y = r + γ·max Q'(s', a')."""
        has_target = learner.target is not None
        following = self.q(learner.target if has_target else learner.theta, batch.reached)
        if self.settings.double_q and has_target:
            best = _chosen(following, tf.argmax(self.q(learner.theta, batch.reached), 1, tf.int32))
        else:
            best = tf.reduce_max(following, axis=1)
        return batch.rewards + tf.where(batch.terminal, 0.0, self.settings.gamma * best)

    def loss(self, q: Array, wanted: Array, taken: Array, importance: Array) -> tuple[Array, Array]:
        """The loss and the mean value of the actions taken, from arrays of [batch, actions]."""
        errors = q - wanted
        if self.settings.loss == "mse_all_actions":
            each = tf.reduce_mean(errors * errors, axis=1)
        else:
            errors = tf.reduce_sum(tf.where(taken, errors, 0.0), axis=1)
            each = errors * errors if self.settings.loss == "mse" else _huber(errors)
        loss = tf.reduce_mean(each if importance is None else importance * each)
        return loss, tf.reduce_sum(tf.where(taken, q, 0.0)) / q.shape[0]

    def update(
        self, before: QLearner, row: tuple[Transitions, Array]
    ) -> tuple[QLearner, tuple[Array, Array]]:
        """On one batch, with a tally for each minibatch, and any new priorities."""
        settings, (batch, importance) = self.settings, row
        q, targets = self.q(before.theta, batch.inputs), self.targets(before, batch)
        taken = tf.one_hot(batch.actions, self._choices, True, False)
        wanted = tf.stop_gradient(tf.where(taken, targets[:, None], q))
        if importance is not None:
            importance = tf.cast(importance / tf.reduce_max(importance), tf.float32)

        learner, tallies = before, []
        size = settings.batch_size // settings.nminibatches
        for start in range(0, settings.batch_size, size):
            inputs, *rest = tree_map(
                itemgetter(slice(start, start + size)), (batch.inputs, wanted, taken, importance)
            )
            outputs = q if settings.nminibatches == 1 else self.q(learner.theta, inputs)
            loss, mean_q = self.loss(outputs, *rest)
            learner, ok, norm = self.optimiser.minimise(learner, loss, settings.learning_rate)
            tallies.append(tally(ok, loss, mean_q, norm))

        largest, priorities = before.largest_priority, None
        if settings.prioritized_replay:
            priorities = self._priorities(targets, q, batch.actions)
            largest = tf.maximum(largest, tf.reduce_max(priorities))
        return learner._replace(largest_priority=largest), (tf.stack(tallies), priorities)

    def with_target_moved(self, learner: QLearner, due: Array) -> QLearner:
        tau, theta, target = self.settings.tau, learner.theta, learner.target
        moved = self.env.xp.cond(due, lambda: tau * theta + (1 - tau) * target, lambda: target)
        return learner._replace(target=moved)

    def importance(self, buffer: Buffer, slots: Array) -> Array:
        """Priority to the power -β. `update` divides by the batch's largest."""
        xp, settings = self.env.xp, self.settings
        beta = settings.prioritized_replay_beta0
        if not settings.prioritized_replay or beta is None:
            return None
        if horizon := self.context.schedule_steps:
            beta += (1 - beta) * xp.minimum(xp.cast(buffer.added, np.float64) / horizon, 1.0)
        return sum_tree.read(xp, buffer.priorities, slots) ** -beta

    def first_priority(self, learner: QLearner, one: Transitions) -> Array:
        if self.settings.first_priority == "largest":
            return learner.largest_priority[None]
        priority = self._priority_of(learner, one)
        return self.env.xp.where(priority > 0, priority, learner.largest_priority)

    def priority_of(self, learner: QLearner, batch: Transitions) -> Array:
        q = self.q(learner.theta, batch.inputs)
        return self._priorities(self.targets(learner, batch), q, batch.actions)

    def _priorities(self, targets: Array, q: Array, actions: Array) -> Array:
        """0 stands for unknown, where the error is not finite."""
        settings, errors = self.settings, tf.cast(tf.abs(targets - _chosen(q, actions)), tf.float64)
        priorities = (errors + settings.prioritized_replay_eps) ** settings.prioritized_replay_alpha
        return tf.where(tf.math.is_finite(errors), priorities, 0.0)

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        theta = initial_theta(self.q.parts, self.settings, rng)
        theta = with_policy(theta, self.q.architecture, self.start)
        has_target = bool(self.settings.target_network_update_freq)
        learner = self.optimiser.learner(theta, with_target=has_target)
        return TrainState(QLearner(*learner, np.array(1.0)), self.collector.start())

    def policy(self) -> Policy:
        learner, replay = self.train_state
        return self.env.policy(self.q.architecture, learner.theta, replay.rollout)

    def step(self) -> Metrics:
        metrics = super().step()
        rate = self.exploration_rate(*self.train_state)
        return metrics | {"exploration_rate": float(rate)}

    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        settings, steps = self.settings, (cycles, self.env.length)
        chances = rng.random((*steps, 1)), rng.integers(self._choices, size=(*steps, 1), dtype="i4")
        playing = chances, self.env.draw(rng, steps)
        shares = rng.random((cycles, settings.gradient_steps, settings.batch_size))
        if settings.prioritized_replay:
            # One from each of batch_size equal slices of the total, in any order.
            slices = (np.arange(settings.batch_size) + shares) / settings.batch_size
            shares = rng.permuted(slices, axis=-1)
        return playing, shares


def _chosen(q: Array, actions: Array) -> Array:
    return tf.reduce_sum(tf.where(tf.one_hot(actions, q.shape[1], True, False), q, 0.0), axis=1)


def _huber(errors: Array) -> Array:
    size = tf.abs(errors)
    inner = tf.minimum(size, 1.0)
    return 0.5 * inner * inner + (size - inner)


def q_network(
    settings: DQNSettings, input_shape: tuple[int, ...], choices: int, compiler: Backend
) -> FeedForward:
    front = front_end(settings, settings.cnn_extractor, input_shape)
    shares_v = settings.dueling and settings.value_layers is None
    layers = front + settings.hidden_layers()
    layers.append(Layer(kind="dense", name="q", units=choices + shares_v))
    if shares_v:
        layers.append(Layer(kind="dueling", name="dueling"))
    acting = Architecture(input_shape=input_shape, layers=tuple(layers), head=_GREEDY)
    if settings.value_layers is None:
        return FeedForward(acting, compiler)
    hidden = settings.dense_layers("value", settings.value_layers)
    value = Architecture(
        input_shape=acting.shapes()[len(front)],
        layers=(*hidden, Layer(kind="dense", name="v")),
        head=Head(kind="identity"),
    )
    return DuelingTowers(acting, compiler, value, shared=len(front))
