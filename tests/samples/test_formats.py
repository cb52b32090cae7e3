"""Files written by others, and tables as people save them."""

import csv
import functools
import gzip
import http.server
import json
import shutil
import threading

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import pytest
import uproot
from conftest import REGIONS

import hwwbell
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select, try_first_files
from hwwbell.physics.angular import event_i3
from hwwbell.physics.cuts import Preselection
from hwwbell.samples import record
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.patterns import BUNDLE_FOLDER


def cartesian(name):
    return {f"p{x}": f"{name}_P{x}" for x in "xyz"}


TUTORIAL = {
    "units": "GeV",
    "leptons": [
        cartesian(x) | {"charge": f"{x}_Charge", "flavour": pdg}
        for x, pdg in (("Electron", 11), ("Muon", 13))
    ],
    "jets": cartesian("Jet"),
    "met": {"px": "MET_px", "py": "MET_py"},
    "weight": "EventWeight",
}
COUNTS = {
    "delphes/uproot-issue513.root": ("delphes", 10, 10, None, None),
    "nanoaod/nano_dy.root": ("nanoaod", 40, 578762.44, 7, 1),
    "nanoaod/nano_dy_rntuple.root": ("nanoaod", 40, 578762.44, 7, 1),
    "flat/nano_dy.parquet": ("nanoaod", 40, 578762.44, 7, 1),
    "nanoaod/nano_tt_v15.root": ("nanoaod", 200, 70034.003, 5, 2),
    "nanoaod/nano_dimuon.root": ("nanoaod", 40, None, 5, 0),
    "nanoaod/nano_dy_empty.root": ("nanoaod", 0, 0, 0, 0),
    "nanoaod/opendata2015_ttbar.root": ("nanoaod", 200, 33432083, 1, 1),
    "atlas2020/mc_410000.ttbar_lep.4lep.root": ("atlas2020", 1031, 1031, 536, 293),
    "atlas2020/data_D.4lep.root": ("atlas2020", 400, None, 121, 30),
    "atlas2025/data15_periodD.exactly4lep.root": ("atlas2025", 3424, None, 567, 297),
    "flat/CMS_HEP_tutorial_ww.root": ("flat", 4580, 229.94958, 586, 318),
    "lhe/mg_Z_fxfx.lhe.gz": ("lhe", 10000, 33963334, 4527, 0),
    "lhe/powheg_Z.lhe": ("lhe", 100, 122355, 49, 0),
    "lhe/pythia6_ttbar.lhe": ("lhe", 100, 100, 3, 2),
}
ATLAS_MC, ATLAS_DATA = "atlas2020/mc_410000.ttbar_lep.4lep.root", "atlas2020/data_D.4lep.root"


def read(path, **reading):
    (source,) = hwwbell.open_files([path], Reading(**reading))
    return source.read(0, source.events)


def as_nanoaod(events, path):
    columns = {
        "run": np.ones(len(events), int),
        "luminosityBlock": np.ones(len(events), int),
        "event": events.event_id,
    }
    columns |= {"genWeight": events.weight, "HLT_IsoMu24": np.ones(len(events), bool)}
    columns |= {f"MET_{x}": events[f"met_{x}"] for x in ("pt", "phi")}
    for name, pdg, flags in (
        ("Electron", 11, {"cutBased": 4}),
        ("Muon", 13, {"tightId": 1, "pfRelIso04_all": 0}),
    ):
        own = abs(events.lepton_pdg) == pdg
        columns |= {f"{name}_{x}": events[f"lepton_{x}"][own] for x in ("pt", "eta", "phi")}
        columns[f"{name}_charge"] = -np.sign(events.lepton_pdg[own])
        columns |= {
            f"{name}_{x}": ak.full_like(events.lepton_pt[own], value) for x, value in flags.items()
        }
    columns |= {f"Jet_{x}": events[f"jet_{x}"] for x in ("pt", "eta", "phi")} | {
        "Jet_btagDeepFlavB": events.jet_btag
    }
    particles = {
        "pdgId": [25, 24, -24, -11, 12, 13, -14],
        "genPartIdxMother": [-1, 0, 0, 1, 1, 2, 2],
    }
    particles = {name: np.tile(values, (len(events), 1)) for name, values in particles.items()}
    for x in ("pt", "eta", "phi"):
        particles[x] = np.column_stack(
            [
                np.ones((len(events), 3)),
                *(events[f"true_{name}_{x}"] for name in record.TRUTH_LEPTONS),
            ]
        )
    columns |= {
        f"GenPart_{name}": ak.from_regular(ak.Array(np.asarray(values)))
        for name, values in particles.items()
    }
    ak.to_parquet(ak.Array(columns), path)


@pytest.fixture
def selected(client, small, tmp_path):
    """The cutflow up to the preselection, with further samples."""

    def run(samples, **settings):
        config = small(samples=samples, **settings)
        selection = select(client, config, list_inputs(config), tmp_path / "cache")
        steps = selection.cutflow[""]
        return {
            x: (steps["all events"][x][0], steps["electron and muon"][x][0]) for x in samples
        }, selection

    return run


@pytest.mark.parametrize(("name", "expected"), COUNTS.items())
def test_counts_of_public_files(public_files, name, expected):
    found = hwwbell.inspect(
        public_files / name, Reading(columns=TUTORIAL if expected[0] == "flat" else None)
    )
    keys = "format", "events", "sum_of_weights", "dilepton", "emu"
    name, events, total, *counts = expected
    assert [found[key] for key in keys] == [name, events, total and pytest.approx(total), *counts]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("physlite/PHYSLITE_example.root", "no final missing momentum"),
        ("flat/CMS_HEP_tutorial_ww.root", "reading: columns"),
        ("delphes/bad_delphes.root", "no tree"),
    ],
)
def test_refusals(public_files, command, name, cause):
    printed = command("inspect", public_files / name, ok=False).stderr
    assert name in printed and cause in printed and printed.count("\n") == 1


def is_tight_puppi_jet(raw):
    eta, hadrons, photons = abs(raw.Jet_eta), raw.Jet_neHEF, raw.Jet_neEmEF
    charged, neutral = 1 * raw.Jet_chMultiplicity, 1 * raw.Jet_neMultiplicity
    has_tracks = (charged + neutral > 1) & (raw.Jet_chHEF > 0.01) & (charged > 0)
    return (
        ((eta <= 2.6) & (hadrons < 0.99) & (photons < 0.9) & has_tracks)
        | ((eta > 2.6) & (eta <= 2.7) & (hadrons < 0.9) & (photons < 0.99))
        | ((eta > 2.7) & (eta <= 3) & (hadrons < 0.99))
        | ((eta > 3) & (neutral >= 2) & (photons < 0.4))
    )


def test_nanoaod_is_the_same_three_ways_and_its_objects_are_identified(public_files):
    tree, *others = (read(public_files / name) for name in list(COUNTS)[1:4])
    assert all(ak.array_equal(tree, other, equal_nan=True) for other in others)
    assert ak.sum(tree.weight < 0) == 9

    path = public_files / "nanoaod/nano_tt_v15.root"
    events, raw = (
        read(path, triggers=[], events={}),
        uproot.open(path)["Events"].arrays(filter_name=["Muon_*", "Jet_*", "PuppiMET_pt"]),
    )
    muons = raw.Muon_pt[raw.Muon_tightId & (raw.Muon_pfRelIso04_all < 0.15)]
    assert (
        events.lepton_pt[abs(events.lepton_pdg) == 13].tolist()
        == ak.sort(muons, ascending=False).tolist()
    )
    hard = events.lepton_pt > 10
    jet, lepton = ak.unzip(
        ak.cartesian(
            [raw.Jet_eta + 1j * raw.Jet_phi, (events.lepton_eta + 1j * events.lepton_phi)[hard]],
            nested=True,
        )
    )
    turn = (np.imag(jet - lepton) + np.pi) % (2 * np.pi) - np.pi
    apart = ak.all(np.hypot(np.real(jet - lepton), turn) >= 0.4, axis=2)
    kept = apart & is_tight_puppi_jet(raw)
    assert events.jet_pt.tolist() == ak.sort(raw.Jet_pt[kept], ascending=False).tolist()
    assert ak.sum(kept) < ak.sum(apart) < ak.count(apart)
    assert ak.sum(events.jet_btag) == ak.sum(raw.Jet_btagDeepFlavB[kept] >= 0.05)
    assert events.met_pt.tolist() == raw.PuppiMET_pt.tolist()
    assert ak.sum(ak.num(read(path).lepton_pt)) == 0  # no trigger fired in this file
    assert (
        0
        < ak.sum(ak.num(tree.lepton_pt))
        < ak.sum(ak.num(read(public_files / "nanoaod/nano_dy.root", triggers=[]).lepton_pt))
    )


@pytest.mark.slow
def test_a_whole_analysis_on_nanoaod_with_truth_from_genpart(analyse, small, bundled, tmp_path):
    events = bundled("hww", 1)
    as_nanoaod(events, tmp_path / "nano.parquet")
    total = record.read_metadata(BUNDLE_FOLDER / "hww/0000.parquet")["sum_of_weights"]
    dataset = {
        "files": str(tmp_path / "nano.parquet"),
        "cross_section": 0.2449,
        "sum_of_weights": total,
    }
    signal = {"hww": {"role": "signal", "decays": "isotropic", "datasets": [dataset]}}
    ours = analyse(
        small(samples=signal, reading={"jet_lepton_distance": 0}), tmp_path / "a", chunk_size=9000
    )
    theirs = analyse(small(), tmp_path / "b")
    for key in ("entangled", "null"):
        found, expected = (run.results["tests"][0]["channels"][0][key] for run in (ours, theirs))
        assert found == pytest.approx(expected, rel=1e-4)


def test_nanoaod_weight_variations_are_ratios(public_files):
    path = public_files / "nanoaod/nano_tt_v15.root"
    events = hwwbell.open_files([path])[0].read(0, 200, ["LHEScaleWeight[0]"])
    ratio = uproot.open(path)["Events/LHEScaleWeight"].array()[:, 0]
    assert record.flat(events["LHEScaleWeight[0]"] / events.weight) == pytest.approx(
        ratio.to_numpy()
    )


def test_a_slice_or_a_skim_has_to_be_named(public_files, selected):
    def dataset(**settings):
        return {
            "dy": {
                "datasets": [
                    {
                        "files": str(public_files / "nanoaod/nano_dy.root"),
                        "cross_section": 2,
                        "reading": {"triggers": [], "electrons": {}, "muons": {}},
                    }
                    | settings
                ]
            }
        }

    with pytest.raises(
        hwwbell.HwwbellError, match=r"nano_dy\.root.*'sum_of_weights: stored' if it is a skim"
    ):
        selected(dataset())
    (total, as_slice), (_, as_skim) = (
        selected(dataset(sum_of_weights=x))[0]["dy"] for x in ("events", "stored")
    )
    assert total == pytest.approx(2000 * 139) and abs(as_slice) == pytest.approx(
        total / 22, rel=0.01
    )  # 31 - 9 events
    assert as_slice / as_skim == pytest.approx(15166686735.86 / 578762.44)


def test_atlas_normalisation_counts_the_datasets_sum_once(public_files, selected, tmp_path):
    events, raw = (
        read(public_files / ATLAS_MC),
        uproot.open(public_files / ATLAS_MC)["mini"].arrays(),
    )
    factors = np.prod(
        [raw[f"scaleFactor_{x}"] for x in ("ELE", "MUON", "LepTRIGGER", "PILEUP", "BTAG")], axis=0
    )
    expected = (
        452.69e3
        * 139
        / 49386600
        * factors[Preselection().apply(record.detector(events)).mask].sum()
    )
    assert record.flat(events.met_pt) == pytest.approx(raw.met_et.to_numpy() / 1000)
    files = [
        str(public_files / ATLAS_MC),
        str(shutil.copyfile(public_files / ATLAS_MC, tmp_path / "more.root")),
    ]
    found = selected({"top": {"datasets": [{"files": files[:1]}]}})[0]["top"]
    assert found[1] == pytest.approx(expected, rel=1e-4)
    with pytest.raises(hwwbell.HwwbellError, match="same simulated events"):
        selected({"top": {"datasets": [{"files": files}]}})

    with uproot.recreate(tmp_path / "blank.root") as file:
        kept = {x: raw[x] for x in raw.fields if not x.startswith(("photon", "tau", "largeR"))}
        file["mini"] = kept | {"XSection": np.ones(1031), "SumWeights": np.ones(1031)}
    with pytest.raises(hwwbell.HwwbellError, match=r"blank\.root.*placeholders"):
        selected({"top": {"datasets": [{"files": str(tmp_path / "blank.root")}]}})
    with pytest.raises(hwwbell.HwwbellError, match="is data, but has no"):
        selected({"top": {"datasets": [{"files": str(public_files / ATLAS_DATA)}]}})
    with pytest.raises(hwwbell.HwwbellError, match="has no truth leptons"):
        selected({"hww": {"role": "signal", "decays": "sm", "datasets": [{"files": files[0]}]}})


def test_an_event_in_two_streams_counts_once(public_files, selected, tmp_path):
    files = [
        str(public_files / ATLAS_DATA),
        str(shutil.copyfile(public_files / ATLAS_DATA, tmp_path / "other.root")),
    ]
    everything = {"electrons": {}, "muons": {}, "triggers": []}
    found, _ = selected(
        {"data": {"role": "data", "datasets": [{"files": files, "reading": everything}]}},
        unblind=True,
    )
    assert found["data"][1] == 30


def test_cms_data_need_their_luminosity_mask(public_files, selected, tmp_path):
    path = public_files / "nanoaod/nano_dimuon.root"
    with pytest.raises(hwwbell.HwwbellError, match="luminosity_mask"):
        selected({"data": {"role": "data", "datasets": [{"files": str(path)}]}})
    run, block = (
        int(x[0]) for x in uproot.open(path)["Events"].arrays(["run", "luminosityBlock"], how=tuple)
    )

    def masked(*ranges):
        mask = tmp_path / "mask.json"
        mask.write_text(json.dumps({str(run): ranges, str(run + 1): [[1, 9999]]}))
        return read(path, luminosity_mask=mask).lepton_pt.tolist()

    everything = read(path, luminosity_mask="none").lepton_pt.tolist()
    assert masked([1, block - 1], [block, block]) == everything and any(everything)
    with pytest.raises(hwwbell.HwwbellError, match="leaves none of these data"):
        masked([1, block - 1], [block + 1, block + 9])


def test_urls_and_filesets(delphes_file, tmp_path):
    shutil.copyfile(BUNDLE_FOLDER / "ww/0000.parquet", tmp_path / "ww.parquet")
    (tmp_path / "set.json").write_text(
        json.dumps({"a": {"files": {"ww.parquet": "Events"}}, "b": [str(delphes_file)]})
    )
    assert (
        hwwbell.inspect(f"{tmp_path}/set.json:b")
        == hwwbell.inspect(delphes_file)
        == hwwbell.inspect(delphes_file.as_uri())
    )
    with pytest.raises(hwwbell.HwwbellError, match="name a dataset"):
        hwwbell.inspect(tmp_path / "set.json")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            remote = hwwbell.inspect(
                f"simplecache::http://127.0.0.1:{server.server_port}/ww.parquet"
            )
        finally:
            server.shutdown()
    assert remote == hwwbell.inspect(f"{tmp_path}/set.json:a")


def test_lhe_tomography_with_or_without_resonance_lines(bundled, tmp_path):
    events = bundled("hww_sm_truth")[:3000]
    blocks = []
    for index, (plus, minus) in enumerate(record.true_momenta(events)):
        rows = [(21, -1, 0, [1, 0, 0, 1]), (21, -1, 0, [1, 0, 0, -1])]
        rows += [(24, 2, 1, plus.sum(axis=0)), (-24, 2, 1, minus.sum(axis=0))] * (index % 2)
        first, second = (3, 4) if index % 2 else (1, 1)
        rows += [
            (13, 1, second, minus[0]),
            (12, 1, first, plus[1]),
            (-11, 1, first, plus[0]),
            (-14, 1, second, minus[1]),
        ]
        lines = [
            f"{pdg} {status} {mother} {mother} 0 0 {x} {y} {z} {e} 0 0. 9."
            for pdg, status, mother, (e, x, y, z) in rows
        ]
        blocks.append(
            "\r\n".join(
                [
                    "<event a='1'>",
                    f"{len(rows)} 1 .5D+00 1 1 1",
                    *lines,
                    "# note",
                    "<rwgt/></event>\r\n",
                ]
            )
        )
    text = "<LesHouchesEvents>\n<header><event>no</event></header><init>\n</init>\n"
    text += "".join(blocks) + "</LesHouchesEvents>"
    (tmp_path / "h.lhe.gz").write_bytes(gzip.compress(text.encode()))
    decay, state = (
        record.true_decay(events),
        hwwbell.tomography(hwwbell.open_files([tmp_path / "h.lhe.gz"])),
    )
    assert state.events == 3000
    assert state.as_dict()["i3"] == pytest.approx(
        event_i3(decay.plus, decay.minus).mean(), abs=1e-3
    )
    (tmp_path / "cut.lhe").write_text(text[:100_000])
    with pytest.raises(hwwbell.HwwbellError, match=r"cut\.lhe: the file is truncated"):
        hwwbell.inspect(tmp_path / "cut.lhe")


@pytest.fixture(scope="module")
def authors(bundled):
    """Events, and their rows in the paper authors' form."""
    events = bundled("hww_sm", 1)[:400]
    selected = Preselection().apply(record.detector(events))
    events, dileptons = events[selected.mask], selected.events
    truth, positive = record.true_momenta(events), dileptons.leading_is_positive()
    measured = np.where(
        positive[:, None, None], dileptons.lepton_momenta(), dileptons.lepton_momenta()[:, ::-1]
    )
    is_harder = np.hypot(*truth[:, 0, 0, 1:3].T) > np.hypot(*truth[:, 1, 0, 1:3].T)
    truth = np.where(is_harder[:, None, None, None], truth, truth[:, ::-1])
    header = [f"p_l_{i}_{x}" for i in (1, 2) for x in "Exyz"] + ["mpx", "mpy", "Event.Type"]
    header += [f"p_{kind}_{i}_{x}_truth" for i in (1, 2) for kind in "lv" for x in "Exyz"]
    rows = np.column_stack(
        [measured.reshape(-1, 8), dileptons.met_x, dileptons.met_y, positive, truth.reshape(-1, 16)]
    )
    return events, [header, *rows.tolist()]


def saved(path, rows, encoding="utf-8", **options):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **{"lineterminator": "\n"} | options).writerows(rows)
    return path


def test_the_authors_csv_needs_its_charges_and_matches_truth_to_them(authors, tmp_path):
    events, rows = authors
    path = saved(tmp_path / "a.csv", [*rows, [0] * 27])
    found = read(path, first_lepton_positive=[1])
    assert record.true_decay(found[:-1]).plus == pytest.approx(
        record.true_decay(events).plus, abs=1e-3
    )
    assert ak.all(np.sign(found.lepton_pdg[:-1, 0]) == np.sign(events.lepton_pdg[:, 0]))
    assert len(found[-1].lepton_pt) == 0 and np.isnan(found[-1].true_pt)
    assert hwwbell.inspect(path)["dilepton"] == len(events)
    with pytest.raises(hwwbell.HwwbellError, match="first_lepton_positive"):
        hwwbell.tomography(hwwbell.open_files([path]))


def test_csv_as_people_save_it(authors, tmp_path):
    header, *rows = authors[1]
    clean = read(saved(tmp_path / "clean.csv", [header, *rows]), first_lepton_positive=[1])
    untidy = [
        [],
        ["", *(f" {name.upper()} " for name in header)],
        [],
        *([i, *row] for i, row in enumerate(rows)),
        [""] * 28,
        ["  "],
    ]
    for path, options in (
        (saved(tmp_path / "é 1.csv", untidy, "utf-8-sig", lineterminator="\r\n"), {}),
        (
            saved(tmp_path / "2.csv", [header, *rows], delimiter=";", quoting=csv.QUOTE_ALL),
            {"delimiter": ";"},
        ),
    ):
        (source,) = hwwbell.open_files([path], Reading(first_lepton_positive=[1], **options))
        assert ak.array_equal(
            ak.concatenate(list(source.stream(source.ranges(70)))), clean, equal_nan=True
        )
    for changed, options, cause in (
        (rows, {"delimiter": "|"}, "reading: delimiter"),
        ([*rows, [*rows[0][:8], "1,5", *rows[0][9:]]], {}, "column 'mpx'.*'1,5'"),
        (
            [*rows, [*rows[0][:8], "", *rows[0][9:]]],
            {},
            f"column 'mpx' is not finite in entry {len(rows)}",
        ),
        ([*rows, [*rows[0][:10], "", *rows[0][11:]]], {}, "'Event.Type' is not finite"),
        ([*rows, rows[0][:5]], {}, "truncated or damaged"),
        ((1000 * np.array(rows)).tolist(), {}, "MeV"),
    ):
        with pytest.raises(hwwbell.HwwbellError, match=rf"bad\.csv.*{cause}"):
            hwwbell.inspect(saved(tmp_path / "bad.csv", [header, *changed], **options))


def test_a_column_map_with_units_and_the_choice_of_models(authors, command, tmp_path):
    events, (header, *rows) = authors
    leptons = [
        {f"p{x}": f"p_l_{i}_{x}" for x in "xyz"} | {"charge": c, "flavour": f}
        for i, c, f in ((1, 1, 11), (2, -1, 13))
    ]
    columns = {"units": "MeV", "leptons": leptons, "met": {"px": "mpx", "py": "mpy"}}
    (tmp_path / "map.yaml").write_text(json.dumps({"reading": {"columns": columns}}))
    path = saved(tmp_path / "mev.csv", [header, *(1000 * np.array(rows)).tolist()])
    assert record.flat(read(path, columns=columns).met_pt) == pytest.approx(
        record.flat(events.met_pt)
    )
    arguments = (
        "reconstruct",
        path,
        "--reading",
        tmp_path / "map.yaml",
        "-o",
        tmp_path / "out.parquet",
    )
    assert "--model bundled" in command(*arguments, ok=False).stderr
    command(*arguments, "--model", "bundled")
    table = pq.read_table(tmp_path / "out.parquet")
    assert len(table) == len(events) and "i3_truth" not in table.column_names


def test_skipped_files_are_listed_and_leave_the_sum_of_weights(selected, bundled, tmp_path):
    good, events = BUNDLE_FOLDER / "ww/0001.parquet", bundled("ww", 1)
    record.write_table(
        tmp_path / "nan.parquet",
        ak.with_field(events, events.met_pt * np.nan, "met_pt"),
        record.read_metadata(good),
    )
    (tmp_path / "cut.parquet").write_bytes(good.read_bytes()[:5000])
    files = [
        str(x)
        for x in (
            good,
            tmp_path / "nan.parquet",
            tmp_path / "cut.parquet",
            tmp_path / "gone.parquet",
        )
    ]
    with pytest.raises(hwwbell.HwwbellError, match=r"gone\.parquet: no such file"):
        selected({"ww": {"datasets": [{"files": files}]}})
    found, selection = selected({"ww": {"datasets": [{"files": files}]}}, skip_bad_files=True)
    assert found == selected({"ww": {"datasets": [{"files": files[:1]}]}})[0]
    assert {path for x in selection.inputs for path in x.skipped} == set(files[1:])
    with pytest.raises(hwwbell.HwwbellError, match="cannot be skipped"):
        selected(
            {"ww": {"datasets": [{"files": files, "sum_of_weights": 1e5}]}}, skip_bad_files=True
        )


def test_a_data_driven_background_and_separately_generated_hypotheses(
    analyse, small, bundled, tmp_path
):
    def untrue(name, events, like):
        for field in record.TRUTH_FIELDS[:-3]:
            events[field] = np.full(len(events), np.nan, np.float32)
        record.write_table(
            tmp_path / name, events, record.read_metadata(BUNDLE_FOLDER / like / "0000.parquet")
        )
        return {"files": str(tmp_path / name)}

    prompt = {"files": str(BUNDLE_FOLDER / "ww/0000.parquet"), "scale": -0.01}
    samples = {
        "hww": {
            "role": "signal",
            "datasets": [untrue("sm.parquet", bundled("hww_sm", 1), "hww_sm")],
            "nulls": {"product": [untrue("flat.parquet", bundled("hww", 1), "hww")]},
        },
        "fakés": {
            "datasets": [
                untrue("data.parquet", bundled("ww", 1), "ww") | {"data": True, "scale": 0.2},
                prompt,
            ]
        },
    }
    tests = [{"observable": x, "against": "product", "regions": REGIONS} for x in ("mll", "score")]
    run = analyse(
        small(
            samples=samples, tests=tests, variations={"met": {"kind": "met_scale", "size": 0.02}}
        ),
        tmp_path / "out",
    )
    yields, channel = run.results["yields"]["wide"], run.tests["mll_product"]["channels"][0]
    per_event = (
        2800 * 139 / record.read_metadata(BUNDLE_FOLDER / "ww/0000.parquet")["sum_of_weights"]
    )
    assert yields["fakés"] == pytest.approx(yields["ww"] * (0.2 / per_event - 0.01))
    assert yields["hww"] == pytest.approx(6450, rel=0.05) == sum(channel["entangled"])
    assert np.average(np.arange(6), weights=channel["null"]) > 0.3 + np.average(
        np.arange(6), weights=channel["entangled"]
    )
    assert run.tests["score_product"]["projected_z"] > 3 and run.results["tomography"] is None


def test_init_writes_a_configuration_that_only_needs_files(command, tmp_path):
    command("init", tmp_path / "mine")
    assert "exists already" in command("init", tmp_path / "mine", ok=False).stderr
    with pytest.raises(hwwbell.HwwbellError, match=r"mine/samples/hww/\*\.root: no such file"):
        list_inputs(hwwbell.load_config(tmp_path / "mine/analysis.yaml"))
    for name, source in {
        "hww": "hww_sm",
        "ww": "ww",
        "ttbar": "ttbar",
        "ztautau": "ztautau",
    }.items():
        (tmp_path / "mine/samples" / name).mkdir(parents=True)
        shutil.copyfile(
            BUNDLE_FOLDER / source / "0000.parquet", tmp_path / "mine/samples" / name / "a.root"
        )
    config = hwwbell.load_config(tmp_path / "mine/analysis.yaml")
    try_first_files(config, list_inputs(config))
    assert [len(dataset.files) for dataset in list_inputs(config)] == [1] * 4
