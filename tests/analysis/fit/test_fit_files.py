"""A fit's folder: what stock cabinetry rebuilds from it, and the compact workspace."""

import json

import cabinetry
import numpy as np
import pyhf
import pytest
from made_up import SHAPES, SIGNAL, configuration, fit_model, histogram, made_up_fit

from hwwbell.analysis.fit import fit_files
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.fit.large_bins import compact
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.stats import surgery
from hwwbell.analysis.stats.model import read_model
from hwwbell.analysis.storage.archives import zipped
from hwwbell.analysis.storage.output_folder import write_files


def test_stock_cabinetry_rebuilds_a_control_region_without_its_templates(tmp_path, monkeypatch):
    def add_a_tiny_prior(model):
        sides = {"Up": {"Normalization": 1e-05}, "Down": {"Normalization": -2.5e-07}}
        model["Systematics"].append({"Name": "no 1e-05", "Type": "Normalization"} | sides)

    config = configuration(
        fit_model(tmp_path, add_a_tiny_prior),
        variations=["slope"],
        regions={
            "wide": {"cuts": {"mll": [0, 50]}},
            "on": {"role": "control", "cuts": {"mll": [50, 99]}},
        },
        tests=[{"observable": "mll", "against": "longitudinal", "regions": ["wide", "on"]}],
    )
    ww = histogram({"all": SHAPES[0]}, ["slope"])
    stored = {"wide-mll/hww/nominal": histogram(SIGNAL, ["slope"]), "wide-mll/ww/nominal": ww}
    stored["on-count/ww/nominal"] = ww[:, :, :3]
    channels = [Templates.of(config, name, stored) for name in ("wide-mll", "on-count")]
    built = Fit.against("longitudinal", channels, read_fit_model(config)).written.built
    write_files(tmp_path, fit_files.with_templates(fit_files.fit_files("a", built), "a"))

    monkeypatch.chdir(tmp_path / "fits" / "a")
    in_control = {path.name for path in tmp_path.glob("fits/a/histograms/on_*")}
    assert in_control == {"on_ww.npz", "on_asimov.npz"}
    rebuilt = cabinetry.workspace.build(cabinetry.configuration.load("cabinetry.yaml"))
    assert rebuilt == json.loads((tmp_path / "fits/a/workspace.json").read_text())


@pytest.mark.parametrize(("templates", "archives"), [(250, []), (251, ["fits/b/histograms.zip"])])
def test_a_large_run_unpacks_only_the_headlines_templates(templates, archives):
    archive = zipped({f"histograms/{number}.npz": b"1" for number in range(templates)})
    files = fit_files.with_templates({f"fits/{x}/histograms.zip": archive for x in "ab"}, "a")
    assert [name for name in files if name.endswith(".zip")] == archives
    assert sum(name.startswith("fits/a/histograms/") for name in files) == templates


def compacted(folder, mc_error):
    config = configuration(fit_model(folder), variations=["slope"])
    fit = made_up_fit(config, mc_error=mc_error)
    return fit, fit_files.compact_file("a", fit.written.built)


def test_pyhf_gives_the_compact_workspace_the_same_z(tmp_path):
    fit, files = compacted(tmp_path, mc_error=0.02)
    workspace = pyhf.Workspace(json.loads(files["fits/a/compact_workspace.json"]))
    model = workspace.model()
    assert model.config.npars == len(fit.written.model.names) - len(SHAPES[0])
    z = cabinetry.fit.significance(model, workspace.data(model)).observed_significance
    assert z == pytest.approx(fit.significance(), rel=0.02)
    assert z < 0.9 * fit.significance(type(fit.model).projected)  # so the MC errors matter here


def test_no_compact_workspace_is_written_unless_it_is_smaller_and_has_the_same_z(tmp_path):
    fit, files = compacted(tmp_path, mc_error=0.1)
    assert files == {} and compact(fit.workspace, fit.model.projected()) is None


def test_merged_samples_have_the_same_yields_in_pyhf(default):
    additive = surgery.additive(surgery.projected(default.workspace("i3_product")))
    whole, merged = (
        pyhf.Workspace(x).model(validate=False) for x in (additive, surgery.merged(additive))
    )
    assert len(merged.config.samples) == 7 < len(whole.config.samples)
    names = whole.config.par_names
    assert set(merged.config.par_names) == set(names)
    point = dict(zip(names, np.random.default_rng(0).normal(1, 1, len(names)), strict=True))
    ours, theirs = (
        x.expected_actualdata([point[name] for name in x.config.par_names]) for x in (merged, whole)
    )
    assert ours == pytest.approx(theirs, rel=1e-9)


def test_additive_systematics_keep_the_yields_at_one_sigma(tmp_path):
    fit, _ = compacted(tmp_path, mc_error=0.01)
    before, after = fit.model, read_model(surgery.additive(fit.workspace))
    assert "normsys" not in after.types
    for values in ({"slope": 1}, {"slope": -1}, {"luminosity": -1}):
        yields = [model.expected(model.at(**values)[None]) for model in (before, after)]
        np.testing.assert_allclose(*yields, rtol=1e-12)
