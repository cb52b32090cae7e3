"""Events as arrays. `make test-lazy` runs this with dask-awkward and its older Dask."""

import shutil

import awkward as ak
import numpy as np
import pytest
from conftest import LEARNED

import hwwbell
from hwwbell.analysis.commands.events import _own_scores
from hwwbell.samples.patterns import BUNDLE_FOLDER
from hwwbell.samples.user_code import Code


@pytest.fixture(scope="module")
def eager(client, small, tmp_path_factory):
    return hwwbell.events(small(**LEARNED), tmp_path_factory.mktemp("events"), cluster=client)


def test_arrays_give_the_histograms_of_a_run(eager, learned):
    channel = learned.tests["i3_product"]["channels"][0]

    def filled(events, weight="weight"):
        inside = events[events.in_wide]
        return np.histogram(inside.i3.to_numpy(), channel["edges"], weights=inside[weight])[0]

    assert filled(eager["ww"]) == pytest.approx(channel["backgrounds"]["ww"])
    assert filled(eager["hww"]) == pytest.approx(channel["entangled"], rel=1e-5)
    assert filled(eager["hww"], "weight_product") == pytest.approx(channel["null"], rel=1e-5)
    preselected = learned.results["cutflow"][""]["electron and muon"]["ttbar"][0]
    assert ak.sum(eager["ttbar"].weight) == pytest.approx(preselected)


def test_the_score_is_that_of_the_run_in_the_folder(client, small, eager, learned, tmp_path):
    folder = shutil.copytree(learned.folder, tmp_path / "out")
    analytic = {"reconstruction": {"method": "analytic"}}
    found = hwwbell.events(small(**LEARNED, **analytic), folder, cluster=client)["ww"]
    expected = learned.tests["score_product"]["channels"][0]["backgrounds"]["ww"]
    inside = found[found.in_wide]
    assert np.bincount(inside.score_score_product, inside.weight) == pytest.approx(expected)
    assert ak.all(found[~found.in_wide].score_score_product == -1)
    other = hwwbell.events(small(**LEARNED, **analytic, luminosity=50), folder, cluster=client)
    assert other["ww"].fields == eager["ww"].fields == found.fields[:-1]


def test_another_calibration_does_not_get_the_runs_score(small, learned, tmp_path):
    (tmp_path / "own.py").write_text("def calibrate(events): ...")
    config = small(**LEARNED)
    calibrated = config.model_copy(update={"calibrate": Code(f"{tmp_path}/own.py:calibrate")})
    assert _own_scores(config, learned.folder) and not _own_scores(calibrated, learned.folder)


def test_lazy_arrays_are_the_same(client, small, eager, tmp_path):
    dak = pytest.importorskip("dask_awkward")
    data = {"role": "data", "datasets": [{"files": str(BUNDLE_FOLDER / "ww" / "0001.parquet")}]}
    config = small(samples={"data": data}, **LEARNED)
    arrays = hwwbell.events(config, tmp_path, lazy=True, cluster=client)
    lazy = arrays["hww"]
    assert "wide" in arrays["data"].attrs["blind_regions"]
    assert isinstance(lazy, dak.Array)
    found = lazy[lazy.mll < 40].compute(scheduler=client)
    assert ak.array_equal(found, eager["hww"][eager["hww"].mll < 40], equal_nan=True)
