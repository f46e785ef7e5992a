"""A resolved config: everything that decides a run's result."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import ConfigDict, Field, SerializeAsAny, ValidationInfo, field_validator

from rlrepro.core.algorithm import AlgorithmSettings
from rlrepro.errors import suggest
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.runs.algorithms import ALGORITHMS, algorithm_class, is_users
from rlrepro.schema import Count, Settings, Whole, whole


class Published(Settings):
    """With the environment, selects the published score that `verify` compares with."""

    source: str
    """The paper or program that published it."""
    algorithm: str
    """As that source names it."""
    budget: Count | None = None
    """Chooses among several budgets, in the source's unit."""
    environment: str | None = None
    """As that source names it, if it has several versions of the task."""


class UnreadSettings(AlgorithmSettings):
    """Those of a user's algorithm, in a stored run whose code has not been loaded."""

    model_config = ConfigDict(extra="allow")


class Experiment(Settings):
    name: str
    """What reports and verdicts call it. By default, the config's own name."""
    description: str = ""
    """A line for `rlrepro list`."""
    source: str = ""
    """Where its settings come from."""
    algorithm: str
    """One of ours, such as `ppo` or `ga`, or your own as `module:Class`."""
    seed: Whole = 0
    """All of the run's randomness derives from it."""
    steps: Count | None = None
    """The budget in actions. The run ends with the first iteration that reaches either budget."""
    iterations: Count | None = None
    """The budget in iterations, such as generations. With neither, the run goes on until Ctrl-C."""
    schedule_steps: Count | None = None
    """Where schedules such as "linear to 0" end, if that is later than `steps`."""
    snapshot_every: Whole | None = None
    """Iterations between the snapshots that are kept; 0 keeps none. By default, about 16 in all."""
    env: EnvConfig
    """The environment: a table, or its id alone."""
    settings: SerializeAsAny[AlgorithmSettings]
    """The algorithm's own."""
    published: Published | None = None
    """The score that `verify` compares with."""
    pins: dict[str, str] = Field(default_factory=dict)
    """The versions that the result depends on, by package."""
    departures: tuple[str, ...] = ()
    """How what runs differs from what was named. The loader sets it."""

    @field_validator("algorithm")
    @classmethod
    def _known_algorithm(cls, name: str) -> str:
        if is_users(name):
            return name
        if name.lower() not in ALGORITHMS:
            raise ValueError(
                f"no such algorithm; {suggest(name, ALGORITHMS)} (your own is module:Class)"
            )
        return name.lower()

    @field_validator("settings", mode="plain")
    @classmethod
    def _settings_of_the_algorithm(cls, settings: Any, info: ValidationInfo) -> Any:
        if "algorithm" not in info.data:
            return settings
        if info.context == "stored" and is_users(info.data["algorithm"]):
            return UnreadSettings.model_validate(settings)
        return algorithm_class(info.data["algorithm"]).settings_type.model_validate(settings)

    @property
    def horizon(self) -> int | None:
        """The step at which "linear to 0" reaches 0."""
        return max(self.schedule_steps or 0, self.steps or 0) or None

    def with_budget(self, steps: int | None, iterations: int | None) -> Self:
        """Stops there instead. Schedules keep their length, so a short run starts a long one."""
        if steps is None and iterations is None:
            return self
        budget = {"steps": whole("steps", steps), "iterations": whole("iterations", iterations)}
        return self.model_copy(update=budget | {"schedule_steps": self.horizon})

    def seen_as(self, view: Mapping[Any, Any]) -> Self:
        """With the [env] keys that a run settled at its start, such as observations' bounds."""
        return self.model_copy(update={"env": EnvConfig(**{**self.env.model_dump(), **view})})

    def identity(self) -> dict[str, Any]:
        """All that shapes the weights, apart from where the run stops."""
        shaping = self.model_dump(mode="json", include={"algorithm", "seed", "env", "settings"})
        return shaping | {"schedule_steps": self.horizon}

    def user_code(self) -> list[str]:
        """The `module:name` of each piece of code that it runs."""
        wrappers = [wrapper.entry_point for wrapper in self.env.wrappers]
        names = [self.algorithm, self.env.id, *wrappers, *self.settings.user_code()]
        return [name for name in names if is_users(name)]

    def is_finished(self, steps: int, iterations: int) -> bool:
        out_of_steps = self.steps is not None and steps >= self.steps
        return out_of_steps or (self.iterations is not None and iterations >= self.iterations)


def first_difference(saved: Any, now: Any, key: str = "") -> str | None:
    """Of two JSON values, such as `settings.gamma = 0.99, not 0.9`."""
    if isinstance(saved, dict) and isinstance(now, dict):
        found = (first_difference(saved.get(n), now.get(n), f"{key}.{n}") for n in saved | now)
        return next(filter(None, found), None)
    return None if saved == now else f"{key[1:]} = {json.dumps(saved)}, not {json.dumps(now)}"
