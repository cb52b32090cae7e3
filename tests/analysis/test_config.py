"""Mistakes stop a run before any work, with one message that names the key or the file."""

import json
import shutil

import pytest

import hwwbell
from hwwbell.analysis.config import FIT_MODELS, SHIPPED
from hwwbell.samples.patterns import BUNDLE_FOLDER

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
    OWN % "{files: 'bundled:hww'}": "the analysis has no sample 'ww'",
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
    clean = hwwbell.load_config("clean")
    own = clean.model_dump(mode="json", include={"samples"}, exclude_unset=True)
    own |= {"models": "bundled", "tomography": None, "other_signal": None}
    (tmp_path / "base.yaml").write_text("extends: default")
    (tmp_path / "mine.yaml").write_text(json.dumps({"extends": "base.yaml"} | own))
    expected = hwwbell.load_config("clean", **own)
    assert hwwbell.load_config(tmp_path / "mine.yaml") == expected
    assert hwwbell.load_config(tmp_path / "base.yaml", **own) == expected
    assert expected.detector is None and hwwbell.load_config(tmp_path / "base.yaml").detector
