"""Advantage actor-critic: Mnih et al. 2016, https://arxiv.org/abs/1602.01783, without asynchrony.

The defaults are stable-baselines'. Deep-RL-Keras differs only in settings.
"""

from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.agent import GradientAgent, IterationSteps
from rlrepro.agents.collect.metrics import CycleLog
from rlrepro.agents.collect.rollouts import Rollout, Steps
from rlrepro.agents.collect.select import rollout_collector
from rlrepro.agents.networks.actor_critic import ActorCritic, ActorCriticSettings
from rlrepro.agents.parts.optimisers import OptimiserKind, Slots, gradient_of, share_left, tally
from rlrepro.agents.parts.returns import discounted_returns
from rlrepro.agents.parts.state import Clock, TrainState
from rlrepro.agents.settings import Length, NormalisationSettings, Rate, Schedule
from rlrepro.core.algorithm import Context
from rlrepro.core.network.tf_forward import Memory, merge_time
from rlrepro.core.policy import Policy
from rlrepro.schema import Copies, Decay, NonNegative, Positive
from rlrepro.system.arrays import Array, Tree, scan, tree_map
from rlrepro.system.runtime import tf

Reduction = Literal["mean", "sum"]  # over the steps of a rollout
Part = Literal["actor", "critic", "both"]

PIECE_STEPS = 2048


class AdvantageSettings(ActorCriticSettings):
    """What A2C and A3C share."""

    n_steps: Length = 5
    """t_max, the steps for each update; or `episode`, which needs one environment. A3C also updates
    at an episode's end."""
    learning_rate: Rate = 7e-4
    """The optimiser's rate."""
    lr_schedule: Schedule = "constant"
    """With `linear`, the rate falls to 0 at the end of the budget."""
    ent_coef: float = 0.01
    """β, the weight of the entropy bonus."""
    vf_coef: NonNegative = 0.25
    """The weight of the squared error of the values, which is not halved."""
    policy_reduction: Reduction = "mean"
    """Of the policy's loss and the entropy, over an update's steps."""
    value_reduction: Reduction = "mean"
    """Of the values' loss, over an update's steps."""
    max_grad_norm: Positive | None = 0.5
    """All gradients together are clipped to this norm."""
    optimiser: OptimiserKind = "rmsprop"
    """All are TensorFlow 1's, except that `rmsprop_outer_epsilon` is Keras 2's."""
    alpha: Decay = 0.99
    """RMSProp's decay."""
    epsilon: Positive = 1e-5
    """The optimiser's ε."""
    momentum: Decay = 0.0
    """RMSProp's momentum."""
    initial_mean_square: NonNegative | None = None
    """Where RMSProp's mean square starts. None is 1, or 0 for `rmsprop_outer_epsilon`."""
    separate_optimisers: bool = False
    """The actor steps and then the critic, each with its own statistics. In A3C it needs
    `local_copies = false`."""


class A2CSettings(AdvantageSettings, NormalisationSettings):
    n_envs: Copies = 1
    """The environments that play side by side for each update."""

    @model_validator(mode="after")
    def _check_whole_episodes(self) -> Self:
        if self.n_steps == "episode" and self.n_envs > 1:
            raise ValueError(
                f"n_steps is 'episode', which needs one environment, but n_envs is {self.n_envs}; "
                "set it to 1"
            )
        return self

    @property
    def rollout_shape(self) -> tuple[int | str, int]:
        return self.n_steps, self.n_envs


class AdvantageLearner(NamedTuple):
    theta: Array
    slots: tuple[Slots, ...] | None  # for each optimiser


class Terms(NamedTuple):
    """Of the loss, before their weights."""

    policy_loss: Array
    value_loss: Array
    entropy: Array


class Gradient(NamedTuple):
    loss: Array
    vector: Array
    terms: Terms


class A2C(GradientAgent):
    settings: AdvantageSettings
    settings_type: ClassVar[type[AdvantageSettings]] = A2CSettings
    statistics = (*Terms._fields, "grad_norm")
    iteration_steps = IterationSteps(classic_control=8192, atari=1024, other=2048)

    def __init__(self, settings: AdvantageSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.network = ActorCritic(settings, self.env, self.compiler)
        self.collector = rollout_collector(self.env, self.network, self.compiler)
        self.parts: list[Part] = ["actor", "critic"] if settings.separate_optimisers else ["both"]
        self.optimiser = self.compiler.optimiser(
            settings.optimiser,
            settings.epsilon,
            settings.max_grad_norm,
            settings.alpha,
            settings.momentum,
            settings.initial_mean_square,
        )
        self._learn = self.compiler.learning_part(self.learn)

    def cycle(self, state: TrainState, clock: Clock, draws: Tree) -> tuple[TrainState, CycleLog]:
        """Algorithm S3, with every environment in step: play for t_max steps, and learn."""
        learner, playing = state
        playing, rollout, episodes = self.collector.collect(learner.theta, playing, draws)
        learner, tallies = self._learn(learner, rollout, clock.steps)
        return TrainState(learner, playing), CycleLog(episodes, tallies)

    def learn(
        self, learner: AdvantageLearner, rollout: Rollout, steps: Array
    ) -> tuple[AdvantageLearner, Array]:
        """A step of each optimiser. `steps` were played before this rollout."""
        theta, stepped, tallies = learner.theta, [], []
        returns, rate = self.returns(theta, rollout), self.rate(steps, rollout.steps.played)
        for part, slots in zip(self.parts, learner.slots or (), strict=True):
            gradient = self.gradient(theta, rollout, returns, part)
            theta, slots, row = self.apply(theta, slots, gradient, rate)
            stepped.append(slots)
            tallies.append(row)
        return AdvantageLearner(theta, tuple(stepped)), tf.stack(tallies)

    def returns(self, theta: Array, rollout: Rollout) -> Array:
        """R ← r + γR, back from the value of the last state."""
        rewards, last_values = self.collector.bootstrap(self.network.variables(theta), rollout)
        return discounted_returns(rewards, rollout.steps.ended, last_values, self.settings.gamma)

    def loss(
        self, theta: Array, steps: Steps, memory: Memory, returns: Array, count: Array, part: Part
    ) -> tuple[Array, Terms]:
        """The share of these steps in the loss of a rollout of `count`."""
        settings, variables = self.settings, self.network.variables(theta)
        outputs, values, _ = self.network.predict(variables, steps.inputs, steps.first, memory)
        neglogp, entropy = self.network.neglogp_and_entropy(variables, outputs, steps.actions)
        errors = merge_time(returns) - values  # both are [T * B], so nothing is broadcast
        advantages = errors if steps.values is None else merge_time(returns - steps.values)

        def reduced(each: Array, reduction: Reduction) -> Array:
            total = tf.reduce_sum(tf.where(merge_time(steps.played), each, 0.0))
            return total / tf.cast(count, tf.float32) if reduction == "mean" else total

        policy_loss = reduced(tf.stop_gradient(advantages) * neglogp, settings.policy_reduction)
        value_loss = reduced(errors * errors, settings.value_reduction)
        actor, critic = policy_loss, settings.vf_coef * value_loss
        if settings.ent_coef:
            actor -= settings.ent_coef * reduced(entropy, settings.policy_reduction)
        loss = {"actor": actor, "critic": critic, "both": actor + critic}[part]
        return loss, Terms(policy_loss, value_loss, reduced(entropy, "mean"))

    def gradient(self, theta: Array, rollout: Rollout, returns: Array, part: Part) -> Gradient:
        count = tf.reduce_sum(tf.cast(rollout.steps.played, tf.int32))

        def share(steps: Steps, returns: Array) -> Gradient:
            own = tf.identity(theta)  # or the gradient would run on into the rollout
            loss, terms = self.loss(own, steps, rollout.memory, returns, count, part)
            return Gradient(loss, gradient_of(loss, own), terms)

        if self.settings.recurrent or returns.shape[0] <= PIECE_STEPS:
            return share(rollout.steps, returns)
        # A long episode goes a piece at a time, so that few activations are held at once.
        return scan(
            lambda total, piece: (tree_map(tf.add, total, share(*piece)), None),
            Gradient(0.0, tf.zeros_like(theta), Terms(0.0, 0.0, 0.0)),
            tree_map(_in_pieces, (rollout.steps, returns)),
            count=(count // returns.shape[1] + PIECE_STEPS - 1) // PIECE_STEPS,
        )[0]

    def apply(
        self, theta: Array, slots: Slots, gradient: Gradient, rate: Array
    ) -> tuple[Array, Slots, Array]:
        applied = self.optimiser.apply(theta, slots, gradient.loss, gradient.vector, rate)
        return applied.theta, applied.slots, tally(applied.ok, *gradient.terms, applied.norm)

    def rate(self, steps: Array, played: Array) -> Array:
        if self.settings.lr_schedule == "constant":
            return self.settings.learning_rate
        last_step = steps + tf.math.count_nonzero(played) - 1
        horizon = max(self.context.schedule_steps or 0, self.settings.shortest_run)
        return self.settings.learning_rate * share_left(last_step, horizon)

    def initial_learner(self, rng: np.random.Generator) -> AdvantageLearner:
        theta = self.network.initial_theta(rng, self.start)
        slots = tuple(self.optimiser.initial(len(theta)) for _ in self.parts)
        return AdvantageLearner(theta, slots)

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        return TrainState(self.initial_learner(rng), self.collector.start())

    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        return self.collector.draw(rng, cycles)

    def policy(self) -> Policy:
        learner, playing = self.train_state
        return self.env.policy(self.network.actor, learner.theta, playing)


def _in_pieces(rows: Array) -> Array:
    """[T, ...] as [pieces, PIECE_STEPS, ...], padded with zeros."""
    padding = tf.zeros((-rows.shape[0] % PIECE_STEPS, *rows.shape[1:]), rows.dtype)
    return tf.reshape(tf.concat([rows, padding], 0), (-1, PIECE_STEPS, *rows.shape[1:]))
