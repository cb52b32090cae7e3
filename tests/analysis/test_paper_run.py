"""`hwwbell run paper`, and the stock cabinetry on its output."""

import json
import re
import shutil

import cabinetry
import numpy as np
import pyhf
import pytest

from hwwbell.analysis.config import Bootstrap
from hwwbell.analysis.fit.systematics import bootstrap_modes
from hwwbell.analysis.fit.templates import BinSums
from hwwbell.analysis.stats import surgery
from hwwbell.analysis.stats.model import read_model
from hwwbell.analysis.stats.significance import expected_significance

HEADLINE = "i3_product"


def test_yields_are_the_papers_and_the_significance_is_modest(paper):
    stated = {"hww": 768, "ww": 8265, "ttbar": 7800, "ztautau": 1110}
    assert paper.results["yields"]["signal"] == pytest.approx(stated, rel=1e-5)
    kept = paper.results["yields"]["signal_bdt"]
    assert kept["hww"] / (sum(kept.values()) - kept["hww"]) ** 0.5 > 768 / 17175**0.5
    for test in paper.tests.values():
        assert 0.2 < test["expected_z"] < test["projected_z"] < test["statistics_only_z"] < 1.2


@pytest.mark.parametrize("name", [HEADLINE, "i3_product_bdt"])
def test_signal_yield_does_not_move_with_alpha(paper, name):
    model = pyhf.Workspace(paper.workspace(name)).model()
    totals = []
    for alpha in (0, 0.3, 1):
        parameters = model.config.suggested_init()
        parameters[model.config.poi_index] = alpha
        totals.append(model.expected_actualdata(parameters))
    expected = sum(paper.results["yields"][paper.tests[name]["regions"][0]].values())
    assert np.sum(totals, axis=1) == pytest.approx([expected] * 3, rel=1e-9)
    assert totals[1] == pytest.approx(0.7 * totals[0] + 0.3 * totals[2])
    assert np.abs(totals[2] - totals[0]).max() > 1


def test_identical_templates_give_zero(paper):
    workspace = paper.workspace(HEADLINE)
    null = next(x for x in workspace["channels"][0]["samples"] if x["name"] == "hww_null")
    same = surgery.with_samples(
        workspace,
        lambda _, x: [surgery.reshaped(x, np.array(null["data"])) if "hww" in x["name"] else x],
    )
    assert expected_significance(read_model(same))[0] == 0


def test_the_model_has_the_papers_terms_and_counts_mc_statistics_once(paper):
    model = read_model(paper.workspace(HEADLINE))
    for process in ("hww", "ww", "ttbar", "ztautau"):
        assert f"unfolding_{process}" in model.names
    assert 10 <= sum(name.startswith("bootstrap") for name in model.names) <= 16
    samples = {
        x["name"]: x["modifiers"] for x in paper.workspace(HEADLINE)["channels"][0]["samples"]
    }
    assert {
        "name": "ww_normalisation",
        "type": "normsys",
        "data": {"hi": 1.2, "lo": 0.8},
    } in samples["ww"]
    assert [m for m in samples["hww_minus"] if m["type"] != "normfactor"] == samples["hww_null"]
    assert not any(m["type"] == "staterror" for m in samples["hww_sm"])


def test_bootstrap_modes_give_the_multinomial_covariance():
    counts = np.array([400.0, 900, 2500, 1200])
    modes = bootstrap_modes(
        BinSums(0.1 * counts, 0.01 * counts), Bootstrap(replicas=100_000, variance=0.9999)
    )
    assert modes.T @ modes == pytest.approx(np.diag(1 / counts) - 1 / counts.sum(), abs=4e-5)
    assert modes @ counts == pytest.approx(0, abs=1e-9)


def errors_by_differences(model, data):
    """From the Hessian of pyhf's likelihood at its start, in steps of a twentieth of an error."""
    start, is_free = (
        np.array(model.config.suggested_init()),
        ~np.array(model.config.suggested_fixed()),
    )

    def curvature(first, second):
        def cost(step):
            return -model.logpdf(start + step, data)[0]

        along, across = first + second, first - second
        return (cost(along) + cost(-along) - cost(across) - cost(-across)) / 4

    units = np.eye(len(start))[is_free]
    sizes = np.array([0.05e-3 / np.sqrt(curvature(1e-3 * x, 1e-3 * x)) for x in units])
    steps, hessian = units * sizes[:, None], np.zeros((len(units), len(units)))
    for i, j in zip(*np.triu_indices(len(units)), strict=True):
        hessian[i, j] = hessian[j, i] = curvature(steps[i], steps[j])
    errors = sizes * np.sqrt(np.diag(np.linalg.inv(hessian)))
    return dict(zip(np.array(model.config.par_names)[is_free], errors, strict=True))


@pytest.mark.slow
def test_stock_cabinetry_commands_give_our_numbers(paper, command, tmp_path):
    def stock(*arguments):
        return command(*arguments, program="cabinetry", cwd=tmp_path).stderr

    test, config = paper.tests[HEADLINE], "cabinetry.yaml"
    shutil.copytree((paper.folder / test["cabinetry_config"]).parent, tmp_path, dirs_exist_ok=True)
    stock("workspace", config, "rebuilt.json")
    assert json.loads((tmp_path / "rebuilt.json").read_text()) == paper.workspace(HEADLINE)
    z = re.search(r"observed significance: ([\d.]+)", stock("significance", "rebuilt.json"))
    assert float(z[1]) == pytest.approx(test["expected_z"], abs=2e-3)
    fitted = stock("fit", "rebuilt.json")
    exact = errors_by_differences(*cabinetry.model_utils.model_and_data(paper.workspace(HEADLINE)))
    for pull in test["pulls"]:
        value, error = re.search(
            rf"{re.escape(pull['name'])} +=  ?(\S+) \+/- (\S+)", fitted
        ).groups()
        assert float(value) == pytest.approx(pull["value"], abs=0.02 * pull["error"])
        # MINUIT measures errors through a sine that spans the bounds, 1 +- 10 for alpha.
        ours = 10 * np.sin(pull["error"] / 10) if pull["name"] == "alpha" else pull["error"]
        assert float(error) == pytest.approx(ours, rel=0.04)  # its derivatives are coarse
        assert pull["error"] == pytest.approx(exact[pull["name"]], rel=1e-3), pull["name"]
    stock("data-mc", "rebuilt.json", "--config", config)
    assert (tmp_path / "figures" / "signal_prefit.pdf").exists()


@pytest.mark.slow
def test_stock_cabinetry_ranking_gives_ours(paper, command, tmp_path):
    test = paper.tests[HEADLINE]
    command("ranking", paper.folder / test["workspace"], program="cabinetry", cwd=tmp_path)
    assert (tmp_path / "figures" / "ranking.pdf").exists()
    model, data = cabinetry.model_utils.model_and_data(paper.workspace(HEADLINE))
    theirs = cabinetry.fit.ranking(
        model, data, fit_results=cabinetry.fit.fit(model, data), strategy=2
    )
    for row in test["ranking"]:
        index = theirs.labels.index(row["name"])
        for key in ("prefit_up", "prefit_down", "postfit_up", "postfit_down"):
            assert row[key] == pytest.approx(getattr(theirs, key)[index], rel=0.03, abs=0.04), row[
                "name"
            ]


def test_toys_command(paper, command):
    workspace = paper.folder / paper.tests[HEADLINE]["workspace"]
    found = json.loads(command("toys", workspace, "-n", 2000, "--workers", 1, "--json").stdout)
    assert (found["toys"], found["failed"]) == (2000, 0) and found["seconds"] > 0
    assert found["p_value"] == pytest.approx(found["asymptotic_p_value"], abs=0.05)  # 4.5 errors
