"""REINFORCE: Williams 1992, https://doi.org/10.1007/BF00992696.

The policy gradient of whole episodes, with or without a baseline.
"""

from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.loop.agent import GradientAgent
from rlrepro.agents.loop.metrics import CycleLog
from rlrepro.agents.loop.rollouts import Rollout, RolloutCollector
from rlrepro.agents.loop.settings import NonNegative, Positive, Rate
from rlrepro.agents.loop.state import Clock, TrainState
from rlrepro.agents.networks.actor_critic import ActorCritic, ActorCriticSettings
from rlrepro.agents.parts.optimisers import Learner, Optimiser, tally
from rlrepro.agents.parts.returns import discounted_returns
from rlrepro.core.algorithm import Context
from rlrepro.core.policy import Policy
from rlrepro.core.tf_forward import Memory, merge_time
from rlrepro.system.arrays import GRAPH, Array, Tree, tree_map
from rlrepro.system.runtime import tf


class ReinforceSettings(ActorCriticSettings):
    baseline: bool = True  # a learnt value
    # Once an episode is over: one optimiser step on its mean loss, or one for each step in turn.
    update_per: Literal["episode", "step"] = "episode"
    learning_rate: Rate = 1e-3  # Adam's
    vf_coef: NonNegative = 1.0  # the weight of the baseline's squared error
    l2_reg: NonNegative = 0.0  # on all weights and biases
    max_grad_norm: Positive | None = None  # of all gradients together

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
    iteration_steps: ClassVar = {"in_graph": 5000, "gymnasium": 5000, "atari": 1}

    def __init__(self, settings: ReinforceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.network = ActorCritic(
            settings, self.env.input_shape, self.env.info.action, self.compiler.threads
        )
        self.collector = RolloutCollector(self.env, self.network, self.compiler, stops=True)
        self.optimiser = Optimiser(
            "adam",
            1e-8,
            settings.max_grad_norm,
            fused=not self.compiler.xla,
            threads=self.compiler.threads,
        )
        self._learn = self.compiler.part(self.learn, resident=True)

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        learner = self.optimiser.learner(self.network.initial_theta(rng, self.start))
        return TrainState(learner, self.collector.start())

    def policy(self) -> Policy:
        learner, playing = self.train_state
        return self.env.policy(self.network.actor, learner.theta, playing)

    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        return self.collector.draw(rng, cycles)

    def cycle(self, state: TrainState, clock: Clock, draws: Tree) -> tuple[TrainState, CycleLog]:
        learner, playing = state
        playing, episode, log = self.collector.collect(learner.theta, playing, draws)
        learner, tallies = self._learn(learner, episode)
        return TrainState(learner, playing), CycleLog(log, tallies)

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
        # A copy keeps the gradient out of the episode that these weights played.
        learner = learner._replace(theta=tf.identity(learner.theta))
        loss, statistics = self.loss(learner.theta, batch, memory)
        learner, ok, norm = self.optimiser.minimise(learner, loss, self.settings.learning_rate)
        return learner, tally(ok, *statistics, norm)

    def learn(self, learner: Learner, episode: Rollout) -> tuple[Learner, Array]:
        batch = self.targets(learner.theta, episode)
        if self.settings.update_per == "episode":
            return self.update(learner, batch, episode.memory)

        def on_step(learner: Learner, row: Samples) -> tuple[Learner, Array]:
            return self.update(learner, tree_map(lambda x: x[None], row), {})

        length = tf.reduce_sum(tf.cast(batch.played, tf.int32))
        return GRAPH.scan(on_step, learner, batch, count=length)


def advantages(returns: Array, values: Array) -> Array:
    """Constants, or else the policy's term would train the baseline, and bias it."""
    return tf.stop_gradient(returns - values)
