"""`hwwbell run` as a new user types it."""

import json

import numpy as np
import pyhf
import pytest
from conftest import ROOT
from ruamel.yaml import YAML
from scipy import stats

import hwwbell
from hwwbell.analysis.stats.fitter import fit
from hwwbell.analysis.stats.model import read_model
from hwwbell.analysis.stats.significance import null_fit
from hwwbell.analysis.stats.toys import Ensemble, toy_deviances

NULLS = ("separable", "dephased", "longitudinal", "product")


def test_it_prints_the_answer_with_its_assumptions(default):
    headline = default.results["tests"][0]
    assert (headline["observable"], headline["null"]) == ("score", "separable")
    page = (default.folder / "report.html").read_text()
    for text in (default.printed, page):
        assert "given Jz = 0" in text and "line shape" in text and "fast simulation." in text
    assert str(default.folder / "report.html") in default.printed
    figures = {path.stem for path in (default.folder / "figures").glob("*.pdf")}
    assert figures == {
        *("cutflow", "gell_mann", "closure", "pulls", "q0", "ranking", "luminosity_scan"),
        *("closest_state", "alpha_scan", "correlations", "i3_narrow", "score_wide"),
        *("data_mc_narrow_i3", "data_mc_wide_score", "control_fit", "control_pulls"),
        "mll_ww_control",
        *(f"data_mc_{region}_{x}" for region in default.results["yields"] for x in ("mll", "mt")),
        *(f"{stage}_{test}" for test in default.tests for stage in ("prefit", "postfit", "result")),
    }
    assert page.count('src="data:image/svg+xml') == page.count("src=") == len(figures)


def test_each_number_is_the_same_everywhere(default):
    headline, results = default.results["tests"][0], default.opened()
    assert "calibrated" not in headline
    page = (default.folder / "report.html").read_text()
    for text in (default.printed, page, results._repr_html_()):
        assert f"{headline['projected_z']:.2f}" in text and f"{headline['expected_z']:.2f}" in text
    crossing = f"5σ at {headline['luminosity_5sigma']:.3g} fb⁻¹"
    assert crossing in default.printed
    assert crossing in [text.get_text() for text in results.figure().axes[0].texts]
    scan = headline["scan"]
    at_139 = scan["luminosity"].index(139)
    assert (scan["projected"][at_139], scan["expected"][at_139]) == (
        headline["projected_z"],
        headline["expected_z"],
    )


def test_the_headline_is_that_of_the_committed_reference(default):
    """Another processor may round the networks differently, and so move a bin edge of the score.

    That redraws part of the templates' noise, so Z may move by up to about its error from that
    noise. The I3 tests have fixed bins.
    """
    reference = json.loads((ROOT / "tests/data/default_reference.json").read_text())
    for name, numbers in reference["tests"].items():
        found = {key: default.tests[name][key] for key in numbers}
        noise = default.tests[name]["projected_z_error"] / numbers["projected_z"]
        assert found == pytest.approx(numbers, rel=max(0.03, 3 * noise * ("score" in name))), name
    for region, yields in reference["yields"].items():
        assert default.results["yields"][region] == pytest.approx(yields, rel=1e-4, abs=1e-3)


def test_yields_follow_from_the_cross_sections(default):
    # 48.58 pb x 0.2137 x 2 x 0.1086^2 x 139/fb, and 3.782 pb for VBF.
    generated = default.results["cutflow"][""]["all events"]
    assert [generated[x][0] for x in ("hww", "hww_vbf")] == pytest.approx([34_040, 2650], rel=1e-3)
    for region, yields in default.results["yields"].items():
        last = list(default.results["cutflow"][region].values())[-1]
        assert yields == pytest.approx({name: pair[0] for name, pair in last.items()}, rel=1e-5)


def test_the_score_beats_i3_and_a_wider_null_is_harder_to_reject(default):
    z = {name: test["projected_z"] for name, test in default.tests.items()}
    assert all(z[f"score_{null}"] > 2 * z[f"i3_{null}"] for null in NULLS)
    assert z["score_separable"] < z["score_dephased"] < z["score_longitudinal"]
    for test in default.tests.values():
        if test["projected_z"] > 5 * test["projected_z_error"]:
            assert test["expected_z"] < test["projected_z"] < test["statistics_only_z"]
            assert (np.diff(test["scan"]["projected"]) > 0).all()


def test_every_test_has_a_z_with_its_error_and_the_luminosity_a_range(default):
    for test in default.tests.values():
        assert 0.01 < test["projected_z_error"] < 0.5
        assert f"{test['projected_z']:.2f} ± {test['projected_z_error']:.2f}" in default.printed
    headline = default.results["tests"][0]
    low, high = headline["luminosity_5sigma_range"]
    # Z grows a little more slowly than the square root of the luminosity.
    width = np.log(high / low) / (4 * headline["projected_z_error"] / headline["projected_z"])
    assert low < headline["luminosity_5sigma"] < high and 0.8 < width < 2


def test_each_hypothesis_keeps_its_own_acceptance(default):
    channel = default.tests["i3_longitudinal"]["channels"][0]
    assert sum(channel["null"]) < 0.9 * sum(channel["entangled"])


@pytest.mark.parametrize("name", ["score_separable", "score_longitudinal", "i3_product"])
def test_pyhf_agrees_with_the_fit_behind_each_z(default, name):
    spec = default.workspace(name)
    workspace, model = pyhf.Workspace(spec), read_model(spec)
    pdf = workspace.model(validate=False)
    data, nominal = workspace.data(pdf), pdf.config.suggested_init()
    assert pdf.expected_data(nominal) == pytest.approx(data, rel=1e-9)

    def cost(parameters):
        return -2 * pdf.logpdf(parameters, data)[0]

    values = dict(zip(model.names, null_fit(model, model.asimov()).parameters[0], strict=True))
    best = np.array([values[x] if x in values else values[f"{x}[0]"] for x in pdf.config.par_names])
    assert np.sqrt(cost(best) - cost(nominal)) == pytest.approx(
        default.tests[name]["expected_z"], rel=1e-5
    )
    # The likelihood is near convex, so a point from which every step leads up is the minimum.
    # Steps are a tenth of each error at fixed other parameters, which adds about 0.01.
    for i in np.flatnonzero(~np.array(pdf.config.suggested_fixed())):
        if i != pdf.config.poi_index:
            unit = np.eye(len(best))[i]
            curvature = (
                cost(best + 1e-3 * unit) + cost(best - 1e-3 * unit) - 2 * cost(best)
            ) / 2e-6
            step = 0.1 * unit / np.sqrt(curvature)
            rises = [cost(best + sign * step) - cost(best) for sign in (1, -1)]
            assert rises == pytest.approx([0.01, 0.01], abs=2e-3), pdf.config.par_names[i]


@pytest.mark.parametrize("name", ["score_separable", "score_dephased", "i3_product"])
def test_each_bins_error_counts_the_signal_once_and_survives_its_scaling(default, name):
    channel, model = default.tests[name]["channels"][0], read_model(default.workspace(name))
    total = np.sum([channel["entangled"], *channel["backgrounds"].values()], axis=0)
    counts = model.observed_counts[: len(total)]
    assert counts == pytest.approx(total * channel["workspace_scale"])
    widths = model.width[[x.startswith(f"staterror_{channel['region']}") for x in model.names]]
    variance = 1 / total + (channel["mc_error"] / total) ** 2
    # The null's MC error is taken where it is the larger one, which can only add.
    assert ((1 / counts + widths**2) / variance).tolist() == pytest.approx(
        [1.1] * len(total), abs=0.1001
    )
    assert model.observed_counts.max() < 4000


def test_every_systematic_reaches_the_fit_and_bins_keep_their_floor(default):
    config, headline = hwwbell.load_config(), default.results["tests"][0]
    names = {pull["name"] for pull in headline["pulls"] if not pull["mc_statistics"]}
    rates = {f"{name}_rate" for name in ("signal", "ww", "ttbar", "ztautau")}
    priors = {x["Name"] for x in YAML(typ="safe").load(config.fit_model)["Systematics"]}
    priors |= {name for sample in config.samples.values() for name in sample.priors}
    assert len(priors) == 8 and names == {*config.variations, *rates, *priors, "alpha"}
    for name in NULLS:
        channel = default.tests[f"score_{name}"]["channels"][0]
        fewest = min(channel["effective_events"]["entangled"]["bins"])
        assert fewest > 0.99 * config.score.min_events


def test_the_headline_is_an_ordinary_fit(default):
    headline = default.results["tests"][0]
    pulls = {pull["name"]: pull for pull in headline["pulls"]}
    assert pulls["alpha"]["error"] * headline["expected_z"] == pytest.approx(1, abs=0.15)
    parts = [pulls[f"met_resolution_{part}"]["constraint"] for part in range(1, 7)]
    assert min(parts) > 0.35  # as one parameter, the resolution is constrained to a third
    assert pulls["z_pt"]["constraint"] < 0.5 and "Z pT (" in default.printed
    groups = [entry["group"] for entry in headline["impacts_by_group"]]
    assert groups == ["MC statistics", "detector", "theory", "rates", "data statistics", "total"]
    assert headline["correlations"]["names"] == list(pulls)
    assert default.results["failed_fits"] == []


def test_the_control_regions_are_mostly_their_own_process_and_can_show_a_bad_fit(default):
    for process, region in {"ww": "ww", "ttbar": "top", "ztautau": "ztautau"}.items():
        yields = default.results["yields"][f"{region}_control"]
        assert yields[process] > 0.5 * sum(yields.values())
    assert default.opened().record.control_fit.degrees_of_freedom == 4
    for test in ("score_separable", "i3_product"):
        controls = default.tests[test]["channels"][1:]
        assert all(min(channel["workspace_scale"]) < 1 for channel in controls)


def test_the_name_of_a_split_variation_stands_for_its_parts():
    names = ["met_resolution", "met_scale"]
    config = hwwbell.load_config(plots={"variations": names}, templates={"smooth": names})
    parts = (*(f"met_resolution_{part}" for part in range(1, 7)), "met_scale")
    assert config.plots.drawn(config.variations) == parts
    assert config.templates.smoothed(config.variations) == parts


def test_the_ranking_draws_systematics_and_not_the_noise_of_single_bins(default):
    results = default.opened()
    drawn = [text.get_text() for text in results.figure("ranking").axes[0].get_yticklabels()]
    assert len(drawn) == 15 and not any("MC" in label for label in drawn)
    assert any(x["name"].startswith("staterror") for x in results.test()["ranking"])


def test_the_model_cannot_fool_itself(default):
    checks = default.results["validation"]
    assert len(checks["mismodelling"]) == 9
    for row in checks["mismodelling"]:
        assert row["false_z_when_modelled"] < 0.5, row
        assert row["withheld"] or row["false_z"] < 1.645, row
    assert checks["higgs_rate"]["error"] >= checks["higgs_rate"]["atlas_error"]


def test_the_goodness_of_fit_is_chi_squared_and_sees_a_distorted_bin(default):
    model = read_model(default.workspace("score_separable")).entangled()
    deviances = toy_deviances(model, model.initial, 500)
    degrees = len(model.observed_counts) - 4  # the free rates
    assert stats.kstest(deviances, stats.chi2(degrees).cdf).pvalue > 1e-5
    distorted = model.observed_counts * np.where(np.arange(degrees + 4) == 3, 2, 1)
    toy = Ensemble(distorted, model.initial).draw(model, 1, (3,))
    assert fit(model, toy).deviance[0] > np.quantile(deviances, 0.95)


def test_injected_states_are_recovered_with_the_right_coverage(default):
    state = default.results["state"]
    known = {"longitudinal_fraction": 0.605, "negativity": 0.828, "i3_yz": 2.618}
    for name, value in known.items():
        measured = state["projected"]["quantities"][name]
        low, high = measured["interval_68"]
        assert measured["value"] == pytest.approx(value, abs=2e-3) and low < value < high
    assert len(state["coverage"]) == 9  # so 4.9 errors fail one of them once in 10^5 runs
    for row in state["coverage"]:
        error = np.sqrt(0.683 * 0.317 / row["toys"])
        assert row["failed"] == 0 and row["covered"] == pytest.approx(0.683, abs=4.9 * error), row


def test_an_unchanged_rerun_touches_nothing(default, command):
    before = {path: path.stat().st_mtime_ns for path in default.folder.glob("*.*")}
    assert command("run", "-o", default.folder).stdout in default.printed
    assert before == {path: path.stat().st_mtime_ns for path in default.folder.glob("*.*")}
