"""The base of every typed, frozen group of settings, and the limits on their sizes."""

import re
from contextlib import suppress
from typing import Annotated, Any, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from rlrepro.errors import InputError


class Settings(BaseModel):
    """Validators raise ValueError with the remedy; the config loader adds the file and the key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _as_people_type_them(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = dict(values)
        for key in values.keys() & cls.model_fields.keys():
            annotation = cls.model_fields[key].annotation
            types = get_args(annotation) or (annotation,)
            # TOML has no null.
            if type(None) in types and isinstance(values[key], str) and values[key] == "none":
                values[key] = None
            if float in types and bool not in types and isinstance(values[key], bool):
                raise ValueError(f"{key} = {str(values[key]).lower()}: give a number")
        return values


def assign(document: dict[str, Any], dotted_key: str, value: Any) -> None:
    """Makes the tables on the way."""
    *tables, last = dotted_key.split(".")
    for table in tables:
        if not isinstance(document.get(table), dict):
            document[table] = {}
        document = document[table]
    document[last] = value


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For JSON's objects, where the last of two equal keys would otherwise win unnoticed."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            values = f"{table[key]!r:.80}, then {value!r:.80}"
            raise ValueError(f"duplicate key {key!r:.80} ({values}); keep one")
        table[key] = value
    return table


class _MaybeThousands(float):
    """Typed as 200.000, which is two hundred thousand in much of the world."""


def typed_float(text: str) -> float:
    return _MaybeThousands(text) if re.fullmatch(r"[1-9]\d{0,2}\.000", text) else float(text)


def _whole_number(value: Any) -> Any:
    """People write counts as 5e3 or 5000.0, but `true` is never a count."""
    if isinstance(value, bool):
        raise ValueError("give a whole number")
    if isinstance(value, str):
        with suppress(ValueError):
            value = int(value) if value.isdecimal() else typed_float(value)
    if isinstance(value, _MaybeThousands):
        raise ValueError(f"{value:.3f} can be read two ways; write {value:.0f} or {value:.0f}000")
    return value


_TYPED = BeforeValidator(_whole_number)

NonNegative = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Decay = Annotated[float, Field(ge=0, lt=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
# Seeds, budgets and durations, which size nothing.
Whole = Annotated[int, Field(ge=0, lt=2**63), _TYPED]
Count = Annotated[int, Field(ge=1, lt=2**63), _TYPED]

# Whatever sizes memory or a loop has a limit, far above the papers' values (docs/files.md).
Width = Annotated[int, Field(ge=1, le=16_384), _TYPED]  # units, filters, bins
Widths = Annotated[tuple[Width, ...], Field(max_length=32)]  # one for each layer
Copies = Annotated[int, Field(ge=1, le=16_384), _TYPED]  # environments, learners, stacked frames
Repeats = Annotated[int, Field(ge=1, le=100_000), _TYPED]  # epochs, updates, episodes
RepeatsOrZero = Annotated[int, Field(ge=0, le=100_000), _TYPED]
Batch = Annotated[int, Field(ge=1, le=1_000_000), _TYPED]  # rollouts, batches, populations
BatchOrZero = Annotated[int, Field(ge=0, le=1_000_000), _TYPED]
Capacity = Annotated[int, Field(ge=1, le=100_000_000), _TYPED]  # replay buffers, archives

MAX_EPISODES = 1_000_000  # that one command plays to score a policy

_ANY_WHOLE: TypeAdapter[int] = TypeAdapter(Annotated[int, _TYPED])


def whole(name: str, value: Any, least: int = 1, most: int = 2**62) -> int | None:
    """An optional count given from Python, taken as the command line takes it: 1e2 is 100."""
    if value is None:
        return None
    limit = f" to {most:,}" if most < 2**62 else ""
    remedy = f"give a whole number from {least}{limit}"
    try:
        if least <= (number := _ANY_WHOLE.validate_python(value)) <= most:
            return number
    except ValidationError as error:
        remedy = str(error.errors()[0].get("ctx", {}).get("error", remedy))
    shown = "too large" if isinstance(value, int) and abs(value) > 2**128 else f"{value!r:.40}"
    raise InputError(f"{name} is {shown}; {remedy}")
