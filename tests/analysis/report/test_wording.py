"""What is said of a run, in words that a physicist would print."""

import gzip
import json
import re

import pytest
from conftest import ROOT

import hwwbell
from hwwbell.analysis.commands.table_files import table_files
from hwwbell.analysis.records.tests import FittedRate, Observed
from hwwbell.analysis.report import tables, wording
from hwwbell.analysis.report.labels import Labels
from hwwbell.analysis.stages.scores_file import read_scores
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.features import FEATURES
from hwwbell.physics.labels import SYMBOLS, axis_label


@pytest.fixture
def released(tmp_path):
    """The default run of the first release, whose headline was calibrated with toys."""
    stored = gzip.decompress((ROOT / "tests/data/format_1/default/results.json.gz").read_bytes())
    (tmp_path / "results.json").write_bytes(stored)
    results = hwwbell.read_results(tmp_path)
    for found, test in zip(results["tests"], json.loads(stored)["tests"], strict=True):
        assert (found | found.get("uncalibrated", {})).items() >= test.items()
    return results


def test_results_of_format_1_keep_all_their_keys_and_show_the_numbers_to_quote(released):
    assert released.test()["calibrated"]["projected_z"] == pytest.approx(5.98, abs=0.005)
    first_row = wording.significance_table(released.record).rows[0]
    assert first_row == ["score_separable", "5.98 ± 0.50", "2.30", "40.8", "99.1"]
    assert "5.98 ± 0.50σ" in released._repr_html_()
    assert all(released.figure(name).axes for name in released.figure_names)
    assert released.test()["projected_z"] == released.record.headline.projected_z
    assert released.test()["uncalibrated"]["projected_z"] == pytest.approx(6.20, abs=0.005)


def test_results_of_format_2_open_whole_and_their_bound_becomes_an_error(tmp_path):
    """The second release wrote these files. Only the paths in `provenance` are shortened."""
    folder = ROOT / "tests/data/format_2"
    results, stored = (
        hwwbell.read_results(folder),
        json.loads((folder / "results.json").read_text()),
    )
    for found, test in zip(results["tests"], stored["tests"], strict=True):
        assert found.items() >= test.items()
    resolved, bounded = results.record.tests
    assert (
        resolved.projected_z == results.test()["projected_z"] == stored["tests"][0]["projected_z"]
    )
    assert bounded.projected_z + bounded.projected_z_error == bounded.projected_z_bound
    assert wording.significance_table(results.record).rows[1][1:] == [
        "0.12 ± 0.15",
        "0.05",
        "–",
        "–",
    ]
    assert results._repr_html_() and all(
        results.figure(x).axes for x in ("luminosity_scan", "closest_state")
    )
    assert (
        "wide-count/hww/nominal" in results.histograms()
        and len(read_scores((folder / "scores.json").read_bytes())) == 1
    )
    assert hwwbell.export(folder, tmp_path, tables=True)


def test_what_keeps_a_fit_from_a_significance_stands_beside_its_result(released):
    rate = FittedRate(value=0, error=0.3, at_bound=True)
    observed = Observed(
        **{"z": None, "withheld": "the fit finds no signal", "alpha": 0.6, "alpha_error": 0.7},
        **{"rates": {"signal_rate": rate}, "at_bounds": ["signal_rate", "ww_rate"]},
        **{"goodness_of_fit": 0.4, "failed_toys": 0},
    )
    tests = [test.model_copy(update={"observed": observed}) for test in released.record.tests]
    record = released.record.model_copy(update={"tests": tests})
    first, second, third, *_ = wording.headline(record)
    assert first.startswith("No observed significance: the fit finds no signal.")
    assert "the null's yield is negative" in second and third.endswith(": Signal rate, WW rate.")
    assert "finds no signal" in wording.limits(record)[0] and third in wording.limits(record)[0]
    assert tables.rate_table(record).as_text().rows[0] == ["score_separable", "0.00 ± 0.30"]
    assert r"{score\_separable} & $0.00 \pm 0.30$" in table_files(record)["rates.tex"].decode()
    assert "rates.tex" not in table_files(released.record)


def test_parameters_have_labels(released):
    labels = Labels(released.record)
    names = ["alpha", "ww_rate", "ztautau_rate", "staterror_top_control[0]", "luminosity"]
    assert [labels.parameter(name) for name in names] == [
        *("α", "WW rate", "Z → ττ rate", "MC statistics: Top control, bin 0", "Luminosity")
    ]


def test_every_observable_has_a_symbol():
    assert {*FEATURES, *ANGULAR} <= SYMBOLS.keys()
    assert (axis_label("mll"), axis_label("dphi_ll")) == ("mℓℓ [GeV]", "Δφℓℓ [rad]")


def test_the_default_report_and_figures_show_no_keys(default):
    page, results = (default.folder / "report.html").read_text(), default.opened()
    shown = re.sub(r"<(code|style)>.*?</\1>|<[^>]*>", " ", page, flags=re.S)
    for name in ("pulls", "ranking", "correlations", "cutflow"):
        shown += " ".join(
            x.get_text() for x in results.figure(name).findobj(lambda x: hasattr(x, "get_text"))
        )
    assert "MET resolution" in shown
    assert re.findall(r"\b[a-z0-9]+_[a-z_]+\b", shown) == []
