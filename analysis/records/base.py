"""What all records share."""

from typing import Any

import pydantic

__all__ = ["OpenRecord", "Record"]


class Record(pydantic.BaseModel):
    """A frozen, validated part of the results. A field's docstring goes into the reference."""

    model_config = pydantic.ConfigDict(frozen=True, use_attribute_docstrings=True)

    def as_json(self) -> dict[str, Any]:
        """The record as `results.json` holds it. Fields that were never given are left out."""
        return self.model_dump(mode="json", exclude_unset=True)


class OpenRecord(Record):
    """A record that names the fields that the report reads, and keeps any others."""

    model_config = pydantic.ConfigDict(extra="allow")
