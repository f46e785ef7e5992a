"""The contract between the runner and every algorithm."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from rlrepro.core.cloud import Cloud
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.schema import Settings
from rlrepro.system.runtime import Device

# JSON values by column name. `score` is the point on the learning curve, by which `best.h5` is
# chosen; it is None while no episode has ended. Agents add `episode_returns` and
# `episode_lengths`, the lists of raw whole episodes that ended in the iteration.
Metrics = dict[str, Any]

# Dictionaries with text keys and lists, nested at will, of arrays and JSON values.
State = dict[str, Any]


def _ignore_progress(phase: str, done: int, total: int, steps: int) -> None:
    pass


class Journal(Protocol):
    """Keeps the finished parts of a long iteration across a kill. Each checkpoint empties it."""

    def records(self) -> list[bytes]:
        """What this process and earlier ones appended since the last checkpoint, oldest first."""

    def append(self, record: bytes) -> None:
        """Once this returns, the record outlives the process. Call it from `step`'s thread."""


@dataclass(frozen=True)
class Context:
    """Results depend on the first three fields and the device, never on the others."""

    env: EnvConfig
    seed: int = 0
    schedule_steps: int | None = None  # where "linear to 0" reaches 0
    workers: int = 1
    device: Device = "cpu"
    ray_address: str | None = None
    # Within a long iteration, from the calling thread: (phase, episodes done, of, their steps).
    progress: Callable[[str, int, int, int], None] = _ignore_progress
    journal: Journal | None = None  # None where nothing is kept


class AlgorithmSettings(Settings):
    """A config's [settings], as a frozen pydantic model. Every method is optional."""

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        """Raise InputError if the environment or the budget cannot work. No TensorFlow here."""

    def for_env(self, env: EnvConfig) -> Self:
        """With each default that depends on the environment written out, as a run stores it."""
        return self

    def memory_bytes(
        self, env: EnvConfig, info: EnvInfo, workers: int, steps: int
    ) -> dict[str, int]:
        """The least memory that the run needs, by the settings that size each part.

        `steps` is what the run is sure to play: 0 if its budget is not in steps.
        """
        return {}

    def user_code(self) -> list[str]:
        """The `module:name` of each piece of the user's code that these settings run."""
        return []

    def input_files(self) -> dict[str, str]:
        """Paths by key, of the policies to start from. The runner reads them for `WarmStart`."""
        return {}

    @property
    def repeatable(self) -> bool:
        """Whether a seed decides the result."""
        return True


class Algorithm(Protocol):
    """Neither prints nor opens files. Notices go to `logging.getLogger(__name__).warning`."""

    settings_type: ClassVar[type[AlgorithmSettings]]
    steps: int  # as its source counts them against the budget

    def __init__(self, settings: Any, context: Context) -> None: ...

    def step(self) -> Metrics:
        """One iteration. Agents run enough whole updates to make the runner's cost negligible."""

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...

    def policy(self) -> Policy:
        """A copy that later steps leave alone."""

    def close(self) -> None: ...


@runtime_checkable
class HasPopulation(Protocol):
    def cloud(self) -> Cloud:
        """The offspring of the last step."""


@dataclass(frozen=True)
class Start:
    """What a file named by `input_files` holds."""

    path: str
    policy: Policy | None
    population: tuple[Any, ...] = ()  # genomes, best first, where the file has them
    critic: dict[str, np.ndarray] = field(default_factory=dict)  # of a stable-baselines file

    @property
    def view(self) -> dict[str, Any]:
        """The [env] keys under which a run sees its environment as this policy saw its own."""
        if not (self.policy and self.policy.spec.is_rescaled):
            return {"rescale": False}
        own = self.policy.spec.observation_space.own
        return {"rescale": True, "observation_bounds": own and (own.low, own.high)}

    def check_view(self, env: EnvConfig) -> None:
        """Refuses a config that asks for another view, in which the weights would mean nothing."""
        spec, view = self.policy and self.policy.spec, self.view
        if spec and "box" not in (spec.observation_space.kind, spec.action_space.kind):
            return  # there is nothing to rescale
        if env.rescale not in (None, view["rescale"]):
            theirs = str(view["rescale"]).lower()
            raise InputError(
                f"{self.path} was trained with env.rescale = {theirs}, but here it is "
                f"{str(env.rescale).lower()}; set it to {theirs}"
            )
        bounds = None if env.rescale is False else env.observation_bounds
        if bounds and bounds != view.get("observation_bounds"):
            raise InputError(
                f"{self.path} was not trained with these env.observation_bounds; remove them, "
                "and it sees observations as it did"
            )


@runtime_checkable
class WarmStart(Protocol):
    def start_from(self, key: str, start: Start) -> None:
        """Called once before the first step, and not on a resume."""
