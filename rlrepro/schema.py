"""The base of every typed, frozen group of settings."""

from typing import Annotated, Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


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
