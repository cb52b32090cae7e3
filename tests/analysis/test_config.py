"""Mistakes stop a run before any work, with one message that names the key or the file."""

import json
import shutil

import pytest

import hwwbell
from hwwbell.analysis.config import FIT_MODELS, SHIPPED
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.stages.channels import check_models
from hwwbell.analysis.stages.inputs import configured_inputs
from hwwbell.samples.patterns import BUNDLE_FOLDER
from hwwbell.yaml_files import read_yaml

OWN = "models: bundled\nvariations: {}\nsamples:\n  hww: {role: signal, datasets: [%s]}\n"
MISTAKES = {
    "luminosty: 300": "unknown key 'luminosty'; did you mean 'luminosity'",
    "luminosity: -3": "luminosity: Input should be greater than 0",
    "luminosity: 1\nluminosity: 2": "line 3: found duplicate key",
    "luminosity: [": "line 3",
    "preselection: {leading_pT: 20}": "preselection: unknown key 'leading_pT'",
    "preselection: {subleading_pt: 10}": "skimmed with tighter cuts",
    "regions: {a: {cuts: {mlll: [0, 1]}}}": "cuts.mlll: unknown feature; did you mean 'mll'",
    "regions: {a: {cuts: {mll: [5, 1]}}}": "regions.a.cuts.mll: the lower edge",
    "regions: {a.b: {}}": "regions.a.b",
    "tests: [{observable: i3, against: product, regions: [wid]}]": "did you mean 'wide'",
    "tests: [{observable: i3, against: product, regions: [wide, narrow]}]": "'narrow' overlap",
    "tests: [{observable: i3, against: mixed, regions: [wide]}]": "tests.0.against",
    "tests: [{observable: mt, against: product, regions: [wide]}]": "tests.0.observable",
    "observables: {i3: {bins: [3, 1]}}": "observables.i3.bins: edges must be",
    "variations: {x: {kind: lepton_scale, size: 0.2}}": "must not exceed",
    "variations: {x: {kind: weights, up: pdf}}": "has no column 'pdf'",
    "variations: {x: {kind: met_scale, size: 0.1, samples: [top]}}": "variations.x.samples",
    "reconstruction: {tag: higgs}": "knows no process 'higgs'",
    "models: nowhere": "nowhere/cddpm.safetensors: no such file",
    "models: bundled_with_pileup": "did you mean the models 'bundled_with_pile_up'",
    "fit_model: nowhere.yaml": "nowhere.yaml: No such file",
    "unblind: true": "no sample has 'role: data'",
    "samples: {hww: {role: signal, datasets: [{files: a.root}]}}": "models: with your own samples",
    OWN % "{files: a.root}": "a.root: no such file",
    OWN % "{files: 'bundled:hw'}": "did you mean 'hww'",
    OWN % "{files: 'bundled:hww'}, {files: 'bundled:hww'}": "listed twice",
    OWN % "{files: 'bundled:hww_sm_truth'}": "truth only",
    OWN % "{files: delphes.root}": "delphes.root: does not record its 'cross_section'",
    OWN % "{files: delphes.root, cross_section: 1}": "does not record its 'decays'",
}


@pytest.mark.parametrize(("text", "message"), MISTAKES.items())
def test_mistake(tmp_path, delphes_file, text, message):
    shutil.copy(delphes_file, tmp_path / "delphes.root")
    (tmp_path / "mine.yaml").write_text(f"extends: default\n{text}\n")
    with pytest.raises(hwwbell.HwwbellError) as error:
        hwwbell.run(hwwbell.load_config(tmp_path / "mine.yaml"), tmp_path / "out")
    assert message in str(error.value) and "\n" not in str(error.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "papr", "-o", "out"),
        ("run", "missing.yaml", "-o", "out"),
        ("tomography", "missing.root"),
        ("toys", "missing.json"),
        ("reconstruct", "bundled:ww", "-o", "out", "--method", "guess"),
        ("simulate", "-o", "out", "--generators", "nowhere"),
    ],
)
def test_commands_fail_without_a_traceback(command, tmp_path, arguments):
    done = command(*arguments, ok=False, cwd=tmp_path)
    assert done.stderr.startswith("hwwbell: ") and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_configuration_as_windows_saves_it(tmp_path, encoding):
    text = (
        (SHIPPED / "default.yaml")
        .read_text("utf-8")
        .replace("luminosity: 139", "luminosity: 1.39e2")
    )
    (tmp_path / "mine.yaml").write_text(text, encoding, newline="\r\n")
    assert hwwbell.load_config(tmp_path / "mine.yaml") == hwwbell.load_config("default")


def test_paths_are_relative_to_the_configuration(tmp_path):
    folder = tmp_path / "données [v2]"
    folder.mkdir()
    shutil.copy(BUNDLE_FOLDER / "hww" / "0000.parquet", folder / "a.parquet")
    (folder / "mine.yaml").write_text("extends: default\n" + OWN % "{files: '*.parquet'}")
    patterns = hwwbell.load_config(folder / "mine.yaml").samples["hww"].datasets[0].files
    assert [source.path for source in hwwbell.open_files(patterns)] == [str(folder / "a.parquet")]


@pytest.mark.parametrize("path", sorted(FIT_MODELS.glob("*.yaml")), ids=lambda path: path.name)
def test_fit_models_are_valid_cabinetry_configurations(path):
    import cabinetry

    assert cabinetry.configuration.load(path)["General"]["POI"] == "alpha"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"separable": {"mass_edges": [20_000, 30_000, 40_000]}}, "mass_edges: .*in GeV"),
        ({"separable": {"heavy_mass_edges": [70_000, 80_000]}}, "heavy_mass_edges: .*in GeV"),
        ({"plots": {"energy": 13_000}}, "plots.energy"),
    ],
)
def test_settings_in_other_units_are_refused(settings, message):
    with pytest.raises(hwwbell.HwwbellError, match=message):
        hwwbell.load_config(**settings)


def test_own_samples_get_nothing_that_describes_the_bundle(tmp_path):
    own = {"samples": hwwbell.load_config("clean").samples}
    expected = hwwbell.load_config("clean")
    assert hwwbell.load_config("default", **own) == expected
    assert not any(expected.detectors) and all(hwwbell.load_config("default").detectors)

    plain = {
        name: {"role": x.role, "datasets": [{"files": "a"}]} for name, x in own["samples"].items()
    }
    (tmp_path / "mine.yaml").write_text(json.dumps({"extends": "default", "samples": plain}))
    with pytest.raises(hwwbell.HwwbellError, match="models: with your own samples"):
        hwwbell.load_config(tmp_path / "mine.yaml")
    mine = hwwbell.load_config(tmp_path / "mine.yaml", models="bundled")
    for key in ("variations", "fit_model", "score", "training", "models"):
        assert getattr(mine, key) == getattr(expected, key)


@pytest.mark.parametrize("name", ["default", "open_data"])
def test_restated_samples_bring_all_that_is_true_of_them(name, tmp_path):
    expected = hwwbell.load_config(name)
    restated = {"extends": name, "samples": read_yaml(SHIPPED / "default.yaml")["samples"]}
    for sample in restated["samples"].values() if expected.detector else ():
        for dataset in sample["datasets"]:  # `open_data` has one detector for all
            del dataset["detector"]
    (tmp_path / "mine.yaml").write_text(json.dumps(restated))
    assert hwwbell.load_config(tmp_path / "mine.yaml") == expected
    assert hwwbell.load_config(name, samples=expected.samples) == expected
    assert {"ww_shower", "vbf_pt", "wjets_mll"} < expected.variations.keys()


def test_the_samples_priors_are_those_of_the_realistic_fit_model():
    def rates(config):
        model = read_fit_model(config)
        free = {entry["Name"] for entry in model["NormFactors"]}
        return free, sorted(model["Systematics"], key=lambda entry: entry["Name"])

    assert rates(hwwbell.load_config()) == rates(hwwbell.load_config(fit_model="realistic"))


def test_change_samples_leaves_all_else_as_it_is():
    default, data = hwwbell.load_config(), {"role": "data", "datasets": [{"files": "a.root"}]}
    changed = hwwbell.load_config(change_samples={"data": data, "wjets": None, "ztautau": None})
    assert list(changed.samples) == [
        *(x for x in default.samples if x not in ("wjets", "ztautau")),
        "data",
    ]
    assert default.variations.keys() - changed.variations.keys() == {"wjets_mll", "z_pt"}
    assert changed.samples["ttbar"] == default.samples["ttbar"] and changed.models == default.models
    names = {
        entry["Name"]
        for key in ("NormFactors", "Systematics")
        for entry in read_fit_model(changed)[key]
    }
    assert "wt_normalisation" in names and not names & {"wjets_normalisation", "ztautau_rate"}
    with pytest.raises(
        hwwbell.HwwbellError, match="no sample 'wjet' to drop; did you mean 'wjets'"
    ):
        hwwbell.load_config(change_samples={"wjet": None})


def test_the_files_of_a_variation_have_the_detector_of_their_sample():
    def response(sample, **keys):
        shower = {"kind": "files", "sample": sample, "up": [{"files": "bundled:ww_tau"} | keys]}
        mixed = [{"files": "bundled:wz", "detector": {"pile_up": 23}}, {"files": "bundled:zz"}]
        config = hwwbell.load_config(
            change_samples={"dibosons": {"datasets": mixed}}, change_variations={"shower": shower}
        )
        (dataset,) = [x for x in configured_inputs(config) if x.label == "shower_up"]
        return dataset.settings.detector

    assert response("ttbar").pile_up == 34 and response("ttbar", detector=None) is None
    with pytest.raises(hwwbell.HwwbellError, match="whose datasets differ in their 'detector'"):
        response("dibosons")


def test_observed_data_take_no_stand_in_for_the_true_pt():
    data = {"role": "data", "datasets": [{"files": "a.root", "true_pt": "measured"}]}
    with pytest.raises(hwwbell.HwwbellError, match="'true_pt' does not apply to observed data"):
        hwwbell.load_config(change_samples={"data": data})


def test_a_top_level_key_replaces_what_inherited_samples_carry():
    assert hwwbell.load_config(variations={}).variations == {}
    assert "ww_shower" not in hwwbell.load_config(change_variations={"ww_shower": None}).variations
    assert {x.pile_up for x in hwwbell.load_config(detector={"pile_up": 50}).detectors} == {50}
    assert not any(hwwbell.load_config(detector=None).detectors)


@pytest.mark.parametrize(
    "settings", [{"detector": None}, {"detector": {"pile_up": 50}}, {"models": "bundled"}]
)
def test_networks_of_another_detector_are_refused(settings):
    with pytest.raises(hwwbell.HwwbellError, match="was trained on samples with"):
        check_models(hwwbell.load_config(**settings))
    allowed = {"tag": "hww", "allow_other_detector": True}
    assert check_models(hwwbell.load_config(**settings, reconstruction=allowed))
