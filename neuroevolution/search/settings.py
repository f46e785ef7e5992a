"""The settings that the GA and ES have in common."""

from math import floor
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from rlrepro.core.algorithm import AlgorithmSettings
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.neuroevolution.genomes.models import PRESETS, ModelSettings, build_model
from rlrepro.schema import Batch, Count, Fraction, Positive, RepeatsOrZero, Settings, Whole

MOST_EPISODES = 10_000_000  # in one phase of a generation; the papers' largest has 62,500
_EPISODE_BYTES = 500  # at least, for a job and its outcome
_NO_NETWORK = {"network": None, "model": "LinearClassifier"}


class MutationSchedule(Settings):
    """σ goes from `mutation_power` to `final`, which it reaches after `duration` units."""

    kind: Literal["linear", "exponential", "step"]
    """How σ gets there; `step` jumps at the end."""
    final: Positive
    """σ at the end."""
    duration: Count
    """How many units that takes."""
    unit: Literal["generations", "steps"] = "generations"
    """What `duration` counts."""

    def value(self, initial: float, generations: int, steps: int) -> float:
        done = min((generations if self.unit == "generations" else steps) / self.duration, 1)
        if self.kind == "linear":
            return initial + done * (self.final - initial)
        if self.kind == "exponential":
            return initial * (self.final / initial) ** done
        return self.final if done == 1 else initial


class CutoffGrowth(Settings):
    share: Fraction
    """The cutoff grows after a generation in which more than this share of episodes reach it."""
    ratio: Annotated[float, Field(ge=1)]
    """By which it is then multiplied."""
    limit: Count | None = None
    """The largest cutoff."""
    inclusive: bool = False
    """Exactly `share` is enough, as in Uber's CPU program."""

    def next_cutoff(self, cutoff: int, lengths: np.ndarray) -> int:
        share = np.mean(lengths >= cutoff)
        if share < self.share or (share == self.share and not self.inclusive):
            return cutoff
        return min(floor(self.ratio * cutoff), self.limit or 2**31 - 1)


class EvaluatorSettings(ModelSettings, AlgorithmSettings):
    """What any population method has: a network, a population and a cutoff."""

    population: Batch
    """Offspring in a generation; even for the ES family. No more workers than this are started."""
    cutoff: Count | None = None
    """The most steps in a training or validation episode."""

    @property
    def normalises(self) -> bool:
        return False

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        self.least_bytes(info)  # refuses a model that does not fit
        for keys, episodes in self.episodes().items():
            if episodes > MOST_EPISODES:
                raise InputError(
                    f"{keys}: is {episodes:,} episodes in a generation; "
                    f"lower either, to at most {MOST_EPISODES:,}"
                )
        if (self.init or PRESETS[self.model].init) == "inverse_glorot" and not self.input_files():
            raise InputError(
                f"model: {self.model} starts with outputs of 1e9 or more, and is kept only to "
                "decode old genomes; use Model or LargeModel"
            )
        if env.id == "maze" and self.cutoff and self.cutoff < (info.max_episode_steps or 0):
            raise InputError(
                f"cutoff: is {self.cutoff}, but the maze pays only on its last step; "
                f"use {info.max_episode_steps} or more"
            )

    def memory_bytes(
        self, env: EnvConfig, info: EnvInfo, workers: int, steps: int
    ) -> dict[str, int]:
        episodes = {keys: count * _EPISODE_BYTES for keys, count in self.episodes().items()}
        model = self.least_bytes(info)
        return episodes | {keys: count * model for keys, count in self.networks(workers).items()}

    def episodes(self) -> dict[str, int]:
        """Those of each phase of a generation, by the keys that count them."""
        return {"population": self.population}

    def networks(self, workers: int) -> dict[str, int]:
        """The weight vectors that are held at once, by the keys that size them."""
        return {"model × workers": min(workers, self.population)}

    def least_bytes(self, info: EnvInfo) -> int:
        """Of one network's weights. A custom one is left out: building it loads TensorFlow."""
        known = self.model_copy(update=_NO_NETWORK) if self.network else self
        return 4 * build_model(known, info.observation, info.action).architecture.num_params

    def user_code(self) -> list[str]:
        return [self.network] if self.network else []


class PopulationSettings(EvaluatorSettings):
    min_steps: Annotated[Whole, Field(le=100_000_000)] = 0
    """More offspring are added until a generation has played this many steps."""
    cutoff_growth: CutoffGrowth | None = None
    """How the cutoff rises during the run."""
    observation_share: Fraction = 0.0
    """The share of training episodes that feed the observation normaliser. At 0 there is none.
    Not for Atari."""
    observation_generations: Count | None = None
    """The normaliser is frozen after this many generations."""
    test_episodes: RepeatsOrZero = 30
    """Played by the elite or the centre after each generation."""
    cut_test_episodes: bool = False
    """The cutoff applies to test episodes too."""
    count_test_steps: bool = False
    """Test episodes count against the budget."""

    @model_validator(mode="after")
    def _growth_has_a_start(self) -> Self:
        growth = self.cutoff_growth
        if growth and (self.cutoff is None or self.cutoff > (growth.limit or self.cutoff)):
            raise ValueError("cutoff_growth needs a cutoff to start from, no larger than its limit")
        return self

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        super().check(env, info, steps)
        if self.observation_share and (info.kind == "atari" or info.observation.kind != "box"):
            raise InputError(
                f"observation_share: is {self.observation_share}, but the observations of "
                f"{env.id} are not normalised; set it to 0"
            )

    @property
    def normalises(self) -> bool:
        return self.observation_share > 0

    def test_cutoff(self, cutoff: int | None) -> int | None:
        return cutoff if self.cut_test_episodes else None

    def power_at(self, generations: int, steps: int) -> float:
        """σ. Random search mutates nothing."""
        return 0.0


class MutationSettings(PopulationSettings):
    mutation_power: Positive
    """σ, the deviation of the noise that is added to each weight."""
    mutation_schedule: MutationSchedule | None = None
    """How σ changes during the run."""

    def power_at(self, generations: int, steps: int) -> float:
        schedule = self.mutation_schedule
        if schedule is None:
            return self.mutation_power
        return schedule.value(self.mutation_power, generations, steps)
