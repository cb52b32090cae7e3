"""Whole runs with what a committee asks for: an injection, and a frozen score."""

import json
import shutil

import pytest
from conftest import LEARNED, REGIONS

import hwwbell
from hwwbell.analysis.plan import make_plan
from hwwbell.analysis.report import wording
from hwwbell.analysis.stages.scores_file import frozen_scores

pytestmark = pytest.mark.slow
SCORE_ALONE = LEARNED | {"tests": LEARNED["tests"][:1]}
TRUTH = {"alpha": 0.5, "met": 1.0}


@pytest.fixture(scope="module")
def frozen(analyse, small, learned, tmp_path_factory):
    """An injection test at another luminosity, which would tune another score."""
    settings = {"score": {"frozen": learned.folder}, "inject": TRUTH, "luminosity": 3000}
    return analyse(small(**SCORE_ALONE, **settings), tmp_path_factory.mktemp("frozen"))


def test_a_frozen_score_has_the_same_weights_and_bins(learned, frozen):
    scores = [json.loads((x.folder / "scores.json").read_text()) for x in (learned, frozen)]
    assert scores[0] == scores[1]
    before, after = (
        x.tests["score_product"]["channels"][0]["entangled"] for x in (learned, frozen)
    )
    assert after == pytest.approx([x * 3000 / learned.results["luminosity"] for x in before])


def test_a_run_is_out_of_date_once_its_frozen_score_changes(small, learned, tmp_path):
    for name in ("results.json", "scores.json"):
        shutil.copy(learned.folder / name, tmp_path)
    config = small(**SCORE_ALONE, score={"frozen": tmp_path})
    before = make_plan(config, learned.folder, 1000).key
    content = json.loads((tmp_path / "scores.json").read_text())
    content["scores"][0]["splits"][0][2] += 0.1
    (tmp_path / "scores.json").write_text(json.dumps(content))
    assert make_plan(config, learned.folder, 1000).key != before


def test_a_frozen_score_is_refused_where_it_does_not_apply(small, learned):
    regions = small().model_dump(exclude_unset=True)["regions"]
    regions["wide"]["cuts"]["met"] = (25, 1000)
    cases = {
        "other 'models'": {
            "models": "bundled_with_pile_up",
            "reconstruction": {"allow_other_detector": True},
        },
        "other 'preselection'": {"preselection": {"leading_pt": 30}},
        "other 'regions'": {"regions": regions},
        "other 'features'": {"features": {"own": "mll / 2"}},
        "no score of 'score_dephased' in 'wide'": {
            "tests": [{"observable": "score", "against": "dephased", "regions": REGIONS}]
        },
        "score.max_bins: differs": {"score": {"max_bins": 5}},
        "no test has 'observable: score'": {"tests": LEARNED["tests"][1:]},
    }
    for error, settings in cases.items():
        with pytest.raises(hwwbell.HwwbellError, match=error):
            frozen_scores(small(**SCORE_ALONE | settings), learned.folder)


def test_a_run_recovers_the_injected_values(frozen):
    test = frozen.tests["score_product"]
    assert test["observed"]["injected"] == TRUTH
    pulls = {pull["name"]: pull for pull in test["pulls"]}
    for name, value in TRUTH.items():
        assert pulls[name]["value"] == pytest.approx(value, abs=0.01 * pulls[name]["error"])


def test_no_output_calls_the_pseudo_data_data(frozen, tmp_path):
    results = frozen.opened()
    assert wording.headline(results.record)[0].startswith("Injection test, not data")
    page = (frozen.folder / "report.html").read_text("utf-8")
    assert "Injection test" in page
    assert "Observed" not in page
    for name in ("pulls", "alpha_scan", "postfit_score_product"):
        assert "pseudo-data" in results.figure(name).get_supxlabel()
    assert results.workspace().measurement_names == ["injected_pseudo_data"]
    table = (
        hwwbell.export(results, tmp_path, tables=True) / "yields_postfit_score_product.csv"
    ).read_text("utf-8")
    assert table.splitlines()[-1].startswith("Pseudo-data,")
    with pytest.raises(hwwbell.HwwbellError, match="injection test"):
        hwwbell.export(results, tmp_path / "hepdata", hepdata=True)
