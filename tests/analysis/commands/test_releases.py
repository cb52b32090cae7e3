"""From files with the names and layouts of the open data, behind a web server, to a result."""

import json

import awkward as ak
import numpy as np
import open_data_files as made
import pandas as pd
import pytest
import uproot
import vector
import yaml
from web_server import serving

import hwwbell
from hwwbell.analysis.commands.releases import RELEASES
from hwwbell.analysis.fit.templates import filled_channels
from hwwbell.analysis.stages import histograms
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.physics.cuts import passes
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER, list_files

CMS, ATLAS_2020, ATLAS_2025, _ = RELEASES
BRIEF = {"width": 8, "depth": 1, "optimiser": {"rounds": 1, "steps_per_round": 20}}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Gives the URLs of a release's files, which it writes when they are first asked for."""
    folder, known = tmp_path_factory.mktemp("served"), {}

    def urls(year, size=30):
        if (name := f"{year}_{size}".replace("20", "y", 1)) not in known:
            write = made.write_cms if year == 2016 else made.write_atlas
            paths = write(folder / name, *[year][: year != 2016], size=size)
            known[name] = [f"{server.url}/{name}/{path}" for path in paths]
        return known[name]

    with serving(folder) as server:
        urls.server = server
        yield urls


def started(folder, urls):
    """Run `init` on one text file of all `urls`."""
    (folder / "urls.txt").write_text("\n".join(urls))
    return hwwbell.init(folder / "mine", folder / "urls.txt")[0]


def with_mask(path, blocks='{"278820": [[1, 9]], "281613": [[1, 9]]}'):
    path.with_name("golden.txt").write_text(blocks)
    path.write_text(path.read_text().replace("mask: EDIT", "mask: golden.txt"))
    return path


@pytest.mark.parametrize(
    ("name", "dataset"),
    [
        ("GluGluHToWWTo2L2Nu_M-125_TuneCP5_13TeV-powheg-jhugen727-pythia8", "GluGluHToWWTo2L2Nu"),
        ("GluGluToWWToTNMN_TuneCP5_13TeV_MCFM701_pythia8", "GluGluToWWToTNMN"),
        ("ST_t-channel_antitop_4f_InclusiveDecays" + made.TUNE, "ST_t-channel_antitop"),
        ("WZTo3LNu_mllmin4p0" + made.TUNE, "WZTo3LNu"),
        ("ZZ_TuneCP5_13TeV-pythia8", "ZZ"),
        ("GluGluHToWWTo2L2Nu_M130" + made.TUNE, None),
        ("TTTo2L2Nu_TuneCP5up_13TeV-powheg-pythia8", None),
        ("TTTo2L2Nu_mtop171p5" + made.TUNE, None),
        ("DYJetsToLL_M-50_HT-100to200" + made.TUNE, None),
        ("ST_tW_top_5f_NoFullyHadronicDecays" + made.TUNE, None),
        ("WZTo3LNu_mllmin0p1" + made.TUNE, None),
        ("ZZTo4L" + made.TUNE, None),
    ],
)
def test_a_name_that_only_resembles_a_known_one_is_unknown(name, dataset):
    assert CMS.dataset_of("root://127.0.0.1//" + made.cms_simulation(name)) == dataset


def test_the_table_agrees_with_itself_and_with_inclusive_cross_sections():
    for release in RELEASES:
        known = release.datasets.values()
        assert {x.sample for x in known} - {None} == release.samples.keys()
        assert {x.instead_of for x in known} - {None} <= release.datasets.keys()
        total = sum(x.luminosity or 0 for x in known)
        assert total in (0, pytest.approx(release.luminosity))
    leptonic = 3 * 0.1086
    products = {"GluGluHToWWTo2L2Nu": 48.58 * 0.2137, "WWTo2L2Nu": 114.7, "TTTo2L2Nu": 831.76}
    for name, inclusive in products.items():  # sources round the branching ratio to 0.108 too
        stated = CMS.datasets[name].cross_section
        assert stated == pytest.approx(inclusive * leptonic**2, rel=0.012)


def test_cms_needs_only_its_mask(served, tmp_path):
    path = started(tmp_path, served(2016))
    assert path.read_text().count("EDIT") == 1
    config = hwwbell.load_config(with_mask(path))
    assert config.luminosity == 16.393 and not config.unblind
    datasets = [each for sample in config.samples.values() for each in sample.datasets]
    stated = {url: each.cross_section for each in datasets for url in list_files(each.files)}
    assert [stated[url] for url in served(2016)] == [x for _, x in made.CMS.values()] + [None] * 2
    model = yaml.safe_load(config.fit_model.read_text())
    assert model["Systematics"][0]["Up"] == {"Normalization": 0.012}


def test_unknown_and_unsuitable_datasets_are_named_and_never_guessed(served, tmp_path, capsys):
    others = [made.cms_simulation(x) for x in ("Higgs0Mf05ph0ToWW" + made.TUNE, "WWW_4F")]
    others = [f"{served.server.url}/{x}" for x in (*others, made.cms_data("G", "SingleMuon"))]
    path = started(tmp_path, [*served(2016)[1:-1], *others])
    config, printed = yaml.safe_load(path.read_text()), capsys.readouterr().err
    assert config["luminosity"] == 7.653 and config["samples"]["hww"] == "EDIT"
    assert [config["samples"][f"unknown_{n}"]["role"] for n in (1, 2)] == ["EDIT"] * 2
    for words in ("Unknown dataset WWW_4F", "Unknown dataset SingleMuon", "anomalous couplings"):
        assert words in printed and words in " ".join(path.read_text().replace("#", "").split())
    assert "No files were given of Run2016H, GluGluHToWWTo2L2Nu," in printed


@pytest.mark.parametrize(("year", "luminosity"), [(2020, 10.06), (2025, 36.1)])
def test_atlas_needs_nothing(served, tmp_path, year, luminosity):
    config = hwwbell.load_config(started(tmp_path, served(year)))
    higgs, ww, ttbar, *data = served(year)
    files = {name: list_files(x.datasets[0].files) for name, x in config.samples.items()}
    assert (files["ww"], files["ttbar"], set(files["data"])) == ([ww], [ttbar], set(data))
    assert config.samples["hww"].datasets[0].files[0] == "bundled:hww"
    assert list_files(config.variations["atlas_higgs"].up[0].files) == [higgs]
    assert config.luminosity == luminosity
    assert config.detector_of(config.samples["ww"].datasets[0]) is None


def test_a_process_from_two_generators_counts_once(served, tmp_path, capsys):
    *_, ttbar, first_period = served(2025)[:4]
    path = started(tmp_path, [ttbar, ttbar.replace("410470", "410472"), first_period])
    config = yaml.safe_load(path.read_text())
    assert len(config["change_samples"]["ttbar"]["datasets"]) == 1
    assert config["luminosity"] == "EDIT" and "410472" in capsys.readouterr().err


def test_a_table_that_only_has_the_skims_name_is_not_taken_for_it(tmp_path):
    table = {"el_pt": 40, "el_eta": 0, "el_phi": 0, "el_q": 1, "met": 30, "met_phi": 2}
    pd.DataFrame(table, index=range(5)).to_csv(tmp_path / "dataA.csv")
    path, _ = hwwbell.init(tmp_path, [BUNDLE_FOLDER / "hww/0000.parquet", tmp_path / "dataA.csv"])
    assert yaml.safe_load(path.read_text())["extends"] == "default"


def public_counts(paths):
    """The data's events in each region of the public CMS analysis, worked out from the branches."""
    stored = ak.concatenate([uproot.open(path)["Events"].arrays() for path in paths])

    def objects(name, keep, **more):
        parts = {x: stored[f"{name}_{x}"] for x in ("pt", "eta", "phi")}
        return vector.zip(parts | {"mass": 0 * parts["pt"]} | more)[keep]

    electrons = objects("Electron", stored.Electron_mvaFall17V2Iso_WP90, q=stored.Electron_charge)
    muons = objects("Muon", stored.Muon_pfRelIso04_all < 0.15, q=stored.Muon_charge)
    is_jet = (stored.Jet_jetId >= 2) & ((stored.Jet_pt > 50) | (stored.Jet_puId >= 4))
    jets = objects("Jet", is_jet & (abs(stored.Jet_eta) < 4.7), tag=stored.Jet_btagDeepFlavB)
    met = vector.zip({"pt": stored.PuppiMET_pt, "phi": stored.PuppiMET_phi})
    has_pair = (ak.num(electrons) == 1) & (ak.num(muons) == 1)
    e, mu, jets, met = electrons[has_pair, 0], muons[has_pair, 0], jets[has_pair], met[has_pair]
    jets = jets[(jets.deltaR(e) > 0.4) & (jets.deltaR(mu) > 0.4)]

    ll, soft = e + mu, np.minimum(e.pt, mu.pt)
    pair = (e.q != mu.q) & (np.maximum(e.pt, mu.pt) > 25) & (soft > 13)
    pair = pair & (abs(e.eta) < 2.5) & (abs(mu.eta) < 2.4)
    angle = np.where(e.pt < mu.pt, e.deltaphi(met), mu.deltaphi(met))
    base = pair & (met.pt > 20) & (ll.pt > 30) & (ll.mass > 12)
    base = base & (2 * soft * met.pt * (1 - np.cos(angle)) > 30**2)
    mt = np.sqrt((np.hypot(ll.mass, ll.pt) + met.pt) ** 2 - (ll.to_xy() + met).pt ** 2)
    b_pt = jets.pt[(jets.tag > 0.2489) & (abs(jets.eta) < 2.5)]
    count, two = ak.sum(jets.pt > 30, axis=1), ak.pad_none(jets, 2)
    mjj, veto = ak.fill_none((two[:, 0] + two[:, 1]).mass, 0), ~ak.any(b_pt > 20, axis=1)
    window = (mjj < 65) | ((mjj > 105) & (mjj < 120))
    regions = {"pair": pair}
    for n, has_jets in enumerate([count == 0, count == 1, (count > 1) & window]):
        has_b = ak.any(b_pt > (30 if n else 20), axis=1)
        regions[f"signal_{n}j"] = base & has_jets & veto & (mt > 60)
        regions[f"top_{n}j"] = base & has_jets & has_b & (ll.mass > 50)
        regions[f"tau_{n}j"] = base & has_jets & veto & (mt < 60) & (abs(ll.mass - 60) < 20)
    return {name: int(ak.sum(inside)) for name, inside in regions.items()}


@pytest.mark.slow
def test_the_public_cms_analysis_cut_for_cut_and_resumed(served, client, tmp_path, monkeypatch):
    urls, server = served(2016, 6000), served.server
    path = with_mask(started(tmp_path, urls))
    path.write_text(path.read_text().replace("extends: cms_2016", "extends: cms_2016_public"))
    config = hwwbell.load_config(path, unblind=True, variations={})
    inputs = list_inputs(config)

    # The server refuses one file. The next attempt fetches only that one, through outages.
    monkeypatch.setattr(server, "fault", lambda number, path: 403 if "Run2016H" in path else None)
    with pytest.raises(hwwbell.HwwbellError, match=r"Run2016H.*cannot be fetched"):
        select(client, config, inputs, tmp_path)
    monkeypatch.setattr(server, "fault", lambda number, path: None if number % 9 else 503)
    server.fetched.clear()
    cutflow = select(client, config, inputs, tmp_path).cutflow
    assert server.fetched == {urls[-1]}

    expected = public_counts([url.replace(server.url, str(server.folder)) for url in urls[-2:]])
    counted = {name: list(cutflow[name].values())[-1]["data"][0] for name in config.regions}
    assert counted == expected and all(expected.values())


@pytest.mark.slow
def test_cms_in_three_commands(served, client, analyse, tmp_path):
    path = with_mask(started(tmp_path, served(2016, 6000)))
    training = {"score": {"spin": BRIEF, "process": BRIEF, "signal_examples": 0}}
    test = hwwbell.load_config(path).tests[0]
    config = hwwbell.load_config(path, training=training, tests=[test], validation_toys=0)
    hwwbell.train(config, config.models, only="score", cluster=client)
    results = analyse(config, tmp_path / "out").results
    assert results["tests"][0]["expected_z"] > 0 and "observed" not in results["tests"][0]

    # All events of a dataset are its cross section times the luminosity, whatever the files hold.
    generated = results["cutflow"][""]["all events"]
    assert generated["ww"][0] == pytest.approx(12.178 * 16393)
    assert generated["single_top"][0] == pytest.approx(35.85 * 16393)


@pytest.mark.slow
def test_atlass_higgs_sample_gives_every_spin_state_its_shape(served, client, tmp_path):
    config = hwwbell.load_config(started(tmp_path, served(2020, 3000)))
    few = {name: config.samples[name].model_dump(exclude_unset=True) for name in ("hww", "hww_tau")}
    few["hww"]["datasets"][0]["files"] = str(BUNDLE_FOLDER / "hww/0000.parquet")
    config = hwwbell.load_config(
        tmp_path / "mine/analysis.yaml",
        samples=few | {"ww": config.samples["ww"]},
        variations={"atlas_higgs": config.variations["atlas_higgs"]},
        observables={"mll": {"bins": [12, 30, 45, 110]}},
        tests=[{"observable": "mll", "against": "separable", "regions": ["wide"]}],
    )
    selection = select(client, config, list_inputs(config), tmp_path)
    tables = histograms.reconstruct(client, config, selection, tmp_path)
    stored = histograms.fill(client, config, tables, None).histograms
    channel = filled_channels(config, ["wide-mll"], stored)["wide-mll"]

    (file,) = hwwbell.open_files(served(2020, 3000)[0])
    events = file.read(0, file.events)
    chosen = config.preselection.apply(record.detector(events))
    weight = record.flat(events.weight)[chosen.mask] * passes(
        chosen.events, config.regions["wide"].cuts
    )
    theirs = np.histogram(chosen.events.mll, [12, 30, 45, 110], weights=weight)[0]
    ours = channel.sums("hww").values + channel.sums("hww_tau").values
    ratio = (theirs / theirs.sum()) / (ours / ours.sum())
    for state in ("entangled", "longitudinal"):
        sides = channel.varied("hww", state, "atlas_higgs") / channel.sums("hww", state).values
        assert sides == pytest.approx(np.array([ratio, 2 - ratio]), rel=1e-4)


@pytest.mark.slow
def test_from_atlass_real_events_to_alpha(public_files, command, tmp_path):
    """The commands of docs/open_data.md. Nothing in the configuration was tuned to these events."""
    tables = sorted(public_files.glob("atlas_hww/data?.csv"))
    command("init", tmp_path, *tables)
    with (tmp_path / "analysis.yaml").open("a") as text:
        text.write("unblind: true\nvalidation_toys: 0\nplots: {features: []}\n")
    printed = command("run", tmp_path / "analysis.yaml", "-o", tmp_path / "out").stdout
    results = json.loads((tmp_path / "out/results.json").read_text())

    # The tables' own columns of mll, pT(ll) and the angles give the same events in each region.
    events = pd.concat([pd.read_csv(table, sep=" ") for table in tables])
    along, energy = events.ptLL * np.cos(events.dPhiLLmet), np.hypot(events.mLL, events.ptLL)
    mt = np.sqrt(events.mLL**2 + 2 * events.MET * (energy - along))
    hard = np.maximum(events.Lepton1_Pt, events.Lepton2_Pt) > 25
    expected = np.histogram2d(events.goodjet_n, mt, [[0, 1, 2], [0, 95, 130, 999]], weights=hard)[0]
    regions = hwwbell.load_config("atlas_skim").regions
    counted = [list(results["cutflow"][name].values())[-1]["data"][0] for name in regions]
    assert counted == pytest.approx(expected.ravel(), abs=2)  # the tables have six digits

    # A right model fails each of these about three times in a thousand.
    observed = results["tests"][0]["observed"]
    assert abs(observed["alpha"] - 1) < 3 * observed["alpha_error"]
    assert observed["goodness_of_fit"] > 0.003 and "goodness of fit" in printed
