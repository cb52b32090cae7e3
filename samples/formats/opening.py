"""Recognise a file by its content. A new format is a module with `recognise`, and a line here."""

import gzip
import io
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import awkward as ak
import pyarrow as pa
import uproot

from hwwbell.errors import HwwbellError
from hwwbell.samples import record
from hwwbell.samples.formats import atlas_open_data, delphes, lhe, mapped, nanoaod, paper_csv
from hwwbell.samples.formats.columns import Batch, Header, InputTable, Layout, Parquet, Root
from hwwbell.samples.formats.csv_columns import Csv
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.formats.values import check_units
from hwwbell.samples.formats.weights import defined_meaning, weight_column
from hwwbell.samples.locations import RetriedSource, open_bytes

FORMATS = (
    lhe.recognise,
    delphes.recognise,
    mapped.recognise,
    mapped.recognise_record,
    nanoaod.recognise,
    atlas_open_data.recognise,
    paper_csv.recognise,
)
KNOWN_TREES = ("Delphes", "Events", "mini", "analysis")
HEAD_BYTES = 2**12
GZIP_START, PARQUET_START = b"\x1f\x8b", b"PAR1"
HEPMC_START = re.compile(rb"HepMC::((?P<third>Asciiv3)|IO_\w+)-START_EVENT_LISTING")
ROOT_STARTS = (b"root\0", b"root\xff")  # older releases of uproot.update left a negative version


def _own_table(table: InputTable, reading: Reading) -> Layout | None:
    """Recognise a Parquet file by hwwbell's metadata. Its further weights are whole weights."""
    if not isinstance(table, Parquet) or b"hwwbell" not in (table.file.metadata.metadata or {}):
        return None
    metadata = {**record.stored_metadata(table.file.metadata), "sum_is": "file"}
    if metadata.get("recipe", {}).get("pythia"):  # tables that do not say were all made at 13 TeV
        metadata.setdefault("collision_energy", 13_000.0)
    is_truth_only = metadata.get("skim") == "truth"
    unusable = "holds truth only, with no detector simulation" if is_truth_only else None
    return Layout(
        partial(Header, "hwwbell", unusable=unusable, metadata=metadata),
        lambda batch: ak.Array({name: batch[name] for name in record.FIELDS}),
        has_met=not is_truth_only,
        weight_factors=["weight"],
        is_whole_weight=lambda column: True,
        momentum_columns=["lepton_pt", "jet_pt", "met_pt", "met_phi"],
        met_columns=["met_pt", "met_phi"],
        collections={"lepton": ["lepton_pt"], "jet": ["jet_pt"]},
    )


def _in_gev(convert: Callable[[Batch], ak.Array], batch: Batch) -> ak.Array:
    """Return the record that `convert` makes of a batch, if each of its momenta is in GeV."""

    def pt_of(name: str, part: Batch) -> ak.Array:
        return (events if part is batch else convert(replace(part, skim=batch.skim)))[name]

    events = convert(batch)
    for name in filter(lambda name: name.endswith("_pt"), record.FIELDS):
        may_be_soft = name in ("true_met_pt", "true_pt")
        check_units(batch, f"'{name}'", partial(pt_of, name), may_be_soft=may_be_soft)
    return events


def recognise(table: InputTable, reading: Reading) -> Layout:
    """Return how to read `table`, or fail if it is of no known format."""
    for recognise_format in (_own_table, *FORMATS):
        if layout := recognise_format(table, reading):
            return replace(layout, convert=partial(_in_gev, layout.convert))
    if reading.columns:
        table.column(reading.columns.leptons[0].first_column)  # names what the map lacks
    if any(name.startswith("AnalysisElectrons") for name in table.names):
        raise HwwbellError(
            "is ATLAS PHYSLITE, which stores no final missing momentum: it has to be rebuilt with "
            "ATLAS's software, so write a flat ntuple first"
        )
    raise HwwbellError(
        f"is of no known format (its columns begin {', '.join(map(ascii, table.names[:4]))}); "
        "describe it under 'reading: columns'"
    )


def applied_keys(table: InputTable, layout: Layout, reading: Reading) -> list[str]:
    """Return the given keys of `reading` that apply to a file. Fail if a binding one does not."""
    usable = list(layout.keys)
    if table.tree_name == reading.tree:
        usable.append("tree")
    if isinstance(table, Csv):
        usable.append("delimiter")
    for name in reading.weight_columns or ():
        column, _ = weight_column(table, name)
        if column in table or "weight_columns" in reading.binding:
            table.column(column)
            usable.append("weight_columns")
    defined = (defined_meaning(name, layout) for name in table.names)
    if reading.empty_weight_lists and ("weight_columns" in usable or any(defined)):
        usable.append("empty_weight_lists")
    for key in reading.binding:
        if key not in usable:
            header = layout.header()
            kind = {True: " data", False: " simulation", None: ""}[header.is_data]
            raise HwwbellError(
                f"'reading: {key}' does not apply to this file ({header.format}{kind}); remove it"
            )
    return [key for key in reading.given if key in usable]


def _choose_tree(file: Any, reading: Reading) -> str:
    """Return the tree that `reading` names, or else a known format's, or else the only one."""
    kinds = file.classnames(cycle=False)
    trees = [name for name, kind in kinds.items() if "Tree" in kind or "tuple" in kind.lower()]
    known = [name for name in KNOWN_TREES if name in trees]
    if not trees:
        raise HwwbellError("a ROOT file with no tree")
    if reading.tree and reading.tree in trees:
        return reading.tree
    if reading.tree and ("tree" in reading.binding or not known):
        raise HwwbellError(f"has no tree '{reading.tree}'; its trees are {', '.join(trees)}")
    if not known and len(trees) > 1:
        raise HwwbellError(
            f"a ROOT file with the trees {', '.join(trees)}; name one as 'reading: tree'"
        )
    return (known or trees)[0]


def _open_root(path: str, stream: Any) -> Any:
    """Open a ROOT file, by name if possible: uproot then maps it, or batches remote requests."""
    if isinstance(stream, gzip.GzipFile | io.BytesIO) or "::" in path:
        return uproot.open(stream, array_cache=None)
    handler = RetriedSource if "://" in path else uproot.MemmapSource
    return uproot.open({path: None}, handler=handler, array_cache=None)


@contextmanager
def open_table(path: str, reading: Reading) -> Iterator[InputTable]:
    """Open a file as what its content shows it to be."""
    with ExitStack() as stack:

        def from_start() -> Any:
            """Open the file once more, so that several passes over a text can go on at once."""
            stream = stack.enter_context(open_bytes(path))
            is_zipped = stream.read(len(GZIP_START)) == GZIP_START
            stream.seek(0)
            return stack.enter_context(gzip.open(stream)) if is_zipped else stream

        stream = from_start()
        head = stream.read(HEAD_BYTES)
        size = stream.seek(0, io.SEEK_END) if head.startswith(ROOT_STARTS) else None
        stream.seek(0)
        if not head:
            raise HwwbellError("the file is empty")
        if head.startswith(ROOT_STARTS):
            file = stack.enter_context(_open_root(path, stream))
            if size < file.file.fEND:
                raise HwwbellError("the file is truncated")
            yield Root(file, _choose_tree(file, reading))
        elif head.startswith(PARQUET_START):
            if "://" not in path and not isinstance(stream, gzip.GzipFile):
                stream = stack.enter_context(pa.OSFile(path))  # quicker than through Python
            yield Parquet(stream)
        elif lhe.OPENING_TAG in head:
            yield lhe.Lhe(stream)
        elif hepmc := HEPMC_START.search(head):
            raise HwwbellError(
                f"is a HepMC {3 if hepmc['third'] else 2} file, which has no detector simulation; "
                "give it as `hepmc` in a recipe for `hwwbell simulate`, and read what that writes"
            )
        else:
            yield Csv(from_start, reading.delimiter)
