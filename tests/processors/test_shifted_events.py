"""A detector shift redoes only what it changes, and gives what redoing everything would."""

from dataclasses import dataclass, replace

import awkward as ak
import numpy as np
import pytest

import hwwbell
from hwwbell.models import reconstruction, store
from hwwbell.physics.variations import Shift
from hwwbell.processors import shifted, table_pieces
from hwwbell.processors.packed_rows import pack, unpack
from hwwbell.processors.reconstruct import Reconstruct
from hwwbell.processors.reconstruct_context import ReconstructContext
from hwwbell.processors.rows import RowsContext
from hwwbell.processors.rows_table import RowsTable
from hwwbell.processors.scheduling.runner import Chunk, Writing
from hwwbell.processors.select import Select, SelectContext
from hwwbell.samples import record

CONFIG = hwwbell.load_config("clean")
NEEDS = {"i3": ("wide",), "met": ("wide",), "score": ("wide",)}
RECONSTRUCT = Reconstruct(
    CONFIG.preselection, CONFIG.regions, NEEDS, CONFIG.reconstruction, str(store.BUNDLED_MODELS)
)


@dataclass
class JetsAlone:
    """Drops the soft jets, or takes the tags away, and leaves the missing momentum."""

    def apply(self, detector, simulated, sign):
        jets = detector.jets
        jets = jets[jets.pt > 40] if sign > 0 else replace(jets, label=0 * jets.label)
        return replace(detector, jets=jets)


SHIFTS = {
    "jets": Shift(kind="jet_scale", size=0.03),
    "leptons": Shift(kind="lepton_scale", size=0.02),
    "jets_alone": JetsAlone(),
    "not_applied": None,
}


@pytest.fixture(scope="module")
def table():
    events = ak.concatenate(
        [hwwbell.open_files(f"bundled:{name}")[0].read(0, 300) for name in ("hww", "ttbar")]
    )
    return Select(CONFIG.preselection, CONFIG.regions).selected(events, SelectContext())[0]


def all_rows(url, shifts):
    stored = RowsTable.read(url)
    context = RowsContext("x", "nominal", 1, False, (*shifts,))
    return stored.chosen(np.ones(len(stored.rows["entry"]), bool), context)


def reconstructed(table, shifts, folder):
    job = Writing(str(folder / "rows.zip"), ReconstructContext(shifts, {}, (), None, False))
    RECONSTRUCT.process((table, job))
    return all_rows(job.url, shifts)


def test_each_shift_has_the_rows_of_all_its_events_observed_anew(table, tmp_path, monkeypatch):
    monkeypatch.setattr(shifted, "BLOCK", 1000)
    rows = reconstructed(table, SHIFTS, tmp_path)
    nominal, event_id = record.detector(table), record.flat(table["event_id"])
    sides = [(shift, sign) for shift in SHIFTS.values() for sign in (1, -1)]
    for number, (shift, sign) in enumerate(sides, start=1):
        anew = RECONSTRUCT.observe(
            shift.apply(nominal, record.simulated(table), sign) if shift else nominal, event_id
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
    rows = reconstructed(table, SHIFTS, tmp_path)
    nominal, under_shifts = seen
    assert len(under_shifts) > 2 * len(nominal) > 400 and nominal.isdisjoint(under_shifts)

    has_jets = record.flat(table["event_id"])[record.counts(table["jet_pt"]) > 0]
    by_jet_scale = rows.columns["event_id"][np.isin(rows.columns["shift"], (1, 2))]
    assert np.isin(by_jet_scale, has_jets).all() and len(has_jets) < 0.9 * len(table)


def test_pieces_of_a_table_give_the_histogram_of_the_whole(table, tmp_path, monkeypatch):
    def sums(rows):
        return rows.sums((rows.columns["met"] > 50).astype(int), 2, rows.templates())

    monkeypatch.setattr(table_pieces, "MAX_ROWS", 1500)
    record.write_table(url := str(tmp_path / "selected.parquet"), table, {})
    chunk = Chunk(url, len(table), "", 0, ReconstructContext(SHIFTS, {}, (), None, False))
    pieces, parts = table_pieces.TablePieces.of(chunk, str(tmp_path), ""), []
    for events, job in pieces.batches():
        RECONSTRUCT.process((events, job))
        parts.append(sums(all_rows(job.url, SHIFTS)))
    assert len(parts) == 3  # 600 events, as they are and under three shifts' two sides
    np.testing.assert_allclose(sum(parts), sums(reconstructed(table, SHIFTS, tmp_path)), rtol=1e-9)


def test_a_flipped_bit_in_stored_rows_is_an_error_or_changes_nothing(table, tmp_path):
    def content():
        parts = vars(RowsTable.read(str(path))).values()
        return [(name, x.shape, x.tobytes()) for part in parts for name, x in part.items()]

    reconstructed(table[:8], SHIFTS, tmp_path)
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
    record.write_table(tmp_path / "a.parquet", ak.Array({"a": pack(matrix)}), {})
    column = record.read_table(str(tmp_path / "a.parquet"))["a"]
    np.testing.assert_array_equal(unpack(column, np.float32), matrix)
    np.testing.assert_array_equal(unpack(column[-1:], np.float32), matrix[-1:])
