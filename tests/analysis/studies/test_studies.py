"""The studies of the paper's appendices C, D, E and H, at their quick size."""

import csv
import re
from dataclasses import replace
from types import SimpleNamespace

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from conftest import REGIONS
from sklearn.metrics import roc_auc_score

import hwwbell
from hwwbell.analysis.commands.study import stored_tables
from hwwbell.analysis.report import study_figures
from hwwbell.analysis.stats.model import read_model
from hwwbell.analysis.stats.significance import expected_significance
from hwwbell.analysis.studies import ablations, classifiers, omnifold, recipe
from hwwbell.analysis.studies.cases import CASES
from hwwbell.analysis.studies.catalogue import STUDIES
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models import store
from hwwbell.models.settings import NetworkSettings
from hwwbell.physics.cuts import Preselection
from hwwbell.samples import record
from hwwbell.samples.response import Response

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def config(small):
    return small(
        tests=[{"observable": "score", "against": "dephased", "regions": REGIONS}],
        tomography="bundled:hww_sm_truth",
        other_signal="bundled:hww_other_shower",
        variations={"met": {"kind": "met_scale", "size": 0.02}},
    )


def as_frames(tables):
    frames = {}
    for entry in tables:
        assert len(entry["rows"]) > 1
        frames[entry["table"]] = frame = pd.DataFrame(entry["rows"])
        frame.attrs["description"] = entry["description"]
    return frames


@pytest.fixture(scope="module")
def subject(client, config, tmp_path_factory):
    """These studies need events and no fit, so they share one selection and make no run."""
    results = SimpleNamespace(folder=tmp_path_factory.mktemp("events"))
    return Subject(client, config, config.tests[0], results, None, "quick")


@pytest.fixture(scope="module")
def region(subject):
    return subject.region


def study(name, subject):
    """Each table of a study as a data frame, once its figure has been made of its columns."""
    tables = list(stored_tables(name, subject))
    assert [table.table for table in tables] == list(STUDIES[name].tables)
    for table in tables:
        assert {*table.figure.y} <= table.rows[0].keys() and study_figures.study(table).axes
    return as_frames(table.as_json() for table in tables)


def reported(name, config, folder, client):
    """Each table of a study as a data frame, once its CSV file, figure and section are seen."""
    found = hwwbell.study(name, config, folder, size="quick", cluster=client)
    page = (folder / "report.html").read_text()
    for key, entry in found.items():
        with (folder / "studies" / f"{key}.csv").open() as file:
            assert len(list(csv.DictReader(file))) == len(entry["rows"])
        assert (folder / "figures" / f"study_{key}.pdf").exists() and f"{key}.csv" in page
    return as_frames(found.values())


def test_tomography(subject):
    tables = study("tomography", subject)
    state = hwwbell.tomography(hwwbell.open_files("bundled:hww_sm_truth")).as_dict()
    assert tables["matrix"].measured.tolist() == pytest.approx(np.ravel(state["c"]), abs=1e-6)
    first, last = (tables["i3_under_cuts"].iloc[i] for i in (0, -1))
    assert first.i3_error == pytest.approx(state["i3_error"], rel=0.35)
    assert last.i3 == pytest.approx(4.15, abs=4.5 * last.i3_error)  # as after the detector
    mixing = tables["mixing"].set_index("quantity")
    for name in ("entangled", "mixed", "reweighted"):
        assert (abs(mixing[name] - mixing[f"{name}_theory"]) < 4.5 * mixing[f"{name}_error"]).all()
    assert mixing.mixed["c33"] > 3 * mixing.mixed_error["c33"]


def test_unfolding(subject):
    tables = study("unfolding", replace(subject, given_toys=300))
    assert "in 300 toys" in tables["methods"].attrs["description"]
    assert tables["response"].groupby("true_I₃").probability.sum().tolist() == pytest.approx(
        [1] * 20
    )
    ks = tables["discrimination"].set_index("i3").ks
    assert ks["analytic, one response for both"] < 0.15 * ks["truth"]
    coverage = tables["methods"].set_index(["data", "method"]).coverage
    # Even if all bins moved together, 300 toys would give the coverage an error of 0.027.
    assert coverage["entangled data"].tolist() == pytest.approx([0.68] * 5, abs=0.12)
    assert coverage["product data", "bayesian"] < 0.1


@pytest.mark.parametrize("other", ["bundled:hww_other_shower", None])
def test_omnifold(subject, other):
    table = study("omnifold", subject if other else subject.changed(other_signal=None))[
        "convergence"
    ]
    ks = table[table.observable.str.startswith("Higgs")].set_index(["data", "iteration"]).ks
    assert ks["signal alone", 2] < 0.6 * ks["signal alone", 0]
    # The table quotes the median distance that noise leaves. It leaves twice that in 1% of cases.
    noise = float(re.search(r"KS distance of (\d\.\d+)", table.attrs["description"])[1])
    ks = table[table.observable == omnifold.LEPTON_PT].set_index(["data", "iteration"]).ks
    assert ks["with backgrounds", 2] > ks["signal alone", 2] + 2 * noise


def test_ablations(subject):
    sweep = study("ablations", subject)["sweep"].set_index("change")
    assert len(sweep) == 1 + len(CASES.ablations["paper"]) and sweep.bias.is_unique
    assert sweep.true_mean.nunique() == 1 and (sweep.ks > sweep.ks_noise).all()
    baseline = ablations.Network.of(CASES.ablation_baselines["paper"])
    assert baseline.settings == NetworkSettings(preset="paper_v3")


def test_bdt(subject, region):
    tables = study("bdt", subject)
    designs, quality = tables["architectures"].set_index("design"), tables["quality"]
    assert designs.s_over_root_b["no BDT"] == pytest.approx(768 / 17175**0.5, rel=0.03)
    assert len(designs) == 7 and (designs.ks < 0.08).all()
    assert (quality.auc_in_training > quality.auc).all() and (quality.auc > 0.55).all()
    assert tables["importance"].groupby("against").gain.sum().tolist() == pytest.approx([1] * 3)
    pair, scores = region.process <= 1, -region.events.mll
    expected = roc_auc_score(
        region.process[pair] == 0, scores[pair], sample_weight=region.weight[pair]
    )
    assert classifiers.auc(region, scores, [1]) == pytest.approx(expected)


def test_smeft(subject):
    tables = study("smeft", subject)
    share = tables["information"].set_index("observable").share
    assert share["true o_odd"] > 0.3 and abs(share["true o_cp"]) < 0.01
    assert abs(share["reconstructed o_odd"]) < 0.01 < share["mll"]
    rows = tables["intervals"].set_index(["observable", "coupling"]).loc["score"]
    assert (rows.high_68 > 0).all() and (rows.high_68 < rows.high_95).all()
    scan = tables["scan"].query("observable == 'score' and coupling.str.startswith('a')")
    nearest = scan.iloc[scan.value.abs().argmin()]
    expected = (nearest.value / rows.linear_error["a (CP-even)"]) ** 2
    assert nearest.deviance == pytest.approx(expected, rel=0.1)


def test_a_direct_fit_gives_the_asimov_formula(config, region):
    fit = recipe.direct_fit(config, region, region.true_i3, recipe.NO_SIGNAL, recipe.FULL_RANGE)
    signal, background = (
        np.histogram(region.true_i3, recipe.FULL_RANGE, weights=region.weight * x)[0]
        for x in (region.process == 0, region.process != 0)
    )
    q0 = 2 * ((signal + background) * np.log1p(signal / background) - signal).sum()
    found = expected_significance(read_model(fit.workspace).statistics_only())
    assert found == pytest.approx(q0**0.5, rel=1e-4)


def authors_csv(path, events, weight):
    """Unweighted events in the layout of the paper's authors."""
    selected = Preselection().apply(record.detector(events))
    events, weight = events[selected.mask], weight[selected.mask]
    keep = np.random.default_rng(0).random(len(weight)) < weight / np.quantile(weight, 0.9)
    positive, truth = selected.events.leading_is_positive(), record.true_momenta(events)
    parts = [("l", "", selected.events.lepton_momenta()), ("l", "_truth", truth[:, :, 0])]
    columns = {"Event.Type": np.where(positive, 1, 2)}
    columns |= {"mpx": selected.events.met_x, "mpy": selected.events.met_y}
    for kind, suffix, momenta in [*parts, ("v", "_truth", truth[:, :, 1])]:
        ordered = np.nan_to_num(np.where(positive[:, None, None], momenta, momenta[:, ::-1]))
        for (i, j), _ in np.ndenumerate(ordered[0]):
            columns[f"p_{kind}_{i + 1}_{'Exyz'[j]}{suffix}"] = ordered[:, i, j]
    pd.DataFrame(columns)[keep].to_csv(path, index=False)


def test_paper_on_events_in_its_authors_layout(client, bundled, tmp_path):
    samples = {}
    for name, source in {
        "hww": "hww_sm",
        "ww": "ww",
        "ttbar": "ttbar",
        "ztautau": "ztautau_boosted",
    }.items():
        events = bundled(source, 3)
        authors_csv(tmp_path / f"{name}.csv", events, ak.to_numpy(events.weight))
        samples[name] = {"datasets": [{"files": str(tmp_path / f"{name}.csv")}]}
    samples["hww"] |= {"role": "signal", "decays": "sm"}
    reading = {"first_lepton_positive": [1]}
    config = hwwbell.load_config(
        "paper", samples=samples, models="bundled", reading=reading, min_effective_events=1
    )
    tables = reported("paper", config, tmp_path / "out", client)
    truth = tables["truth"].set_index("of").ours
    assert truth[["singlet", "singlet with its coefficient"]].tolist() == pytest.approx(
        [2.873, 3.51], abs=0.005
    )
    assert truth["Standard Model with its coefficient"] == pytest.approx(2.85, abs=0.01)
    for name in ("selection", "features", "reconstruction", "bdt", "fit", "luminosity"):
        assert tables[name].paper.notna().all() and tables[name].ours.notna().all(), name
    crossings = tables["crossings"].query("test == 'i3_product_bdt'")
    own = hwwbell.read_results(tmp_path / "out").record.tests[1]
    assert crossings.paper.tolist() == [550, 1600]
    luminosities = np.array([own.luminosity_3sigma, own.luminosity_5sigma], float)
    assert crossings.ours.to_numpy(float) == pytest.approx(luminosities, nan_ok=True)
    reached = crossings[crossings.ours.notna()]
    assert (reached.ours_at_least < reached.ours).all()
    distances = tables["omnifold"].set_index("of").ours
    assert distances["signal alone"] < distances["before"]
    assert tables["omnifold_closure"].groupby("observable").signal_alone.sum().tolist() == (
        pytest.approx([1] * 4)
    )
    points = tables["points"].drop_duplicates("case").set_index("case")
    assert points.statistics_only["one tag, nine bins, against no signal"] > 768 / 17175**0.5 - 0.1
    assert (
        points.use.str.contains("not applicable") == ~points.index.str.startswith("one tag")
    ).all()


def test_paper_names_the_samples_that_it_needs(subject, small):
    other = {"other": {"datasets": [{"files": "bundled:hww_sm"}]}}
    with pytest.raises(hwwbell.HwwbellError, match="needs just the samples hww, ww, ttbar"):
        study("paper", replace(subject, config=small(samples=other)))


def test_ceiling_and_projections(config, client, tmp_path):
    as_trained = config.reconstruction.model_copy(update={"allow_other_detector": True})
    settings = {"detector": Response(pile_up=34), "reconstruction": as_trained, "variations": {}}
    crowded = config.model_copy(update=settings)
    z = reported("ceiling", crowded, tmp_path, client)["z"].set_index("analysis").statistics_only_z
    results = hwwbell.read_results(tmp_path)
    headline = results.test()
    assert z["as configured"] == pytest.approx(headline["statistics_only_z"])
    assert z["unbinned, overfitted"] > max(z["unbinned"], z["as configured"], z["by jets"])

    # The first scenario is this very configuration, selected and tuned again.
    same_run = Subject(client, crowded, crowded.tests[0], results, None, "quick")
    (table,) = stored_tables("projections", same_run)
    (row,) = table.rows
    assert study_figures.study(table).axes
    for key in ("expected_z", "projected_z", "projected_z_error"):
        assert row[key] == pytest.approx(headline[key], rel=1e-5)


@pytest.mark.parametrize(("variant", "preset"), ablations.VARIANTS.items())
def test_the_shipped_variants_are_what_the_study_would_train(variant, preset):
    card = store.read_card(ablations.TRAINED / variant / "cddpm.safetensors")
    wanted = ablations.Network.of({**ablations.SMALL, "preset": preset}).settings
    assert NetworkSettings(**card["settings"]).model_dump() == wanted.model_dump()
