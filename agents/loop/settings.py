"""Settings that several agents share."""

from typing import Annotated, Literal

from pydantic import Field

from rlrepro.core.algorithm import AlgorithmSettings
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.schema import Count, Fraction

NonNegative = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Decay = Annotated[float, Field(ge=0, lt=1)]
# Every optimiser's step is of the order of its rate, so with this bound no weight can overflow.
Rate = Annotated[float, Field(ge=0, le=1e6)]
Schedule = Literal["constant", "linear"]
Length = Count | Literal["episode"]


class AgentSettings(AlgorithmSettings):
    gamma: Fraction = 0.99
    time_limit_is_terminal: bool = False  # true in all three originals (T1)
    terminal_reward: float | None = None  # replaces the last reward, but not at a time limit (Y8)
    clip_rewards_to_sign: bool = False
    life_loss_is_terminal: bool = False
    frame_stack: Count = 1
    steps_per_iteration: Count | None = None  # rounded up to whole rollouts

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        if self.life_loss_is_terminal and info.kind != "atari":
            raise InputError(
                f"life_loss_is_terminal is true, but {env.id} is not an Atari game; set it to false"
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
        if steps is not None and steps < (rollout := self.shortest_rollout()):
            raise InputError(
                f"steps is {steps}, less than one rollout of {rollout} steps, so nothing would be "
                f"learnt; give at least {rollout}, or shorten the rollout"
            )

    def shortest_rollout(self) -> int:
        """The steps that must be played before the first update."""
        return 1


def segment_steps(key: str, length: int | str, env: EnvConfig, info: EnvInfo) -> int:
    """The most steps that a `Length` stands for."""
    if isinstance(length, int):
        return length
    if info.max_episode_steps is None:
        raise InputError(
            f"{key} needs whole episodes, but {env.id} has no time limit; set env.max_episode_steps"
        )
    return info.max_episode_steps
