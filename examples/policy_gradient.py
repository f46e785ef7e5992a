"""The plain policy gradient with generalised advantages (Schulman et al. 2016,
https://arxiv.org/abs/1506.02438), built from the parts of our PPO. From this folder:

    rlrepro train policy_gradient.toml --out runs/policy-gradient
"""

from typing import Any

import numpy as np
import tensorflow as tf
from pydantic import PositiveFloat

from rlrepro.agent_parts import (
    ActorCritic,
    ActorCriticSettings,
    Clock,
    CycleLog,
    GradientAgent,
    Learner,
    NormalisationSettings,
    Rollout,
    TrainState,
    generalised_advantages,
    rollout_collector,
    tally,
)
from rlrepro.algorithm import Batch, Context, Fraction, Policy


class PolicyGradientSettings(ActorCriticSettings, NormalisationSettings):
    n_envs: Batch = 8
    n_steps: Batch = 32
    lam: Fraction = 0.95
    learning_rate: PositiveFloat = 1e-3

    @property
    def rollout_shape(self) -> tuple[int, int]:
        return self.n_steps, self.n_envs


class PolicyGradient(GradientAgent):
    settings: PolicyGradientSettings
    settings_type = PolicyGradientSettings
    statistics = ("policy_loss", "value_loss")

    def __init__(self, settings: PolicyGradientSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.network = ActorCritic(settings, self.env, self.compiler)
        self.collector = rollout_collector(self.env, self.network, self.compiler)
        self.optimiser = self.compiler.optimiser("adam")
        self.learn = self.compiler.learning_part(self.update)

    def cycle(self, state: TrainState, clock: Clock, draws: Any) -> tuple[TrainState, CycleLog]:
        learner, playing = state
        playing, rollout, episodes = self.collector.collect(learner.theta, playing, draws)
        learner, tallies = self.learn(learner, rollout)
        return TrainState(learner, playing), CycleLog(episodes, tallies)

    def update(self, learner: Learner, rollout: Rollout) -> tuple[Learner, tf.Tensor]:
        settings, network, steps = self.settings, self.network, rollout.steps
        variables = network.variables(learner.theta)
        outputs, values, _ = network.predict(variables, steps.inputs, steps.first, rollout.memory)
        neglogp, _ = network.neglogp_and_entropy(variables, outputs, steps.actions)
        neglogp, values = (tf.reshape(x, steps.rewards.shape) for x in (neglogp, values))

        rewards, last_values = self.collector.bootstrap(variables, rollout)
        advantages = generalised_advantages(
            rewards, values, steps.ended, last_values, settings.gamma, settings.lam
        )
        policy_loss = tf.reduce_mean(tf.stop_gradient(advantages) * neglogp)
        value_loss = tf.reduce_mean(tf.square(tf.stop_gradient(advantages + values) - values))
        loss = policy_loss + value_loss
        learner, applied, _ = self.optimiser.minimise(learner, loss, settings.learning_rate)
        return learner, tally(applied, policy_loss, value_loss)

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        learner = self.optimiser.learner(self.network.initial_theta(rng, self.start))
        return TrainState(learner, self.collector.start())

    def draw(self, rng: np.random.Generator, cycles: int) -> Any:
        return self.collector.draw(rng, cycles)

    def policy(self) -> Policy:
        learner, playing = self.train_state
        return self.env.policy(self.network.actor, learner.theta, playing)
