"""The configuration that `init` writes for some files."""

import awkward as ak
import nano_analysis as nano
import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import hwwbell
from hwwbell.analysis.cli import app
from hwwbell.analysis.commands import file_names


def test_it_needs_only_what_the_files_do_not_say(delphes_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "TTTo2L2Nu").mkdir()
    for path in ("TTTo2L2Nu/1.root", "TTTo2L2Nu/2.root", "W+jets #1.root"):
        nano.saved(tmp_path / path, nano.nano_events(0))
    nano.saved(tmp_path / "MuonEG.root", nano.nano_events(1, simulated=False))
    files = [delphes_file, "TTTo2L2Nu/*.root", "W+jets #1.root", "MuonEG.root", "bundled:ww"]
    path, _ = hwwbell.init(".", files)
    with pytest.raises(hwwbell.HwwbellError, match="luminosity"):
        hwwbell.load_config(path)

    text = path.read_text().replace("mask: EDIT", "mask: none").replace(": EDIT", ": 2")
    path.write_text(text)
    found = hwwbell.check(path)
    assert [(row["sample"], row["role"], row["files"]) for row in found["datasets"]][:4] == [
        ("hww", "signal", 1),
        ("ttbar", "background", 2),
        ("w_jets_1", "background", 1),
        ("data", "data", 1),
    ]
    assert found["datasets"][3]["events"] is None and "models" in found["model_fault"]
    samples = {row["name"]: row["samples"] for row in found["parameters"]}
    assert samples["met_resolution_6"] == samples["b_tagging"] == ["hww", "ww"]
    assert "w_jets_1_rate" in samples and not {"z_pt", "ztautau_rate"} & samples.keys()


def test_it_finds_the_signal_the_years_and_a_column_map(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = nano.shard("hww", 0)[0][:50]
    pairs = events[ak.num(events.lepton_pt) == 2]
    table = {
        f"lep_{x}_{i}": pairs[f"lepton_{x}"][:, i] for x in ("eta", "phi", "pdg") for i in (0, 1)
    }
    table |= {f"lep_pt_{i}": 1000 * pairs.lepton_pt[:, i] for i in (0, 1)}
    table |= {"MET": 1000 * pairs.met_pt, "METPhi": pairs.met_phi, "mcWeight": 2 * pairs.weight}
    patterns = []
    for year in ("2017", "Summer20UL18"):
        (tmp_path / "hww_work" / year / "WZ").mkdir(parents=True)
        branches = nano.measured_branches(events) | nano.generator_branches(events, is_signal=True)
        nano.saved(tmp_path / "hww_work" / year / "ours.root", branches)
        pd.DataFrame(table).to_csv(tmp_path / "hww_work" / year / "WZ" / "0.csv")
        patterns += [f"hww_work/{year}/*.root", f"hww_work/{year}/WZ/*.csv"]
    path, _ = hwwbell.init(".", patterns)
    path.write_text(path.read_text().replace(": EDIT", ": 2"))
    rows = hwwbell.check(path)["datasets"]
    assert [(row["sample"], row["period"]) for row in rows] == [
        (sample, year) for sample in ("hww", "wz") for year in ("2017", "2018")
    ]
    (dataset, _) = hwwbell.load_config(path).samples["wz"].datasets
    read = hwwbell.open_files(dataset.files, dataset.reading)[0].read(0, 50)
    for name in ("lepton_pt", "lepton_pdg", "met_pt", "met_phi"):
        assert ak.almost_equal(read[name], pairs[name], dtype_exact=False)
    assert ak.all(read.weight == 2 * pairs.weight)


def test_it_writes_nothing_without_a_signal(tmp_path):
    with pytest.raises(hwwbell.HwwbellError, match="which of ww is the signal"):
        hwwbell.init(tmp_path / "new", "bundled:ww")
    assert not (tmp_path / "new").exists()


def started(files, **keys):
    """What `init` writes beside a bundled signal."""
    path, _ = hwwbell.init(".", ["bundled:hww", *files], **keys)
    return yaml.safe_load(path.read_text())


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Saves small NanoAOD files in the working directory, and returns their names."""
    monkeypatch.chdir(tmp_path)

    def save(*paths, events=None):
        for path in paths:
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            nano.saved(
                tmp_path / path, events or nano.nano_events(0, simulated="Run20" not in path)
            )
        return list(paths)

    return save


@pytest.mark.parametrize(
    "form", ["jet{n}_{x}", "Jet_{x}_{n}", "j{n}{x}", "jet_{x}[{n}]", "{rank}_jet_{x}", "{x}_j{n}"]
)
def test_all_jets_of_a_table_reach_the_b_veto(saved, form):
    random = np.random.default_rng(0)
    table = {"l1_pt": 40, "l1_eta": 0, "l1_phi": 0, "l1_pdg": 11, "l1_charge": 1, "met": 30}
    table |= {"l2_pt": 30, "l2_eta": 0, "l2_phi": 1, "l2_pdg": 13, "l2_charge": -1, "met_phi": 2}
    tags = random.integers(0, 2, (3, 40))
    for n, rank, tag in zip((1, 2, 10), ("leading", "subleading", "third"), tags, strict=True):
        jet = {"pt": 90 - n, "eta": 2, "phi": 0.2 * n, "btag": tag}
        table |= {form.format(n=n, rank=rank, x=x): values for x, values in jet.items()}
    pd.DataFrame(table).to_csv("ttbar.csv")
    (dataset,) = started(["ttbar.csv"])["samples"]["ttbar"]["datasets"]
    assert dataset["sum_of_weights"] == "EDIT"
    reading = yaml.safe_load(yaml.safe_dump(dataset["reading"]).replace("EDIT", "0.5"))
    events = hwwbell.open_files("ttbar.csv", hwwbell.Reading(**reading))[0].read(0, 40)
    assert ak.sum(events.jet_btag, axis=1).tolist() == tags.sum(axis=0).tolist()
    assert events.lepton_pdg[0].tolist() == [-11, 13]  # the ids have no signs


def test_columns_that_it_cannot_place_are_left_to_edit(saved):
    table = {"el_pt": 40, "el_eta": 0, "el_phi": 0, "el_q": 1, "met": 30, "met_phi": 2}
    table |= {"jet_pt": 50, "jet_eta": 2, "jet_phi": 1, "bjet_pt": 40, "pu_weight": 0.9}
    pd.DataFrame(table | {"true_jet_pt": 45}, index=range(5)).to_csv("wz.csv")
    (dataset,) = started(["wz.csv"])["samples"]["wz"]["datasets"]
    assert "of bjet_pt, pu_weight, the jets' b-tags;" in dataset["reading"]["columns"]["EDIT"]


@pytest.mark.parametrize(
    ("process", "names"),
    [
        ("hww", "GluGluHToWWTo2L2Nu_M125_tauola GluGluHto2Wto2L2Nu HZJ_HToWW VBFH125_WW2lep"),
        ("other_higgs", "GluGluHToTauTau VBFHToZZTo4L GluGluHto2Z ggH125_gamgam ZH_HToBB hww_tau"),
        ("other_higgs", "htautau higgs_zz VBFHto2Tau GluGluHToWWToLNuQQ WplusH_HToMuMu ttHToNonbb"),
        ("higgs", "higgs ggH vbf_h125 ttH"),
        ("ttbar", "TTTo2L2Nu mc_410000.ttbar_lep PhH7EG_ttbar"),
        ("ww", "WWTo2L2Nu GluGluToWWToENMN Sh_WW"),
        ("ztautau", "DYJetsToLL_HT-100 Ztautau"),
        (None, "ST_tW_top single_top WWW WWZ TTZ signal_region_wz data_driven HHToWWbb"),
    ],
)
def test_what_a_name_says_of_the_process(process, names):
    for name in names.split():
        assert file_names.process_of(file_names.own_parts(name, ["a", "b"])) == process, name


@pytest.mark.parametrize(
    ("era", "names"),
    [
        ("2016APV", "RunIISummer20UL16NanoAODAPVv9 2016preVFP Run2016F-HIPM_UL2016 Run2016C"),
        ("2016", "RunIISummer20UL16NanoAODv9 2016_postVFP Run2016F-UL2016 Run2016H Summer16"),
        ("2018", "RunIIAutumn18 Summer20UL18 mc16e mc20e data18"),
        ("2022", "Run3Summer22NanoAODv12 2022_preEE Run2022C-22Sep2023"),
        ("2022EE", "Run3Summer22EENanoAODv12 2022_postEE Run2022F-22Sep2023"),
        ("2023", "Run3Summer23 2023_preBPix Run2023C"),
        ("2023BPix", "Run3Summer23BPix Run2023D"),
        ("2015_2016", "mc16a mc20a data15_periodD"),
        (None, "Run2016F 2017_2018 mc_410000"),
    ],
)
def test_what_a_name_says_of_the_era(era, names):
    for name in names.split():
        assert file_names.era_of(file_names.own_parts(name, ["a", "b"])) == era, name


def test_other_higgs_decays_are_backgrounds_and_an_unnamed_one_is_in_doubt(saved):
    samples = started(saved("GluGluHToTauTau.root", "GluGluHToZZTo4L.root", "ggH.root"))["samples"]
    assert {name: (x.get("role"), len(x["datasets"])) for name, x in samples.items()} == {
        "hww": ("signal", 1),
        "glugluhtotautau": (None, 1),
        "glugluhtozzto4l": (None, 1),
        "ggh": ("EDIT", 1),
    }


def test_the_halves_of_a_year_are_periods(saved):
    files = saved("WZ/Run3Summer22/0.root", "WZ/Run3Summer22EE/0.root", "MuonEG_Run2022F.root")
    config = started(files)
    assert config["periods"] == {era: {"luminosity": "EDIT"} for era in ("2022", "2022EE")}
    periods = {name: [y["period"] for y in x["datasets"]] for name, x in config["samples"].items()}
    assert periods == {"hww": ["EDIT"], "wz": ["2022", "2022EE"], "data": ["2022EE"]}


def test_data_need_no_finer_periods_than_the_simulation(saved):
    config = started(saved("2022/WZ.root", "Run2022C/0.root", "Run2022F/0.root"))
    assert "periods" not in config and config["luminosity"] == "EDIT"


def test_datasets_that_may_be_one_process_are_not_added_up_in_silence(saved):
    samples = started(saved("old/TTTo2L2Nu.root", "new/TTTo2L2Nu.root", "WZ.root"))["samples"]
    scales = {name: [x.get("scale") for x in samples[name]["datasets"]] for name in samples}
    assert scales == {"hww": [None], "ttbar": ["EDIT", "EDIT"], "wz": [None]}


def test_a_newer_tagger_and_a_stated_reading(saved, tmp_path):
    events = nano.nano_events(0)
    events["Jet"]["btagUParTAK4CvB"] = events["Jet"]["btagUParTAK4B"] = events["Jet"].btagDeepFlavB
    events["Jet"] = ak.without_field(events["Jet"], "btagDeepFlavB")
    events |= {"PuppiMET_pt": events["MET_pt"], "PuppiMET_phi": events["MET_phi"]}
    events["HLT_Mine"] = events.pop("HLT_IsoMu24")
    files = saved("WZ.root", events=events)
    with pytest.raises(hwwbell.HwwbellError, match="set 'reading: triggers'"):
        started(files)
    reading = hwwbell.Reading(triggers=["HLT_Mine"], jets={"Jet_pt": [20, np.inf]})
    with pytest.raises(hwwbell.HwwbellError, match=r"none of the taggers.*set 'reading: btag'"):
        hwwbell.open_files(files, reading)[0].read(0, 1)
    config = started(files, reading=reading)
    tag = {"column": "Jet_btagUParTAK4B", "threshold": "EDIT"}
    assert config["samples"]["wz"]["datasets"][0]["reading"] == {"btag": tag}
    assert hwwbell.Reading(**config["reading"]) == reading
    with pytest.raises(hwwbell.HwwbellError, match="'reading: delimiter' applies to none"):
        hwwbell.init("other", "bundled:hww", reading=hwwbell.Reading(delimiter=";"))


def test_the_command_copies_a_reading_file_into_the_configuration(saved, tmp_path):
    files = saved("MuonEG_Run2018A.root")
    (tmp_path / "cms").mkdir()
    (tmp_path / "cms" / "good.json").write_text(f'{{"1": [[0, {2**31}]]}}')
    (tmp_path / "cms" / "reading.yaml").write_text(
        "triggers: [HLT_Iso*]\nluminosity_mask: good.json"
    )
    line = ["init", "mine", "bundled:hww", *files, "--reading", "cms/reading.yaml"]
    done = CliRunner().invoke(app, line, catch_exceptions=False)
    assert done.stdout.split() == ["mine/analysis.yaml", "mine/fit_model.yaml"]
    config = yaml.safe_load((tmp_path / "mine" / "analysis.yaml").read_text())
    mask = str(tmp_path / "cms" / "good.json")
    assert config["reading"] == {"triggers": ["HLT_Iso*"], "luminosity_mask": mask}
    assert "reading" not in config["samples"]["data"]["datasets"][0]  # no mask is left to EDIT
    with pytest.raises(hwwbell.HwwbellError, match="name them too"):
        CliRunner().invoke(app, ["init", "other", *line[-2:]], catch_exceptions=False)
