"""The configuration `open_data`, against ATLAS's full simulation."""

import numpy as np
import pytest
from scipy import stats

import hwwbell
from hwwbell.analysis.commands import study
from hwwbell.analysis.report import page
from hwwbell.analysis.studies.open_data import fit_rates
from hwwbell.files import json_bytes


def test_the_fit_of_the_rates_recovers_them_and_its_p_value_is_uniform():
    floating, fixed = np.array([[100.0, 300, 500, 200, 50], [400, 200, 100, 100, 300]]), 50
    expected, random = fixed + np.array([1.3, 0.8]) @ floating, np.random.default_rng(0)
    fits = [fit_rates(random.poisson(expected), fixed, floating, expected) for _ in range(400)]
    rates, p_values = map(np.array, zip(*fits, strict=True))
    assert (np.abs(rates.mean(axis=0) - [1.3, 0.8]) < 4.5 * stats.sem(rates)).all()
    assert stats.kstest(p_values, "uniform").pvalue > 1e-5


@pytest.mark.slow
def test_the_study_agrees_with_the_run_and_the_signal_with_atlas(client, tmp_path, monkeypatch):
    def without_figures(client, results, cache):
        return {"results.json": json_bytes(results.as_json())}

    for module in (page, study):
        monkeypatch.setattr(module, "report_files", without_figures)
    config = hwwbell.load_config("open_data", variations={}, tomography=None)
    tables = hwwbell.study("open_data", config, tmp_path, cluster=client)
    assert all(tables.figure(name).axes for name in tables)
    results = hwwbell.read_results(tmp_path)
    rows = {(x["region"], x["process"]): x for x in tables["open_data_yields"]["rows"]}
    for region, label in (("zero_jet", "No jet"), ("one_jet", "One jet")):
        total = sum(results["yields"][region].values())
        assert rows[label, "All, beside the data"]["hwwbell"] == pytest.approx(total, rel=1e-4)
        assert rows[label, "All, beside the data"]["ratio"] == pytest.approx(1, abs=0.1)
        for process in ("Gluon fusion", "WW", "Top pairs", "Single top"):
            assert rows[label, process]["ratio"] == pytest.approx(1, abs=0.2)
    transverse_mass, met = tables["open_data_shapes"]["rows"][:2]
    for row in (transverse_mass, met):
        assert row["mean over ATLAS's"] == pytest.approx(1, abs=0.02)
        assert row["RMS over ATLAS's"] == pytest.approx(1, abs=0.05)
    assert [row["p"] > 0.01 for row in tables["open_data_fits"]["rows"]] == [True] * 4
