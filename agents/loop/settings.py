"""The settings that every agent has."""

import logging
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, Field

from rlrepro.core.actions import bounds
from rlrepro.core.algorithm import AlgorithmSettings
from rlrepro.core.custom_network import check_name
from rlrepro.core.policy_spec import Normaliser
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.schema import Batch, Capacity, Copies, Count, Fraction, Repeats

logger = logging.getLogger(__name__)

NonNegative = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Decay = Annotated[float, Field(ge=0, lt=1)]
# Every optimiser's step is of the order of its rate, so with this bound no weight can overflow.
Rate = Annotated[float, Field(ge=0, le=1e6)]
Schedule = Literal["constant", "linear"]  # linear falls to 0 at the end of the budget
Length = Batch | Literal["episode"]

# θ, its gradient and optimiser statistics, before and after a step, and the copies that are saved.
BYTES_PER_WEIGHT = 48


class AgentSettings(AlgorithmSettings):
    gamma: Fraction = 0.99  # the discount
    time_limit_is_terminal: bool = False  # or else a cut episode gains its last state's value
    terminal_reward: float | None = None  # replaces the last reward, but not at a time limit
    clip_rewards_to_sign: bool = False  # learn from −1, 0 and 1
    life_loss_is_terminal: bool = False  # on Atari, a lost life ends the returns
    frame_stack: Copies = 1  # observations that the network sees at once
    steps_per_iteration: Capacity | None = None  # rounded up to whole rollouts
    init_from: str | None = None  # a snapshot, a run folder or a stable-baselines file
    # "module:function", which builds a tf-keras model that comes before our layers.
    network: Annotated[str, AfterValidator(check_name)] | None = None
    test_every: Count | None = None  # steps between tests, whose returns are `test_returns`
    test_episodes: Repeats = 10  # in each test
    test_actions: Literal["deterministic", "sampled"] = "deterministic"

    # Whether the collector keeps observations raw, to normalise them anew whenever they are used.
    replays_observations: ClassVar[bool] = False

    @property
    def rollout_shape(self) -> tuple[int | str, int]:
        """The steps between updates, and the environments that play them side by side."""
        return 1, 1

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

    def fixed_normaliser(self, info: EnvInfo) -> Normaliser | None:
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
    norm_obs: bool = False  # standardise observations by their running mean and variance
    norm_reward: bool = False  # divide rewards by the deviation of a running return
    clip_obs: Positive = 10.0  # in deviations
    clip_reward: Positive = 10.0  # likewise
    norm_reward_gamma: Fraction | None = None  # the running return's discount; None is `gamma`
    # The running return restarts after any episode, as in stable-baselines; or as in Gymnasium,
    # just before a terminal reward, and never at a time limit.
    norm_reward_restart: Literal["after_episode", "at_termination"] = "after_episode"
    # Whether the statistics count the run's first observations and each episode's last.
    norm_obs_counts_ends: bool = False

    @property
    def normalisation(self) -> "NormalisationSettings":
        return self
