"""The policy and value network of PPO, A2C, A3C and REINFORCE."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from math import prod
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from rlrepro.agents.backend import Backend
from rlrepro.agents.networks.distributions import Categorical, Gaussian
from rlrepro.agents.networks.extractors import Extractor, check_images, front_end
from rlrepro.agents.networks.initialisers import initial_theta, with_critic, with_policy
from rlrepro.agents.networks.native import LayerTree, Rows
from rlrepro.agents.settings import BYTES_PER_WEIGHT, AgentSettings, Init, Task
from rlrepro.core.algorithm import Start
from rlrepro.core.network.architecture import Activation, Architecture, Head, Layer
from rlrepro.core.network.forward import NumpyPass
from rlrepro.core.network.inputs import input_shape as shape_of_inputs
from rlrepro.core.network.tf_forward import Memory, Variables, blank_memory, merge_time
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo, Space
from rlrepro.schema import Settings, Width
from rlrepro.system.arrays import Array
from rlrepro.system.runtime import tf

Entry = Width | Literal["lstm"]
Tower = Annotated[tuple[Entry, ...], Field(max_length=32)]


class Towers(Settings):
    pi: Tower = ()
    vf: Tower = ()


class ActorCriticSettings(AgentSettings):
    policy: Literal[
        "MlpPolicy",
        "MlpLstmPolicy",
        "MlpLnLstmPolicy",
        "CnnPolicy",
        "CnnLstmPolicy",
        "CnnLnLstmPolicy",
    ] = "MlpPolicy"
    """The kind of network, by stable-baselines' names. `Cnn` starts with convolutions, `Lstm` has a
    memory, and `Ln` normalises that memory's layer."""
    net_arch: Annotated[tuple[Entry | Towers, ...], Field(max_length=32)] | None = None
    """Shared layers after any convolutions, then perhaps separate ones, as in
    `[64, "lstm", {pi = [32], vf = [32]}]`. None is two towers of 64 and 64 for `MlpPolicy`,
    `[64, 64, "lstm"]` for its recurrent kin, and no further dense layer for images."""
    act_fun: Activation = "tanh"
    """The activation of the dense layers."""
    n_lstm: Width = 256
    """Cells in each `"lstm"`."""
    cnn_extractor: Extractor = "nature"
    """The convolutions of a `Cnn` policy: those of Mnih et al. 2015, of 2013 (`nips`), or
    Deep-RL-Keras's two with pooling."""
    init: Init = "orthogonal"
    """How kernels are drawn: `orthogonal` (stable-baselines), `fan_in` and `normal` (yrlu),
    `glorot` (Keras), `uniform_fan_in` (PyTorch) or `column_norm` (baselines' first PPO)."""
    variance: Literal["free", "softplus"] = "free"
    """Of Box actions: a learnt vector, or a softplus output as in the A3C paper."""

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
    def acts_cheaply(self) -> bool:
        return not (self.recurrent or self.has_front_end)

    @property
    def update_shape(self) -> tuple[int, int]:
        """The passes over a rollout, and the minibatches in each."""
        return 1, 1

    @property
    def batch_multiply_adds(self) -> int:
        (steps, size), (shared, towers) = self.rollout_shape, self.layout()
        if self.recurrent or isinstance(steps, str):
            return 0
        chains = (pairwise((*shared, *tower)) for tower in (towers.pi, towers.vf))
        each_row = sum(int(a) * int(b) for chain in chains for a, b in chain)
        return steps * size * each_row // self.update_shape[1]

    def layout(self) -> tuple[list[int | str], Towers]:
        """The shared layers after any convolutions, and the separate ones."""
        if self.net_arch is not None:
            shared: list[int | str] = [e for e in self.net_arch if not isinstance(e, Towers)]
            return shared, next((e for e in self.net_arch if isinstance(e, Towers)), Towers())
        if self.recurrent:
            return ["lstm"] if self.has_front_end else [64, 64, "lstm"], Towers()
        return [], Towers() if self.has_front_end else Towers(pi=(64, 64), vf=(64, 64))

    def distribution(self, actions: Space) -> Categorical | Gaussian:
        if actions.kind == "box":
            return Gaussian(actions, softplus=self.variance == "softplus")
        return Categorical(actions)

    def architectures(
        self, input_shape: tuple[int, ...], actions: Space
    ) -> tuple[Architecture, Architecture, int]:
        """The actor, the critic, and how many of the actor's layers the critic reads through."""
        (shared, towers), distribution = self.layout(), self.distribution(actions)
        trunk = front_end(self, self.cnn_extractor, input_shape) + self._tower("shared", shared)
        layers = *trunk, *self._tower("pi", towers.pi, distribution.width)
        actor = Architecture(input_shape=input_shape, layers=layers, head=distribution.head)
        critic = Architecture(
            input_shape=actor.shapes()[len(trunk)],
            layers=tuple(self._tower("vf", towers.vf, 1)),
            head=Head(kind="identity"),
        )
        return actor, critic, len(trunk)

    def memory_bytes(
        self, env: EnvConfig, info: EnvInfo, workers: int, steps: int
    ) -> dict[str, int]:
        sizes = super().memory_bytes(env, info, workers, steps)
        shape = shape_of_inputs(info.observation, self.frame_stack)
        step_bytes = prod(shape) * (1 if info.kind == "atari" else 4)
        if not self.network:  # whose size only TensorFlow knows
            actor, critic, _ = self.architectures(shape, info.action)
            weights = actor.num_params + critic.num_params
            sizes["net_arch"] = BYTES_PER_WEIGHT * weights
            if self.turns_overlap:  # each worker's copy, and as many again in a checkpoint
                sizes["n_workers"] = 8 * self.copies * weights
            step_bytes += 4 * max(layer.units for layer in actor.layers)
        length, n_envs = self.rollout_shape
        if isinstance(length, int):
            sizes["n_envs × n_steps" if n_envs > 1 else "n_steps"] = n_envs * length * step_bytes
            if (passes := self.update_shape[0]) > 1:  # the order of each
                sizes["noptepochs"] = 4 * passes * n_envs * (1 if self.recurrent else length)
        return sizes

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        super().check(env, info, steps)
        if self.convolutional:
            check_images(self.policy, self.cnn_extractor, env, info)

    def _tower(self, name: str, entries: Sequence[int | str], outputs: int = 0) -> list[Layer]:
        lstm = {"units": self.n_lstm, "norm": "layer" if "Ln" in self.policy else "none"}
        layers = [
            Layer(kind="dense", name=f"{name}_fc{index}", units=entry, activation=self.act_fun)
            if isinstance(entry, int)
            else Layer(kind="lstm", name=f"{name}_lstm{index}", **lstm)
            for index, entry in enumerate(entries)
        ]
        return [*layers, Layer(kind="dense", name=name, units=outputs)] if outputs else layers


class Prediction(NamedTuple):
    outputs: Array  # [T * B, width]
    values: Array  # [T * B]
    memory: Memory


ActingPass = Callable[..., Prediction]  # of one step's inputs, `first` and memory


class ActorCritic:
    """θ holds `actor`, which is the shared layers and the policy's own, and then `critic`."""

    def __init__(self, settings: ActorCriticSettings, env: Task, compiler: Backend) -> None:
        self.settings, self.distribution = settings, settings.distribution(env.info.action)
        self.actor, self.critic, shared = settings.architectures(env.input_shape, env.info.action)
        trunk, towers = self.actor.layers[:shared], (self.actor.layers[shared:], self.critic.layers)
        self.layers = LayerTree((self.actor, self.critic), trunk, towers, compiler.threads)
        self._in_numpy = compiler.acts_in_numpy
        self._split = compiler.learning_part(self.variables)
        self._step = compiler.part(self._predict_step)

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

    def minibatch(self, inputs: Array, columns: Array) -> Array:
        """Those columns of `inputs` [T, B, ...], in the form that `predict` reads soonest."""
        if self.layers.is_native:  # which is never recurrent, so T is 1
            return Rows(merge_time(inputs), columns)
        return tf.gather(inputs, columns, axis=1)

    def bind(self, theta: Array) -> tuple[ActingPass, Array]:
        """The quickest pass for one step with these weights, and their log deviation."""
        if self._in_numpy:
            outputs = NumpyPass(self.actor, np.asarray(theta[: self.actor.num_params]))
            return lambda x, _, memory: Prediction(outputs(x), None, memory), outputs.logstd
        variables = self._split(theta)  # once, since it copies every weight
        return partial(self._step, variables), variables.get("head/logstd")

    def neglogp_and_entropy(
        self, variables: Variables, outputs: Array, actions: Array
    ) -> tuple[Array, Array]:
        """`actions` is [T, B, ...]; the results are [T * B]."""
        logstd = variables.get("head/logstd")
        return self.distribution.neglogp_and_entropy(outputs, logstd, merge_time(actions))

    def parameters(self, variables: Variables, outputs: Array) -> Array:
        """Of each row's distribution, as `distribution.kl` takes them."""
        return self.distribution.parameters(outputs, variables.get("head/logstd"))

    def _predict_step(
        self, variables: Variables, inputs: Array, first: Array, memory: Memory
    ) -> Prediction:
        return self.predict(variables, inputs[None], first[None], memory)
