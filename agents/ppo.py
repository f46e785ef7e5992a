"""Proximal policy optimisation: Schulman et al. 2017, https://arxiv.org/abs/1707.06347.

It computes what stable-baselines' PPO2 does, and has its defaults.
"""

from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.loop.agent import GradientAgent
from rlrepro.agents.loop.metrics import CycleLog
from rlrepro.agents.loop.native_rollouts import make_collector
from rlrepro.agents.loop.rollouts import Rollout
from rlrepro.agents.loop.settings import (
    NonNegative,
    NormalisationSettings,
    Positive,
    Rate,
    Schedule,
)
from rlrepro.agents.loop.state import Clock, TrainState
from rlrepro.agents.networks.actor_critic import ActorCritic, ActorCriticSettings
from rlrepro.agents.networks.native import Rows
from rlrepro.agents.parts.optimisers import Learner, Optimiser, share_left, tally
from rlrepro.agents.parts.returns import generalised_advantages
from rlrepro.core.algorithm import Context
from rlrepro.core.policy import Policy
from rlrepro.core.tf_forward import Memory, merge_time
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.schema import Batch, Copies, Fraction, Repeats
from rlrepro.system.arrays import GRAPH, Array, Tree, tree_map
from rlrepro.system.runtime import tf


class PPOSettings(ActorCriticSettings, NormalisationSettings):
    n_envs: Copies = 1  # N, the environments that play side by side
    n_steps: Batch = 128  # T, the steps that each plays for a rollout
    nminibatches: Repeats = 4  # the parts that a rollout is shuffled into
    noptepochs: Repeats = 4  # K, the passes over a rollout
    lam: Fraction = 0.95  # λ of the advantage estimate
    learning_rate: Rate = 2.5e-4  # Adam's
    lr_schedule: Schedule = "constant"
    cliprange: NonNegative = 0.2  # ε, how far the probability ratio may move from 1
    cliprange_vf: float | None = None  # None follows cliprange; below 0, values are not clipped
    cliprange_schedule: Schedule = "constant"
    ent_coef: float = 0.01  # c₂, the weight of the entropy bonus
    vf_coef: NonNegative = 0.5  # c₁, the weight of half the squared value error
    max_grad_norm: Positive | None = 0.5  # of all gradients together
    epsilon: Positive = 1e-5  # Adam's
    standardise_advantages: Literal["minibatch", "rollout"] = "minibatch"  # within each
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
    def rollout_shape(self) -> tuple[int, int]:
        return self.n_steps, self.n_envs

    @property
    def batch_multiply_adds(self) -> int:
        return super().batch_multiply_adds // self.nminibatches

    @property
    def shuffled_rows(self) -> int:
        """A recurrent policy shuffles whole environments, and any other single steps."""
        return self.n_envs if self.recurrent else self.n_envs * self.n_steps

    def memory_bytes(
        self, env: EnvConfig, info: EnvInfo, workers: int, steps: int
    ) -> dict[str, int]:
        orders = {"noptepochs": 4 * self.noptepochs * self.shuffled_rows}
        return super().memory_bytes(env, info, workers, steps) | orders


class Samples(NamedTuple):
    """Arrays of [T, B, ...]. Without recurrence T is 1, and B counts steps."""

    inputs: Array
    first: Array
    actions: Array
    old_neglogp: Array
    old_values: Array
    returns: Array
    advantages: Array = None  # if they are standardised over the whole rollout


class PPO(GradientAgent):
    settings: PPOSettings
    settings_type = PPOSettings
    statistics = ("policy_loss", "value_loss", "entropy", "approxkl", "clipfrac", "grad_norm")
    iteration_steps: ClassVar = {"in_graph": 4096, "gymnasium": 2048, "atari": 1024}

    def __init__(self, settings: PPOSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.network = ActorCritic(
            settings, self.env.input_shape, self.env.info.action, self.compiler.threads
        )
        self.collector = make_collector(self.env, self.network, self.compiler)
        self.optimiser = Optimiser(
            "adam",
            settings.epsilon,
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
        settings = self.settings
        rows = np.arange(settings.shuffled_rows, dtype=np.int32)
        orders = np.tile(rows, (cycles, settings.noptepochs, 1))
        if settings.nminibatches > 1:
            rng.permuted(orders, axis=2, out=orders)
        minibatches = orders.reshape(cycles, settings.noptepochs * settings.nminibatches, -1)
        return self.collector.draw(rng, cycles), minibatches

    def cycle(self, state: TrainState, clock: Clock, draws: Tree) -> tuple[TrainState, CycleLog]:
        """Algorithm 1: run the policy for T steps, then optimise the surrogate for K epochs."""
        learner, playing = state
        playing, rollout, episodes = self.collector.collect(learner.theta, playing, draws[0])
        learner, tallies = self._learn(learner, rollout, draws[1], clock.steps)
        return TrainState(learner, playing), CycleLog(episodes, tallies)

    def targets(self, theta: Array, rollout: Rollout) -> Samples:
        """Equations 11 and 12, and what the policy was when it played."""
        settings, steps, variables = self.settings, rollout.steps, self.network.variables(theta)
        if steps.outputs is None:
            outputs, values, _ = self.network.predict(variables, steps.inputs, steps.first, {})
        else:
            outputs, values = merge_time(steps.outputs), steps.values
        neglogp, _ = self.network.neglogp_and_entropy(variables, outputs, steps.actions)
        neglogp, values = (tf.reshape(x, steps.rewards.shape) for x in (neglogp, values))
        rewards, last_values = self.collector.bootstrap(variables, rollout)
        advantages = generalised_advantages(
            rewards, values, steps.ended, last_values, settings.gamma, settings.lam
        )
        batch = Samples(
            steps.inputs, steps.first, steps.actions, neglogp, values, advantages + values
        )
        if settings.standardise_advantages == "rollout":
            batch = batch._replace(advantages=self.standardised(advantages))
        return batch if settings.recurrent else tree_map(lambda x: merge_time(x)[None], batch)

    def standardised(self, advantages: Array) -> Array:
        advantages -= tf.reduce_mean(advantages)
        variance, count = tf.reduce_mean(advantages * advantages), advantages.shape.num_elements()
        if self.settings.unbiased_advantage_std and count > 1:
            variance *= count / (count - 1)
        return advantages / (tf.sqrt(variance) + 1e-8)

    def loss(
        self, theta: Array, batch: Samples, memory: Memory, clip: Array, value_clip: Array
    ) -> tuple[Array, tuple[Array, ...]]:
        """Equation 9."""
        variables = self.network.variables(theta)
        outputs, values, _ = self.network.predict(variables, batch.inputs, batch.first, memory)
        neglogp, entropy = self.network.neglogp_and_entropy(variables, outputs, batch.actions)
        old_neglogp, old_values, returns = map(merge_time, batch[3:6])

        if batch.advantages is None:
            advantages = self.standardised(returns - old_values)
        else:
            advantages = merge_time(batch.advantages)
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

    def learn(
        self, learner: Learner, rollout: Rollout, minibatches: Array, steps: Array
    ) -> tuple[Learner, Array]:
        """An update for each row of `minibatches`."""
        batch = self.targets(learner.theta, rollout)
        rate, clip, value_clip = self.scheduled(steps)

        def update(learner: Learner, rows: Array) -> tuple[Learner, Array]:
            part, memory = batch, rollout.memory
            if self.settings.nminibatches > 1:
                part = tree_map(lambda x: tf.gather(x, rows, axis=1), batch)
                memory = tree_map(lambda x: tf.gather(x, rows), memory)
                if self.network.layers.is_native:
                    part = part._replace(inputs=Rows(merge_time(batch.inputs), rows))
            # A copy keeps the gradient out of the rollout that these weights played.
            learner = learner._replace(theta=tf.identity(learner.theta))
            loss, statistics = self.loss(learner.theta, part, memory, clip, value_clip)
            learner, ok, norm = self.optimiser.minimise(learner, loss, rate)
            return learner, tally(ok, *statistics, norm)

        return GRAPH.scan(update, learner, minibatches)

    def scheduled(self, steps: Array) -> tuple[Array, Array, Array]:
        """The learning rate and both clip ranges, for the rollout that began after `steps`."""
        settings, rollout = self.settings, self.settings.shortest_run
        rate, clip = settings.learning_rate, settings.cliprange
        if "linear" in (settings.lr_schedule, settings.cliprange_schedule):
            whole_rollouts = max((self.context.schedule_steps or 0) // rollout, 1)
            left = share_left(steps, whole_rollouts * rollout)
            rate *= left if settings.lr_schedule == "linear" else 1
            clip *= left if settings.cliprange_schedule == "linear" else 1
        if settings.cliprange_vf is None:
            return rate, clip, clip
        return rate, clip, settings.cliprange_vf if settings.cliprange_vf >= 0 else None
