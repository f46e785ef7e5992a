"""REINFORCE: Williams 1992, https://doi.org/10.1007/BF00992696.

The policy gradient of whole episodes, with or without a baseline.
"""

from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.agent import GradientAgent, IterationSteps
from rlrepro.agents.collect.metrics import CycleLog
from rlrepro.agents.collect.rollouts import Rollout
from rlrepro.agents.collect.select import rollout_collector
from rlrepro.agents.networks.actor_critic import ActorCritic, ActorCriticSettings
from rlrepro.agents.parts.optimisers import Learner, tally
from rlrepro.agents.parts.returns import discounted_returns
from rlrepro.agents.parts.state import Clock, TrainState
from rlrepro.agents.settings import Rate
from rlrepro.core.algorithm import Context
from rlrepro.core.network.tf_forward import Memory, merge_time
from rlrepro.core.policy import Policy
from rlrepro.schema import NonNegative, Positive
from rlrepro.system.arrays import Array, Tree, scan, tree_map
from rlrepro.system.runtime import tf


class ReinforceSettings(ActorCriticSettings):
    baseline: bool = True
    """Subtract a learnt value from the returns. Without one, returns stop at a time limit."""
    update_per: Literal["episode", "step"] = "episode"
    """Once an episode is over: one step of Adam on its mean loss, or one for each of its steps in
    turn, which allows no LSTM."""
    learning_rate: Rate = 1e-3
    """Adam's rate."""
    vf_coef: NonNegative = 1.0
    """The weight of the baseline's squared error."""
    l2_reg: NonNegative = 0.0
    """The weight of ½Σθ², over all weights and biases."""
    max_grad_norm: Positive | None = None
    """All gradients together are clipped to this norm."""

    @model_validator(mode="after")
    def _check_recurrence(self) -> Self:
        if self.recurrent and self.update_per == "step":
            raise ValueError(
                f"update_per is 'step', but {self.policy} learns from whole episodes; "
                "set it to 'episode'"
            )
        return self

    @property
    def rollout_shape(self) -> tuple[str, int]:
        return "episode", 1


class Samples(NamedTuple):
    """Arrays of [T, 1, ...]."""

    inputs: Array
    first: Array
    actions: Array
    returns: Array
    played: Array


class Reinforce(GradientAgent):
    settings: ReinforceSettings
    settings_type = ReinforceSettings
    statistics = ("policy_loss", "value_loss", "entropy", "grad_norm")
    # As if every episode ran to its time limit.
    iteration_steps = IterationSteps(classic_control=5000, atari=1, other=5000)

    def __init__(self, settings: ReinforceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.network = ActorCritic(settings, self.env, self.compiler)
        self.collector = rollout_collector(self.env, self.network, self.compiler)
        self.optimiser = self.compiler.optimiser("adam", 1e-8, settings.max_grad_norm)
        self._learn = self.compiler.learning_part(self.learn)

    def cycle(self, state: TrainState, clock: Clock, draws: Tree) -> tuple[TrainState, CycleLog]:
        """Play an episode, and learn from it."""
        learner, playing = state
        playing, episode, log = self.collector.collect(learner.theta, playing, draws)
        learner, tallies = self._learn(learner, episode)
        return TrainState(learner, playing), CycleLog(log, tallies)

    def learn(self, learner: Learner, episode: Rollout) -> tuple[Learner, Array]:
        batch = self.targets(learner.theta, episode)
        if self.settings.update_per == "episode":
            return self.update(learner, batch, episode.memory)

        def on_step(learner: Learner, row: Samples) -> tuple[Learner, Array]:
            return self.update(learner, tree_map(lambda x: x[None], row), {})

        length = tf.reduce_sum(tf.cast(batch.played, tf.int32))
        return scan(on_step, learner, batch, count=length)

    def targets(self, theta: Array, episode: Rollout) -> Samples:
        steps, rewards = episode.steps, episode.steps.rewards
        if self.settings.baseline:  # without one, nothing can value what a time limit cut off
            rewards, _ = self.collector.bootstrap(self.network.variables(theta), episode)
        returns = discounted_returns(rewards, steps.ended, tf.zeros(1), self.settings.gamma)
        return Samples(steps.inputs, steps.first, steps.actions, returns, steps.played)

    def loss(self, theta: Array, batch: Samples, memory: Memory) -> tuple[Array, tuple[Array, ...]]:
        settings, variables = self.settings, self.network.variables(theta)
        outputs, values, _ = self.network.predict(variables, batch.inputs, batch.first, memory)
        neglogp, entropy = self.network.neglogp_and_entropy(variables, outputs, batch.actions)
        returns, played = merge_time(batch.returns), merge_time(batch.played)

        def mean(each: Array) -> Array:
            total = tf.reduce_sum(tf.where(played, each, 0.0))
            return total / tf.reduce_sum(tf.cast(played, tf.float32))

        if settings.baseline:
            policy_loss = mean(advantages(returns, values) * neglogp)
            value_loss, trained = mean(tf.square(returns - values)), theta
        else:
            policy_loss = mean(returns * neglogp)
            value_loss, trained = 0.0, theta[: self.network.actor.num_params]
        loss = policy_loss + settings.vf_coef * value_loss
        if settings.l2_reg:
            loss += settings.l2_reg * tf.nn.l2_loss(trained)
        return loss, (policy_loss, value_loss, mean(entropy))

    def update(self, learner: Learner, batch: Samples, memory: Memory) -> tuple[Learner, Array]:
        # A copy keeps the gradient out of the returns that these weights valued.
        learner = learner._replace(theta=tf.identity(learner.theta))
        loss, statistics = self.loss(learner.theta, batch, memory)
        learner, ok, norm = self.optimiser.minimise(learner, loss, self.settings.learning_rate)
        return learner, tally(ok, *statistics, norm)

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        learner = self.optimiser.learner(self.network.initial_theta(rng, self.start))
        return TrainState(learner, self.collector.start())

    def policy(self) -> Policy:
        learner, playing = self.train_state
        return self.env.policy(self.network.actor, learner.theta, playing)

    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        return self.collector.draw(rng, cycles)


def advantages(returns: Array, values: Array) -> Array:
    """Constants, or else the policy's term would train the baseline, and bias it."""
    return tf.stop_gradient(returns - values)
