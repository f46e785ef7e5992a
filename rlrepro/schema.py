"""The base of every typed, frozen group of settings."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Settings(BaseModel):
    """Validators raise ValueError with the remedy; the config loader adds the file and the key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _whole_number(value: Any) -> Any:
    """People write counts as 5e3 or 5000.0, but `true` is never a count."""
    if isinstance(value, bool):
        raise ValueError("give a whole number")
    if isinstance(value, str):
        try:
            return int(value) if value.isdecimal() else float(value)
        except ValueError:
            return value
    return value


Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_whole_number)]
Count = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(_whole_number)]
Fraction = Annotated[float, Field(ge=0, le=1)]
