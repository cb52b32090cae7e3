"""Events as arrays. `make test-lazy` runs this with dask-awkward and its older Dask."""

import awkward as ak
import dask
import numpy as np
import pytest
import uproot
from conftest import LEARNED

import hwwbell
from hwwbell.samples.patterns import BUNDLE_FOLDER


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


def test_data_stay_blind(client, small, eager, tmp_path):
    data = {"role": "data", "datasets": [{"files": str(BUNDLE_FOLDER / "ww" / "0001.parquet")}]}
    found = hwwbell.events(small(samples={"data": data}), tmp_path, cluster=client)["data"]
    assert ak.any(found.in_ww_control) and not ak.any(found.in_wide | found.in_paper_signal)


def test_lazy_arrays_are_the_same(client, small, eager, tmp_path):
    dak = pytest.importorskip("dask_awkward")
    lazy = hwwbell.events(small(**LEARNED), tmp_path, lazy=True, cluster=client)["hww"]
    assert isinstance(lazy, dak.Array)
    found = lazy[lazy.mll < 40].compute(scheduler=client)
    assert ak.array_equal(found, eager["hww"][eager["hww"].mll < 40], equal_nan=True)


@pytest.mark.parametrize("schema", ["BaseSchema", "DelphesSchema"])
@pytest.mark.parametrize("preprocessed", [True, False])
def test_apply_to_fileset_gives_the_same(
    schema, preprocessed, client, small, delphes_file, tmp_path
):
    pytest.importorskip("dask_awkward")
    from coffea import dataset_tools, nanoevents

    dataset = {"files": str(delphes_file), "cross_section": 1e-3}
    config = small(
        samples={"hww": {"role": "signal", "decays": "isotropic", "datasets": [dataset]}}
    )
    expected = hwwbell.events(config, tmp_path, cluster=client)["hww"]
    fileset = {
        "hww": {"files": {str(delphes_file): "Delphes"}, "metadata": {"decays": "isotropic"}}
    }
    with dask.config.set(scheduler=client):
        if preprocessed:
            fileset, _ = dataset_tools.preprocess(fileset, step_size=50, save_form=False)
        processor, kind = hwwbell.EventProcessor(config), getattr(nanoevents, schema)
        output = dataset_tools.apply_to_fileset(processor, fileset, kind)["hww"]
        found, total = dask.compute(output["events"], output["sum_of_weights"])
        with pytest.raises(hwwbell.HwwbellError, match="cut its result"):
            dataset_tools.apply_to_fileset(lambda x: processor.process(x[:5]), fileset, kind)
    assert total == ak.sum(uproot.open(delphes_file)["Delphes/Event/Event.Weight"].array())
    assert len(found) > 30 and found.fields == expected.fields
    for name in found.fields:
        scale = 139 / total if name.startswith("weight") else 1
        np.testing.assert_allclose(found[name] * scale, expected[name], rtol=1e-12)
