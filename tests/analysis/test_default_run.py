"""`hwwbell run` as a new user types it."""

import numpy as np
import pyhf
import pytest

import hwwbell
from hwwbell.analysis.fit.calibration import closest_state
from hwwbell.analysis.stats.fitter import fit
from hwwbell.analysis.stats.model import read_model
from hwwbell.analysis.stats.significance import null_fit
from hwwbell.analysis.stats.toys import Ensemble, toy_goodness_of_fit, toy_q0

NULLS = ("separable", "dephased", "longitudinal", "product")


def test_it_prints_the_answer_with_its_assumptions(default):
    headline = default.results["tests"][0]
    assert (headline["observable"], headline["null"]) == ("score", "separable")
    page = (default.folder / "report.html").read_text()
    for text in (default.printed, page):
        assert f"{headline['calibrated']['projected_z']:.1f}σ" in text
        assert "given Jz = 0" in text and "no pile-up" in text
    assert str(default.folder / "report.html") in default.printed
    figures = {path.stem for path in (default.folder / "figures").glob("*.pdf")}
    assert figures == {
        *("cutflow", "gell_mann", "closure", "pulls", "ranking", "luminosity_scan"),
        *("i3_narrow", "score_wide"),
    }
    assert page.count('src="data:image/png') == page.count("src=") == len(figures)


def test_yields_follow_from_the_cross_sections(default):
    # 48.58 pb x 0.2137 x 2 x 0.1086^2 x 139/fb; 23% preselected, 60% of those in the region.
    assert default.results["yields"]["paper_signal"]["hww"] == pytest.approx(
        34_040 * 0.23 * 0.6, rel=0.04
    )
    for region, yields in default.results["yields"].items():
        last = list(default.results["cutflow"][region].values())[-1]
        assert yields == pytest.approx({name: pair[0] for name, pair in last.items()}, rel=1e-5)


def test_the_score_beats_i3_and_a_wider_null_is_harder_to_reject(default):
    z = {name: test["projected_z"] for name, test in default.tests.items()}
    assert all(z[f"score_{null}"] > 2 * z[f"i3_{null}"] for null in NULLS)
    assert z["score_separable"] < z["score_dephased"] < z["score_longitudinal"]
    for test in default.tests.values():
        assert test["expected_z"] < test["projected_z"] < test["statistics_only_z"]
        assert (np.diff(test["scan"]["projected"]) > 0).all()


def test_each_hypothesis_keeps_its_own_acceptance(default):
    channel = default.tests["i3_longitudinal"]["channels"][0]
    assert sum(channel["null"]) < 0.9 * sum(channel["entangled"])


@pytest.mark.parametrize("name", ["score_separable", "score_longitudinal", "i3_product"])
def test_pyhf_agrees_with_the_fit_behind_each_z(default, name):
    spec = default.workspace(name)
    workspace, model = pyhf.Workspace(spec, validate=name != "score_separable"), read_model(spec)
    pdf = workspace.model(validate=False)
    data = workspace.data(pdf)
    assert pdf.expected_data(pdf.config.suggested_init()) == pytest.approx(data, rel=1e-5)

    def cost(parameters):
        return -2 * pdf.logpdf(parameters, data)[0]

    values = dict(zip(model.names, null_fit(model, model.asimov()).parameters[0], strict=True))
    best = np.array([values[x] if x in values else values[f"{x}[0]"] for x in pdf.config.par_names])
    q0 = cost(best) - cost(pdf.config.suggested_init())
    assert np.sqrt(q0) == pytest.approx(default.tests[name]["expected_z"], abs=2e-3)
    # The likelihood is near convex, so a point that no allowed step improves is the minimum.
    for i in np.flatnonzero(~np.array(pdf.config.suggested_fixed())):
        for step in (1e-4, -1e-4) if i != pdf.config.poi_index else ():
            moved = best + step * np.eye(len(best))[i]
            assert (
                moved[i] < 0 <= pdf.config.suggested_bounds()[i][0]
                or cost(moved) > cost(best) - 1e-4
            )


def test_mc_statistics_count_the_signal_once(default):
    for name in ("score_separable", "score_dephased"):
        channel, model = default.tests[name]["channels"][0], read_model(default.workspace(name))
        total = np.sum([channel["entangled"], *channel["backgrounds"].values()], axis=0)
        widths = model.width[[x.startswith("staterror_wide") for x in model.names]]
        assert widths == pytest.approx(channel["mc_error"] / total, rel=0.03)


def test_every_systematic_reaches_the_fit_and_bins_keep_their_floor(default):
    config, headline = hwwbell.load_config(), default.results["tests"][0]
    names = {pull["name"] for pull in headline["pulls"]}
    assert {*config.variations, "luminosity", "lepton_efficiency", "ww_rate"} <= names
    assert sum(name.startswith(("rate_transverse", "rate_longitudinal")) for name in names) == 16
    for name in NULLS:
        channel = default.tests[f"score_{name}"]["channels"][0]
        assert (
            min(min(x["bins"]) for x in channel["effective_events"].values())
            > 0.99 * config.score.min_events
        )


def test_the_two_transverse_templates_agree_so_they_may_share_a_rate(default):
    histograms = hwwbell.read_histograms(default.folder / "histograms.root")
    histogram = histograms["wide-score-score_separable/hww/nominal"][:, "nominal", :]
    plus, minus = (
        histogram[[f"{x}_{i}" for i in range(24)], :].project(1)[1:-1] for x in ("plus", "minus")
    )
    assert (
        np.mean((plus.values() - minus.values()) ** 2 / (plus.variances() + minus.variances()))
        < 1.7
    )


def test_it_cannot_fool_itself(default):
    checks, headline = default.results["validation"], default.results["tests"][0]
    assert headline["noise_floor"] < 0.2 * headline["projected_z"]
    assert checks["best_mimic"]["false_z"] < 0.5
    assert len(checks["false_rejections"]) == 5
    for row in checks["false_rejections"]:
        assert row["failed"] == 0 and row["rejected"] < row["nominal"] + 3 * row["error"], row
    for row in checks["mismodelling"]:
        assert row["false_z_when_modelled"] < 0.5 and (row["withheld"] or row["false_z"] < 1.645), (
            row
        )
    rate = checks["higgs_rate"]
    assert rate["diluted_z"] <= rate["inflated_z"] <= headline["projected_z"]


def test_the_composite_nulls_calibration_matches_plain_toys(default):
    test = default.tests["score_separable"]
    model, calibrated = read_model(default.workspace("score_separable")), test["calibrated"]
    state = closest_state(model)
    z = np.sqrt(toy_q0(model, state.draw(model, 1500, (7,)), state.parameters))
    assert np.mean(z > calibrated["threshold"]) == pytest.approx(0.05, abs=0.025)
    assert np.mean(z > 1.645) > 0.05 + 3 * 0.0056  # which is why it is needed
    assert test["projected_z"] - 1 < calibrated["projected_z"] <= test["projected_z"]
    assert calibrated["luminosity_5sigma"] >= test["luminosity_5sigma"]


def test_standard_model_data_pass_the_goodness_of_fit_gate(default):
    model = read_model(default.workspace("score_separable"))
    entangled = model.entangled()
    data = Ensemble.of(model, model.initial).draw(model, 8, (3,))
    fits = [fit(entangled, data[[i]]) for i in range(8)]
    assert 0.2 < np.mean([toy_goodness_of_fit(entangled, best, 60)[0] for best in fits]) < 0.8


def test_injected_states_are_recovered_with_the_right_coverage(default):
    state = default.results["state"]
    measured = state["projected"]["quantities"]
    for name, value in {
        "longitudinal_fraction": 0.605,
        "negativity": 0.828,
        "i3_yz": 2.618,
    }.items():
        low, high = measured[name]["interval_68"]
        assert measured[name]["value"] == pytest.approx(value, abs=2e-3) and low < value < high
    assert len(state["coverage"]) == 9
    for row in state["coverage"]:
        assert row["failed"] == 0 and row["covered"] == pytest.approx(0.683, abs=0.1), row


def test_an_unchanged_rerun_touches_nothing(default, command):
    before = {path: path.stat().st_mtime_ns for path in default.folder.glob("*.*")}
    assert command("run", "-o", default.folder).stdout in default.printed
    assert before == {path: path.stat().st_mtime_ns for path in default.folder.glob("*.*")}
