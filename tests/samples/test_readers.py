import shutil

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

import hwwbell
from hwwbell.samples import record
from hwwbell.samples.checks import check_events
from hwwbell.samples.formats.generator_truth import Particles, decay_truth
from hwwbell.samples.formats.opening import open_table


def open_source(path):
    return hwwbell.open_files([path])[0]


def test_delphes_record_matches_the_tree(delphes_file):
    events = open_source(delphes_file).read(0, 160)
    tree = uproot.open(delphes_file)["Delphes"]
    pts = ak.concatenate([tree[f"{x}/{x}.PT"].array() for x in ("Electron", "Muon")], axis=1)
    assert events.lepton_pt.tolist() == ak.sort(pts, ascending=False).tolist()
    assert ak.sum(events.lepton_pdg == -13) == ak.sum(tree["Muon/Muon.Charge"].array() == 1)
    assert events.met_pt.tolist() == tree["MissingET/MissingET.MET"].array()[:, 0].tolist()
    assert np.median(record.true_decay(events).mass) == pytest.approx(125, abs=0.02)
    assert np.isfinite(record.flat(events.true_pt)).all()


def test_ids_survive_chunking_and_renaming(delphes_file, tmp_path):
    whole = open_source(delphes_file).read(0, 160)
    copy = open_source(shutil.copy(delphes_file, tmp_path / "a b: é [1].root"))
    parts = ak.concatenate([copy.read(*entries) for entries in copy.ranges(37)])
    assert ak.array_equal(parts, whole, equal_nan=True)
    assert len(set(whole.event_id.tolist())) == 160


def test_tables_round_trip_across_row_groups(bundled, tmp_path):
    events = ak.concatenate([bundled("ww", 1)] * 12)
    record.write_table(tmp_path / "large.parquet", events, {})
    read = open_source(tmp_path / "large.parquet").read(99_990, 100_020)
    assert read.tolist() == events[99_990:100_020].tolist()


def truth_of(*particles):
    pdg, mother, *momentum = np.array(particles, float).T
    momenta = np.stack([np.linalg.norm(momentum, axis=0), *momentum])
    found = decay_truth(
        Particles(
            np.array([len(pdg)]), pdg.astype(int), mother.astype(int), lambda i: momenta[:, i]
        )
    )
    return [float(found[f"true_{name}_pt"][0]) for name in record.TRUTH_LEPTONS]


W_PLUS = [(-11, 90, 30, 0, 0), (12, 90, 0, 31, 0)]
W_MINUS = [(-14, 95, 0, -21, 0), (13, 95, -20, 0, 0)]


def test_truth_ignores_conversions_hadron_decays_and_later_copies():
    conversion = [(11, 40, 50, 0, 0), (-11, 40, 51, 1, 0)]
    b_decay = [(13, 60, 40, 0, 0), (-14, 60, 40, 1, 0)]
    copies = [(-11, 4, 29, 0, 0), (12, 5, 0, 30, 0)]
    assert truth_of(*conversion, *b_decay, *W_PLUS, *W_MINUS, *copies) == [30, 31, 20, 21]


def test_a_w_that_decays_to_a_tau_gives_no_truth():
    tau = [
        (15, 95, -20, 0, 0),
        (-16, 95, 0, -21, 0),
        (16, 2, -5, 0, 0),
        (13, 2, -9, 0, 0),
        (-14, 2, -6, 1, 0),
    ]
    assert np.isnan(truth_of(*W_PLUS, *tau)).all()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: b"", "empty"),
        (lambda content: b"pt,eta\n1,2\n", "no known format"),
        (lambda content: b"HepMC::Asciiv3-START_EVENT_LISTING\nE 0 0 1\n", "HepMC 3.*simulate"),
        (lambda content: b"\nHepMC::IO_GenEvent-START_EVENT_LISTING\n", "HepMC 2.*simulate"),
        (lambda content: content[: len(content) // 2], "truncated"),
        (lambda content: b"PAR1" + content[:100], "truncated or damaged"),
    ],
)
def test_damaged_files_are_named(delphes_file, tmp_path, damage, cause):
    path = tmp_path / "bad.root"
    path.write_bytes(damage(delphes_file.read_bytes()))
    with pytest.raises(hwwbell.HwwbellError, match=f"bad.root.*{cause}"):
        open_source(path)


def test_foreign_and_newer_tables_are_refused(bundled, tmp_path):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "other.parquet")
    record.write_table(tmp_path / "newer.parquet", bundled("ww", 1)[:5], {"format_version": 99})
    for name, cause in (("other", "no known format"), ("newer", "newer hwwbell")):
        with pytest.raises(hwwbell.HwwbellError, match=cause):
            open_source(tmp_path / f"{name}.parquet")


def test_impossible_numbers_are_refused(bundled):
    events = bundled("ww", 1)[:50]
    with pytest.raises(hwwbell.HwwbellError, match="MeV"):
        check_events(ak.with_field(events, 1000 * events.lepton_pt, "lepton_pt"), 0)
    eta = events.lepton_eta * np.where(np.arange(50) == 7, np.nan, 1)
    with pytest.raises(hwwbell.HwwbellError, match="'lepton_eta' is not finite in entry 107"):
        check_events(ak.with_field(events, eta, "lepton_eta"), 100)


def test_public_delphes_files(public_files):
    truth_only = open_source(public_files / "delphes/uproot-issue513.root")
    assert ak.sum(truth_only.read(0, truth_only.events).weight) == 10
    with pytest.raises(hwwbell.HwwbellError, match=r"lacks Electron\.PT"):
        truth_only.require_detector()
    with pytest.raises(hwwbell.HwwbellError, match="no tree"):
        open_source(public_files / "delphes/bad_delphes.root")


@pytest.mark.parametrize("suffix", ["root", "parquet"])
def test_a_block_that_holds_several_batches_is_read_once(suffix, tmp_path, monkeypatch):
    def counting(table, start, stop, name):
        reads.append((start, stop))
        return read(table, start, stop, name)

    path, lists = tmp_path / f"a.{suffix}", ak.unflatten(np.arange(150.0), np.arange(100) % 4)
    if suffix == "parquet":
        ak.to_parquet(ak.Array({"x": lists}), path, row_group_size=50)
    else:
        with uproot.recreate(path) as file:
            tree = file.mktree("Events", {"x": lists.type.content})
            for half in (lists[:50], lists[50:]):
                tree.extend({"x": half})
    ranges, reads = [(0, 10), (10, 20), (25, 35), (35, 45), (45, 55), (55, 55), (90, 100)], []
    with open_table(str(path), hwwbell.Reading()) as table:
        read = type(table)._read
        monkeypatch.setattr(type(table), "_read", counting)
        for (start, stop), batch in zip(ranges, table.batches(ranges), strict=True):
            assert batch["x"].tolist() == lists[start:stop].tolist()
    assert reads[:2] == [(0, 44), (35, 50)] and max(stop - start for start, stop in reads) <= 44
