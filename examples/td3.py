"""TD3 (Fujimoto et al. 2018, https://arxiv.org/abs/1802.09477), built from the parts of our DDPG.

From this folder:

    rlrepro train td3.toml --out runs/td3
    rlrepro train td3-ddpg.toml --out runs/ddpg
    rlrepro verify td3.toml --against runs/ddpg
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from pydantic import NonNegativeFloat

from rlrepro.agent_parts import (
    ActionNoise,
    Actor,
    Clock,
    Critic,
    CycleLog,
    DeterministicSettings,
    GradientAgent,
    Learner,
    NoiseSettings,
    ReplayCollector,
    TrainState,
    Transitions,
    soft_update,
    tally,
)
from rlrepro.algorithm import Context, Count, Fraction, Policy


class TD3Settings(NoiseSettings, DeterministicSettings):
    learning_rate: NonNegativeFloat = 1e-3  # Adam's, for all three networks
    tau: Fraction = 0.005  # how far the targets move towards their networks
    policy_delay: Count = 2  # d, the critics' steps for each of the actor's and the targets'
    target_noise: NonNegativeFloat = 0.2  # the deviation of the noise on the target's actions
    target_noise_clip: NonNegativeFloat = 0.5  # c, the most that it may add


class Learners(NamedTuple):
    actor: Learner
    critics: tuple[Learner, ...]


class TD3(GradientAgent):
    settings: TD3Settings
    settings_type = TD3Settings
    statistics = ("critic_loss",)

    def __init__(self, settings: TD3Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.actor = Actor(settings, self.env, self.compiler)
        # Weights are arguments, so one critic serves both twins.
        self.critic = Critic(settings, self.env, self.compiler)
        self.noise = ActionNoise(settings, self.env)
        self.collector = ReplayCollector(settings, self.env, self.actor.architecture.head)
        self.optimiser = self.compiler.optimiser("adam", max_grad_norm=settings.max_grad_norm)
        self.learn = self.collector.updater(self.update, self.compiler)

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        actor, *critics = (
            self.optimiser.learner(network.initial_theta(rng, self.start), with_target=True)
            for network in (self.actor, self.critic, self.critic)
        )
        return TrainState(Learners(actor, tuple(critics)), self.collector.start(self.noise.initial))

    def policy(self) -> Policy:
        learners, replay = self.train_state
        return self.env.policy(self.actor.architecture, learners.actor.theta, replay.rollout)

    def draw(self, rng: np.random.Generator, cycles: int) -> Any:
        batches = (cycles, 1, self.settings.batch_size)  # one update after each step
        normal = rng.standard_normal((*batches, self.noise.initial.size), np.float32)
        return self.noise.draw(rng, cycles), rng.random(batches), normal

    def cycle(self, state: TrainState, clock: Clock, draws: Any) -> tuple[TrainState, CycleLog]:
        playing, shares, normal = draws
        explore = partial(self.noise.explore, self.actor.bind(state.learner.actor.theta))
        replay, episodes = self.collector.collect(state.collector, explore, playing)
        slots = self.collector.slots(replay.buffer, shares)
        learners, tallies = self.learn(state.learner, replay, slots, normal)
        return TrainState(learners, replay), CycleLog(episodes, tallies)

    def targets(self, learners: Learners, batch: Transitions, normal: tf.Tensor) -> tf.Tensor:
        """Equations 10 and 14: the smaller of two values, of a smoothed action."""
        settings, clip = self.settings, self.settings.target_noise_clip
        noise = tf.clip_by_value(settings.target_noise * normal, -clip, clip)
        actions = tf.clip_by_value(self.actor(learners.actor.target, batch.reached) + noise, -1, 1)
        values = [self.critic(twin.target, batch.reached, actions) for twin in learners.critics]
        return batch.rewards + tf.where(batch.terminal, 0.0, settings.gamma * tf.minimum(*values))

    def update(self, before: Learners, row: tuple[Transitions, tf.Tensor]) -> tuple[Learners, Any]:
        """Algorithm 1, from the sampled batch on."""
        (batch, normal), rate, tau = row, self.settings.learning_rate, self.settings.tau
        targets, critics, tallies = self.targets(before, batch, normal), [], []
        for twin in before.critics:
            errors = targets - self.critic(twin.theta, batch.inputs, batch.actions)
            loss = tf.reduce_mean(tf.square(errors))
            twin, applied, _ = self.optimiser.minimise(twin, loss, rate)
            critics.append(twin)
            tallies.append(tally(applied, loss))

        def with_actor_step() -> Learners:
            actions = self.actor(before.actor.theta, batch.inputs)
            loss = -tf.reduce_mean(self.critic(critics[0].theta, batch.inputs, actions))
            actor, _, _ = self.optimiser.minimise(before.actor, loss, rate)
            return Learners(soft_update(actor, tau), tuple(soft_update(c, tau) for c in critics))

        due = tf.equal(critics[0].slots.updates % self.settings.policy_delay, 0)
        after = tf.cond(due, with_actor_step, lambda: Learners(before.actor, tuple(critics)))
        return after, tf.stack(tallies)
