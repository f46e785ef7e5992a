"""Proximal policy optimisation (Schulman et al. 2017), as stable-baselines' PPO2 computes it."""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.loop.agent import Clock, Output
from rlrepro.agents.loop.on_policy import Actor, OnPolicyAgent, Segment
from rlrepro.agents.loop.settings import NonNegative, Positive, Rate, Schedule
from rlrepro.agents.networks.actor_critic import ActorCriticSettings
from rlrepro.agents.networks.layers import Memory, merge_time
from rlrepro.agents.parts.normalisation import NormalisationSettings
from rlrepro.agents.parts.optimisers import Optimiser, Slots, gradient_of, tally
from rlrepro.agents.parts.returns import generalised_advantages
from rlrepro.core.algorithm import Context
from rlrepro.core.policy import Policy
from rlrepro.schema import Count, Fraction
from rlrepro.system.arrays import GRAPH, Array, Tree, tree_map
from rlrepro.system.runtime import tf


class PPOSettings(ActorCriticSettings, NormalisationSettings):
    n_envs: Count = 1
    n_steps: Count = 128
    nminibatches: Count = 4
    noptepochs: Count = 4
    lam: Fraction = 0.95
    learning_rate: Rate = 2.5e-4
    lr_schedule: Schedule = "constant"
    cliprange: NonNegative = 0.2
    cliprange_vf: float | None = None  # None follows cliprange; below 0, values are not clipped
    cliprange_schedule: Schedule = "constant"
    ent_coef: float = 0.01
    vf_coef: NonNegative = 0.5
    max_grad_norm: Positive | None = 0.5
    epsilon: Positive = 1e-5
    unbiased_advantage_std: bool = False  # their variance divides by n − 1, as in PyTorch

    @model_validator(mode="after")
    def _check_minibatches(self) -> Self:
        if self.shuffled_rows % self.nminibatches:
            whole = "n_envs, as a recurrent policy needs" if self.recurrent else "n_envs × n_steps"
            raise ValueError(
                f"nminibatches is {self.nminibatches}, which does not divide {self.shuffled_rows} "
                f"({whole}); choose a divisor"
            )
        return self

    @property
    def shuffled_rows(self) -> int:
        """A recurrent policy shuffles whole environments, and any other single steps."""
        return self.n_envs if self.recurrent else self.n_envs * self.n_steps

    def shortest_rollout(self) -> int:
        return self.n_envs * self.n_steps


class Learner(NamedTuple):
    theta: Array
    slots: Slots


class Knowledge(NamedTuple):
    learner: Learner
    actor: Actor


class Batch(NamedTuple):
    """Arrays of [T, B, ...]. Without recurrence T is 1, and B counts steps."""

    inputs: Array
    first: Array
    actions: Array
    old_neglogp: Array
    old_values: Array
    returns: Array


class PPO(OnPolicyAgent):
    settings_type = PPOSettings
    statistics = ("policy_loss", "value_loss", "entropy", "approxkl", "clipfrac", "grad_norm")
    iteration_steps: ClassVar = {"in_graph": 4096, "gymnasium": 2048, "atari": 1024}

    def __init__(self, settings: PPOSettings, context: Context) -> None:
        super().__init__(settings, context, size=settings.n_envs, length=settings.n_steps)
        self.optimiser = Optimiser("adam", settings.epsilon, settings.max_grad_norm)
        self._apply = self.compiler.fused(self.optimiser.apply)
        self._learn = self.compiled(self.learn)

    def initial_knowledge(self) -> Knowledge:
        theta = self.initial_theta()
        return Knowledge(Learner(theta, self.optimiser.initial(len(theta))), self.initial_actor())

    def policy(self) -> Policy:
        return self.acting_policy(self.knowledge.learner.theta, self.knowledge.actor)

    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        settings = self.settings
        rows = np.arange(settings.shuffled_rows, dtype=np.int32)
        orders = np.tile(rows, (cycles, settings.noptepochs, 1))
        if settings.nminibatches > 1:
            rng.permuted(orders, axis=2, out=orders)
        minibatches = orders.reshape(cycles, settings.noptepochs * settings.nminibatches, -1)
        return self.draw_segments(rng, cycles), minibatches

    def cycle(self, knowledge: Knowledge, clock: Clock, draws: Tree) -> tuple[Knowledge, Output]:
        actor, segment, report = self.play(knowledge.learner.theta, knowledge.actor, draws[0])
        learner, tallies = self._learn(knowledge.learner, segment, draws[1], clock.steps)
        return Knowledge(learner, actor), Output(report, tallies)

    def learn(
        self, learner: Learner, segment: Segment, minibatches: Array, steps: Array
    ) -> tuple[Learner, Array]:
        batch = self.prepare(learner.theta, segment)
        rate, clip, value_clip = self.scheduled(steps)

        def on_minibatch(learner: Learner, rows: Array) -> tuple[Learner, Array]:
            part, memory = batch, segment.memory
            if self.settings.nminibatches > 1:
                part = tree_map(lambda x: tf.gather(x, rows, axis=1), batch)
                memory = tree_map(lambda x: tf.gather(x, rows), memory)
            return self.update(learner, part, memory, rate, clip, value_clip)

        return GRAPH.scan(on_minibatch, learner, minibatches)

    def scheduled(self, steps: Array) -> tuple[Array, Array, Array]:
        """The learning rate and both clip ranges, for the rollout that began after `steps`."""
        settings, rollout = self.settings, self.settings.shortest_rollout()
        rate, clip = settings.learning_rate, settings.cliprange
        if "linear" in (settings.lr_schedule, settings.cliprange_schedule):
            left = self.remaining(steps, (self.context.schedule_steps or 0) // rollout * rollout)
            rate *= left if settings.lr_schedule == "linear" else 1
            clip *= left if settings.cliprange_schedule == "linear" else 1
        if settings.cliprange_vf is None:
            return rate, clip, clip
        return rate, clip, settings.cliprange_vf if settings.cliprange_vf >= 0 else None

    def prepare(self, theta: Array, segment: Segment) -> Batch:
        settings, steps, weights = self.settings, segment.steps, self.network.weights(theta)
        if steps.outputs is None:
            outputs, values, _ = self.network.predict(weights, steps.inputs, steps.first, {})
        else:
            outputs, values = merge_time(steps.outputs), steps.values
        neglogp, _ = self.network.neglogp_and_entropy(weights, outputs, steps.actions)
        neglogp, values = (tf.reshape(x, steps.rewards.shape) for x in (neglogp, values))
        rewards, last_values = self.rewards_and_last_values(weights, segment)
        advantages = generalised_advantages(
            rewards, values, steps.ended, last_values, settings.gamma, settings.lam
        )
        batch = Batch(
            steps.inputs, steps.first, steps.actions, neglogp, values, advantages + values
        )
        return batch if settings.recurrent else tree_map(lambda x: merge_time(x)[None], batch)

    def update(
        self,
        learner: Learner,
        batch: Batch,
        memory: Memory,
        rate: Array,
        clip: Array,
        value_clip: Array,
    ) -> tuple[Learner, Array]:
        loss, statistics = self.loss(learner.theta, batch, memory, clip, value_clip)
        gradient = gradient_of(loss, learner.theta)
        theta, slots, ok, norm = self._apply(*learner, loss, gradient, rate)
        return Learner(theta, slots), tally(ok, *statistics, norm)

    def loss(
        self, theta: Array, batch: Batch, memory: Memory, clip: Array, value_clip: Array
    ) -> tuple[Array, tuple[Array, ...]]:
        """Equation 9, with the advantages normalised within the minibatch."""
        weights = self.network.weights(theta)
        outputs, values, _ = self.network.predict(weights, batch.inputs, batch.first, memory)
        neglogp, entropy = self.network.neglogp_and_entropy(weights, outputs, batch.actions)
        old_neglogp, old_values, returns = map(merge_time, batch[3:])

        advantages = returns - old_values
        advantages -= tf.reduce_mean(advantages)
        variance, count = tf.reduce_mean(advantages * advantages), returns.shape[0]
        if self.settings.unbiased_advantage_std and count > 1:
            variance *= count / (count - 1)
        advantages /= tf.sqrt(variance) + 1e-8
        ratio = tf.exp(old_neglogp - neglogp)
        clipped_ratio = tf.clip_by_value(ratio, 1 - clip, 1 + clip)
        policy_loss = tf.reduce_mean(tf.maximum(-advantages * ratio, -advantages * clipped_ratio))

        errors = tf.square(values - returns)
        if value_clip is not None:
            clipped = old_values + tf.clip_by_value(values - old_values, -value_clip, value_clip)
            errors = tf.maximum(errors, tf.square(clipped - returns))
        value_loss = 0.5 * tf.reduce_mean(errors)

        entropy = tf.reduce_mean(entropy)
        loss = policy_loss + self.settings.vf_coef * value_loss
        if self.settings.ent_coef:
            loss -= self.settings.ent_coef * entropy
        approxkl = 0.5 * tf.reduce_mean(tf.square(neglogp - old_neglogp))
        clipfrac = tf.reduce_mean(tf.cast(tf.abs(ratio - 1) > clip, tf.float32))
        return loss, (policy_loss, value_loss, entropy, approxkl, clipfrac)
