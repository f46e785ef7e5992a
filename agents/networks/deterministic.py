"""DDPG's two networks: a deterministic actor μ(s), and a critic Q(s, a).

Their actions lie in [-1, 1], which is mapped linearly onto the bounds, whatever those are.
"""

from math import prod
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.backend import Backend
from rlrepro.agents.networks.extractors import front_end
from rlrepro.agents.networks.feed_forward import FeedForward
from rlrepro.agents.networks.initialisers import initial_theta, with_critic, with_policy
from rlrepro.agents.networks.native import LayerTree
from rlrepro.agents.settings import NormalisationSettings, OffPolicySettings, Task
from rlrepro.core.algorithm import Start
from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.core.network.policy_spec import Normaliser
from rlrepro.core.network.tf_forward import flat
from rlrepro.errors import InputError
from rlrepro.gym_tf.registry import is_papers_task
from rlrepro.gym_tf.spaces import bounds
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.schema import Positive
from rlrepro.system.arrays import Array
from rlrepro.system.runtime import tf

_SOURCES_RANGE = (-5.0, 5.0)
_NO_CLIP = 1e38  # finite, as a snapshot's JSON needs


class DeterministicSettings(OffPolicySettings):
    first_layer_per_frame: bool = False
    """With `frame_stack`, the first layer sees each frame apart."""
    actions_join_at: Literal["input", "second_layer"] = "second_layer"
    """Where the critic takes in the actions."""
    critic_action_scale: Literal["unit", "environment"] = "unit"
    """The critic sees actions in [−1, 1], or in the environment's units."""
    output_init_range: Positive | None = 3e-3
    """The last kernels start uniform within ± this. None follows `init`."""
    observation_range: tuple[float, float] | Literal["auto"] | None = "auto"
    """What the networks see is clipped to it, in snapshots too. `auto` is stable-baselines' [−5, 5]
    on the papers' tasks and under `norm_obs`, and otherwise no clip."""
    norm_obs: bool = False
    """Standardise observations by their running mean and variance, before any clip. The replay
    keeps them raw, and each batch is standardised as it is drawn."""

    @model_validator(mode="after")
    def _check_networks(self) -> Self:
        if not self.layers:
            raise ValueError("layers is empty; give the units of at least one hidden layer")
        if isinstance(span := self.observation_range, tuple) and not 0 < span[1] == -span[0]:
            raise ValueError(f"observation_range is {list(span)}; give [-x, x], 'auto' or 'none'")
        return self

    @property
    def normalisation(self) -> NormalisationSettings:
        return NormalisationSettings(norm_obs=self.norm_obs, clip_obs=self._clip or _NO_CLIP)

    @property
    def _clip(self) -> float | None:
        span = _SOURCES_RANGE if self.observation_range == "auto" else self.observation_range
        return span[1] if span else None

    def for_env(self, env: EnvConfig) -> Self:
        if self.observation_range != "auto":
            return self
        span = _SOURCES_RANGE if self.norm_obs or is_papers_task(env) else None
        return self.model_copy(update={"observation_range": span})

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

    def fixed_normaliser(self, env: EnvConfig, info: EnvInfo) -> Normaliser | None:
        if not self._clip or info.observation.kind != "box":
            return None
        if not self.for_env(env).observation_range:
            return None
        zeros = np.zeros(info.observation.shape, np.float32)
        return Normaliser(zeros, np.ones_like(zeros), self._clip)

    def first_layer(self) -> Layer:
        per_frame = self.first_layer_per_frame and self.frame_stack > 1 and not self.network
        return self.hidden_layers()[0].model_copy(update={"per_frame": per_frame})

    def initial_theta(self, rng: np.random.Generator, *parts: Architecture) -> np.ndarray:
        theta = initial_theta(parts, self, rng)
        if span := self.output_init_range:
            kernel, bias = (prod(v.shape) for v in parts[-1].variables()[-2:])
            theta[-kernel - bias : -bias] = rng.uniform(-span, span, kernel)
        return theta


class Actor(FeedForward):
    def __init__(self, settings: DeterministicSettings, env: Task, compiler: Backend) -> None:
        self.settings = settings
        pi = Layer(kind="dense", name="pi", units=prod(env.info.action.shape), activation="tanh")
        front = front_end(settings, None, env.input_shape)
        layers = *front, settings.first_layer(), *settings.hidden_layers()[1:], pi
        head = Head(kind="squashed")
        architecture = Architecture(input_shape=env.input_shape, layers=layers, head=head)
        super().__init__(architecture, compiler)

    def initial_theta(self, rng: np.random.Generator, start: Start | None = None) -> np.ndarray:
        theta = self.settings.initial_theta(rng, self.architecture)
        return with_policy(theta, self.architecture, start)


class Critic:
    """θ holds `parts`: any layer before the actions join, and then the rest."""

    def __init__(self, settings: DeterministicSettings, env: Task, compiler: Backend) -> None:
        self.settings, self._bounds = settings, bounds(env.info.action)
        shape, layers = env.input_shape, [*settings.hidden_layers(), Layer(kind="dense", name="q")]
        trunk = front_end(settings, None, shape)
        if settings.actions_join_at == "second_layer":
            trunk, layers = [*trunk, settings.first_layer()], layers[1:]
        self.parts = [_part(shape, trunk)] if trunk else []
        shape = self.parts[0].shapes()[-1] if trunk else shape
        self.parts.append(_part((prod(shape) + prod(env.info.action.shape),), layers))
        self._layers = [
            LayerTree(self.parts, part.layers, threads=compiler.threads) for part in self.parts
        ]

    def initial_theta(self, rng: np.random.Generator, start: Start | None = None) -> np.ndarray:
        return with_critic(self.settings.initial_theta(rng, *self.parts), self.parts, start)

    def __call__(self, theta: Array, inputs: Array, actions: Array) -> Array:
        """TensorFlow code, which gives a value for each row."""
        *trunk, rest = self._layers
        variables = rest.variables(theta)
        features = flat(trunk[0](variables, inputs)[0] if trunk else inputs)
        if self.settings.critic_action_scale == "environment":
            low, high = self._bounds
            actions = actions * (high / 2 - low / 2) + (low / 2 + high / 2)
        return rest(variables, tf.concat([features, actions], 1))[0][:, 0]


def _part(shape: tuple[int, ...], layers: list[Layer]) -> Architecture:
    return Architecture(input_shape=shape, layers=tuple(layers), head=Head(kind="identity"))
