"""What is said of a run, in words that a physicist would print."""

import gzip
import json
import re

import pytest
from conftest import ROOT

import hwwbell
from hwwbell.analysis.report import wording
from hwwbell.analysis.report.labels import Labels
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.features import FEATURES
from hwwbell.physics.labels import SYMBOLS, axis_label


@pytest.fixture
def released(tmp_path):
    """The default run of the first release, whose headline was calibrated with toys."""
    stored = gzip.decompress((ROOT / "tests/data/format_1/default/results.json.gz").read_bytes())
    (tmp_path / "results.json").write_bytes(stored)
    results = hwwbell.read_results(tmp_path)
    assert results == json.loads(stored)
    return results


def test_results_of_format_1_keep_all_their_keys_and_show_the_numbers_to_quote(released):
    assert released.test()["calibrated"]["projected_z"] == pytest.approx(5.98, abs=0.005)
    first_row = wording.significance_table(released.record).rows[0]
    assert first_row == ["score_separable", "5.98", "2.30", "1.01", "40.8", "99.1"]
    assert "6.0σ" in released._repr_html_()
    assert all(released.figure(name).axes for name in released.figure_names)
    assert released.test()["projected_z"] == pytest.approx(6.20, abs=0.005)


def test_parameters_have_labels(released):
    labels = Labels(released.record.provenance.configuration)
    names = ["alpha", "ww_rate", "ztautau_rate", "staterror_top_control[0]", "luminosity"]
    assert [labels.parameter(name) for name in names] == [
        *("α", "WW rate", "Z → ττ rate", "MC statistics: Top control, bin 1", "Luminosity")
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
