"""The settings that several agents share. The text under each is its row in the manual."""

import logging
from itertools import pairwise
from math import prod
from typing import Annotated, ClassVar, Literal, Protocol

import numpy as np
from pydantic import AfterValidator, Field

from rlrepro.core.algorithm import AlgorithmSettings
from rlrepro.core.network.architecture import Activation, Layer
from rlrepro.core.network.custom_network import check_name
from rlrepro.core.network.inputs import input_shape
from rlrepro.core.network.policy_spec import Normaliser
from rlrepro.errors import InputError
from rlrepro.gym_tf.spaces import bounds
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.schema import (
    Batch,
    Capacity,
    Copies,
    Count,
    Fraction,
    Positive,
    Repeats,
    Whole,
    Widths,
)

logger = logging.getLogger(__name__)

# Every optimiser's step is of the order of its rate, so with this bound no weight can overflow.
Rate = Annotated[float, Field(ge=0, le=1e6)]
Schedule = Literal["constant", "linear"]  # linear falls to 0 at the end of the budget
Length = Batch | Literal["episode"]
Init = Literal["orthogonal", "fan_in", "normal", "glorot", "uniform_fan_in", "column_norm"]

# θ, its gradient and optimiser statistics, before and after a step, and the copies that are saved.
BYTES_PER_WEIGHT = 48


class Task(Protocol):
    """What a network needs to know of the environments."""

    input_shape: tuple[int, ...]
    info: EnvInfo


class AgentSettings(AlgorithmSettings):
    gamma: Fraction = 0.99
    """The discount."""
    time_limit_is_terminal: bool = False
    """If false, an episode that its time limit cuts gains the value of its last observation. The
    sources do not do that, so their configs say true."""
    terminal_reward: float | None = None
    """Replaces the last reward of an episode that terminates, but not at a time limit."""
    clip_rewards_to_sign: bool = False
    """Learn from rewards of −1, 0 and 1. Scores stay raw."""
    life_loss_is_terminal: bool = False
    """On Atari, a lost life ends the returns, while the game goes on."""
    frame_stack: Copies = 1
    """Observations that the network sees at once; a reset repeats the first. Atari's are stacked
    already."""
    steps_per_iteration: Capacity | None = None
    """Steps for each row of metrics, rounded up to whole rollouts. None is 256 to 8,192, by agent
    and environment. Randomness is drawn an iteration at a time, so this changes a run's bits."""
    init: Init = "glorot"
    """How kernels are drawn: `orthogonal` (stable-baselines), `fan_in` and `normal` (yrlu),
    `glorot` (Keras), `uniform_fan_in` (the DDPG paper and PyTorch) or `column_norm` (baselines'
    first PPO)."""
    uniform_biases: bool = False
    """Biases start within ±1/√fan-in, as in PyTorch, and not at 0."""
    init_from: str | None = None
    """A snapshot, a run folder or a stable-baselines file whose policy training starts from."""
    network: Annotated[str, AfterValidator(check_name)] | None = None
    """`module:function`, which builds a tf-keras model of your own to come before our layers."""
    test_every: Count | None = None
    """Steps between tests, which play without exploration noise and give `test_returns`. They
    neither change training nor count against the budget."""
    test_episodes: Repeats = 10
    """Episodes in each test. Each stops after 27,000 steps at the latest."""
    test_actions: Literal["deterministic", "sampled"] = "deterministic"
    """Whether a test takes the likeliest action, or draws from the policy's distribution."""

    # Whether the collector keeps observations raw, to normalise them anew whenever they are used.
    replays_observations: ClassVar[bool] = False

    @property
    def rollout_shape(self) -> tuple[int | str, int]:
        """The steps between updates, and the environments that play them side by side."""
        return 1, 1

    @property
    def stops_with_episode(self) -> bool:
        """Whether a rollout, of one environment, also ends where its episode does."""
        return self.rollout_shape[0] == "episode"

    @property
    def copies(self) -> int:
        """Of the environments, which take turns to play a rollout."""
        return 1

    @property
    def turns_overlap(self) -> bool:
        """Whether each copy has weights of its own, so that its turn waits for no other's."""
        return False

    @property
    def shortest_run(self) -> int:
        """A run ends with the rollout that reaches its budget, so it plays at least one."""
        length, n_envs = self.rollout_shape
        return length * n_envs if isinstance(length, int) else 1

    @property
    def uncounted_steps(self) -> int:
        """Those played before the budget and the metrics begin."""
        return 0

    @property
    def normalisation(self) -> "NormalisationSettings":
        return NormalisationSettings()

    @property
    def convolutional(self) -> bool:
        return False

    @property
    def has_front_end(self) -> bool:
        """Whether convolutions or the user's network come first, which XLA runs badly."""
        return self.convolutional or self.network is not None

    @property
    def acts_cheaply(self) -> bool:
        """Whether the network is dense layers alone."""
        return not self.has_front_end

    def memory_bytes(
        self, env: EnvConfig, info: EnvInfo, workers: int, steps: int
    ) -> dict[str, int]:
        """The draws of an iteration, of which each step has one or more."""
        sizes = {"steps_per_iteration": 8 * (self.steps_per_iteration or 0)}
        if self.rollout_shape[0] == "episode":
            sizes["env.max_episode_steps"] = 8 * self.rollout_length(info)
        return sizes

    def input_files(self) -> dict[str, str]:
        return {"init_from": self.init_from} if self.init_from else {}

    def user_code(self) -> list[str]:
        return [self.network] if self.network else []

    def rollout_length(self, info: EnvInfo) -> int:
        """The most steps that one environment plays in a rollout."""
        length = self.rollout_shape[0]
        return length if isinstance(length, int) else info.max_episode_steps or 0

    def fixed_normaliser(self, env: EnvConfig, info: EnvInfo) -> Normaliser | None:
        """Maps bounded images onto [0, 1], unless they are there already."""
        if not self.convolutional:
            return None
        low, high = (side.reshape(info.observation.shape) for side in bounds(info.observation))
        if not np.isfinite(high - low).all() or ((low == 0) & (high == 1)).all():
            return None
        return Normaliser(low, np.where(high > low, high - low, 1), clip=1.0)

    @property
    def batch_multiply_adds(self) -> int:
        """About what the dense layers cost for the batch of one update."""
        return 0

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        if self.life_loss_is_terminal and info.kind != "atari":
            raise InputError(
                f"life_loss_is_terminal is true, but {env.id} is not an Atari game; set it to false"
            )
        if self.network and self.convolutional:
            raise InputError(
                f"network is {self.network!r}, which takes the place of a Cnn policy's "
                "convolutions; choose a policy with Mlp in its name"
            )
        if self.frame_stack > 1 and len(info.observation.shape) == 3:
            raise InputError(
                f"frame_stack is {self.frame_stack}, but {env.id} shows images, which must come "
                "stacked on their last axis, as Atari's do; set it to 1"
            )
        for key, value in self:
            if key.endswith("_schedule") and value == "linear" and steps is None:
                raise InputError(
                    f"{key} is 'linear', which needs a budget in steps; "
                    "give `steps`, or choose another schedule"
                )
        if not self.rollout_length(info):
            raise InputError(
                f"this config learns from whole episodes, but {env.id} has no time limit; "
                "set env.max_episode_steps"
            )
        if steps is not None and steps < (rollout := self.shortest_run):
            logger.warning(
                "steps is %d, less than one rollout of %d, so the run is longer", steps, rollout
            )


class NormalisationSettings(AgentSettings):
    """Those of stable-baselines' VecNormalize, with its defaults."""

    norm_obs: bool = False
    """Standardise observations by their running mean and variance, which snapshots keep."""
    norm_reward: bool = False
    """Divide rewards by the deviation of a running return."""
    clip_obs: Positive = 10.0
    """Standardised observations are clipped to so many deviations."""
    clip_reward: Positive = 10.0
    """Divided rewards are clipped to so many deviations."""
    norm_reward_gamma: Fraction | None = None
    """The discount of the running return. None is `gamma`; the zoo always used 0.99."""
    norm_reward_restart: Literal["after_episode", "at_termination"] = "after_episode"
    """When the running return restarts: after any episode, or as in Gymnasium's wrapper, just
    before a terminal reward and never at a time limit."""
    norm_obs_counts_ends: bool = False
    """The statistics also count the run's first observation and each episode's last, as in
    Gymnasium's wrapper."""
    blank_history: bool = False
    """With `frame_stack`: each frame is standardised before it is stacked, and an episode starts
    with zeros for the earlier ones, as in the zoo."""

    @property
    def normalisation(self) -> "NormalisationSettings":
        return self


class OffPolicySettings(AgentSettings):
    """DDPG and DQN play one environment into a replay."""

    layers: Widths = (64, 64)
    """The units of each hidden layer."""
    act_fun: Activation = "relu"
    """The activation of the hidden layers."""
    layer_norm: bool = False
    """Each hidden layer is normalised before its activation, as in stable-baselines'
    `LnMlpPolicy`."""
    buffer_size: Capacity = 50_000
    """Transitions in the replay, of which the oldest leave first. It takes memory as it fills, and
    is part of every checkpoint."""
    batch_size: Batch = 32
    """Transitions for each update, drawn with replacement."""
    learning_starts: Whole = 0
    """Steps before the first update; never fewer than a batch, or a full replay if that is less."""
    max_grad_norm: Positive | None = None
    """Each network's gradient is clipped to this norm."""
    budget_counts_warm_up: bool = True
    """If false, the `learning_starts` steps come before step 0, and appear in no metric."""

    replays_observations: ClassVar[bool] = True

    @property
    def uncounted_steps(self) -> int:
        return 0 if self.budget_counts_warm_up else self.learning_starts

    @property
    def warm_up_steps(self) -> int:
        return max(self.learning_starts, min(self.batch_size, self.buffer_size))

    @property
    def batch_multiply_adds(self) -> int:
        return self.batch_size * sum(map(prod, pairwise(self.layers)))

    @property
    def batches_per_rollout(self) -> int:
        return 1

    def hidden_layers(self) -> list[Layer]:
        return self.dense_layers("hidden", self.layers)

    def dense_layers(self, name: str, widths: tuple[int, ...]) -> list[Layer]:
        kind = {"activation": self.act_fun, "norm": "layer" if self.layer_norm else "none"}
        return [
            Layer(kind="dense", name=f"{name}{index}", units=units, **kind)
            for index, units in enumerate(widths)
        ]

    def memory_bytes(
        self, env: EnvConfig, info: EnvInfo, workers: int, steps: int
    ) -> dict[str, int]:
        inputs = prod(input_shape(info.observation, self.frame_stack))
        # Atari's replay keeps one frame in four, as bytes; any other, two observations as floats.
        row = inputs // 4 if info.kind == "atari" else 8 * inputs
        widths = self.layers if self.has_front_end else (inputs, *self.layers)
        rollouts = max((self.steps_per_iteration or 0) // self.rollout_length(info), 1)
        batches = self.batches_per_rollout * (8 * inputs + 8 * rollouts) + 4 * sum(self.layers)
        return super().memory_bytes(env, info, workers, steps) | {
            "buffer_size": min(self.buffer_size, steps + self.uncounted_steps) * row,
            "layers": BYTES_PER_WEIGHT * sum(map(prod, pairwise(widths))),
            "batch_size": self.batch_size * batches,
        }

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        super().check(env, info, steps)
        if env.restart_after_lost_life and not self.life_loss_is_terminal:
            raise InputError(
                "env.restart_after_lost_life is true, and the replay cannot hold a transition "
                "into a new frame stack; set life_loss_is_terminal to true"
            )
        if (
            steps is not None
            and max(steps + self.uncounted_steps, self.shortest_run) < self.warm_up_steps
        ):
            key = "learning_starts" if self.learning_starts == self.warm_up_steps else "batch_size"
            raise InputError(
                f"steps is {steps}, less than {key} ({self.warm_up_steps}), so nothing would be "
                f"learnt; give more steps, or lower {key}"
            )
