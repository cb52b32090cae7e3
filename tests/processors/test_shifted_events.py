"""A detector shift redoes only what it changes, and gives what redoing everything would."""

from dataclasses import replace

import awkward as ak
import numpy as np
import pytest

import hwwbell
from hwwbell.analysis.stages.histograms import reconstruct_step
from hwwbell.analysis.stages.inputs import resolved
from hwwbell.analysis.stages.selection import select_step
from hwwbell.models import reconstruction
from hwwbell.processors import reconstruct
from hwwbell.processors.inputs import Chunk
from hwwbell.processors.rows import RowsTable
from hwwbell.samples import record
from hwwbell.samples.datasets import Dataset
from hwwbell.samples.sources import opened
from hwwbell.samples.variations.kinds import MovedObjects
from hwwbell.samples.variations.shifts import Shift
from hwwbell.samples.variations.survey import Survey

CONFIG = hwwbell.load_config("clean", variations={})
RECONSTRUCT = reconstruct_step(CONFIG, {"i3": ("wide",), "met": ("wide",), "score": ("wide",)})


class JetsAlone(MovedObjects):
    """Drops the soft jets, or takes the tags away, and leaves the missing momentum."""

    def moved(self, detector, truth, sign):
        jets = detector.jets
        jets = jets[jets.pt > 40] if sign > 0 else replace(jets, label=0 * jets.label)
        return replace(detector, jets=jets)


SHIFTS = {
    "jets": Shift(kind="jet_scale", size=0.03),
    "leptons": Shift(kind="lepton_scale", size=0.02),
    "jets_alone": JetsAlone(kind="jets_alone"),
    "not_applied": Shift(kind="met_scale", size=0.02, periods=["another"]),
}
PLAIN = resolved(CONFIG, "ww", "background", Dataset(files="any"))
DATASET = replace(PLAIN, variations=SHIFTS).surveyed(Survey())


@pytest.fixture(scope="module")
def table():
    tables = []
    for name in ("hww", "ttbar"):
        with opened(hwwbell.open_files(f"bundled:{name}")[0].path, hwwbell.Reading()) as file:
            (batch,) = file.batches([(0, 300)])
            tables.append(select_step(CONFIG).selected(file, file.source(), batch, PLAIN)[0])
    return ak.concatenate(tables)


def all_rows(url):
    stored = RowsTable.read(url)
    return stored.chosen(np.ones(len(stored.rows["entry"]), bool), DATASET)


def reconstructed(table, folder):
    RECONSTRUCT.table(table, DATASET).write(url := str(folder / "rows.zip"))
    return all_rows(url)


def test_each_shift_has_the_rows_of_all_its_events_observed_anew(table, tmp_path, monkeypatch):
    monkeypatch.setattr(reconstruct, "BLOCK", 1000)
    rows = reconstructed(table, tmp_path)
    nominal, event_id = record.detector(table), record.flat(table["event_id"])
    sides = [(shift, sign) for shift in SHIFTS.values() for sign in (1, -1)]
    for number, (shift, sign) in enumerate(sides, start=1):
        anew = RECONSTRUCT.observe(
            nominal if shift.periods else shift.moved(nominal, record.simulated(table), sign),
            event_id,
        )
        counts = rows.columns["shift"] == number
        counts[: rows.unshifted] = rows.columns["factors"][:, number - 1] == 1
        ours = rows[counts].columns
        order, their_order = np.argsort(ours["event_id"]), np.argsort(event_id[anew["entry"]])
        assert len(order) > 200
        for name in ("regions", "met"):
            np.testing.assert_array_equal(ours[name][order], anew[name][their_order])
        in_wide = anew["regions"] & 1 == 1
        ratios = np.zeros((len(in_wide), anew["ratios"].shape[1]), np.int16)
        ratios[in_wide] = anew["ratios"]
        np.testing.assert_array_equal(ours["ratios"][order], ratios[their_order])
        i3 = ours["i3"][order], anew["i3"][their_order]
        np.testing.assert_array_equal(*(values[in_wide[their_order]] for values in i3))


def test_no_shift_gives_the_cddpm_an_input_of_the_nominal_events(table, tmp_path, monkeypatch):
    def noting(events, event_id, *arguments, **options):
        seen.append(set(zip(event_id, events.leading_pt, events.met_x, strict=True)))
        return original(events, event_id, *arguments, **options)

    seen, original = [], reconstruction.reconstruct_angles
    monkeypatch.setattr(reconstruction, "reconstruct_angles", noting)
    rows = reconstructed(table, tmp_path)
    nominal, under_shifts = seen
    assert len(under_shifts) > 2 * len(nominal) > 400 and nominal.isdisjoint(under_shifts)

    has_jets = record.flat(table["event_id"])[record.counts(table["jet_pt"]) > 0]
    by_jet_scale = rows.columns["event_id"][np.isin(rows.columns["shift"], (1, 2))]
    assert np.isin(by_jet_scale, has_jets).all() and len(has_jets) < 0.9 * len(table)


def test_pieces_of_a_table_give_the_histogram_of_the_whole(table, tmp_path, monkeypatch):
    def sums(rows):
        return rows.sums((rows.columns["met"] > 50).astype(int), 2, rows.templates())

    monkeypatch.setattr(reconstruct, "MAX_ROWS", 1500)
    record.write_table(tmp_path / "selected-0.parquet", table, {})
    selected = Chunk(DATASET, "", str(tmp_path / "selected"), rows=len(table))
    pieces = reconstruct.pieces_of(selected, str(tmp_path), "")
    parts = [sums(all_rows(url)) for url in RECONSTRUCT.process(pieces)]
    assert len(parts) == 3  # 600 events, as they are and under three shifts' two sides
    np.testing.assert_allclose(sum(parts), sums(reconstructed(table, tmp_path)), rtol=1e-9)


def test_a_flipped_bit_in_stored_rows_is_an_error_or_changes_nothing(table, tmp_path):
    def content():
        parts = vars(RowsTable.read(str(path))).values()
        return [(name, x.shape, x.tobytes()) for part in parts for name, x in part.items()]

    reconstructed(table[:8], tmp_path)
    path, random, refused = tmp_path / "rows.zip", np.random.default_rng(0), 0
    whole, expected = path.read_bytes(), content()
    for position in random.choice(len(whole), 400, replace=False):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << random.integers(8)
        path.write_bytes(damaged)
        try:
            found = content()
        except hwwbell.HwwbellError as error:
            assert "rows.zip" in str(error)
            refused += 1
        else:
            assert found == expected
    assert refused > 200  # the values alone are over half of the file


@pytest.mark.parametrize("shape", [(5, 0), (1, 1), (7, 3)])
def test_a_packed_matrix_comes_back_from_a_file(shape, tmp_path):
    matrix = np.random.default_rng(0).random(shape[::-1], np.float32).T
    record.write_table(tmp_path / "a.parquet", ak.Array({"a": record.packed(matrix)}), {})
    column = record.read_table(str(tmp_path / "a.parquet"))["a"]
    np.testing.assert_array_equal(record.unpacked(column, shape[1]), matrix)
    np.testing.assert_array_equal(record.unpacked(column[-1:], shape[1]), matrix[-1:])
