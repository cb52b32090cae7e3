"""Tables that are read through a column map: the user's own, or that of an experiment's format."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.cuts import described
from hwwbell.samples import record
from hwwbell.samples.formats import flat
from hwwbell.samples.formats.columns import Batch, Header, InputTable, Layout, Truth
from hwwbell.samples.formats.flat import FLAVOURS, identifications
from hwwbell.samples.formats.settings import BTag, ColumnMap, Jets, Leptons, Momentum, Reading
from hwwbell.samples.formats.values import RowView
from hwwbell.yaml_files import read_yaml

HARD_PT = 15.0  # GeV: an object that the analysis counts
TRIGGER_PT = 30.0  # GeV: an identified lepton above this fires a trigger more often than not
FEW, MANY = 20, 1000
"""A default is wrong if FEW hard objects all fail on an unfilled column, or MANY fail at all."""
NO_DEFAULTS = Reading()
PARTS = ("pt", "px", "py", "pz", "eta", "phi")
SELECTED = {key: key for key in (*FLAVOURS, "jets")} | {"triggers": "events", "events": "events"}
"""What each of these keys of `reading` selects."""


def _lost_objects(table: InputTable, columns: ColumnMap, key: str, settings: Reading) -> str | None:
    """Say how the default requirements remove all electrons, muons or jets, if they do.

    A file may have only fake leptons of one flavour, all of which rightly fail. So it takes
    many of them, unless a column has the same failing value for all.
    """
    requirements = getattr(settings, key)
    collections: Sequence[Momentum] = columns.jets
    if key in FLAVOURS:
        collections = [each for each in columns.leptons if each.may_hold(FLAVOURS[key])]
    hard, seen = 0, {name: set[float]() for name in requirements}
    for batch, collection in ((batch, each) for batch in table.search() for each in collections):
        rows = RowView.of_objects(batch, collection)
        if isinstance(collection, Leptons):
            rows = rows.where(np.abs(flat.lepton_ids(rows, collection)) == FLAVOURS[key])
        if rows.meets(requirements).any():
            return None
        pt = rows.raw(collection.first_column) * columns.to_gev
        hard += int(np.sum(pt > HARD_PT))
        for name, values in seen.items():
            values.update(np.unique(rows.formula(name))[:2].tolist())
    unfilled = [
        f"column '{name}' is always {min(seen[name]):g}"
        for name, (low, high) in requirements.items()
        if len(seen[name]) == 1 and not low <= min(seen[name]) < high
    ]
    if hard < (FEW if unfilled else MANY):
        return None
    return ", ".join(unfilled) or f"none passes {', '.join(requirements)}"


def _lost_events(table: InputTable, columns: ColumnMap, key: str, settings: Reading) -> str | None:
    """Say how the `triggers` or the `events` flags remove all events with hard leptons, if so."""
    hard, only = 0, Reading(**{key: getattr(settings, key)})
    for batch in table.search():
        if flat.accepted_events(batch, only).any():
            return None
        hard += int(np.sum(flat.identified_leptons(batch, columns, settings)["pt"] > TRIGGER_PT))
    return f"none passes {', '.join(getattr(settings, key))}" if hard >= FEW else None


def _emptied(table: InputTable, columns: ColumnMap, used: Reading, defaults: Reading) -> str | None:
    """Say which of the format's `defaults` that are still `used` leaves nothing, if one does."""
    for key, lost in SELECTED.items():
        is_default = getattr(defaults, key) and getattr(defaults, key) is getattr(used, key)
        explain = _lost_events if lost == "events" else _lost_objects
        if is_default and (cause := explain(table, columns, key, used)):
            fault = f"the default selection removes all of its {lost} ({cause})"
            return f"{fault}; set 'reading: {key}'"
    return None


def _lost_tags(table: InputTable, jets: Momentum, column: str, lowest_tag: float) -> str | None:
    """Say so if the b-tagging discriminant in `column` is below `lowest_tag` for every jet."""
    count = 0
    for batch in table.search():
        values = RowView.of_objects(batch, jets).raw(column)
        if not (values < lowest_tag).all():
            return None
        count += len(values)
    cause = f"no jet can be b-tagged, as column '{column}' is not filled"
    return f"{cause}; set 'reading: btag'" if count >= FEW else None


def _described(
    table: InputTable, columns: ColumnMap, used: Reading, keys: Sequence[str]
) -> dict[str, str]:
    """Describe each of the `keys` of `reading` as it is `used`, for `hwwbell check` to print."""
    tags = filter(None, (used.btag or jets.btag for jets in columns.jets))
    texts = {
        "met": (used.met or columns.met).first_column,
        "btag": ", ".join(f"{tag.column} ≥ {tag.threshold:.7g}" for tag in tags),
        "triggers": " or ".join(x for each in used.triggers or () for x in table.matching(each)),
        "scale_factors": " × ".join(used.scale_factors or ()),
    }
    for key in (*FLAVOURS, "loose_electrons", "loose_muons", "jets", "events"):
        if (windows := getattr(used, key)) is not None or key in SELECTED:
            texts[key] = "; ".join(_in_words(*each) for each in (windows or {}).items())
    return {key: text or "none" for key, text in texts.items() if key in keys}


def _in_words(text: str, window: tuple[float, float]) -> str:
    return " ".join(text.split()) if window == (1, np.inf) else described(text, window)


def _names(momenta: Sequence[Momentum | None], parts: Sequence[str]) -> list[str]:
    """Return in lower case the columns that the `momenta` have for any of these `parts`."""
    return [name.lower() for each in momenta for part in parts if (name := getattr(each, part, ""))]


def mapped_layout(
    table: InputTable,
    columns: ColumnMap,
    reading: Reading,
    header: Callable[[], Header],
    defaults: Reading = NO_DEFAULTS,
    truth: Truth | None = None,
    lowest_tag: float = -90.0,
) -> Layout:
    """Return how to read a table through its column map.

    `header` gives what is particular to the format, and `defaults` fill in the user's `reading`.
    A format whose default `luminosity_mask` is `none` takes no mask. A b-tagging discriminant
    below `lowest_tag` is a placeholder.
    """
    settings, keys = reading.over(defaults), ["events", "triggers", "met", "scale_factors"]
    if defaults.luminosity_mask:
        settings = Reading(luminosity_mask="none").over(settings)
    else:
        keys.append("luminosity_mask")
    for key, flavour in FLAVOURS.items():
        if any(collection.may_hold(flavour) for collection in columns.leptons):
            keys += [key, f"loose_{key}"]
    if columns.jets:
        keys += ["jets", "btag", "jet_lepton_distance"]
    if columns is reading.columns:
        keys.append("columns")
    if settings.btag and len(columns.jets) > 1:
        raise HwwbellError(
            "has several collections of jets, so give each its own 'btag' in the map"
        )
    has_jet_flavour = all(jets.flavour for jets in columns.jets)

    def completed() -> Header:
        own, mask = header(), settings.luminosity_mask
        if isinstance(mask, Path) and table.rows:
            masks = (flat.accepted_events(x, Reading(luminosity_mask=mask)) for x in table.search())
            own = replace(own, certified=any(map(np.any, masks)))
        emptied = own.emptied or _emptied(table, columns, settings, defaults)
        for jets in columns.jets:
            if tag := settings.btag or jets.btag:
                emptied = emptied or _lost_tags(table, jets, tag.column, lowest_tag)
        return replace(
            own,
            units=columns.units,
            emptied=emptied,
            selection=_described(table, columns, settings, keys),
            has_event_numbers=columns.event is not None,
            has_jet_flavour=has_jet_flavour and bool(columns.jets),
        )

    met_columns = _names([settings.met or columns.met], PARTS)
    objects = {"lepton": columns.leptons, "jet": columns.jets}
    required = identifications(table, columns, settings)
    true_momenta = _names([*columns.truth.values(), columns.true_met], PARTS)
    return Layout(
        completed,
        partial(flat.convert, columns, settings, truth),
        keys,
        weight_factors=[*filter(None, [columns.weight]), *(settings.scale_factors or ())],
        momentum_columns=_names([*columns.leptons, *columns.jets], PARTS[:4]) + met_columns,
        met_columns=met_columns,
        collections={kind: [each.first_column for each in objects[kind]] for kind in objects},
        identifications={kind: [x for x in own if x.moving] for kind, own in required.items()},
        has_jet_flavour=has_jet_flavour,
        truth_columns=true_momenta + _names(columns.jets, ["flavour"]),
    )


@cache
def default_reading(name: str) -> Reading:
    """Return the defaults of an era of NanoAOD, or of a release of ATLAS Open Data."""
    return Reading(**read_yaml(Path(__file__).with_name("defaults.yaml"))[name])


def recognise(table: InputTable, reading: Reading) -> Layout | None:
    """Recognise any table by the user's column map. A shared map passes over other files."""
    if (columns := reading.columns) is None:
        return None
    has_leptons = any(collection.first_column in table for collection in columns.leptons)
    if not has_leptons and "columns" not in reading.binding:
        return None
    header = partial(Header, "flat", numbered=columns.run is not None)
    return mapped_layout(table, columns, reading, header)


def _record_truth(batch: Batch, wanted: Array) -> Columns:
    """Return the table's truth. It needs all four leptons or none, and masses default to 0."""
    events, table = RowView.of_events(batch), batch.table
    has_leptons = any(f"true_{name}_pt" in table for name in record.TRUTH_LEPTONS)
    truth = {}
    for name in record.TRUTH_FIELDS:
        is_of_lepton = has_leptons and name.startswith(("true_lepton", "true_neutrino"))
        if is_of_lepton and name.endswith("_mass") and name not in table:
            truth[name] = np.zeros(len(batch), np.float32)
        elif is_of_lepton or name in table:
            truth[name] = events.raw(name).astype(np.float32)
    return truth


def recognise_record(table: InputTable, reading: Reading) -> Layout | None:
    """Recognise a user's table by the record's lepton fields. Most others are optional."""
    if "lepton_pt" not in table or "lepton_pdg" not in table:
        return None
    tag = BTag(column="jet_btag", threshold=1) if "jet_btag" in table else None
    jets = Jets.named("jet", btag=tag, flavour=table.optional("jet_flavour"))
    columns = ColumnMap(
        units="GeV",
        leptons=(Leptons.named("lepton", pdg="lepton_pdg"),),
        jets=(jets,) if "jet_pt" in table else (),
        met=Momentum(pt="met_pt", phi="met_phi"),
        weight=table.optional("weight"),
        event=table.optional("event_id"),
    )
    header = partial(Header, "record", numbered=False)
    defaults = Reading(jet_lepton_distance=0, luminosity_mask="none")
    return mapped_layout(table, columns, reading, header, defaults, _record_truth)
