"""The one event record, and its Parquet form.

The record is an awkward array of flat and singly jagged fields. Momenta are in GeV, leptons and
jets are sorted by falling pT, and missing truth is NaN.
"""

import json
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hwwbell.errors import HwwbellError, naming
from hwwbell.files import FORMAT_VERSION, check_format_version
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Detector, Objects, falling_pt_order
from hwwbell.physics.frames import Decay, from_collider, helicity_decay
from hwwbell.physics.simulated import Simulated
from hwwbell.urls import reading, written

HEADER, CHECKSUM = b"hwwbell", b"hwwbell_checksum"
"""The keys in a Parquet footer. Tables of the first release have no checksum."""
MOMENTUM = ("pt", "eta", "phi", "mass")
TRUTH_LEPTONS = ("lepton_plus", "neutrino_plus", "lepton_minus", "neutrino_minus")
"""Named by the charge of their parent. A tau's two neutrinos are added into one."""
TRUTH_FIELDS = (
    *(f"true_{name}_{part}" for name in TRUTH_LEPTONS for part in MOMENTUM),
    "true_met_pt",
    "true_met_phi",
    "true_pt",  # of the four leptons together; with top quarks, the geometric mean of theirs
)
FIELDS = (
    "event_id",
    "weight",
    *(f"lepton_{part}" for part in ("pt", "eta", "phi", "pdg")),
    *(f"jet_{part}" for part in ("pt", "eta", "phi", "btag", "flavour")),
    "met_pt",
    "met_phi",
    *TRUTH_FIELDS,
)
MEASURED, COPIED, SHIFTED = "measured", "input", "shifted"
LOOSE = "lepton_loose"
EXTRA_FIELDS = (MEASURED, COPIED, LOOSE)
"""Further fields, which are there only if an analysis asks for them. In order:

- the numbers that the user's features need;
- the columns that `hwwbell.events` hands on;
- whether each lepton is only loose.

A table of selected events may also have `SHIFTED`: by the label of a shift's side, the fields that
it changes."""
OBJECT_PARTS = ("pt", "eta", "phi", "pdg", "loose", "btag", "flavour", "collection", "row")


def flat(values: ak.Array) -> Array:
    """Return a field, flat or jagged, as one NumPy array."""
    layout = values.layout
    if isinstance(layout, ak.contents.ListOffsetArray):
        layout = layout.content[layout.offsets[0] : layout.offsets[-1]]
    if isinstance(layout, ak.contents.NumpyArray) and layout.purelist_depth == 1:
        return np.asarray(layout.data)  # the usual case, at a tenth of the cost
    return ak.to_numpy(ak.flatten(values) if values.ndim > 1 else values, allow_missing=False)


def counts(values: ak.Array) -> Array:
    """Return the length of each list of a jagged field."""
    if isinstance(values.layout, ak.contents.ListOffsetArray):  # ten times as quick
        return np.diff(np.asarray(values.layout.offsets, np.int64))
    return ak.to_numpy(ak.num(values))


def rows(columns: Columns, keep: Array) -> Columns:
    """Return the rows of a table that are in the mask `keep`.

    If that is all, no array is copied.
    """
    if keep.all():
        return dict(columns)
    index = np.flatnonzero(keep)
    return {name: values.take(index, axis=0) for name, values in columns.items()}


def lists(values: Any, lengths: Array) -> ak.Array:
    """Cut flat `values` into lists, as `ak.unflatten` does.

    Its checks are left out, because they cost more than reading a column does.
    """
    offsets = ak.index.Index64(np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))
    return ak.Array(ak.contents.ListOffsetArray(offsets, ak.to_layout(values)))


def as_lists(matrix: Array) -> ak.Array:
    """Return each row of a `matrix` as one list."""
    return lists(matrix.ravel(), np.full(len(matrix), matrix.shape[1]))


def as_matrix(values: ak.Array, width: int) -> Array:
    """Undo `as_lists`. The result is (entry, `width`), with zeros for an empty list."""
    numbers, present = flat(values), counts(values) > 0
    matrix = np.zeros((len(values), width), numbers.dtype)
    matrix[present] = numbers.reshape(present.sum(), width)
    return matrix


def packed(matrix: Array) -> ak.Array:
    """Return a column in which each row of a float32 `matrix` is one string of bytes.

    Parquet encodes a list number by number, which takes longer than reading the event file.
    """
    offsets = ak.index.Index64(np.arange(len(matrix) + 1) * (matrix.shape[1] * matrix.itemsize))
    content = ak.contents.NumpyArray(matrix.ravel().view("u1"), parameters={"__array__": "byte"})
    as_bytes = {"__array__": "bytestring"}
    return ak.Array(ak.contents.ListOffsetArray(offsets, content, parameters=as_bytes))


def unpacked(column: ak.Array, width: int) -> Array:
    """Return the matrix that `packed` was given: (entry, `width`)."""
    layout = column.layout.to_ListOffsetArray64(True)
    numbers = np.asarray(layout.content.data)[: layout.offsets[-1]].view(np.float32)
    return numbers.reshape(len(column), width)


def no_jets() -> Columns:
    """Return the jets of a format that has none."""
    kinds = {"event": "i8", "pt": "f4", "eta": "f4", "phi": "f4", "btag": "i1", "flavour": "i1"}
    return {name: np.zeros(0, kind) for name, kind in kinds.items()}


def by_event_and_falling_pt(objects: Columns) -> Columns:
    """Sort flat objects by their event, and within it by falling pT."""
    order = falling_pt_order(objects["event"], objects["pt"])
    if (order[1:] > order[:-1]).all():
        return objects
    return {part: values.take(order) for part, values in objects.items()}


def object_fields(kind: str, objects: Columns, events: int) -> dict[str, ak.Array]:
    """Return the record's fields for the sorted flat objects of one `kind`: `lepton` or `jet`."""
    sizes = np.bincount(objects["event"], minlength=events)
    return {f"{kind}_{x}": lists(objects[x], sizes) for x in OBJECT_PARTS if x in objects}


def assemble(leptons: Columns, jets: Columns, fields: Columns) -> ak.Array:
    """Build the record from per-event `fields` and from flat objects, which name their `event`.

    A reader with scale factors adds the `generator_weight`, which is what sums of weights count.
    """
    events = len(fields["weight"])
    columns: dict[str, Any] = dict.fromkeys(FIELDS, np.full(events, np.nan, np.float32)) | fields
    for kind, objects in (("lepton", leptons), ("jet", jets)):
        columns |= object_fields(kind, by_event_and_falling_pt(objects), events)
    return ak.Array(columns)


def generator_weight(events: ak.Array) -> Array:
    """Return the weight without scale factors."""
    return flat(events["generator_weight" if "generator_weight" in events.fields else "weight"])


def _objects(events: ak.Array, name: str, label: str) -> Objects:
    parents = np.repeat(np.arange(len(events)), counts(events[f"{name}_pt"]))
    return Objects(parents, *(flat(events[f"{name}_{x}"]) for x in ("pt", "eta", "phi", label)))


def object_columns(events: ak.Array, kind: str) -> Columns:
    """Return each field of the leptons or jets as a flat column, as `assemble` takes them."""
    present = [part for part in OBJECT_PARTS if f"{kind}_{part}" in events.fields]
    event = np.repeat(np.arange(len(events)), counts(events[f"{kind}_pt"]))
    return {"event": event} | {part: flat(events[f"{kind}_{part}"]) for part in present}


def leptons(events: ak.Array) -> Objects:
    """Return the measured leptons."""
    found = _objects(events, "lepton", "pdg")
    return replace(found, loose=flat(events[LOOSE])) if LOOSE in events.fields else found


def has_loose_leptons(events: ak.Array) -> Array:
    """Return the mask of the events with any lepton that passes only the loose identification."""
    found = leptons(events)
    return found[found.is_loose()].count(len(events)) > 0


def take(events: ak.Array, names: Sequence[str], keep: Array) -> ak.Array:
    """Return some fields of the events in the mask `keep`, with their lists packed."""
    fields = events[list(names)]
    return fields if keep.all() else ak.to_packed(fields[np.flatnonzero(keep)])


def _met_xy(events: ak.Array, name: str = "met") -> tuple[Array, Array]:
    """Return the x and y components of `met` or of `true_met`, in GeV."""
    pt, phi = flat(events[f"{name}_pt"]), flat(events[f"{name}_phi"])
    return pt * np.cos(phi), pt * np.sin(phi)


def detector(events: ak.Array) -> Detector:
    """Return the part of the record that exists in data too."""
    jets = _objects(events, "jet", "btag")
    names = events[MEASURED].fields if MEASURED in events.fields else []
    columns = {name: flat(events[MEASURED][name]) for name in names}
    return Detector(leptons(events), jets, *_met_xy(events), columns)


def _shifted_objects(nominal: Objects, changes: ak.Array, kind: str, label: str) -> Objects:
    """Return the leptons or jets under a shift.

    A part that is not among its `changes` is the nominal.
    """
    if f"{kind}_pt" not in changes.fields:
        return nominal
    columns = {name: values for name, values in vars(nominal).items() if values is not None}
    columns |= {
        "label" if x == label else x: own for x, own in object_columns(changes, kind).items()
    }
    return Objects(**by_event_and_falling_pt(columns))


def shifted(nominal: Detector, changes: ak.Array) -> Detector:
    """Return the events under a shift, of which only the `changes` were stored."""
    leptons = _shifted_objects(nominal.leptons, changes, "lepton", "pdg")
    jets = _shifted_objects(nominal.jets, changes, "jet", "btag")
    return Detector(leptons, jets, *_met_xy(changes), nominal.columns)


def simulated(events: ak.Array) -> Simulated:
    """Return the part of the record that variations use, and that data lack."""
    return Simulated(
        true_met=_met_xy(events, "true_met"),
        true_pt=flat(events["true_pt"]),
        jets=_objects(events, "jet", "btag"),
        jet_flavour=flat(events["jet_flavour"]),
    )


def _true_momentum(events: ak.Array, name: str) -> Array:
    return from_collider(*(flat(events[f"true_{name}_{x}"]).astype(np.float64) for x in MOMENTUM))


def true_decay(events: ak.Array) -> Decay:
    """Return the generator-level helicity angles and masses.

    They are NaN in events without four decay leptons.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        return helicity_decay(*(_true_momentum(events, name) for name in TRUTH_LEPTONS))


def true_momenta(events: ak.Array) -> Array:
    """Return the true leptons' E, px, py and pz in GeV: (event, 2, 2, 4).

    The two middle axes are the parent (+, -) and the particle (lepton, neutrino).
    """
    momenta = [_true_momentum(events, name).T for name in TRUTH_LEPTONS]
    return np.stack(momenta, axis=1).reshape(-1, 2, 2, 4)


def _footer_checksum(schema: pa.Schema, rows: int, header: bytes) -> bytes:
    """Return a checksum of what a Parquet footer says.

    Parquet's own checksums cover the pages of values only.
    """
    columns = [(field.name, pa.types.is_list(field.type)) for field in schema]
    return str(zlib.crc32(json.dumps([columns, rows]).encode() + header)).encode()


def _compact_options(schema: pa.Schema) -> dict[str, Any]:
    """Return Parquet's settings for the smallest file."""
    encodings = {"event_id": "DELTA_BINARY_PACKED"}
    for field in schema:
        is_jagged = pa.types.is_list(field.type)
        if pa.types.is_floating(field.type.value_type if is_jagged else field.type):
            encodings[field.name + (".list.element" if is_jagged else "")] = "BYTE_STREAM_SPLIT"
    return {"compression": "zstd", "compression_level": 19, "column_encoding": encodings}


def write_table(
    path: Path | str, table: ak.Array, metadata: dict[str, Any], *, compact: bool = False
) -> None:
    """Write a table with its metadata, the format version and checksums.

    `compact` trades time for size.
    """
    header = json.dumps({"format_version": FORMAT_VERSION, **metadata}).encode()
    arrow = ak.to_arrow_table(table, extensionarray=False, list_to32=True)
    arrow = arrow.replace_schema_metadata({HEADER: header})
    options: dict[str, Any] = {"use_dictionary": False, "write_statistics": False}
    options |= _compact_options(arrow.schema) if compact else {"compression": "lz4"}
    options["write_page_checksum"] = True
    with written(path) as file, pq.ParquetWriter(file, arrow.schema, **options) as writer:
        writer.write_table(arrow, row_group_size=100_000)
        # Outside the schema, so that a user who edits the table with pyarrow does not copy it.
        checksum = _footer_checksum(arrow.schema, len(arrow), header)
        writer.add_key_value_metadata({CHECKSUM: checksum})


def stored_metadata(footer: pq.FileMetaData) -> dict[str, Any]:
    """Return what `write_table` put in a Parquet footer, with the number of `rows`."""
    header, checksum = footer.metadata[HEADER], footer.metadata.get(CHECKSUM)
    schema = footer.schema.to_arrow_schema()
    if checksum and checksum != _footer_checksum(schema, footer.num_rows, header):
        raise HwwbellError("damaged: its footer does not match its checksum")
    metadata = json.loads(header)
    check_format_version(metadata["format_version"])
    return {**metadata, "rows": footer.num_rows}


def read_metadata(path: Path | str) -> dict[str, Any]:
    """Return the `stored_metadata` of the table at `path`."""
    with naming(path), reading(path) as file:
        return stored_metadata(pq.read_metadata(file))


def read_table(url: str, columns: list[str] | None = None) -> ak.Array:
    """Read a table that `write_table` wrote. Damage to what is read is an error."""
    with naming(url), reading(url) as file:
        parquet = pq.ParquetFile(pa.BufferReader(file.read()), page_checksum_verification=True)
        table = parquet.read(columns, use_threads=False)
        if len(table) != stored_metadata(parquet.metadata)["rows"]:
            raise HwwbellError("damaged: it has lost rows")
        return ak.from_arrow(table)
