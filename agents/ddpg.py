"""Deep deterministic policy gradient (Lillicrap et al. 2016). The defaults are stable-baselines'.

The actor, its noise and the replay work on actions in [-1, 1], which are mapped linearly onto the
environment's bounds, whatever those are (Y3).
"""

from math import prod, sqrt
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.loop.off_policy import (
    Experience,
    Knowledge,
    OffPolicyAgent,
    OffPolicySettings,
    soft_update,
)
from rlrepro.agents.loop.settings import NonNegative, Positive, Rate
from rlrepro.agents.networks.initialisers import initial_theta
from rlrepro.agents.networks.layers import flat, forward, split_weights
from rlrepro.agents.parts.optimisers import Applied, Optimiser, Slots, gradient_of, tally
from rlrepro.agents.parts.replay_buffer import Buffer, Transitions
from rlrepro.core.actions import bounds
from rlrepro.core.algorithm import Context
from rlrepro.core.architecture import Architecture, Head, Layer
from rlrepro.core.policy_spec import Normaliser
from rlrepro.core.seeds import generator
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.schema import Count, Fraction
from rlrepro.system.arrays import Array, Tree
from rlrepro.system.runtime import tf


class DDPGSettings(OffPolicySettings):
    nb_rollout_steps: Count = 100
    nb_train_steps: Count = 50  # updates after each rollout
    batch_size: Count = 128
    actor_lr: Rate = 1e-4
    critic_lr: Rate = 1e-3
    critic_epsilon: Positive = 1e-8  # Adam's; the actor's is always 1e-8
    critic_l2_reg: NonNegative = 0.0  # on all the critic's weights and biases
    tau: Fraction = 0.001
    policy_delay: Count = 1  # the critic's steps for each of the actor's and the targets'
    actor_loss: Literal["mean", "sum"] = "mean"  # over the batch
    actor_follows_critic: bool = False  # or else both gradients are taken before either step

    first_layer_per_frame: bool = False
    actions_join_at: Literal["input", "second_layer"] = "second_layer"  # of the critic
    critic_action_scale: Literal["unit", "environment"] = "unit"
    output_init_range: Positive | None = 3e-3  # None starts the last layers like the others
    observation_range: tuple[float, float] | None = (-5.0, 5.0)

    noise_type: Literal["ornstein-uhlenbeck", "normal"] = "ornstein-uhlenbeck"
    noise_std: NonNegative = 0.1
    noise_theta: NonNegative = 0.15
    noise_dt: Positive = 0.01
    noise_resets: bool = True  # at each episode's start
    noise_fade_steps: Count | None = None  # new noise falls to 0 over this much of each episode
    noise_fade_episodes: Count | None = None  # all noise falls to 0 over this many
    noiseless_every: Count | None = None  # episodes, from the first
    random_warm_up: bool = False  # uniform actions until learning_starts

    @model_validator(mode="after")
    def _check_ddpg(self) -> Self:
        if not self.layers:
            raise ValueError("layers is empty; give the units of at least one hidden layer")
        if (span := self.observation_range) and not 0 < span[1] == -span[0]:
            raise ValueError(f"observation_range is {list(span)}; give [-x, x], or 'none'")
        if self.noise_theta * self.noise_dt > 1:
            raise ValueError(
                f"noise_theta × noise_dt is {self.noise_theta * self.noise_dt:g}, which pulls the "
                "noise past 0; keep it at 1 or less"
            )
        return self

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        if info.action.kind != "box":
            raise InputError(
                f"ddpg needs continuous actions, but {env.id} has discrete ones; "
                "use dqn, ppo or a2c, or an environment with Box actions"
            )
        if not np.isfinite(bounds(info.action)).all():
            raise InputError(
                f"ddpg needs bounded actions, but the Box of {env.id} is unbounded; "
                "give its action_space a finite low and high"
            )
        super().check(env, info, steps)

    def shortest_rollout(self) -> int:
        return self.nb_rollout_steps

    def clipping(self, info: EnvInfo) -> Normaliser | None:
        if self.observation_range is None or info.observation.kind != "box":
            return None
        zeros = np.zeros(info.observation.shape, np.float32)
        return Normaliser(zeros, np.ones_like(zeros), self.observation_range[1])


class Trained(NamedTuple):
    theta: Array
    slots: Slots
    target: Array


class Learner(NamedTuple):
    actor: Trained
    critic: Trained


class DDPG(OffPolicyAgent):
    settings_type = DDPGSettings
    statistics = ("critic_loss", "q", "critic_grad_norm")

    def __init__(self, settings: DDPGSettings, context: Context) -> None:
        super().__init__(settings, context, settings.nb_rollout_steps, settings.clipping)
        low, high = bounds(self.task.info.action)
        self._middle, self._half_range = low / 2 + high / 2, high / 2 - low / 2
        self.acting, self.critic = networks(settings, self.task.input_shape, len(low))
        self.replay = self.make_replay(low)
        self.actor_optimiser = Optimiser("adam", 1e-8, settings.max_grad_norm)
        self.critic_optimiser = Optimiser("adam", settings.critic_epsilon, settings.max_grad_norm)

    def initial_learner(self) -> Learner:
        rng, span = generator(self.context.seed, "weights"), self.settings.output_init_range

        def trained(optimiser: Optimiser, *parts: Architecture) -> Trained:
            theta = initial_theta(parts, self.settings, rng)
            if span is not None:
                kernel, bias = (prod(v.shape) for v in parts[-1].variables()[-2:])
                theta[-kernel - bias : -bias] = rng.uniform(-span, span, kernel)
            return Trained(theta, optimiser.initial(len(theta)), target=theta.copy())  # Y2

        return Learner(
            trained(self.actor_optimiser, self.acting), trained(self.critic_optimiser, *self.critic)
        )

    def initial_knowledge(self) -> Knowledge:
        learner, experience = super().initial_knowledge()
        return Knowledge(learner, experience._replace(noise=np.zeros_like(self._middle)[None]))

    def acting_theta(self, learner: Learner) -> Array:
        return learner.actor.theta

    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        settings, steps = self.settings, (cycles, self.length)
        shape = (*steps, 1, len(self._middle))
        normal = rng.standard_normal(shape, np.float32)
        uniform = 2 * rng.random(shape, np.float32) - 1 if settings.random_warm_up else None
        playing = (normal, uniform), self.task.envs.draw(rng, steps)
        return playing, rng.random((cycles, settings.nb_train_steps, settings.batch_size))

    def explore(
        self, outputs: Array, learner: Learner, experience: Experience, draw: Tree
    ) -> tuple[Array, Array]:
        xp, settings, (normal, uniform) = self.task.xp, self.settings, draw
        noise = self.next_noise(experience.noise, experience.situation.books.length[0], normal)
        added = noise
        if settings.noise_fade_episodes:
            added = added * self._fading(experience.episodes, settings.noise_fade_episodes)  # Y1
        if settings.noiseless_every:
            added = added * xp.cast(experience.episodes % settings.noiseless_every > 0, np.float32)
        action = xp.minimum(xp.maximum(outputs + added, -1.0), 1.0)
        if settings.random_warm_up:
            action = xp.where(experience.buffer.added < settings.learning_starts, uniform, action)
        return action, noise

    def next_noise(self, noise: Array, step: Array, normal: Array) -> Array:
        """`step` counts within the episode."""
        settings = self.settings
        if settings.noise_fade_steps:
            normal = normal * self._fading(step, settings.noise_fade_steps)
        if settings.noise_type == "normal":
            return settings.noise_std * normal
        if settings.noise_resets:
            noise = noise * self.task.xp.cast(step > 0, np.float32)
        pull, dt = settings.noise_theta * settings.noise_dt, settings.noise_dt
        return noise - pull * noise + settings.noise_std * sqrt(dt) * normal

    def for_environment(self, action: Array) -> Array:
        return action * self._half_range + self._middle

    def learn(
        self, learner: Learner, buffer: Buffer, slots: Array
    ) -> tuple[Learner, Buffer, Array]:
        batches = self.replay.take(self.task.xp, buffer, slots)
        learner, tallies = self.updates(learner, buffer, batches)
        return learner, buffer, tallies

    def update(self, learner: Learner, batch: Transitions) -> tuple[Learner, Array]:
        """Algorithm 1, from the sampled batch on."""
        settings, (actor, critic) = self.settings, learner
        loss, q = self.critic_loss(critic.theta, batch, self.targets(learner, batch))
        stepped = self.critic_optimiser.apply(
            critic.theta, critic.slots, loss, gradient_of(loss, critic.theta), settings.critic_lr
        )

        def with_actor_step() -> tuple[Learner, Array]:
            judge = stepped.theta if settings.actor_follows_critic else critic.theta
            loss = self.actor_loss(actor.theta, judge, batch.inputs)
            gradient = gradient_of(loss, actor.theta)
            loss = tf.where(stepped.ok, loss, np.nan)  # a batch unfit for one is unfit for both
            moved = self.actor_optimiser.apply(*actor[:2], loss, gradient, settings.actor_lr)
            return Learner(self._followed(actor, moved), self._followed(critic, stepped)), moved.ok

        def without() -> tuple[Learner, Array]:
            return Learner(actor, Trained(*stepped[:2], critic.target)), stepped.ok

        if settings.policy_delay == 1:
            learner, ok = with_actor_step()
        else:
            due = tf.equal(stepped.slots.updates % settings.policy_delay, 0)
            learner, ok = tf.cond(due, with_actor_step, without)
        return learner, tally(ok, loss, tf.reduce_mean(q), stepped.norm)

    def targets(self, learner: Learner, batch: Transitions) -> Array:
        actions = self.outputs(learner.actor.target, batch.reached)
        following = self.q(learner.critic.target, batch.reached, actions)
        return batch.rewards + tf.where(batch.terminal, 0.0, self.settings.gamma * following)

    def critic_loss(self, theta: Array, batch: Transitions, targets: Array) -> tuple[Array, Array]:
        q = self.q(theta, batch.inputs, batch.actions)
        loss = tf.reduce_mean(tf.square(targets - q))
        if self.settings.critic_l2_reg:
            loss += self.settings.critic_l2_reg * tf.nn.l2_loss(theta)
        return loss, q

    def actor_loss(self, theta: Array, critic_theta: Array, inputs: Array) -> Array:
        """Its gradient is equation 6."""
        reduce = tf.reduce_sum if self.settings.actor_loss == "sum" else tf.reduce_mean
        return -reduce(self.q(critic_theta, inputs, self.outputs(theta, inputs)))

    def q(self, theta: Array, inputs: Array, actions: Array) -> Array:
        weights = split_weights(theta, *self.critic)
        *trunk, rest = self.critic
        features = flat(forward(trunk[0].layers, weights, inputs) if trunk else inputs)
        if self.settings.critic_action_scale == "environment":
            actions = self.for_environment(actions)
        return forward(rest.layers, weights, tf.concat([features, actions], 1))[:, 0]

    def _followed(self, before: Trained, step: Applied) -> Trained:
        target = soft_update(before.target, step.theta, self.settings.tau)
        return Trained(step.theta, step.slots, tf.where(step.ok, target, before.target))

    def _fading(self, count: Array, span: int) -> Array:
        xp = self.task.xp
        return xp.maximum(1 - xp.cast(count, np.float32) / span, 0.0)


def networks(
    settings: DDPGSettings, input_shape: tuple[int, ...], actions: int
) -> tuple[Architecture, tuple[Architecture, ...]]:
    """The actor, and the critic's parts: any layer before the actions join, and the rest."""
    first, *others = settings.hidden_layers()
    per_frame = settings.first_layer_per_frame and settings.frame_stack > 1
    framewise = first.model_copy(update={"per_frame": per_frame})
    pi = Layer(kind="dense", name="pi", units=actions, activation="tanh")
    actor = Architecture(
        input_shape=input_shape, layers=(framewise, *others, pi), head=Head(kind="squashed")
    )

    def part(shape: tuple[int, ...], *layers: Layer) -> Architecture:
        return Architecture(input_shape=shape, layers=layers, head=Head(kind="identity"))

    q = Layer(kind="dense", name="q")
    if settings.actions_join_at == "input":
        return actor, (part((prod(input_shape) + actions,), first, *others, q),)
    trunk = part(input_shape, framewise)
    return actor, (trunk, part((prod(trunk.shapes()[-1]) + actions,), *others, q))
