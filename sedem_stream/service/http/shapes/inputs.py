"""The forms that an input may take in JSON.

They are only for the OpenAPI document. `http/inputs.py` checks the inputs as it converts them.
"""

from typing import Annotated

from pydantic import Field, SkipValidation

from sedem_stream.service.http.shapes.base import Shape


class Photo(Shape):
    """A JPEG or PNG file, in base64."""

    file: str = Field(alias="$photo", json_schema_extra={"contentEncoding": "base64"})


class Vector(Shape):
    """Little-endian float32 values in base64, which are far quicker than a list of numbers."""

    values: str = Field(alias="$float32", json_schema_extra={"contentEncoding": "base64"})


class Date(Shape):
    """A date, or a date and a time, in ISO 8601."""

    date: str = Field(alias="$date", examples=["2024-01-31"])


class Text(Shape):
    """A cell that is read as free text. The model may read a plain string as a category."""

    text: str = Field(alias="$text")


Cell = float | bool | str | list[float] | Vector | Photo | Date | Text | None
Image = list[list[float]] | list[list[list[float]]]
Input = str | list[float] | Vector | Image | Photo | dict[str, Cell]
Inputs = Annotated[list[SkipValidation[Input]], Field(min_length=1)]
