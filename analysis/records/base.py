"""The base class of all records of results."""

from typing import Any

import pydantic


class Record(pydantic.BaseModel):
    """A frozen, validated part of the results. A field's docstring goes into the reference.

    A record with `extra="allow"` names the fields that the report reads, and keeps any others.
    """

    model_config = pydantic.ConfigDict(frozen=True, use_attribute_docstrings=True)

    def as_json(self) -> dict[str, Any]:
        """Return the record as `results.json` holds it, without the fields never given."""
        return self.model_dump(mode="json", exclude_unset=True)
