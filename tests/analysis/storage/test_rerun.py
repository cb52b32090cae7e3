"""A rerun redoes only what a change affects, and gives what a fresh run gives."""

import json
import shutil

import numpy as np
import pytest
from conftest import LEARNED, REGIONS

import hwwbell
from hwwbell.analysis.fit import all_fits
from hwwbell.analysis.plan import make_plan
from hwwbell.analysis.report import page
from hwwbell.analysis.storage.cache import cached_each, key_of
from hwwbell.files import json_bytes


def test_only_the_computations_with_other_inputs_are_redone(tmp_path):
    def redone(**inputs):
        def make(names):
            made.extend(names)
            return [{"x": str(inputs[name]).encode()} for name in names]

        made = []
        found = cached_each(tmp_path, "fits", inputs, make)
        assert found == {name: {"x": str(value).encode()} for name, value in inputs.items()}
        return made

    assert redone(a=1, b=2) == ["a", "b"]
    assert redone(a=1, b=2) == []
    assert redone(a=1, b=3, c=4) == ["b", "c"]
    assert redone(c=4) == []
    assert redone(a=1, c=4) == ["a"] and len(list(tmp_path.iterdir())) == 1


def test_a_key_sees_the_middle_of_a_large_array():
    zeros = np.zeros(10_000)
    assert key_of(zeros) == key_of(zeros.copy()) != key_of(zeros + (np.arange(10_000) == 5000))


def test_a_plan_tells_a_detector_of_null_from_none_stated_but_sees_no_label(small, tmp_path):
    def key(sample=(), **dataset):
        ww = {"datasets": [{"files": "bundled:ww"} | dataset]} | dict(sample)
        config = small(samples={"ww": ww}, detector={"pile_up": 23})
        return make_plan(config, tmp_path, 1000).key

    (tmp_path / "cache").mkdir()  # so that no event is read
    assert key() == key({"label": "Pairs of W"}) != key(detector=None)


@pytest.mark.slow
def test_each_change_redoes_its_own_fits_and_ends_as_a_fresh_run(
    client, small, tmp_path, monkeypatch
):
    def spied(client, jobs):
        subjects = (job.args[3] if job.args[3:] else job.func.__name__ for job in jobs)
        ran.extend(getattr(subject, "key", subject) for subject in subjects)
        return run_jobs(client, jobs)

    def content(folder):
        results = json.loads((folder / "results.json").read_text())
        del results["provenance"]["stages"]
        paths = [*folder.glob("fits/**/*.*"), folder / "scores.json"]
        return results, {path.relative_to(folder): path.read_bytes() for path in paths}

    def redone(**changes):
        """Return the stages and the fits that run again. A fresh run shares only event tables."""
        settings.update(changes)
        before, fresh = set(out.glob("cache/*.zip")), tmp_path / "fresh"
        ran.clear()
        hwwbell.run(small(**settings), out, cluster=client)
        stages = {path.name.partition("-")[0] for path in set(out.glob("cache/*.zip")) - before}
        fits = [name for name in ran if isinstance(name, str)]
        for tables in ("cache/select", "cache/reconstruct"):
            shutil.copytree(out / tables, fresh / tables)
        hwwbell.run(small(**settings), fresh, cluster=client)
        assert content(out) == content(fresh)
        shutil.rmtree(fresh)
        return stages, fits

    def wt(size, **more):
        return {"wt": {"datasets": [{"files": "bundled:wt"}], "priors": {"wt_size": size}} | more}

    def without_figures(client, results, cache):
        return {"results.json": json_bytes(results.as_json())}

    out, ran, run_jobs = tmp_path / "out", [], all_fits._run_jobs
    monkeypatch.setattr(all_fits, "_run_jobs", spied)
    monkeypatch.setattr(page, "report_files", without_figures)
    plots = {"features": ["mll", "mt"], "regions": ["wide"]}
    settings = LEARNED | {"samples": wt(0.1), "plots": plots}
    hwwbell.run(small(**settings), out, cluster=client)

    styled = plots | {"experiment": "CMS", "label": "Internal"}
    assert redone(samples=wt(0.1, label="Single top"), plots=styled) == (set(), [])
    stored = hwwbell.read_results(out)["provenance"]["configuration"]
    assert stored["samples"]["wt"]["label"] == "Single top"
    binned = plots | {"bins": {"mt": [60, 90, 120, 200]}}
    assert redone(plots=binned) == ({"filled", "fits"}, ["wide-mt-plot"])
    other = {"observable": "i3", "against": "dephased", "regions": REGIONS}
    stages, fits = redone(tests=[LEARNED["tests"][0], other])
    assert stages == {"fits"} and "i3_dephased" in fits and "score_product" not in fits
    stages, fits = redone(samples=wt(0.3))
    assert stages == {"fits"} and {"score_product", "i3_dephased"} < set(fits)
