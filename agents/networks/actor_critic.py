"""The policy and value network of PPO, A2C, A3C and REINFORCE."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from math import prod
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from rlrepro.agents.loop.settings import BYTES_PER_WEIGHT, AgentSettings
from rlrepro.agents.networks.distributions import Categorical, Gaussian
from rlrepro.agents.networks.extractors import Extractor, check_images, front_end
from rlrepro.agents.networks.initialisers import Init, InitSettings, initial_theta
from rlrepro.agents.networks.native import LayerTree, Rows
from rlrepro.agents.networks.warm_start import with_critic, with_policy
from rlrepro.core.algorithm import Start
from rlrepro.core.architecture import Activation, Architecture, Head, Layer
from rlrepro.core.forward import NumpyPass
from rlrepro.core.inputs import input_shape as shape_of_inputs
from rlrepro.core.tf_forward import Memory, Variables, blank_memory, merge_time
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo, Space
from rlrepro.schema import Settings, Width
from rlrepro.system.arrays import Array
from rlrepro.system.compiler import Compiler
from rlrepro.system.runtime import tf

Entry = Width | Literal["lstm"]
Tower = Annotated[tuple[Entry, ...], Field(max_length=32)]


class Towers(Settings):
    pi: Tower = ()
    vf: Tower = ()


class ActorCriticSettings(AgentSettings, InitSettings):
    policy: Literal[
        "MlpPolicy",
        "MlpLstmPolicy",
        "MlpLnLstmPolicy",
        "CnnPolicy",
        "CnnLstmPolicy",
        "CnnLnLstmPolicy",
    ] = "MlpPolicy"
    # Shared layers, then perhaps a table of separate ones. None is the policy's own default.
    net_arch: Annotated[tuple[Entry | Towers, ...], Field(max_length=32)] | None = None
    act_fun: Activation = "tanh"  # of the dense layers
    n_lstm: Width = 256  # cells in each "lstm"
    cnn_extractor: Extractor = "nature"  # the convolutions of a Cnn policy
    init: Init = "orthogonal"  # how kernels are drawn
    variance: Literal["free", "softplus"] = "free"  # of Box actions

    @model_validator(mode="after")
    def _check_net_arch(self) -> Self:
        if any(isinstance(entry, Towers) for entry in (self.net_arch or ())[:-1]):
            raise ValueError("net_arch has layers after its {pi, vf} table; put the table last")
        shared, towers = self.layout()
        if ("lstm" in (*shared, *towers.pi, *towers.vf)) != self.recurrent:
            remedy = (
                'add "lstm" to it' if self.recurrent else "choose a policy with Lstm in its name"
            )
            raise ValueError(f"net_arch does not fit the policy {self.policy}; {remedy}")
        return self

    @property
    def recurrent(self) -> bool:
        return "Lstm" in self.policy

    @property
    def convolutional(self) -> bool:
        return self.policy.startswith("Cnn")

    @property
    def batch_multiply_adds(self) -> int:
        (steps, size), (shared, towers) = self.rollout_shape, self.layout()
        if self.recurrent or isinstance(steps, str):
            return 0
        chains = (pairwise((*shared, *tower)) for tower in (towers.pi, towers.vf))
        return steps * size * sum(int(a) * int(b) for chain in chains for a, b in chain)

    def layout(self) -> tuple[list[int | str], Towers]:
        """The shared layers after any convolutions, and the separate ones."""
        if self.net_arch is not None:
            shared: list[int | str] = [e for e in self.net_arch if not isinstance(e, Towers)]
            return shared, next((e for e in self.net_arch if isinstance(e, Towers)), Towers())
        if self.recurrent:
            return ["lstm"] if self.has_front_end else [64, 64, "lstm"], Towers()
        return [], Towers() if self.has_front_end else Towers(pi=(64, 64), vf=(64, 64))

    def memory_bytes(
        self, env: EnvConfig, info: EnvInfo, workers: int, steps: int
    ) -> dict[str, int]:
        sizes = super().memory_bytes(env, info, workers, steps)
        shape, (length, n_envs) = (
            shape_of_inputs(info.observation, self.frame_stack),
            self.rollout_shape,
        )
        step_bytes = prod(shape) * (1 if info.kind == "atari" else 4)
        if not self.network:  # whose size only TensorFlow knows
            network = ActorCritic(self, shape, info.action)
            weights = network.actor.num_params + network.critic.num_params
            sizes["net_arch"] = BYTES_PER_WEIGHT * weights
            step_bytes += 4 * max(layer.units for layer in network.actor.layers)
        if isinstance(length, int):
            sizes["n_envs × n_steps" if n_envs > 1 else "n_steps"] = n_envs * length * step_bytes
        return sizes

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        super().check(env, info, steps)
        if self.convolutional:
            check_images(self.policy, self.cnn_extractor, env, info)


class Prediction(NamedTuple):
    outputs: Array  # [T * B, width]
    values: Array  # [T * B]
    memory: Memory


ActingPass = Callable[..., Prediction]  # of one step's inputs, `first` and memory


class ActorCritic:
    """θ holds `actor`, which is the shared layers and the policy's own, and then `critic`."""

    def __init__(
        self,
        settings: ActorCriticSettings,
        input_shape: tuple[int, ...],
        actions: Space,
        threads: int = 0,
    ) -> None:
        self.settings = settings
        # Then acting needs no values: one pass over a whole rollout finds them sooner.
        self.is_cheap = not (settings.recurrent or settings.has_front_end)
        self.distribution = (
            Gaussian(actions, softplus=settings.variance == "softplus")
            if actions.kind == "box"
            else Categorical(actions)
        )
        shared, towers = settings.layout()
        self._shared = front_end(settings, settings.cnn_extractor, input_shape)
        self._shared += self._tower("shared", shared)
        self._own = self._tower("pi", towers.pi, self.distribution.width)
        self.actor = Architecture(
            input_shape=input_shape, layers=(*self._shared, *self._own), head=self.distribution.head
        )
        self.critic = Architecture(
            input_shape=self.actor.shapes()[len(self._shared)],
            layers=tuple(self._tower("vf", towers.vf, 1)),
            head=Head(kind="identity"),
        )
        self.layers = LayerTree(
            (self.actor, self.critic), self._shared, (self._own, self.critic.layers), threads
        )

    def initial_theta(self, rng: np.random.Generator, start: Start | None = None) -> np.ndarray:
        init = self.settings.init
        # stable-baselines forgets to shrink a recurrent policy's last layer.
        small = 1.0 if self.settings.recurrent and init == "orthogonal" else 0.01
        scales = {"pi": small, "vf": 1.0}
        theta = initial_theta((self.actor, self.critic), self.settings, rng, scales)
        actor, critic = np.split(with_policy(theta, self.actor, start), [self.actor.num_params])
        return np.concatenate([actor, with_critic(critic, [self.critic], start)])

    def blank_memory(self, size: int) -> Memory:
        return blank_memory((*self.actor.layers, *self.critic.layers), size)

    def variables(self, theta: Array) -> Variables:
        return self.layers.variables(theta)

    def predict(
        self, variables: Variables, inputs: Array, first: Array, memory: Memory
    ) -> Prediction:
        """`inputs` is [T, B, ...] or `Rows`; `memory` is wiped wherever `first` [T, B] is true."""
        memory = dict(memory)
        batch = inputs if isinstance(inputs, Rows) else merge_time(inputs)
        outputs, values = self.layers(variables, batch, memory, first)
        return Prediction(outputs, values[:, 0], memory)

    def values(self, variables: Variables, inputs: Array, memory: Memory) -> Array:
        """Of `inputs` [B, ...], within their episodes."""
        return self._predict_step(variables, inputs, tf.zeros(inputs.shape[0], bool), memory).values

    def acting_pass(self, compiler: Compiler) -> Callable[[Array], tuple[ActingPass, Array]]:
        """From θ to the quickest pass for one step with it, and to its log deviation."""
        split = compiler.part(self.variables, resident=True)
        predict = compiler.part(self._predict_step)

        def in_tensorflow(theta: Array) -> tuple[ActingPass, Array]:
            variables = split(theta)  # once, since it copies every weight
            return partial(predict, variables), variables.get("head/logstd")

        def in_numpy(theta: Array) -> tuple[ActingPass, Array]:
            outputs = NumpyPass(self.actor, np.asarray(theta[: self.actor.num_params]))
            return lambda x, _, memory: Prediction(outputs(x), None, memory), outputs.logstd

        return in_numpy if self.is_cheap and not compiler.whole else in_tensorflow

    def neglogp_and_entropy(
        self, variables: Variables, outputs: Array, actions: Array
    ) -> tuple[Array, Array]:
        """`actions` is [T, B, ...]; the results are [T * B]."""
        logstd = variables.get("head/logstd")
        return self.distribution.neglogp_and_entropy(outputs, logstd, merge_time(actions))

    def _predict_step(
        self, variables: Variables, inputs: Array, first: Array, memory: Memory
    ) -> Prediction:
        return self.predict(variables, inputs[None], first[None], memory)

    def _tower(self, name: str, entries: Sequence[int | str], outputs: int = 0) -> list[Layer]:
        settings = self.settings
        lstm = {"units": settings.n_lstm, "norm": "layer" if "Ln" in settings.policy else "none"}
        layers = [
            Layer(kind="dense", name=f"{name}_fc{index}", units=entry, activation=settings.act_fun)
            if isinstance(entry, int)
            else Layer(kind="lstm", name=f"{name}_lstm{index}", **lstm)
            for index, entry in enumerate(entries)
        ]
        return [*layers, Layer(kind="dense", name=name, units=outputs)] if outputs else layers
