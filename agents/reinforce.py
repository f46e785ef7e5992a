"""REINFORCE (Williams 1992): the policy gradient of whole episodes, with or without a baseline."""

from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.loop.agent import Clock, Output
from rlrepro.agents.loop.on_policy import Actor, OnPolicyAgent, Segment
from rlrepro.agents.loop.settings import NonNegative, Positive, Rate, segment_steps
from rlrepro.agents.networks.actor_critic import ActorCriticSettings
from rlrepro.agents.networks.layers import Memory, merge_time
from rlrepro.agents.parts.optimisers import Optimiser, Slots, gradient_of, tally
from rlrepro.agents.parts.returns import discounted_returns
from rlrepro.core.algorithm import Context
from rlrepro.core.policy import Policy
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.system.arrays import GRAPH, Array, Tree, tree_map
from rlrepro.system.runtime import tf


class ReinforceSettings(ActorCriticSettings):
    baseline: bool = True  # a learnt value
    # Once an episode is over: one optimiser step on its mean loss, or one for each step in turn.
    update_per: Literal["episode", "step"] = "episode"
    learning_rate: Rate = 1e-3
    vf_coef: NonNegative = 1.0
    l2_reg: NonNegative = 0.0  # on all weights and biases
    max_grad_norm: Positive | None = None

    @model_validator(mode="after")
    def _check_recurrence(self) -> Self:
        if self.recurrent and self.update_per == "step":
            raise ValueError(
                f"update_per is 'step', but {self.policy} learns from whole episodes; "
                "set it to 'episode'"
            )
        return self

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        super().check(env, info, steps)
        segment_steps("reinforce", "episode", env, info)


class Learner(NamedTuple):
    theta: Array
    slots: Slots


class Knowledge(NamedTuple):
    learner: Learner
    actor: Actor


class Batch(NamedTuple):
    """Arrays of [T, 1, ...]."""

    inputs: Array
    first: Array
    actions: Array
    returns: Array
    played: Array


class Reinforce(OnPolicyAgent):
    settings_type = ReinforceSettings
    statistics = ("policy_loss", "value_loss", "entropy", "grad_norm")
    # As if every episode ran to its time limit.
    iteration_steps: ClassVar = {"in_graph": 5000, "gymnasium": 5000, "atari": 1}

    def __init__(self, settings: ReinforceSettings, context: Context) -> None:
        super().__init__(settings, context, size=1, length="episode")
        self.optimiser = Optimiser("adam", 1e-8, settings.max_grad_norm)
        self._learn = self.compiled(self.learn)

    def initial_knowledge(self) -> Knowledge:
        theta = self.initial_theta()
        return Knowledge(Learner(theta, self.optimiser.initial(len(theta))), self.initial_actor())

    def policy(self) -> Policy:
        return self.acting_policy(self.knowledge.learner.theta, self.knowledge.actor)

    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        return self.draw_segments(rng, cycles)

    def cycle(self, knowledge: Knowledge, clock: Clock, draws: Tree) -> tuple[Knowledge, Output]:
        actor, segment, report = self.play(knowledge.learner.theta, knowledge.actor, draws)
        learner, tallies = self._learn(knowledge.learner, segment)
        return Knowledge(learner, actor), Output(report, tallies)

    def learn(self, learner: Learner, segment: Segment) -> tuple[Learner, Array]:
        batch = self.prepare(learner.theta, segment)
        if self.settings.update_per == "episode":
            return self.update(learner, batch, segment.memory)

        def on_step(learner: Learner, row: Batch) -> tuple[Learner, Array]:
            return self.update(learner, tree_map(lambda x: x[None], row), {})

        length = tf.reduce_sum(tf.cast(batch.played, tf.int32))
        return GRAPH.scan(on_step, learner, batch, count=length)

    def prepare(self, theta: Array, segment: Segment) -> Batch:
        steps, rewards = segment.steps, segment.steps.rewards
        if self.settings.baseline:  # without one, nothing can value what a time limit cut off
            rewards, _ = self.rewards_and_last_values(self.network.weights(theta), segment)
        returns = discounted_returns(rewards, steps.ended, tf.zeros(1), self.settings.gamma)
        return Batch(steps.inputs, steps.first, steps.actions, returns, steps.played)

    def update(self, learner: Learner, batch: Batch, memory: Memory) -> tuple[Learner, Array]:
        theta = tf.identity(learner.theta)  # keeps the gradient out of the episode that it played
        loss, statistics = self.loss(theta, batch, memory)
        theta, slots, ok, norm = self.optimiser.apply(
            *learner, loss, gradient_of(loss, theta), self.settings.learning_rate
        )
        return Learner(theta, slots), tally(ok, *statistics, norm)

    def loss(self, theta: Array, batch: Batch, memory: Memory) -> tuple[Array, tuple[Array, ...]]:
        settings, weights = self.settings, self.network.weights(theta)
        outputs, values, _ = self.network.predict(weights, batch.inputs, batch.first, memory)
        neglogp, entropy = self.network.neglogp_and_entropy(weights, outputs, batch.actions)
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


def advantages(returns: Array, values: Array) -> Array:
    """Constants, or else the policy's term would train the baseline, and bias it (Y7)."""
    return tf.stop_gradient(returns - values)
