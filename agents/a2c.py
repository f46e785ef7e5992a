"""Advantage actor-critic (Mnih et al. 2016), with one update for each segment of play.

The defaults are stable-baselines'. Deep-RL-Keras differs only in settings.
"""

from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.loop.agent import Clock, Output
from rlrepro.agents.loop.on_policy import Actor, OnPolicyAgent, Segment, Steps
from rlrepro.agents.loop.settings import Decay, Length, NonNegative, Positive, Rate, Schedule
from rlrepro.agents.networks.actor_critic import ActorCriticSettings
from rlrepro.agents.networks.layers import Memory, merge_time
from rlrepro.agents.parts.normalisation import NormalisationSettings
from rlrepro.agents.parts.optimisers import Optimiser, OptimiserKind, Slots, gradient_of, tally
from rlrepro.agents.parts.returns import discounted_returns
from rlrepro.core.algorithm import Context
from rlrepro.core.policy import Policy
from rlrepro.schema import Count
from rlrepro.system.arrays import GRAPH, Array, Tree, tree_map
from rlrepro.system.runtime import tf

Reduction = Literal["mean", "sum"]  # over the steps of a segment
Part = Literal["actor", "critic", "both"]

PIECE_STEPS = 2048


class AdvantageSettings(ActorCriticSettings):
    """What A2C and A3C share."""

    n_steps: Length = 5
    learning_rate: Rate = 7e-4
    lr_schedule: Schedule = "constant"
    ent_coef: float = 0.01
    vf_coef: NonNegative = 0.25
    policy_reduction: Reduction = "mean"  # of the entropy too (K2)
    value_reduction: Reduction = "mean"
    max_grad_norm: Positive | None = 0.5
    optimiser: OptimiserKind = "rmsprop"
    alpha: Decay = 0.99
    epsilon: Positive = 1e-5
    momentum: Decay = 0.0
    initial_mean_square: NonNegative | None = None  # RMSProp's; None is as `optimiser` says
    separate_optimisers: bool = False  # the actor steps, and then the critic

    @property
    def parts(self) -> tuple[Part, ...]:
        return ("actor", "critic") if self.separate_optimisers else ("both",)


class A2CSettings(AdvantageSettings, NormalisationSettings):
    n_envs: Count = 1

    @model_validator(mode="after")
    def _check_whole_episodes(self) -> Self:
        if self.n_steps == "episode" and self.n_envs > 1:
            raise ValueError(
                f"n_steps is 'episode', which needs one environment, but n_envs is {self.n_envs}; "
                "set it to 1"
            )
        return self

    def shortest_rollout(self) -> int:
        return self.n_envs * self.n_steps if isinstance(self.n_steps, int) else 1


class Gradient(NamedTuple):
    loss: Array
    vector: Array
    statistics: tuple[Array, ...]


class AdvantageAgent(OnPolicyAgent):
    """The update of A2C and A3C. Their `slots` hold an optimiser's state for each of `parts`."""

    statistics = ("policy_loss", "value_loss", "entropy", "grad_norm")

    @property
    def optimiser(self) -> Optimiser:
        s = self.settings
        return Optimiser(
            s.optimiser, s.epsilon, s.max_grad_norm, s.alpha, s.momentum, s.initial_mean_square
        )

    def initial_slots(self, theta: np.ndarray) -> tuple[Slots, ...]:
        return tuple(self.optimiser.initial(len(theta)) for _ in self.settings.parts)

    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        return self.draw_segments(rng, cycles)

    def learn(
        self, theta: Array, slots: tuple[Slots, ...], segment: Segment, steps: Array
    ) -> tuple[Array, tuple[Slots, ...], Array]:
        """`steps` were played before this segment."""
        returns, rate = self.returns(theta, segment), self.rate(steps, segment.steps.played)
        stepped, tallies = [], []
        for part, own in zip(self.settings.parts, slots, strict=True):
            gradient = self.gradient(theta, segment, returns, part)
            theta, own, row = self.apply(theta, own, gradient, rate)
            stepped.append(own)
            tallies.append(row)
        return theta, tuple(stepped), tf.stack(tallies)

    def returns(self, theta: Array, segment: Segment) -> Array:
        rewards, last_values = self.rewards_and_last_values(self.network.weights(theta), segment)
        return discounted_returns(rewards, segment.steps.ended, last_values, self.settings.gamma)

    def rate(self, steps: Array, played: Array) -> Array:
        if self.settings.lr_schedule == "constant":
            return self.settings.learning_rate
        last_step = steps + tf.math.count_nonzero(played) - 1
        return self.settings.learning_rate * self.remaining(last_step)

    def gradient(self, theta: Array, segment: Segment, returns: Array, part: Part) -> Gradient:
        count = tf.reduce_sum(tf.cast(segment.steps.played, tf.int32))

        def share(steps: Steps, returns: Array) -> Gradient:
            own = tf.identity(theta)  # or the gradient would run on into the rollout
            loss, statistics = self.loss(own, steps, segment.memory, returns, count, part)
            return Gradient(loss, gradient_of(loss, own), statistics)

        if self.settings.recurrent or returns.shape[0] <= PIECE_STEPS:
            return share(segment.steps, returns)
        # A long episode goes a piece at a time, so that few activations are held at once (K1).
        return GRAPH.scan(
            lambda total, piece: (tree_map(tf.add, total, share(*piece)), None),
            Gradient(0.0, tf.zeros_like(theta), (0.0, 0.0, 0.0)),
            tree_map(_in_pieces, (segment.steps, returns)),
            count=(count // returns.shape[1] + PIECE_STEPS - 1) // PIECE_STEPS,
        )[0]

    def loss(
        self, theta: Array, steps: Steps, memory: Memory, returns: Array, count: Array, part: Part
    ) -> tuple[Array, tuple[Array, ...]]:
        """The share of these steps in the loss of a segment of `count`."""
        settings, weights = self.settings, self.network.weights(theta)
        outputs, values, _ = self.network.predict(weights, steps.inputs, steps.first, memory)
        neglogp, entropy = self.network.neglogp_and_entropy(weights, outputs, steps.actions)
        errors = merge_time(returns) - values  # both are [T * B] (K1)
        advantages = errors if steps.values is None else merge_time(returns - steps.values)

        def reduced(terms: Array, reduction: Reduction) -> Array:
            total = tf.reduce_sum(tf.where(merge_time(steps.played), terms, 0.0))
            return total / tf.cast(count, tf.float32) if reduction == "mean" else total

        policy_loss = reduced(tf.stop_gradient(advantages) * neglogp, settings.policy_reduction)
        value_loss = reduced(errors * errors, settings.value_reduction)
        actor, critic = policy_loss, settings.vf_coef * value_loss
        if settings.ent_coef:
            actor -= settings.ent_coef * reduced(entropy, settings.policy_reduction)
        loss = {"actor": actor, "critic": critic, "both": actor + critic}[part]
        return loss, (policy_loss, value_loss, reduced(entropy, "mean"))

    def apply(
        self, theta: Array, slots: Slots, gradient: Gradient, rate: Array
    ) -> tuple[Array, Slots, Array]:
        apply = self.compiler.fused(self.optimiser.apply)
        applied = apply(theta, slots, gradient.loss, gradient.vector, rate)
        return applied.theta, applied.slots, tally(applied.ok, *gradient.statistics, applied.norm)


def _in_pieces(rows: Array) -> Array:
    """[T, ...] as [pieces, PIECE_STEPS, ...], padded with zeros."""
    padding = tf.zeros((-rows.shape[0] % PIECE_STEPS, *rows.shape[1:]), rows.dtype)
    return tf.reshape(tf.concat([rows, padding], 0), (-1, PIECE_STEPS, *rows.shape[1:]))


class Knowledge(NamedTuple):
    theta: Array
    slots: tuple[Slots, ...]
    actor: Actor


class A2C(AdvantageAgent):
    settings_type = A2CSettings
    iteration_steps: ClassVar = {"in_graph": 8192, "gymnasium": 2048, "atari": 1024}

    def __init__(self, settings: A2CSettings, context: Context) -> None:
        super().__init__(settings, context, size=settings.n_envs, length=settings.n_steps)
        self._learn = self.compiled(self.learn)

    def initial_knowledge(self) -> Knowledge:
        theta = self.initial_theta()
        return Knowledge(theta, self.initial_slots(theta), self.initial_actor())

    def policy(self) -> Policy:
        return self.acting_policy(self.knowledge.theta, self.knowledge.actor)

    def cycle(self, knowledge: Knowledge, clock: Clock, draws: Tree) -> tuple[Knowledge, Output]:
        actor, segment, report = self.play(knowledge.theta, knowledge.actor, draws)
        theta, slots, tallies = self._learn(knowledge.theta, knowledge.slots, segment, clock.steps)
        return Knowledge(theta, slots, actor), Output(report, tallies)
