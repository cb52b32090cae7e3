"""How files are read: object selection, and the column map of a flat table."""

import math
import re
from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic

from hwwbell.physics.cuts import Window
from hwwbell.physics.expressions import names_in
from hwwbell.settings import Settings


def _as_window(given: object) -> object:
    """Turn a formula that must be true into the window that holds its value of 1."""
    return {given: (1, math.inf)} if isinstance(given, str) and names_in(given) else given


Requirements = Annotated[dict[str, Window], pydantic.BeforeValidator(_as_window)]
"""A formula that must be true; or columns and formulas, each with a window low <= value < high."""


class Momentum(Settings):
    """The columns of a momentum: `pt`, `eta` and `phi`, or `px`, `py` and `pz`.

    Missing momentum needs no `eta` or `pz`. Columns hold a list or one number per event. A formula
    of columns, such as `Jet_pt * Jet_factor`, may stand for a column.
    """

    pt: str | None = None
    """The column of the transverse momentum."""
    eta: str | None = None
    """The column of the pseudorapidity."""
    phi: str | None = None
    """The column of the azimuth, in radians."""
    px: str | None = None
    """The column of the momentum's x component."""
    py: str | None = None
    """The column of the momentum's y component."""
    pz: str | None = None
    """The column of the momentum along the beam."""

    @pydantic.model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.pt and self.phi) == bool(self.px and self.py):
            raise ValueError("give either 'pt' and 'phi', or 'px' and 'py'")
        if any([self.pt, self.eta, self.phi]) and any([self.px, self.py, self.pz]):
            raise ValueError("give 'pt', 'eta' and 'phi', or 'px', 'py' and 'pz', and no mixture")
        return self

    @classmethod
    def named(cls, prefix: str, **others: object) -> Self:
        """Return the momentum in `PREFIX_pt`, `PREFIX_eta` and `PREFIX_phi`, with other keys."""
        return cls.model_validate({x: f"{prefix}_{x}" for x in ("pt", "eta", "phi")} | others)

    @property
    def first_column(self) -> str:
        """The column of `pt` or `px`, whose lists say how many objects each event has."""
        return self.pt or self.px or ""

    @property
    def magnitudes(self) -> set[str]:
        """The columns that grow with the momentum, in lower case."""
        return {name.lower() for name in (self.pt, self.px, self.py, self.pz) if name}

    def owns(self, column: str) -> bool:
        """Say whether a column is named like this momentum, as `jet2_jvt` is like `jet2_pt`."""
        before, *after = re.split(r"p[tx](?!on)", self.first_column.lower(), maxsplit=1)
        return column.lower().startswith(before) and column.lower().endswith("".join(after))


class Leptons(Momentum):
    """A collection of leptons, with `charge` and `flavour`, or with `pdg`.

    One whose momentum is zero or a placeholder, such as -999, is absent.
    """

    charge: Literal[1, -1] | str | None = None
    """A column whose sign is the charge, or the charge of all."""
    flavour: Literal[11, 13] | str | None = None
    """A column whose magnitude is 11 or 13, or the flavour of all."""
    pdg: str | None = None
    """A column of PDG ids, in which 11 and 13 are the negative leptons."""

    @pydantic.model_validator(mode="after")
    def _one_identity(self) -> Self:
        if not bool(self.charge) == bool(self.flavour) != bool(self.pdg):
            raise ValueError("give either 'charge' and 'flavour', or 'pdg'")
        return self

    def may_hold(self, flavour: int) -> bool:
        """Say whether the collection can have electrons (11) or muons (13)."""
        return self.flavour == flavour or not isinstance(self.flavour, int)


class BTag(Settings):
    """A jet is b-tagged if its discriminant reaches the threshold."""

    column: str
    """The column of the b-tagging discriminant."""
    threshold: pydantic.FiniteFloat
    """The value at and above which a jet is b-tagged."""


class Jets(Momentum):
    """A collection of jets."""

    btag: BTag | None = None
    """The discriminant and the threshold that say whether a jet is b-tagged."""
    flavour: str | None = None
    """The true flavour, 5 for b; the b-tagging variations need it."""


class ColumnMap(Settings):
    """Where a flat ROOT, Parquet or CSV table keeps the event record."""

    units: Literal["GeV", "MeV"]
    """The unit of all momenta in the table."""
    leptons: Annotated[tuple[Leptons, ...], pydantic.Field(min_length=1)]
    """The columns of the leptons: one collection, or a list of collections."""
    met: Momentum
    """The columns of the missing transverse momentum."""
    jets: tuple[Jets, ...] = ()
    """One collection, or a list of them, such as one for `jet1_*` and one for `jet2_*`."""
    weight: str | None = None
    """The generator weight; 1 by default."""
    event: str | None = None
    """The event number; the row by default."""
    run: str | None = None
    """The run number. With `event`, it finds the data events that are in two files."""
    true_met: Momentum | None = None
    """The columns of the true missing momentum, which `met_resolution` variations need."""
    truth: dict[
        Literal["lepton_plus", "neutrino_plus", "lepton_minus", "neutrino_minus"], Momentum
    ] = {}
    """All four decay leptons, by the charge of their W, or none."""

    @pydantic.field_validator("units", mode="before")
    @classmethod
    def _in_any_case(cls, units: object) -> object:
        return {"gev": "GeV", "mev": "MeV"}.get(str(units).lower(), units)

    @pydantic.field_validator("jets", mode="before")
    @classmethod
    def _one_or_several(cls, jets: object) -> object:
        return [jets] if isinstance(jets, dict | Jets) else jets or ()

    @pydantic.model_validator(mode="after")
    def _whole_momenta(self) -> Self:
        if len(self.truth) not in (0, 4):
            raise ValueError("'truth' needs all four leptons")
        if self.run and not self.event:
            raise ValueError("'run' needs 'event'")
        for part in (*self.leptons, *self.truth.values(), *self.jets):
            if not (part.eta if part.pt else part.pz):
                raise ValueError("leptons and jets need 'eta' beside 'pt', or 'pz' beside 'px'")
        return self

    @property
    def to_gev(self) -> float:
        """The factor that turns the table's momenta into GeV."""
        return 1e-3 if self.units == "MeV" else 1.0


class Branches(Settings):
    """The branches of a Delphes tree, for cards that write several of a kind."""

    electrons: str | None = None
    """The electrons' branch: by default `Electron`, `ElectronTight` or the only `Electron*`."""
    muons: str | None = None
    """The muons' branch: by default `Muon`, `MuonTight` or the only `Muon*`."""
    jets: str | None = None
    """The jets' branch; `Jet` by default."""
    met: str | None = None
    """The missing momentum's branch; `MissingET` by default."""


class Replaces(Settings):
    """A weight column that takes the place of one factor of the weight."""

    replaces: str
    """The column of that factor: a scale factor, or the generator weight."""


class Reading(Settings):
    """What is taken from a file. Whatever is left unset has its format's default.

    The arguments are the keys of a configuration's `reading`. A key that does not apply to a file
    is an error, unless it is at the top of a configuration and another file uses it.

    >>> reading = hwwbell.Reading(muons={"Muon_mediumId": [1, 2]}, triggers=["HLT_IsoMu*"])
    >>> reading.muons
    {'Muon_mediumId': (1.0, 2.0)}
    >>> hwwbell.open_files("bundled:ztautau", reading)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    hwwbell.errors.BadFilesError: ...: 'reading: muons' does not apply to this file...
    """

    columns: ColumnMap | None = None
    """The column map of a table of no known format."""
    tree: str | None = None
    """The tree of a ROOT file that has several."""
    branches: Branches | None = None
    """The branches to read from a Delphes file."""
    delimiter: str | None = pydantic.Field(None, pattern=r"^[\t -~]$")
    """The delimiter of a CSV file; by default the comma, semicolon or tab of its header."""
    electrons: Requirements | None = None
    """An electron's identification and isolation: a formula, or windows for its columns."""
    muons: Requirements | None = None
    """A muon's identification and isolation: a formula, or windows for its columns."""
    loose_electrons: Requirements | None = None
    """Electrons that fail `electrons` and pass these are read too, as loose ones; `{}` takes all.
    They veto events as a third lepton, and serve regions and estimates of fake leptons."""
    loose_muons: Requirements | None = None
    """Muons that fail `muons` and pass these are read too, as loose ones; `{}` takes all."""
    jets: Requirements | None = None
    """A jet's identification: a formula such as `Jet_pt > 50 or Jet_puId >= 4`, or windows."""
    events: Requirements | None = None
    """What an event must meet, such as its quality flags: a formula, or windows for its columns."""
    triggers: tuple[str, ...] | None = None
    """Patterns of columns, of which one must be set; `[]` for no trigger."""
    jet_lepton_distance: Annotated[float, pydantic.Field(ge=0, le=2)] | None = None
    """A jet this near, in delta R, to an identified lepton is that lepton; 0.4 by default."""
    btag: BTag | None = None
    """The b-tagging discriminant and its threshold."""
    met: Momentum | None = None
    """The columns of the missing transverse momentum."""
    scale_factors: tuple[str, ...] | None = None
    """Columns that multiply the weight but not the sum of weights, such as a fake factor."""
    weight_columns: dict[str, Literal["whole", "ratio"] | Replaces] | None = None
    """What the columns of weight variations hold: the `whole` weight with its scale factors, a
    `ratio` to the nominal weight, or `{replaces: COLUMN}`. NanoAOD's and Delphes' own are known."""
    empty_weight_lists: Literal["nominal"] | None = None
    """With `nominal`, an event whose list of alternative weights is empty keeps its nominal weight
    in those variations. By default such an event is an error."""
    luminosity_mask: Literal["none"] | Path | None = None
    """The JSON of certified luminosity blocks, which CMS data need; or `none`."""
    first_lepton_positive: tuple[float, ...] | None = None
    """In the paper authors' CSV, the values of Event.Type for which lepton 1 is positive."""

    _shared: frozenset[str] = frozenset()

    @property
    def given(self) -> list[str]:
        """The keys that ask for something. `triggers: []` does not, and suits any file."""
        return [key for key, value in self if value and (key, value) != ("luminosity_mask", "none")]

    @property
    def has_loose_leptons(self) -> bool:
        """Whether any leptons are read that fail the identification."""
        return self.loose_electrons is not None or self.loose_muons is not None

    @property
    def binding(self) -> list[str]:
        """The given keys that must apply to each file that is read this way."""
        return [key for key in self.given if key not in self._shared]

    def shared(self) -> "Reading":
        """Return a copy for files of mixed formats, of which each takes the keys that suit it."""
        return Reading().over(self)

    def over(self, defaults: "Reading") -> "Reading":
        """Return a copy whose unset keys are taken from `defaults`; those are not binding."""
        stated = {key: value for key, value in self if value is not None}
        merged = defaults.model_copy(update=stated)
        merged._shared = frozenset(merged.given) - frozenset(self.binding)
        return merged

    def anchored(self, folder: Path) -> "Reading":
        """Return a copy in which the path of the luminosity mask is taken from `folder`."""
        mask = self.luminosity_mask
        moved = {"luminosity_mask": folder / mask.expanduser()} if isinstance(mask, Path) else {}
        return self.model_copy(update=moved)

    def unselected(self) -> "Reading":
        """Return a copy that keeps every stored object and event."""
        return NO_SELECTION.over(self)


NO_SELECTION = Reading(
    electrons={}, muons={}, jets={}, events={}, triggers=(), luminosity_mask="none"
)
