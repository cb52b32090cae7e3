"""Intervals, limits, tails and studies, against pyhf, RooFit and closed forms."""

import csv
import json
import shutil
import subprocess

import awkward as ak
import numpy as np
import pyhf
import pytest
from conftest import ROOT
from scipy import stats
from test_fitter import counting, factor, normsys, workspace
from typer.testing import CliRunner

import hwwbell
from hwwbell.analysis.cli import app
from hwwbell.analysis.stats import intervals, simple_ratio
from hwwbell.analysis.stats.fitter import fit
from hwwbell.analysis.stats.significance import discovery, expected_significance
from hwwbell.analysis.stats.toys import Ensemble, sample_tail, toy_goodness_of_fit
from hwwbell.analysis.studies.catalogue import OF_THE_FIT
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER


def test_interval_of_a_count():
    model = counting([100.0], [300.0])
    for end in intervals.alpha_interval(model, model.observed()):
        assert 2 * (
            stats.poisson.logpmf(400, 400) - stats.poisson.logpmf(400, 300 + 100 * end)
        ) == pytest.approx(1, abs=2e-3)
    bounded = counting([100.0], [300.0], bounds=(0, 1))
    assert intervals.alpha_interval(bounded, bounded.observed())[1] is None


@pytest.mark.parametrize("observed", [[560, 420], [500, 470]])
def test_cls_limits_match_pyhf_on_the_separable_fraction(observed):
    signal, background, prior = (
        np.array([150.0, 40]),
        np.array([400.0, 400]),
        [normsys("n", 1.03, 0.97)],
    )
    ours = counting(signal.tolist(), background.tolist(), prior, observed=[observed])
    # The same likelihood with 1 - alpha as the parameter, which is what pyhf limits from above.
    samples = [
        {"name": "all", "data": signal.tolist(), "modifiers": []},
        {"name": "lost", "data": (-signal).tolist(), "modifiers": [factor("alpha")]},
        {"name": "b", "data": background.tolist(), "modifiers": prior},
    ]
    spec = pyhf.Workspace(workspace([samples], [observed], bounds=(0, 1.5)))
    pdf = spec.model()
    limit = intervals.observed_limit(ours, ours.observed())
    assert pyhf.infer.hypotest(limit, spec.data(pdf), pdf) == pytest.approx(0.05, abs=1e-3)
    for band, limit in enumerate(intervals.expected_limits(ours)):
        found = pyhf.infer.hypotest(limit, pdf.expected_data([0, 0]), pdf, return_expected_set=True)
        assert found[1][band] == pytest.approx(0.05, abs=1e-3)
    assert intervals.expected_limits(counting([1.0], [400.0])) == [None] * 5


def test_simple_ratio_toys_match_its_asymptotic_form():
    model = counting([30.0, 60.0], [900.0, 700.0], [normsys("n", 1.03, 0.97)])
    null, entangled = (simple_ratio.simple_ratio_toys(model, alpha, 400_000, 0) for alpha in (0, 1))
    z = stats.norm.isf(np.mean(null >= np.median(entangled)))
    # The Gaussian form is 0.024 too high, and these toys have an error of 0.004.
    assert z == pytest.approx(simple_ratio.asymptotic_significance(model), abs=0.05)


def test_importance_sampling_reaches_the_exact_tail_at_five_sigma():
    model = counting([20.0], [100.0], bounds=(-4, 9))
    tail = sample_tail(model, Ensemble(np.array([100.0]), model.at(alpha=0)), 5, 10_000, (0,))
    for count in (121, 143, 155):
        z = discovery(model, model.dataset(np.array([count - 0.5]))).significance()[0]
        p_value, error = tail.above(z)
        assert (
            p_value == pytest.approx(stats.poisson.sf(count - 1, 100), abs=4.5 * error)
            and error < 0.1 * p_value
        )


def test_goodness_of_fit_by_toys_matches_chi_squared():
    model = counting([50.0] * 6, [500.0] * 6, observed=[[520, 590, 560, 575, 515, 540]])
    best = fit(model, model.observed())
    assert toy_goodness_of_fit(model, best, 8000) == (
        pytest.approx(stats.chi2.sf(best.deviance[0], 5), abs=0.02),  # 5 errors
        0,
    )


def test_a_hundred_percent_prior_and_a_deficit():
    model = counting([30.0, 5.0], [100.0, 400.0], [normsys("n", 2.0, 0.5)])
    free = counting([30.0, 5.0], [100.0, 400.0], [factor("rate")])
    assert expected_significance(model)[0] == pytest.approx(
        expected_significance(free)[0], abs=0.01
    )
    assert discovery(model, model.dataset(np.array([70.0, 400]))).significance()[0] == 0


def test_a_prior_that_reaches_zero_is_named():
    with pytest.raises(hwwbell.HwwbellError, match="region 'r0', sample 'b': 'n'"):
        counting([30.0], [100.0], [normsys("n", 2.0, 0.0)])


@pytest.mark.slow
def test_negative_and_empty_bins_in_nominal_and_varied_templates(analyse, small, bundled, tmp_path):
    events, like = bundled("ww", 1), record.read_metadata(BUNDLE_FOLDER / "ww/0000.parquet")
    detector = small().preselection.apply(record.detector(events))
    events, mll = events[detector.mask], detector.events.mll
    events["weight"] = 0.1 * events.weight * np.where(mll < 20, -1, mll > 30)
    events["other"] = events.weight * np.where((mll > 30) & (mll < 40), -1, 1)
    record.write_table(tmp_path / "odd.parquet", events, like)
    samples = {"odd": {"datasets": [{"files": str(tmp_path / "odd.parquet")}]}}
    variations = {"other": {"kind": "weights", "up": "other", "samples": ["odd"]}}
    run = analyse(small(samples=samples, variations=variations), tmp_path / "out")
    test, spec = run.results["tests"][0], pyhf.Workspace(run.workspace("mll_longitudinal"))
    first, second, third, *_ = test["channels"][0]["backgrounds"]["odd"]
    assert first < 0 == second < third
    varied = {
        m["type"]: m["data"]
        for m in spec["channels"][0]["samples"][-1]["modifiers"]
        if m["name"] == "other"
    }
    assert varied["normsys"]["hi"] * varied["histosys"]["hi_data"][2] == pytest.approx(-third)
    model = spec.model()
    q0 = pyhf.infer.test_statistics.q0(
        0,
        spec.data(model),
        model,
        *(getattr(model.config, f"suggested_{x}")() for x in ("init", "bounds", "fixed")),
    )
    assert test["expected_z"] == pytest.approx(np.sqrt(q0), abs=0.01)

    record.write_table(
        tmp_path / "odd.parquet", ak.with_field(events, 1000 * events.weight, "weight"), like
    )
    with pytest.raises(hwwbell.HwwbellError, match=r"region 'wide', bin 0.*sample 'odd'"):
        analyse(small(samples=samples), tmp_path / "out")
    assert json.loads((tmp_path / "out/results.json").read_text()) == run.results
    assert run.workspace("mll_longitudinal") == dict(spec)


def test_data_where_the_simulation_has_nothing_is_named():
    model = counting([5.0, 0.0], [50.0, 0.0], observed=[[52, 1]])
    with pytest.raises(hwwbell.HwwbellError, match="region 'r0', bin 1"):
        model.check_yields(model.initial)


def test_study_list():
    listed = CliRunner().invoke(app, ["study", "--list"]).stdout.splitlines()
    assert "".join(line[0] for line in listed).strip() == "ABCDEFGHIJK"


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("luminosity", {"toys": 100}),
        ("bdt", {"toys": 100}),
        ("E", {"size": "quick"}),
        ("all", {"size": "quick"}),
        ("open_data", {"size": "paper"}),
        ("paper", {"test": "i3_product"}),
        ("unfolding", {"test": "i3_product"}),
    ],
)
def test_an_option_that_a_study_does_not_use_is_refused(name, option, tmp_path):
    with pytest.raises(hwwbell.HwwbellError, match=f"'{name}' does not use --{next(iter(option))}"):
        hwwbell.study(name, "paper", tmp_path, **option)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "config"),
    [(["paper"], "paper"), (["paper", "default"], "default"), (["all"], "default")],
)
def test_a_study_takes_its_configuration_from_the_command_alone(arguments, config, monkeypatch):
    given = []
    monkeypatch.setattr(hwwbell, "study", lambda _, config, *a, **k: given.append(config) or {})
    assert CliRunner().invoke(app, ["study", *arguments, "-o", "out"]).exit_code == 0
    assert given == [hwwbell.load_config(config)]


@pytest.mark.slow
def test_every_study_writes_its_table_and_figure(client, paper, tmp_path):
    shutil.copytree(paper.folder, tmp_path, dirs_exist_ok=True)
    found = hwwbell.study("all", "paper", tmp_path, toys=1000, cluster=client)
    rows = {entry["study"]: entry["rows"] for entry in found.values()}
    page, test = (tmp_path / "report.html").read_text(), paper.results["tests"][0]
    assert list(rows) == list(OF_THE_FIT)
    for name in rows:
        with (tmp_path / "studies" / f"{name}_i3_product.csv").open() as file:
            assert len(list(csv.DictReader(file))) == len(rows[name]) > 1
        assert (
            tmp_path / "figures" / f"study_{name}_i3_product.pdf"
        ).exists() and f"{name}_i3_product.csv" in page

    z = pytest.approx(test["expected_z"], abs=1e-4)
    assert rows["binning"][0]["expected_z"] == z and rows["systematics"][-1]["z_cumulative"] == z
    assert [
        x["expected_z"] for x in rows["priors"] if (x["scanned"], x["prior"]) == ("ttbar", 0.1)
    ] == [z]
    as_configured, first, second = (x["expected_z"] for x in rows["alpha"] if x["alpha"] == 1)
    assert as_configured == z and first == z and second > first
    # The rows without MC statistics are corrected for the templates' noise, and the others are not.
    cumulative = [x["z_cumulative"] for x in rows["systematics"]]
    assert cumulative[2] == pytest.approx(test["projected_z"], abs=1e-4)
    assert cumulative[0] >= cumulative[1] >= cumulative[2] and cumulative[3] >= cumulative[4]
    assert [x["parameters"] for x in rows["templates"]][:4] == [9, 16, 2, 6]
    # Where alpha ends on its bound of 11, q0 grows linearly, as q-tilde does in arXiv:1007.1727.
    bound = 11 * test["projected_z"]
    for row in (*rows["statistics"], rows["convergence"][-1], *rows["calibration"]):
        plain = row["z_asymptotic"]
        true = plain if plain < bound else (plain**2 + bound**2) / (2 * bound)
        assert row["z_from_toys"] == pytest.approx(true, abs=0.1 + 4.5 * row["z_error"])
    for row in rows["goodness"]:
        p_value = row["p_asymptotic"]  # a quarter of the toys go to each binning
        error = (p_value * (1 - p_value) / 250) ** 0.5
        assert row["p_from_toys"] == pytest.approx(p_value, abs=max(4.5 * error, 0.1))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["paper", "default"])
def test_roofit_gives_our_significance(name, request, generators, tmp_path):
    run = request.getfixturevalue(name)
    test = run.results["tests"][0]
    exported = CliRunner().invoke(
        app, ["export", str(run.folder / test["workspace"]), "-o", str(tmp_path)]
    )
    assert exported.exit_code == 0
    script = ROOT / "benchmarks" / "roofit.py"
    done = subprocess.run(
        [generators / "bin/python", script, tmp_path], capture_output=True, text=True, check=True
    )
    assert json.loads(done.stdout.splitlines()[-1])["z"] == pytest.approx(
        test["expected_z"], abs=1e-3
    )
