"""The ranges that a sweep searches, as Optuna's distributions over a config's settings."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from rlrepro.errors import InputError
from rlrepro.gym_tf.registry import describe
from rlrepro.runs.config.documents import parse_value
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.validation import full_key, types_in, validate
from rlrepro.schema import assign

_RATE, _DISCOUNT, _ENTROPY = "1e-5..1e-2:log", "0.9..0.9999", "1e-8..0.1:log"
# Without --over, a sweep searches those of these that the algorithm has.
DEFAULT_RANGES = {
    "learning_rate": _RATE,
    "actor_lr": _RATE,
    "critic_lr": _RATE,
    "gamma": _DISCOUNT,
    "ent_coef": _ENTROPY,
    "mutation_power": "1e-3..0.1:log",
    "optimizer.learning_rate": "1e-3..0.1:log",
}
_SPAN = re.compile(r"(?P<low>[^:]+?)\s*\.\.\s*(?P<high>[^:]+?)\s*(?P<log>:log)?")


@dataclass(frozen=True)
class Span:
    low: float
    high: float
    log: bool

    @property
    def extremes(self) -> list[Any]:
        return [self.low, self.high]

    def distribution(self) -> Any:
        from optuna.distributions import FloatDistribution, IntDistribution

        kind: Any = IntDistribution if isinstance(self.low, int) else FloatDistribution
        return kind(self.low, self.high, log=self.log)

    def to_optuna(self, value: Any) -> Any:
        return value

    def from_optuna(self, value: Any) -> Any:
        return value


@dataclass(frozen=True)
class Choices:
    """Optuna sees their positions, since a choice may be a list."""

    choices: list[Any]

    @property
    def extremes(self) -> list[Any]:
        return self.choices

    def distribution(self) -> Any:
        from optuna.distributions import CategoricalDistribution

        return CategoricalDistribution(range(len(self.choices)))

    def to_optuna(self, value: Any) -> Any:
        return self.choices.index(value)

    def from_optuna(self, value: Any) -> Any:
        return self.choices[value]


Space = dict[str, Span | Choices]  # by dotted key within the settings


def search_space(base: Experiment, ranges: Mapping[str, str], fixed: Mapping[str, Any]) -> Space:
    """`ranges` is --over, and `fixed` is --set."""
    taken = {_known_key(key, base) for key in fixed}
    if not ranges:
        ranges = {k: text for k, text in DEFAULT_RANGES.items() if _known_key(k, base) == k}
        ranges = {key: text for key, text in ranges.items() if key not in taken}
    space: Space = {}
    for typed, text in ranges.items():
        key = _setting(typed, base)
        if key in taken or key in space:
            raise InputError(f"--over {typed}: --set or another --over names it too; keep one")
        space[key] = _parse(text, f"--over {typed}={text}", _is_real(type(base.settings), key))
        for value in space[key].extremes:
            _check_alone(base, key, value)
    if not space:
        raise InputError(f"{base.name}: nothing to search; give --over KEY=LOW..HIGH")
    return dict(sorted(space.items()))


def with_settings(base: Experiment, values: Mapping[str, Any]) -> Experiment:
    document = base.model_dump(mode="json")
    for key, value in values.items():
        assign(document["settings"], key, value)
    experiment = validate(document, lambda key: key.removeprefix("settings."))
    experiment.settings.check(base.env, describe(base.env), base.steps or base.horizon)
    return experiment


def _setting(typed: str, base: Experiment) -> str:
    try:
        key = full_key(typed, base.algorithm)
    except InputError as error:
        raise InputError(str(error).replace("--set", "--over", 1)) from None
    if not key.startswith("settings."):
        raise InputError(f"--over {typed}: a sweep varies only the algorithm's [settings]")
    return key.removeprefix("settings.")


def _known_key(typed: str, base: Experiment) -> str | None:
    try:
        return _setting(typed, base)
    except InputError:
        return None


def _parse(text: str, flag: str, is_real: bool) -> Span | Choices:
    if isinstance(choices := parse_value(text), list) and choices:
        return Choices(choices)
    span = _SPAN.fullmatch(text)
    try:
        low, high = (float(span[end] if span else "") for end in ("low", "high"))
    except ValueError:
        raise InputError(
            f'{flag}: write LOW..HIGH, LOW..HIGH:log, or a list: [16, 32] or ["relu", "tanh"]'
        ) from None
    assert span
    if not (low < high and math.isfinite(high - low)):
        raise InputError(f"{flag}: give two finite numbers, the lower first")
    if span["log"] and low <= 0:
        raise InputError(f"{flag}: a logarithmic range must start above 0")
    if not is_real and low.is_integer() and high.is_integer():
        low, high = int(low), int(high)
    return Span(low, high, bool(span["log"]))


def _check_alone(base: Experiment, key: str, value: Any) -> None:
    """A clash with another setting fails only the trials that have it."""
    try:
        with_settings(base, {key: value})
    except InputError as error:
        if str(error).startswith((f"{key} =", f"{key}.")):
            raise InputError(f"--over {error}") from None


def _is_real(model: type[BaseModel], key: str) -> bool:
    name, _, rest = key.partition(".")
    field = model.model_fields.get(name)
    types = list(types_in(field.annotation)) if field else []
    if rest:
        return any(issubclass(t, BaseModel) and _is_real(t, rest) for t in types)
    return float in types
