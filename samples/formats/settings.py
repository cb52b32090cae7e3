"""How files are read: object selection, and the column map of a flat table."""

from pathlib import Path
from typing import Any, Literal, Self

import pydantic

from hwwbell.physics.cuts import Window
from hwwbell.settings import Settings, read_yaml, validate

__all__ = [
    "BTag",
    "ColumnMap",
    "Jets",
    "Leptons",
    "Momentum",
    "Reading",
    "Requirements",
    "load_reading",
]

Requirements = dict[str, Window]
"""Columns, or ratios written 'a/b', and the windows, low <= value < high, that they must lie in."""


class Momentum(Settings):
    """The columns of a momentum: `pt`, `eta` and `phi`, or `px`, `py` and `pz`.

    Missing momentum needs no `eta` or `pz`. Columns hold a list or one number per event.
    """

    pt: str | None = None
    eta: str | None = None
    phi: str | None = None
    px: str | None = None
    py: str | None = None
    pz: str | None = None

    @pydantic.model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.pt and self.phi) == bool(self.px and self.py):
            raise ValueError("give either 'pt' and 'phi', or 'px' and 'py'")
        return self


class Leptons(Momentum):
    """A collection of leptons. One with no momentum is absent."""

    charge: Literal[1, -1] | str
    """A column whose sign is the charge, or the charge of all."""
    flavour: Literal[11, 13] | str
    """A column whose magnitude is 11 or 13, or the flavour of all."""


class BTag(Settings):
    """A jet is b-tagged if its discriminant reaches the threshold."""

    column: str
    threshold: float


class Jets(Momentum):
    """A collection of jets."""

    btag: BTag | None = None
    flavour: str | None = None
    """The true flavour, 5 for b; the b-tagging variations need it."""


class ColumnMap(Settings):
    """Where a flat ROOT, Parquet or CSV table keeps the event record."""

    units: Literal["GeV", "MeV"]
    leptons: tuple[Leptons, ...]
    met: Momentum
    jets: Jets | None = None
    weight: str | None = None
    """The generator weight; 1 by default."""
    event: str | None = None
    """The event number; the row by default."""
    run: str | None = None
    true_met: Momentum | None = None
    truth: dict[
        Literal["lepton_plus", "neutrino_plus", "lepton_minus", "neutrino_minus"], Momentum
    ] = {}
    """All four decay leptons, by the charge of their W, or none."""

    @pydantic.model_validator(mode="after")
    def _whole_momenta(self) -> Self:
        if len(self.truth) not in (0, 4):
            raise ValueError("'truth' needs all four leptons")
        for part in (*self.leptons, *self.truth.values(), *filter(None, [self.jets])):
            if not (part.eta if part.pt else part.pz):
                raise ValueError("leptons and jets need 'eta' beside 'pt', or 'pz' beside 'px'")
        return self


class Reading(Settings):
    """What is taken from a file. Whatever is left unset has its format's default."""

    columns: ColumnMap | None = None
    """For a table of no known format."""
    tree: str | None = None
    """The tree of a ROOT file that has several."""
    delimiter: str = pydantic.Field(",", min_length=1, max_length=1)
    """Of a CSV file."""
    electrons: Requirements | None = None
    """Identification and isolation."""
    muons: Requirements | None = None
    jets: Requirements | None = None
    events: Requirements | None = None
    """Event quality flags."""
    triggers: tuple[str, ...] | None = None
    """Patterns of columns, of which one must be set; `[]` for no trigger."""
    jet_lepton_distance: pydantic.NonNegativeFloat = 0.4
    """A jet this near, in delta R, to an identified lepton is that lepton."""
    btag: BTag | None = None
    met: Momentum | None = None
    scale_factors: tuple[str, ...] | None = None
    """Columns that multiply the weight but not the sum of weights, such as a fake factor."""
    luminosity_mask: Literal["none"] | Path | None = None
    """The JSON of certified luminosity blocks, which CMS data need; or `none`."""
    first_lepton_positive: tuple[float, ...] | None = None
    """In the paper authors' CSV, the values of Event.Type for which lepton 1 is positive."""

    def over(self, defaults: "Reading") -> "Reading":
        """These settings where they are given, and `defaults` elsewhere."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return defaults.model_copy(update={name: x for name, x in given.items() if x is not None})

    def unselected(self) -> "Reading":
        """The same with every stored object and event."""
        nothing: dict[str, Any] = {name: {} for name in ("electrons", "muons", "jets", "events")}
        return self.model_copy(update=nothing | {"triggers": (), "luminosity_mask": "none"})


def load_reading(path: Path) -> Reading:
    """The `reading` key of a YAML file, which may be a whole configuration."""
    content = read_yaml(path)
    reading = validate(
        Reading, content.get("reading", {} if "samples" in content else content), path
    )
    mask = reading.luminosity_mask
    return (
        reading.model_copy(update={"luminosity_mask": path.parent / mask})
        if isinstance(mask, Path)
        else reading
    )
