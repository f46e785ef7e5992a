"""Proximal policy optimisation: Schulman et al. 2017, https://arxiv.org/abs/1707.06347.

It computes what stable-baselines' PPO2 does, and has its defaults.
"""

from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.agent import GradientAgent, IterationSteps
from rlrepro.agents.collect.metrics import CycleLog
from rlrepro.agents.collect.rollouts import Rollout
from rlrepro.agents.collect.select import rollout_collector
from rlrepro.agents.networks.actor_critic import ActorCritic, ActorCriticSettings
from rlrepro.agents.parts.optimisers import Slots, share_left, tally
from rlrepro.agents.parts.returns import generalised_advantages
from rlrepro.agents.parts.state import Clock, TrainState
from rlrepro.agents.settings import NormalisationSettings, Rate, Schedule
from rlrepro.core.algorithm import Context
from rlrepro.core.network.tf_forward import Memory, merge_time
from rlrepro.core.policy import Policy
from rlrepro.schema import Batch, Copies, Fraction, NonNegative, Positive, Repeats
from rlrepro.system.arrays import Array, Tree, scan, tree_map
from rlrepro.system.runtime import tf

_KL_COEF_RANGE = 2.0**-60, 2.0**60  # from 0 or from infinity, β could never come back


class PPOSettings(ActorCriticSettings, NormalisationSettings):
    n_envs: Copies = 1
    """N, the environments that play side by side."""
    n_steps: Batch = 128
    """T, the steps that each plays for a rollout."""
    nminibatches: Repeats = 4
    """The parts that a rollout is shuffled into. It must divide N × T, or for a recurrent policy
    N."""
    noptepochs: Repeats = 4
    """K, the passes over each rollout."""
    lam: Fraction = 0.95
    """λ of the advantage estimate."""
    learning_rate: Rate = 2.5e-4
    """Adam's rate."""
    lr_schedule: Schedule = "constant"
    """With `linear`, the rate falls to 0 at the end of the budget."""
    objective: Literal["clip", "none", "fixed_kl", "adaptive_kl"] = "clip"
    """What keeps the policy near the one that played, as in the paper's Table 1: a clip of the
    probability ratio, nothing, or a penalty of β × KL(old ‖ new). Values have their own clip."""
    kl_coef: Positive = 1.0
    """β of `fixed_kl`, and the first β of `adaptive_kl`."""
    kl_target: Positive = 0.01
    """With `adaptive_kl`, β is doubled after a rollout's epochs if the mean KL is above 1.5 times
    this, and halved if it is below this ÷ 1.5."""
    cliprange: NonNegative = 0.2
    """ε, how far the probability ratio may move from 1."""
    cliprange_vf: float | None = None
    """How far a value may move from the one that played. None follows `cliprange`; below 0, values
    are not clipped."""
    cliprange_schedule: Schedule = "constant"
    """With `linear`, `cliprange` falls to 0 at the end of the budget."""
    ent_coef: float = 0.01
    """c₂, the weight of the entropy bonus."""
    vf_coef: NonNegative = 0.5
    """c₁, the weight of half the mean squared error of the values."""
    max_grad_norm: Positive | None = 0.5
    """All gradients together are clipped to this norm."""
    epsilon: Positive = 1e-5
    """Adam's ε, placed as in TensorFlow 1."""
    standardise_advantages: Literal["minibatch", "rollout"] = "minibatch"
    """Advantages are standardised within each minibatch, or once over the rollout."""
    unbiased_advantage_std: bool = False
    """Their variance divides by n − 1, as in PyTorch."""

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
    def update_shape(self) -> tuple[int, int]:
        return self.noptepochs, self.nminibatches

    @property
    def has_penalty(self) -> bool:
        return self.objective in ("fixed_kl", "adaptive_kl")

    @property
    def shuffled_rows(self) -> int:
        """A recurrent policy shuffles whole environments, and any other single steps."""
        return self.n_envs if self.recurrent else self.n_envs * self.n_steps


class PPOLearner(NamedTuple):
    theta: Array
    slots: Slots
    kl_coef: Array = None  # β, where it adapts


class Samples(NamedTuple):
    """Arrays of [T, B, ...]. Without recurrence T is 1, and B counts steps."""

    inputs: Array
    first: Array
    actions: Array
    old_neglogp: Array
    old_values: Array
    returns: Array
    advantages: Array = None  # if they are standardised over the whole rollout
    old_policy: Array = None  # the parameters of its distribution, for a KL penalty


class Coefficients(NamedTuple):
    """Those that change from one rollout to the next."""

    learning_rate: Array
    clip: Array
    value_clip: Array  # None where values are not clipped
    kl_coef: Array = None


class Terms(NamedTuple):
    """Of the loss, before their weights, and two measures of how far the policy has moved."""

    policy_loss: Array
    value_loss: Array
    entropy: Array
    approxkl: Array
    clipfrac: Array
    kl: Array = None  # where it is a penalty


class PPO(GradientAgent):
    settings: PPOSettings
    settings_type = PPOSettings
    statistics: tuple[str, ...] = (*Terms._fields[:-1], "grad_norm")
    iteration_steps = IterationSteps(classic_control=4096, atari=1024, other=2048)

    def __init__(self, settings: PPOSettings, context: Context) -> None:
        if settings.has_penalty:
            self.statistics = (*self.statistics, "kl", "kl_coef")
        super().__init__(settings, context)
        self.network = ActorCritic(settings, self.env, self.compiler)
        self.collector = rollout_collector(self.env, self.network, self.compiler)
        self.optimiser = self.compiler.optimiser("adam", settings.epsilon, settings.max_grad_norm)
        self._learn = self.compiler.learning_part(self.learn)

    def cycle(self, state: TrainState, clock: Clock, draws: Tree) -> tuple[TrainState, CycleLog]:
        """Algorithm 1: run the policy for T steps, and learn from them."""
        (learner, playing), (noise, minibatches) = state, draws
        playing, rollout, episodes = self.collector.collect(learner.theta, playing, noise)
        learner, tallies = self._learn(learner, rollout, minibatches, clock.steps)
        return TrainState(learner, playing), CycleLog(episodes, tallies)

    def learn(
        self, learner: PPOLearner, rollout: Rollout, minibatches: Array, steps: Array
    ) -> tuple[PPOLearner, Array]:
        """Estimate the advantages, then optimise the surrogate on each row of `minibatches`."""
        batch, now = self.targets(learner.theta, rollout), self.scheduled(steps)
        if learner.kl_coef is not None:
            now = now._replace(kl_coef=learner.kl_coef)

        def on_minibatch(learner: PPOLearner, rows: Array) -> tuple[PPOLearner, Array]:
            return self.update(learner, *self.minibatch(batch, rollout.memory, rows), now)

        learner, tallies = scan(on_minibatch, learner, minibatches)
        if learner.kl_coef is not None:
            _, terms = self.loss(learner.theta, batch, rollout.memory, now)
            learner = learner._replace(kl_coef=self.adapted(learner.kl_coef, terms.kl))
        return learner, tallies

    def targets(self, theta: Array, rollout: Rollout) -> Samples:
        """Equations 11 and 12, and what the policy was when it played."""
        settings, steps, variables = self.settings, rollout.steps, self.network.variables(theta)
        outputs, values = self.collector.as_played(variables, rollout)
        neglogp, _ = self.network.neglogp_and_entropy(variables, outputs, steps.actions)
        neglogp = tf.reshape(neglogp, values.shape)
        rewards, last_values = self.collector.bootstrap(variables, rollout)
        advantages = generalised_advantages(
            rewards, values, steps.ended, last_values, settings.gamma, settings.lam
        )
        batch = Samples(
            steps.inputs, steps.first, steps.actions, neglogp, values, advantages + values
        )
        if settings.standardise_advantages == "rollout":
            batch = batch._replace(advantages=self.standardised(advantages))
        if settings.has_penalty:
            old_policy = self.network.parameters(variables, outputs)
            batch = batch._replace(old_policy=tf.reshape(old_policy, (*values.shape, -1)))
        return batch if settings.recurrent else tree_map(lambda x: merge_time(x)[None], batch)

    def surrogate(self, ratio: Array, advantages: Array, clip: Array) -> Array:
        """What each step adds to the objective: equation 7, or without the clip, equation 6."""
        if self.settings.objective != "clip":
            return ratio * advantages
        clipped = tf.clip_by_value(ratio, 1 - clip, 1 + clip)
        return tf.minimum(ratio * advantages, clipped * advantages)

    def value_errors(self, values: Array, old_values: Array, returns: Array, clip: Array) -> Array:
        """Squared. The clip is not in the paper, but is in its authors' code."""
        errors = tf.square(values - returns)
        if clip is None:
            return errors
        clipped = old_values + tf.clip_by_value(values - old_values, -clip, clip)
        return tf.maximum(errors, tf.square(clipped - returns))

    def loss(
        self, theta: Array, batch: Samples, memory: Memory, now: Coefficients
    ) -> tuple[Array, Terms]:
        """Equation 9, negated."""
        variables = self.network.variables(theta)
        outputs, values, _ = self.network.predict(variables, batch.inputs, batch.first, memory)
        neglogp, entropy = self.network.neglogp_and_entropy(variables, outputs, batch.actions)
        old_neglogp, old_values, returns = map(merge_time, batch[3:6])
        if batch.advantages is None:
            advantages = self.standardised(returns - old_values)
        else:
            advantages = merge_time(batch.advantages)

        ratio = tf.exp(old_neglogp - neglogp)
        policy_loss = tf.reduce_mean(-self.surrogate(ratio, advantages, now.clip))
        errors = self.value_errors(values, old_values, returns, now.value_clip)
        value_loss, entropy = 0.5 * tf.reduce_mean(errors), tf.reduce_mean(entropy)
        loss = policy_loss + self.settings.vf_coef * value_loss
        if self.settings.ent_coef:
            loss -= self.settings.ent_coef * entropy
        kl = None
        if self.settings.has_penalty:  # equation 8
            policies = merge_time(batch.old_policy), self.network.parameters(variables, outputs)
            kl = tf.reduce_mean(self.network.distribution.kl(*policies))
            loss += now.kl_coef * kl

        approxkl = 0.5 * tf.reduce_mean(tf.square(neglogp - old_neglogp))
        clipfrac = tf.reduce_mean(tf.cast(tf.abs(ratio - 1) > now.clip, tf.float32))
        return loss, Terms(policy_loss, value_loss, entropy, approxkl, clipfrac, kl)

    def update(
        self, learner: PPOLearner, batch: Samples, memory: Memory, now: Coefficients
    ) -> tuple[PPOLearner, Array]:
        """One step of Adam."""
        # A copy keeps the gradient out of the targets that these weights made.
        learner = learner._replace(theta=tf.identity(learner.theta))
        loss, terms = self.loss(learner.theta, batch, memory, now)
        learner, ok, norm = self.optimiser.minimise(learner, loss, now.learning_rate)
        penalty = () if terms.kl is None else (terms.kl, now.kl_coef)
        return learner, tally(ok, *terms[:-1], norm, *penalty)

    def adapted(self, kl_coef: Array, kl: Array) -> Array:
        """Section 4: the next β, from the mean KL over the rollout."""
        target = self.settings.kl_target
        factor = tf.where(kl < target / 1.5, 0.5, tf.where(kl > target * 1.5, 2.0, 1.0))
        return tf.clip_by_value(factor * kl_coef, *_KL_COEF_RANGE)

    def standardised(self, advantages: Array) -> Array:
        advantages -= tf.reduce_mean(advantages)
        variance, count = tf.reduce_mean(advantages * advantages), advantages.shape.num_elements()
        if self.settings.unbiased_advantage_std and count > 1:
            variance *= count / (count - 1)
        return advantages / (tf.sqrt(variance) + 1e-8)

    def minibatch(self, batch: Samples, memory: Memory, rows: Array) -> tuple[Samples, Memory]:
        if self.settings.nminibatches == 1:
            return batch, memory
        part = tree_map(lambda x: tf.gather(x, rows, axis=1), batch._replace(inputs=None))
        inputs = self.network.minibatch(batch.inputs, rows)
        return part._replace(inputs=inputs), tree_map(lambda x: tf.gather(x, rows), memory)

    def scheduled(self, steps: Array) -> Coefficients:
        """For the rollout that began after `steps`."""
        settings, rollout = self.settings, self.settings.shortest_run
        rate, clip = settings.learning_rate, settings.cliprange
        if "linear" in (settings.lr_schedule, settings.cliprange_schedule):
            whole_rollouts = max((self.context.schedule_steps or 0) // rollout, 1)
            left = share_left(steps, whole_rollouts * rollout)
            rate *= left if settings.lr_schedule == "linear" else 1
            clip *= left if settings.cliprange_schedule == "linear" else 1
        value_clip: Array = clip
        if settings.cliprange_vf is not None:
            value_clip = settings.cliprange_vf if settings.cliprange_vf >= 0 else None
        return Coefficients(rate, clip, value_clip, settings.kl_coef)

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        theta = self.network.initial_theta(rng, self.start)
        adapts = self.settings.objective == "adaptive_kl"
        kl_coef = np.array(self.settings.kl_coef, np.float32) if adapts else None
        learner = PPOLearner(theta, self.optimiser.initial(len(theta)), kl_coef)
        return TrainState(learner, self.collector.start())

    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        settings = self.settings
        rows = np.arange(settings.shuffled_rows, dtype=np.int32)
        orders = np.tile(rows, (cycles, settings.noptepochs, 1))
        if settings.nminibatches > 1:
            rng.permuted(orders, axis=2, out=orders)
        minibatches = orders.reshape(cycles, settings.noptepochs * settings.nminibatches, -1)
        return self.collector.draw(rng, cycles), minibatches

    def policy(self) -> Policy:
        learner, playing = self.train_state
        return self.env.policy(self.network.actor, learner.theta, playing)
