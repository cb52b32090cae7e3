"""The truth leptons are the Higgs boson's, and their state is given only if they were not cut."""

import json

import numpy as np
import pytest
import small_files as small

import hwwbell
from hwwbell.analysis import cli
from hwwbell.analysis.stages.true_state import _measured
from hwwbell.samples import record
from hwwbell.samples.formats.generator_truth import Particles, decay_truth
from hwwbell.samples.patterns import BUNDLE_FOLDER

EVENTS = 50
BEAM = (21, -1, 0, (1.0, 0.0, 0.0, 1.0))


@pytest.fixture(scope="module")
def momenta(bundled):
    return record.true_momenta(bundled("hww_sm_truth"))


def associated(decay, other, *, leptonic=True, resonances=True):
    """WWH, whose other Ws come first and decay to the same flavours. Mothers count from 1."""
    quark = {-11: 2, 12: -1}
    rows = [BEAM, (25, 2, 1, decay.sum(axis=(0, 1)))]
    for pairs, mother in ((other, 1), (decay, 2)):
        for pair, boson, ids in zip(pairs, (24, -24), ((-11, 12), (13, -14)), strict=True):
            if mother == 2 and not leptonic:
                ids = [quark.get(pdg, pdg) for pdg in ids]
            rows.append((boson, 2, mother, pair.sum(axis=0)))
            rows += [(pdg, 1, len(rows), p) for pdg, p in zip(ids, pair, strict=True)]
    return rows if resonances else [BEAM, *((x[0], 1, 1, x[3]) for x in rows if x[1] == 1)]


def events_of(momenta, **options):
    others = 1.7 * momenta[EVENTS : 2 * EVENTS]
    return [associated(*pairs, **options) for pairs in zip(momenta, others, strict=False)]


def from_lhe(events, folder):
    (folder / "a.lhe").write_text(small.lhe_text(events))
    return small.read(folder / "a.lhe")


def from_nanoaod(events, folder):
    pdg, _, mother, parts = (np.array([[x[i] for x in rows] for rows in events]) for i in range(4))
    _, px, py, pz = np.moveaxis(parts, -1, 0)
    pt = np.maximum(np.hypot(px, py), 1e-6)
    columns = {"pdgId": pdg, "genPartIdxMother": mother - 1, "pt": pt}
    columns |= {"eta": np.arcsinh(pz / pt), "phi": np.arctan2(py, px)}
    lists = {f"GenPart_{name}": record.as_lists(values) for name, values in columns.items()}
    return small.read(small.root_file(folder / "a.root", Events=small.nanoaod(EVENTS, **lists)))


def from_filtered_list(events, folder):
    """As a Delphes card leaves it: with no Ws, and the indices of the unfiltered list."""
    kept = [[x for x in rows if abs(x[0]) not in (21, 24)] for rows in events]
    pdg, _, mother, parts = (np.array([x[i] for rows in kept for x in rows]) for i in range(4))
    counts = np.array([len(rows) for rows in kept])
    return decay_truth(Particles(counts, pdg, mother + 100, lambda index: parts[index].T))


@pytest.mark.parametrize("reader", [from_lhe, from_nanoaod, from_filtered_list])
def test_leptons_are_traced_to_the_higgs_boson(momenta, tmp_path, reader):
    found = reader(events_of(momenta), tmp_path)
    expected = np.hypot(momenta[:EVENTS, ..., 1], momenta[:EVENTS, ..., 2]).reshape(EVENTS, 4)
    for name, pt in zip(record.TRUTH_LEPTONS, expected.T, strict=True):
        assert np.asarray(found[f"true_{name}_pt"]) == pytest.approx(pt, rel=1e-5)
    # The other W+ is no stand-in for a W+ that decays to quarks. A mass can agree by chance.
    with_quarks = reader(events_of(momenta, leptonic=False), tmp_path)["true_lepton_plus_pt"]
    assert np.isfinite(np.asarray(with_quarks)).sum() <= (5 if reader is from_filtered_list else 0)


def test_without_resonance_lines_the_mass_decides(momenta, tmp_path):
    found = from_lhe(events_of(momenta, resonances=False), tmp_path)
    is_right = np.isclose(record.true_momenta(found), momenta[:EVENTS], atol=0.01).all(
        axis=(1, 2, 3)
    )
    # The 15 wrong pairings spread over hundreds of GeV, and the right one is 0.05 GeV wide.
    assert is_right.sum() >= EVENTS - 2


def lhe_file(path, momenta, header=""):
    ids = (-11, 12, 13, -14)
    events = [
        [(pdg, 1, 0, p) for pdg, p in zip(ids, four, strict=True)]
        for four in momenta.reshape(-1, 4, 4)
    ]
    path.write_text(small.lhe_text(events, header))
    return path


def is_hard(momenta):
    return np.hypot(momenta[:, :, 0, 1], momenta[:, :, 0, 2]).min(axis=1) > 10


def test_cut_events_give_no_state(momenta, tmp_path, capsys):
    cut = momenta[is_hard(momenta)]
    uncut, path = (
        lhe_file(tmp_path / "a.lhe", momenta[:999]),
        lhe_file(tmp_path / "b.lhe", cut[:999]),
    )
    assert hwwbell.tomography(uncut).events == 999
    with pytest.raises(hwwbell.HwwbellError, match=r"b\.lhe: lacks .* below 10 GeV.*Cuts bias"):
        cli.tomography([str(uncut), str(path)], as_json=True)
    printed = json.loads(capsys.readouterr().out)
    assert printed["skimmed"] and "10 GeV" in printed["cuts"] and "i3" not in printed


def test_cuts_in_files_too_small_to_show_them(momenta, tmp_path):
    parts = np.split(momenta[is_hard(momenta)][:600], 6)
    paths = [lhe_file(tmp_path / f"{n}.lhe", part) for n, part in enumerate(parts)]
    assert hwwbell.tomography(paths[0]).events == 100
    stated = lhe_file(tmp_path / "card.lhe", parts[0], " 1d1 = ptl ! minimum\n -1 = etal")
    for files in (paths, stated):
        with pytest.raises(hwwbell.HwwbellError, match="a lepton below 10"):
            hwwbell.tomography(files)


def test_a_skim_gives_no_state_whether_or_not_it_says_so(bundled, tmp_path):
    record.write_table(tmp_path / "silent.parquet", bundled("hww_sm", 1), {})
    for path, cause in (
        (BUNDLE_FOLDER / "hww_sm/0000.parquet", "is a skim"),
        (tmp_path / "silent.parquet", "lacks the events with a lepton below"),
    ):
        with pytest.raises(hwwbell.HwwbellError, match=cause):
            hwwbell.tomography(path)
        assert _measured(hwwbell.load_config(tomography=str(path)), signal=None) is None


def test_a_copy_of_a_file_adds_no_events(momenta, tmp_path):
    paths = [lhe_file(tmp_path / name, momenta[:50]) for name in ("a.lhe", "b.lhe")]
    with pytest.raises(hwwbell.HwwbellError, match=r"b\.lhe: has the same events as .*a\.lhe"):
        hwwbell.tomography(paths)
