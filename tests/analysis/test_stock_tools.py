"""The stock cabinetry commands, with their default options, on what a default run writes."""

import json
import re
import shutil

import cabinetry
import pytest
from conftest import REGIONS

from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.model import read_model

pytestmark = pytest.mark.slow
HEADLINE = "score_separable"


def test_every_workspace_gives_our_errors_and_our_z(default):
    paths = sorted(default.folder.glob("fits/*/workspace.json"))
    assert len(paths) == 9
    for path in paths:
        workspace, name = json.loads(path.read_text()), path.parent.name
        if name in default.tests and default.tests[name]["expected_z"] == 0:
            continue  # its null equals the Standard Model, so alpha has no error to compare
        ours, (model, data) = read_model(workspace), cabinetry.model_utils.model_and_data(workspace)
        errors = dict(zip(ours.names, BestFit(ours, ours.observed()).errors, strict=True))
        theirs = cabinetry.fit.fit(model, data)
        for label, error in zip(theirs.labels, theirs.uncertainty, strict=True):
            expected = errors[label] if label in errors else errors[f"{label}[0]"]
            assert error == pytest.approx(expected, rel=0.05), (name, label)
        if name in default.tests:
            z = cabinetry.fit.significance(model, data).observed_significance
            assert z == pytest.approx(default.tests[name]["expected_z"], rel=1e-3), name


def test_the_compact_headline_has_no_mc_statistics_and_the_same_z(default):
    test = default.tests[HEADLINE]
    workspace = json.loads((default.folder / test["compact_workspace"]).read_text())
    model, data = cabinetry.model_utils.model_and_data(workspace)
    assert model.config.npars == 1 + sum(not pull["mc_statistics"] for pull in test["pulls"])
    z = cabinetry.fit.significance(model, data).observed_significance
    assert z == pytest.approx(test["expected_z"], rel=0.02)


def test_the_output_folder_has_at_most_a_thousand_files(default):
    assert sum(path.is_file() for path in default.folder.rglob("*")) <= 1000


def test_the_command_line_diagnoses_a_copy_of_the_headline(default, command, tmp_path):
    folder, test = tmp_path / "copy", default.tests[HEADLINE]
    shutil.copytree(default.folder / "fits" / HEADLINE, folder)

    def stock(*arguments):
        return command(*arguments, program="cabinetry", cwd=folder).stderr

    stock("workspace", "cabinetry.yaml", "rebuilt.json")
    rebuilt = read_model(json.loads((folder / "rebuilt.json").read_text()))
    written = read_model(default.workspace(HEADLINE))
    assert rebuilt.observed_counts == pytest.approx(written.observed_counts)
    assert (rebuilt.names, rebuilt.width.tolist()) == (written.names, written.width.tolist())

    fitted = stock("fit", "--pulls", "workspace.json")
    for pull in test["pulls"]:
        name = re.escape(pull["name"])
        error = re.search(rf" {name} +=  ?\S+ \+/- (\S+)", fitted)[1]
        assert float(error) == pytest.approx(pull["error"], rel=0.05), pull["name"]
    z = re.search(r"observed significance: ([\d.]+)", stock("significance", "workspace.json"))
    assert float(z[1]) == pytest.approx(test["expected_z"], rel=1e-3)
    stock("scan", "workspace.json", "alpha")
    stock("data-mc", "workspace.json")
    drawn = {path.stem for path in folder.glob("figures/*.pdf")}
    assert {"pulls", "scan_alpha", "wide_prefit"} <= drawn


def test_the_command_line_ranks_and_limits_a_smaller_headline(analyse, small, command, tmp_path):
    """Each takes some hundred fits, and so about a minute for the default's."""
    test = {"observable": "score", "against": "separable", "regions": REGIONS}
    variations = {"met": {"kind": "met_scale", "size": 0.02}}
    config = small(tests=[test], variations=variations, min_effective_events=1)
    run, folder = analyse(config, tmp_path), tmp_path / "fits" / HEADLINE
    workspace = tmp_path / run.tests[HEADLINE]["compact_workspace"]
    for name in ("ranking", "limit"):
        command(name, workspace, program="cabinetry", cwd=folder)
        assert (folder / "figures" / f"{name}.pdf").exists()
