"""Deep Q-learning (Mnih et al. 2015), with three later additions as settings.

They are double Q-learning (van Hasselt et al. 2016), the dueling head (Wang et al. 2016) and
prioritised replay (Schaul et al. 2016).
"""

from collections.abc import Callable
from math import log, prod
from operator import itemgetter
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from rlrepro.agents.loop.agent import Clock, Output
from rlrepro.agents.loop.off_policy import (
    Experience,
    Knowledge,
    OffPolicyAgent,
    OffPolicySettings,
    soft_update,
)
from rlrepro.agents.loop.settings import Decay, Length, NonNegative, Positive, Rate, segment_steps
from rlrepro.agents.loop.training_env import image_scaling
from rlrepro.agents.networks.extractors import Extractor, check_images, extractor_layers
from rlrepro.agents.networks.initialisers import initial_theta
from rlrepro.agents.parts import sum_tree
from rlrepro.agents.parts.optimisers import Optimiser, OptimiserKind, Slots, gradient_of, tally
from rlrepro.agents.parts.replay_buffer import Buffer, Transitions
from rlrepro.core.algorithm import Context, Metrics
from rlrepro.core.architecture import Architecture, Head, Layer
from rlrepro.core.seeds import generator
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.schema import Count, Fraction, Whole
from rlrepro.system.arrays import GRAPH, HOST, Array, Tree, tree_map
from rlrepro.system.runtime import tf


class DQNSettings(OffPolicySettings):
    policy: Literal["MlpPolicy", "CnnPolicy"] = "MlpPolicy"  # `layers` follow any convolutions
    cnn_extractor: Extractor = "nature"
    double_q: bool = True
    dueling: bool = False

    train_freq: Length = 1
    gradient_steps: Count = 1  # batches after each `train_freq`
    nminibatches: Count = 1  # optimiser steps on each batch, whose targets are computed once
    learning_starts: Whole = 1000
    learning_rate: Rate = 5e-4
    optimiser: OptimiserKind = "adam"
    epsilon: Positive = 1e-8  # the optimiser's
    alpha: Decay = 0.95  # RMSProp's
    initial_mean_square: NonNegative | None = None  # RMSProp's; None is as `optimiser` says
    clip_grad_per_variable: bool = False  # to max_grad_norm each, not all of them together
    # mse_all_actions regresses every output: the others on their values before the update.
    loss: Literal["huber", "mse", "mse_all_actions"] = "huber"
    target_network_update_freq: Count | None = 500  # steps; None is no target network
    tau: Fraction = 1.0

    # From the initial ε to the final one: over a share of the budget, by subtracting the decay
    # after each episode, or by losing that share of itself after each batch.
    exploration_schedule: Literal["linear", "per_episode", "per_batch"] = "linear"
    exploration_initial_eps: Fraction = 1.0
    exploration_final_eps: Fraction = 0.02
    exploration_fraction: Annotated[float, Field(gt=0, le=1)] = 0.1
    exploration_decay: Decay = 0.01

    prioritized_replay: bool = False
    prioritized_replay_alpha: Fraction = 0.6
    prioritized_replay_eps: Positive = 1e-6
    prioritized_replay_beta0: Fraction | None = 0.4  # rises to 1; None is no importance weights
    first_priority: Literal["largest", "error"] = "largest"

    @model_validator(mode="after")
    def _check_minibatches(self) -> Self:
        if self.batch_size % self.nminibatches:
            raise ValueError(
                f"nminibatches is {self.nminibatches}, which does not divide batch_size "
                f"({self.batch_size}); choose a divisor"
            )
        return self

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
        segment_steps("train_freq = 'episode'", self.train_freq, env, info)
        if self.convolutional:
            check_images(self.policy, self.cnn_extractor, env, info)

    def shortest_rollout(self) -> int:
        return self.train_freq if isinstance(self.train_freq, int) else 1


class Learner(NamedTuple):
    theta: Array
    slots: Slots
    target: Array  # None without a target network
    largest_priority: Array  # so far


class Batch(NamedTuple):
    transitions: Transitions
    importance: Array = None


class DQN(OffPolicyAgent):
    settings_type = DQNSettings
    statistics = ("loss", "q", "grad_norm")

    def __init__(self, settings: DQNSettings, context: Context) -> None:
        scaling = image_scaling if settings.convolutional else None
        super().__init__(settings, context, settings.train_freq, scaling)
        (self._choices,) = self.task.info.action.choices
        self.acting = network(settings, self.task.input_shape, self._choices)
        self.replay = self.make_replay(
            np.zeros((), np.int32), prioritised=settings.prioritized_replay
        )
        sizes = tuple(prod(variable.shape) for variable in self.acting.variables())
        self.optimiser = Optimiser(
            settings.optimiser,
            settings.epsilon,
            settings.max_grad_norm,
            settings.alpha,
            initial_mean_square=settings.initial_mean_square,
            variable_sizes=sizes if settings.clip_grad_per_variable else (),
        )
        self._outputs = self.compiled(self.outputs)
        self._priority_of = self.compiled(self.priority_of)

    def initial_learner(self) -> Learner:
        settings = self.settings
        rng = generator(self.context.seed, "weights")
        theta = initial_theta([self.acting], settings, rng)
        target = theta.copy() if settings.target_network_update_freq else None
        return Learner(theta, self.optimiser.initial(len(theta)), target, np.array(1.0))

    def acting_theta(self, learner: Learner) -> Array:
        return learner.theta

    def bind(self, theta: Array) -> Callable[[Array], Array]:
        if self.settings.convolutional:
            return lambda inputs: self._outputs(theta, inputs)
        return super().bind(theta)

    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        settings, steps = self.settings, (cycles, self.length)
        chances = rng.random((*steps, 1)), rng.integers(self._choices, size=(*steps, 1), dtype="i4")
        playing = chances, self.task.envs.draw(rng, steps)
        shares = rng.random((cycles, settings.gradient_steps, settings.batch_size))
        if settings.prioritized_replay:
            # One from each of batch_size equal slices of the total (K5), in any order.
            slices = (np.arange(settings.batch_size) + shares) / settings.batch_size
            shares = rng.permuted(slices, axis=-1)
        return playing, shares

    def explore(
        self, outputs: Array, learner: Learner, experience: Experience, draw: Tree
    ) -> tuple[Array, None]:
        xp, (chance, random_action) = self.task.xp, draw
        explores = chance < self.exploration_rate(xp, learner, experience)
        return xp.where(explores, random_action, xp.argmax(outputs)), None

    def exploration_rate(self, xp: Any, learner: Learner, experience: Experience) -> Array:
        settings = self.settings
        initial, final = settings.exploration_initial_eps, settings.exploration_final_eps
        if settings.exploration_schedule == "linear":
            span = settings.exploration_fraction * self.context.schedule_steps
            rate = initial - (initial - final) / span * xp.cast(experience.buffer.added, np.float64)
        elif settings.exploration_schedule == "per_episode":
            rate = initial - settings.exploration_decay * xp.cast(experience.episodes, np.float64)
        else:
            batches = xp.cast(learner.slots.updates // settings.nminibatches, np.float64)
            rate = initial * xp.exp(batches * log(1 - settings.exploration_decay))
        return xp.maximum(rate, final)

    def step(self) -> Metrics:
        metrics = super().step()
        return metrics | {"exploration_rate": float(self.exploration_rate(HOST, *self.knowledge))}

    def cycle(self, knowledge: Knowledge, clock: Clock, draws: Tree) -> tuple[Knowledge, Output]:
        (learner, experience), output = super().cycle(knowledge, clock, draws)
        xp, period = self.task.xp, self.settings.target_network_update_freq
        due = period and experience.buffer.added // period > clock.steps // period
        if period and (xp is GRAPH or due):
            learner = self.with_target_moved(learner, due)
        return Knowledge(learner, experience), output

    def with_target_moved(self, learner: Learner, due: Array) -> Learner:
        target = soft_update(learner.target, learner.theta, self.settings.tau)
        if self.task.xp is GRAPH:
            target = tf.where(due, target, learner.target)
        return learner._replace(target=target)

    def learn(
        self, learner: Learner, buffer: Buffer, slots: Array
    ) -> tuple[Learner, Buffer, Array]:
        xp = self.task.xp
        batches = Batch(self.replay.take(xp, buffer, slots), self.importance(buffer, slots))
        learner, (tallies, priorities) = self.updates(learner, buffer, batches)
        if self.settings.prioritized_replay:
            slots, priorities = (xp.reshape(x, (-1,)) for x in (slots, priorities))
            known = xp.where(
                priorities > 0, priorities, sum_tree.read(xp, buffer.priorities, slots)
            )
            buffer = buffer._replace(priorities=sum_tree.write(xp, buffer.priorities, slots, known))
        return learner, buffer, tallies

    def importance(self, buffer: Buffer, slots: Array) -> Array:
        """Priority to the power -β. `update` divides by the batch's largest."""
        xp, settings = self.task.xp, self.settings
        beta = settings.prioritized_replay_beta0
        if not settings.prioritized_replay or beta is None:
            return None
        if horizon := self.context.schedule_steps:
            beta += (1 - beta) * xp.minimum(xp.cast(buffer.added, np.float64) / horizon, 1.0)
        return sum_tree.read(xp, buffer.priorities, slots) ** -beta

    def first_priority(self, learner: Learner, one: Transitions) -> Array:
        if not self.settings.prioritized_replay:
            return None
        if self.settings.first_priority == "largest":
            return learner.largest_priority[None]
        priority = self._priority_of(learner, one)
        return self.task.xp.where(priority > 0, priority, learner.largest_priority)

    def update(self, learner: Learner, batch: Batch) -> tuple[Learner, tuple[Array, Array]]:
        """With a tally for each minibatch, and any new priorities."""
        settings, (transitions, importance) = self.settings, batch
        q, targets = (
            self.outputs(learner.theta, transitions.inputs),
            self.targets(learner, transitions),
        )
        taken = tf.one_hot(transitions.actions, self._choices, True, False)
        wanted = tf.stop_gradient(tf.where(taken, targets[:, None], q))
        if importance is not None:
            importance = tf.cast(importance / tf.reduce_max(importance), tf.float32)

        theta, slots, tallies = learner.theta, learner.slots, []
        size = settings.batch_size // settings.nminibatches
        for start in range(0, settings.batch_size, size):
            inputs, *rest = tree_map(
                itemgetter(slice(start, start + size)),
                (transitions.inputs, wanted, taken, importance),
            )
            outputs = q if settings.nminibatches == 1 else self.outputs(theta, inputs)
            loss, mean_q = self.loss(outputs, *rest)
            theta, slots, ok, norm = self.optimiser.apply(
                theta, slots, loss, gradient_of(loss, theta), settings.learning_rate
            )
            tallies.append(tally(ok, loss, mean_q, norm))

        largest, priorities = learner.largest_priority, None
        if settings.prioritized_replay:
            priorities = self._priorities(targets, q, transitions.actions)
            largest = tf.maximum(largest, tf.reduce_max(priorities))
        return Learner(theta, slots, learner.target, largest), (tf.stack(tallies), priorities)

    def targets(self, learner: Learner, batch: Transitions) -> Array:
        has_target = learner.target is not None
        following = self.outputs(learner.target if has_target else learner.theta, batch.reached)
        if self.settings.double_q and has_target:
            best = _chosen(following, GRAPH.argmax(self.outputs(learner.theta, batch.reached)))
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

    def priority_of(self, learner: Learner, batch: Transitions) -> Array:
        """From the action that was taken, and with no bootstrap after a terminal (K5)."""
        q = self.outputs(learner.theta, batch.inputs)
        return self._priorities(self.targets(learner, batch), q, batch.actions)

    def _priorities(self, targets: Array, q: Array, actions: Array) -> Array:
        """0 stands for unknown, where the error is not finite."""
        settings, errors = self.settings, tf.cast(tf.abs(targets - _chosen(q, actions)), tf.float64)
        priorities = (errors + settings.prioritized_replay_eps) ** settings.prioritized_replay_alpha
        return tf.where(tf.math.is_finite(errors), priorities, 0.0)


def _chosen(q: Array, actions: Array) -> Array:
    return tf.reduce_sum(tf.where(tf.one_hot(actions, q.shape[1], True, False), q, 0.0), axis=1)


def _huber(errors: Array) -> Array:
    size = tf.abs(errors)
    inner = tf.minimum(size, 1.0)
    return 0.5 * inner * inner + (size - inner)


def network(settings: DQNSettings, input_shape: tuple[int, ...], choices: int) -> Architecture:
    layers = extractor_layers(settings.cnn_extractor) if settings.convolutional else []
    layers += settings.hidden_layers()
    layers.append(Layer(kind="dense", name="q", units=choices + settings.dueling))
    if settings.dueling:
        layers.append(Layer(kind="dueling", name="dueling"))
    return Architecture(input_shape=input_shape, layers=tuple(layers), head=Head(kind="argmax"))
