"""The base of every configuration section."""

from typing import Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, model_validator


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,  # It may be a secret.
    )

    @model_validator(mode="before")
    @classmethod
    def _as_people_write(cls, data: Any) -> Any:
        """A key left empty means its default, and one item needs no list around it."""
        if not isinstance(data, dict):
            return data
        tidy = dict(data)
        for key, value in data.items():
            if key not in cls.model_fields:
                continue
            kind = cls.model_fields[key].annotation
            if value is None and type(None) not in get_args(kind):
                del tidy[key]
            elif isinstance(value, str) and get_origin(kind) is tuple:
                tidy[key] = (value,)
        return tidy
