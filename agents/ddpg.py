"""Deep deterministic policy gradient: Lillicrap et al. 2016, https://arxiv.org/abs/1509.02971.

The defaults are stable-baselines'.
"""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from rlrepro.agents.agent import GradientAgent
from rlrepro.agents.collect.metrics import CycleLog
from rlrepro.agents.collect.noise import ActionNoise, NoiseSettings
from rlrepro.agents.collect.replay import ReplayCollector
from rlrepro.agents.networks.deterministic import Actor, Critic, DeterministicSettings
from rlrepro.agents.parts.optimisers import Learner, soft_update, tally
from rlrepro.agents.parts.replay_buffer import Transitions
from rlrepro.agents.parts.state import Clock, TrainState
from rlrepro.agents.settings import Rate
from rlrepro.core.algorithm import Context
from rlrepro.core.policy import Policy
from rlrepro.schema import Batch, Count, Fraction, NonNegative, Positive, Repeats
from rlrepro.system.arrays import Array, Tree
from rlrepro.system.runtime import tf


class DDPGSettings(NoiseSettings, DeterministicSettings):
    nb_rollout_steps: Batch = 100
    """Steps of play between rounds of updates."""
    nb_train_steps: Repeats = 50
    """Updates in each round."""
    batch_size: Batch = 128
    """Transitions for each update, drawn with replacement."""
    actor_lr: Rate = 1e-4
    """Adam's rate for the actor."""
    critic_lr: Rate = 1e-3
    """Adam's rate for the critic."""
    critic_epsilon: Positive = 1e-8
    """Adam's ε for the critic. The actor's is always 1e-8."""
    critic_l2_reg: NonNegative = 0.0
    """The weight of ½Σθ², over the critic's weights and biases."""
    tau: Fraction = 0.001
    """τ, how far both targets move towards their networks."""
    policy_delay: Count = 1
    """The critic's steps for each of the actor's and the targets'."""
    actor_loss: Literal["mean", "sum"] = "mean"
    """How the actor's loss is reduced over the batch."""
    actor_follows_critic: bool = False
    """The actor's gradient goes through the critic that has just stepped. If false, both gradients
    are taken before either step."""

    @property
    def rollout_shape(self) -> tuple[int, int]:
        return self.nb_rollout_steps, 1

    @property
    def batches_per_rollout(self) -> int:
        return self.nb_train_steps


class Learners(NamedTuple):
    actor: Learner
    critic: Learner


class DDPG(GradientAgent):
    settings: DDPGSettings
    settings_type = DDPGSettings
    statistics = ("critic_loss", "q", "critic_grad_norm")

    def __init__(self, settings: DDPGSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.actor = Actor(settings, self.env, self.compiler)
        self.critic = Critic(settings, self.env, self.compiler)
        self.noise = ActionNoise(settings, self.env)
        self.collector = ReplayCollector(settings, self.env, self.actor.architecture.head)
        self.actor_optimiser, self.critic_optimiser = (
            self.compiler.optimiser("adam", epsilon, settings.max_grad_norm)
            for epsilon in (1e-8, settings.critic_epsilon)
        )
        self._learn = self.collector.updater(self.update, self.compiler)

    def cycle(self, state: TrainState, clock: Clock, draws: Tree) -> tuple[TrainState, CycleLog]:
        """Algorithm 1: act with noise into the replay, then update on batches from it."""
        explore = partial(self.noise.explore, self.actor.bind(state.learner.actor.theta))
        replay, episodes = self.collector.collect(state.collector, explore, draws[0])
        slots = self.collector.slots(replay.buffer, draws[1])
        learners, tallies = self._learn(state.learner, replay, slots)
        return TrainState(learners, replay), CycleLog(episodes, tallies)

    def targets(self, learners: Learners, batch: Transitions) -> Array:
        """y = r + γ·Q'(s', μ'(s'))."""
        actions = self.actor(learners.actor.target, batch.reached)
        following = self.critic(learners.critic.target, batch.reached, actions)
        return batch.rewards + tf.where(batch.terminal, 0.0, self.settings.gamma * following)

    def critic_loss(self, theta: Array, batch: Transitions, targets: Array) -> tuple[Array, Array]:
        """L, and the values that it compares with y."""
        q = self.critic(theta, batch.inputs, batch.actions)
        loss = tf.reduce_mean(tf.square(targets - q))
        if self.settings.critic_l2_reg:
            loss += self.settings.critic_l2_reg * tf.nn.l2_loss(theta)
        return loss, q

    def actor_loss(self, theta: Array, critic_theta: Array, inputs: Array) -> Array:
        """Its gradient is equation 6."""
        reduce = tf.reduce_sum if self.settings.actor_loss == "sum" else tf.reduce_mean
        return -reduce(self.critic(critic_theta, inputs, self.actor(theta, inputs)))

    def update(self, before: Learners, row: tuple[Transitions]) -> tuple[Learners, Array]:
        """A step of the critic, then of the actor, and then both targets move."""
        settings, (batch,) = self.settings, row
        loss, q = self.critic_loss(before.critic.theta, batch, self.targets(before, batch))
        critic, ok, norm = self.critic_optimiser.minimise(before.critic, loss, settings.critic_lr)

        def with_actor_step() -> tuple[Learners, Array]:
            judge = critic if settings.actor_follows_critic else before.critic
            loss = self.actor_loss(before.actor.theta, judge.theta, batch.inputs)
            # A batch that is unfit for the critic is unfit for both.
            actor, both, _ = self.actor_optimiser.minimise(
                before.actor, loss, settings.actor_lr, only_if=ok
            )
            tau = settings.tau
            return Learners(soft_update(actor, tau, both), soft_update(critic, tau, ok)), both

        if settings.policy_delay == 1:
            after, applied = with_actor_step()
        else:
            due = tf.equal(critic.slots.updates % settings.policy_delay, 0)
            without = Learners(before.actor, critic), ok
            after, applied = tf.cond(due, with_actor_step, lambda: without)
        return after, tally(applied, loss, tf.reduce_mean(q), norm)

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        actor = self.actor_optimiser.learner(
            self.actor.initial_theta(rng, self.start), with_target=True
        )
        critic = self.critic_optimiser.learner(
            self.critic.initial_theta(rng, self.start), with_target=True
        )
        return TrainState(Learners(actor, critic), self.collector.start(self.noise.initial))

    def policy(self) -> Policy:
        learners, replay = self.train_state
        return self.env.policy(self.actor.architecture, learners.actor.theta, replay.rollout)

    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        shape = (cycles, self.settings.nb_train_steps, self.settings.batch_size)
        return self.noise.draw(rng, cycles), rng.random(shape)
