"""`study periods`: each period's alpha, and the p-value of their agreement."""

import numpy as np
import pytest
from conftest import REGIONS, drawn

import hwwbell
from hwwbell.analysis.fit.all_fits import fit_of_test
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.stages import histograms
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.model import read_model
from hwwbell.analysis.studies.periods import disagreement, periods
from hwwbell.analysis.studies.subject import Subject
from hwwbell.samples import record
from hwwbell.samples.patterns import list_files

SAMPLES = {"hww": "hww", "ww": "ww", "ttbar": "ttbar", "ztautau": "ztautau_boosted"}
LUMINOSITY = {"early": 2, "late": 3}


def model():
    """Two bins, in which a systematic that all periods share imitates much of the signal."""
    shared = {"hi_data": [10400, 10100], "lo_data": [9600, 9900]}
    background = [
        {"name": "shared", "type": "histosys", "data": shared},
        {"name": "staterror", "type": "staterror", "data": [50, 50]},
    ]
    signal = [{"name": "alpha", "type": "normfactor", "data": None}]
    samples = [("signal", [1000, 500], signal), ("background", [10000, 10000], background)]
    keys = "name", "data", "modifiers"
    channel = {"name": "period", "samples": [dict(zip(keys, x, strict=True)) for x in samples]}
    return read_model(
        {
            "version": "1.0.0",
            "channels": [channel],
            "observations": [{"name": "period", "data": [0, 0]}],
            "measurements": [{"name": "periods", "config": {"poi": "alpha", "parameters": []}}],
        }
    )


def test_the_chi_squared_has_its_distribution_though_periods_share_a_systematic():
    models, random = 3 * [model()], np.random.default_rng(0)
    toys, chi2, as_independent = 250, [], []
    for _ in range(toys):
        fits, shared = [], random.normal()
        for own in models:
            data = own.dataset(random.poisson(own.asimov().counts))
            noise = random.normal(0, np.where(own.mc_statistics, own.width, 0))
            data.auxiliary[0] += noise + shared * (np.array(own.names) == "shared")
            fits.append(BestFit(own, data))
        chi2.append(disagreement(fits))
        alpha, error = np.transpose(
            [(x.parameters[x.model.poi], x.errors[x.model.poi]) for x in fits]
        )
        as_independent.append(np.sum(((alpha - np.average(alpha, weights=error**-2)) / error) ** 2))
    error = np.sqrt(2 * 2 / toys)  # of the mean of a chi-squared of two degrees of freedom
    assert np.mean(chi2) == pytest.approx(2, abs=4.5 * error)
    # The shared systematic widens each error but not the scatter, so a plain chi-squared is too
    # small by the share of alpha's variance that is a period's own, in a linear fit.
    signal, shift = np.array([1000, 500]), np.array([400, 100])
    own_covariance = np.diag(10000 + signal + 50**2)
    weights = np.linalg.solve(own_covariance + np.outer(shift, shift), signal)
    own_share = weights @ own_covariance @ weights / (weights @ signal)
    assert own_share < 0.5
    assert np.mean(as_independent) / np.mean(chi2) == pytest.approx(own_share, rel=0.02)


@pytest.fixture(scope="module")
def configured(small, tmp_path_factory):
    """Some periods, each with a shard of every sample, and with data drawn from that shard."""
    folder, random = tmp_path_factory.mktemp("periods"), np.random.default_rng(0)
    files = {name: list_files([f"bundled:{x}"])[:2] for name, x in SAMPLES.items()}
    for number, (period, luminosity) in enumerate(LUMINOSITY.items()):
        for name, paths in files.items():
            events, about = record.read_table(paths[number]), record.read_metadata(paths[number])
            scale = 1000 * luminosity * about["cross_section"] / about["sum_of_weights"]
            data = drawn(events, random.random(len(events)) < scale * record.flat(events.weight))
            record.write_table(folder / period / f"{name}.parquet", data, {})
    files["data"] = [f"{folder / period}/*.parquet" for period in LUMINOSITY]

    def build(chosen=LUMINOSITY, **settings):
        roles = {"hww": "signal", "data": "data"}
        samples = {name: {"role": roles.get(name, "background"), "datasets": []} for name in files}
        for number, period in enumerate(LUMINOSITY):
            for name in files if period in chosen else ():
                samples[name]["datasets"].append({"files": files[name][number], "period": period})
        return small(
            samples=samples,
            periods={name: {"luminosity": LUMINOSITY[name]} for name in chosen},
            tests=[{"observable": "score", "against": "longitudinal", "regions": REGIONS}],
            **{"score": {"max_bins": 6}} | settings,
        )

    return build


@pytest.mark.slow
def test_each_period_is_fitted_with_the_runs_score_and_blind_data_stay_blind(
    configured, client, tmp_path
):
    config = configured(unblind=True)
    early, late, both = hwwbell.study("periods", config, tmp_path, cluster=client)["periods_alpha"][
        "rows"
    ]
    results = hwwbell.read_results(tmp_path)
    assert both["alpha"] == pytest.approx(results.test()["observed"]["alpha"])
    assert 0 < both["p_value"] < 1
    assert (early["luminosity"], late["fitted_to"]) == (2, "data")

    # An analysis of the late period alone, with the frozen score, finds the same.
    alone, cache = (
        configured(["late"], unblind=True, score={"frozen": tmp_path}),
        tmp_path / "cache",
    )
    tables = histograms.reconstruct(
        client, alone, select(client, alone, list_inputs(alone), cache), cache
    )
    scores = histograms.tune_or_reuse(client, alone, tables, cache)
    filled = histograms.fill(client, alone, tables, None, scores).histograms
    own = fit_of_test(alone, alone.tests[0], read_fit_model(alone), filled).written.model
    best = BestFit(own, own.observed())
    assert late["alpha"] == pytest.approx(best.parameters[own.poi], abs=0.01 * late["alpha_error"])
    assert late["alpha_error"] == pytest.approx(best.errors[own.poi], rel=0.01)

    (blind,) = periods(Subject(client, configured(), config.tests[0], results, None, "default"))
    assert [row["alpha"] for row in blind.rows] == pytest.approx([1, 1, 1])
    assert {row["fitted_to"] for row in blind.rows} == {"Asimov data"}


def test_the_study_needs_two_periods(small):
    config = small()
    with pytest.raises(hwwbell.HwwbellError, match="at least two 'periods'"):
        next(periods(Subject(None, config, config.tests[0], None, None, "default")))
