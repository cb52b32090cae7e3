"""The studies of the fit give the test's own numbers, and bounds where toys run out."""

import numpy as np
import pytest
from conftest import REGIONS
from scipy import stats

import hwwbell
from hwwbell.analysis.stats.toys import PUSHES, Tail, Tally
from hwwbell.analysis.studies.toy_studies import toy_columns


def test_the_z_of_toys_and_its_error():
    columns = toy_columns(Tally(toys=10_000, reached=228))
    assert columns["z_from_toys"] == pytest.approx(2, abs=1e-3)
    # With so many toys, the exact interval is Gaussian up to about 1 / sqrt(228).
    width = columns["z_high"] - columns["z_low"]
    assert width == pytest.approx(2 * columns["z_error"], rel=228**-0.5)


def test_a_bound_where_no_toy_got_there():
    most = 1 - stats.norm.sf(1) ** (1 / 1000)  # so that (1 - p)^1000 is 16%
    columns = toy_columns(Tally(toys=1000))
    assert np.isnan([columns["z_from_toys"], columns["z_high"]]).all()
    assert columns["z_low"] == pytest.approx(stats.norm.isf(most))
    tail = Tail(significance=np.zeros(1000), weight=np.ones(1000))
    assert tail.lower_bound(3) == pytest.approx(stats.norm.isf(PUSHES * most))


@pytest.mark.slow
def test_studies_of_the_witness_give_its_own_numbers(client, small, tmp_path):
    """Its workspace has scaled bins, and its null is found anew for each variant."""
    test = {"observable": "score", "against": "separable", "regions": REGIONS}
    variations = {"met": {"kind": "met_scale", "size": 0.02}}
    config = small(tests=[test], variations=variations, min_effective_events=1)
    hwwbell.run(config, tmp_path, cluster=client)
    (drawn,) = tmp_path.glob("cache/figures-*")
    stamp = drawn.stat().st_mtime_ns
    found = hwwbell.study("all", config, tmp_path, toys=40, cluster=client)
    assert drawn.stat().st_mtime_ns == stamp, "the run's own figures are drawn once"
    rows = {entry["study"]: entry["rows"] for entry in found.values()}
    own = hwwbell.read_results(tmp_path)["tests"][0]
    assert min(own["channels"][0]["workspace_scale"]) < 1

    expected, projected, statistics_only = (
        pytest.approx(own[f"{name}_z"], abs=1e-5)  # the fitter's tolerance
        for name in ("expected", "projected", "statistics_only")
    )
    (at_its_luminosity,) = [x for x in rows["luminosity"] if x["luminosity"] == config.luminosity]
    at_its_alpha = next(row for row in rows["alpha"] if row["alpha"] == 1)
    for row in (rows["binning"][0], at_its_luminosity, at_its_alpha):
        assert (row["expected_z"], row["projected_z"]) == (expected, projected)
    first, *_, before_mc_statistics, last = (row["z_cumulative"] for row in rows["systematics"])
    assert (first, before_mc_statistics, last) == (statistics_only, projected, expected)
    assert rows["statistics"][0]["z_asymptotic"] == expected
    assert rows["convergence"][0]["z_asymptotic"] == expected
    limit = own["separable_fraction_limit"]["projected"][2]
    assert rows["limits"][0]["limit"] == pytest.approx(limit, rel=1e-10)  # but for rounding
    assert round(own["projected_z"], 2) in [row["z_asymptotic"] for row in rows["calibration"]]
