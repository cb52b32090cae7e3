"""The paper's tables and figures beside ours, from its recipe on the configuration's samples."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hwwbell.analysis.config import load_config
from hwwbell.analysis.fit.fit_model import UNFOLDING
from hwwbell.analysis.records.study import Plot, Rows, Table
from hwwbell.analysis.run import run
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import expected_significance
from hwwbell.analysis.studies import bdt, binning, systematics
from hwwbell.analysis.studies.ablations import UNCONVERGED, sweep, tagged_i3
from hwwbell.analysis.studies.demonstrations import demonstrations
from hwwbell.analysis.studies.recipe import NINE_BINS, in_signal_region
from hwwbell.analysis.studies.subject import Subject
from hwwbell.analysis.studies.unfolding import discrimination, signal_i3
from hwwbell.errors import HwwbellError
from hwwbell.models.settings import NON_ANGULAR, PAPER_SIGNAL_REGION, PAPER_YIELDS
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import closure
from hwwbell.physics.cuts import passes
from hwwbell.physics.entanglement import measures
from hwwbell.physics.states import mean_sm_state, sm_state
from hwwbell.physics.wigner import coefficients
from hwwbell.settings import read_yaml

__all__ = ["paper"]

Values = dict[str, dict[str, Any]]
QUOTED = read_yaml(Path(__file__).with_name("paper_values.yaml"))
FROM_THE_USER = ("models", "reading", "skip_bad_files", "tomography", "training", "work_folder")


def _recipe(subject: Subject) -> Subject:
    """The paper's analysis of the subject's simulation, run in a folder of the cache."""
    given = subject.config
    if given.signal != "hww" or {"hww", *given.with_role("background")} != PAPER_YIELDS.keys():
        raise HwwbellError(f"the study needs just the samples {', '.join(PAPER_YIELDS)}, so named")
    own = {name: getattr(given, name) for name in FROM_THE_USER}
    own["samples"] = {name: given.samples[name] for name in PAPER_YIELDS}
    own["min_effective_events"] = given.min_effective_events
    config = load_config("paper").model_copy(update=own)
    results = run(config, subject.cache / "paper", cluster=subject.client)
    return replace(subject, config=config, test=config.tests[0], results=results)


def _beside(name: str, description: str, ours: Values) -> Table:
    """A row for each of the paper's values, and for any other of a group that it has none in."""
    rows = [
        {"quantity": group, "of": key, "paper": QUOTED[name].get(group, {}).get(key), "ours": value}
        for group, values in ours.items()
        for key, value in values.items()
        if name == "truth" or key in QUOTED[name][group]
    ]
    return Table(name, description, rows, Plot("of", ("paper", "ours"), "", panel="quantity"))


def _truth(data: TrainingEvents) -> Values:
    values: dict[str, float] = {}
    for name, state in (("singlet", sm_state(1.0)), ("Standard Model", mean_sm_state())):
        right, first = float(measures(state)["i3_xy"]), 4 * np.diag(coefficients(state))[4:6].sum()
        # The printed coefficient of the second term is sqrt(2) times the right one.
        values |= {name: right, f"{name} with its coefficient": first + 2**0.5 * (right - first)}
    own = data.has_truth()
    beyond = np.average(np.abs(data.true_i3[own]) > 10, weights=data.weight[own])
    return {"Mean I3": values, "Share beyond ±10": {"signal in its region": beyond}}


def _selection(subject: Subject, recipe: Subject) -> Values:
    data, kept = subject.events, recipe.results.record.yields
    weight = data.weight * recipe.config.luminosity / subject.config.luminosity
    before = np.bincount(data.process, weight)
    after = np.bincount(data.process, weight * passes(data.events, PAPER_SIGNAL_REGION))
    columns: dict[str, Array] = {"Preselected events": before, "Signal region": after}
    columns["Signal region over preselection"] = after / before
    values = {name: dict(zip(data.processes, x, strict=True)) for name, x in columns.items()}
    return values | {
        "Kept by the BDT": {x: kept["signal_bdt"][x] / y for x, y in kept["signal"].items()}
    }


def _features(data: TrainingEvents) -> Values:
    shares = data.balanced(data.weight)
    means = {x: np.bincount(data.process, shares * getattr(data.events, x)) for x in NON_ANGULAR}
    return {name: dict(zip(data.processes, x, strict=True)) for name, x in means.items()}


def _reconstruction(recipe: Subject, data: TrainingEvents, tagged: Array) -> Values:
    signal, measured, solved = signal_i3(recipe)
    apart, closures = {row["i3"]: row for row in discrimination(signal, measured)}, {}
    for index, name in enumerate(data.processes):
        if (own := data.has_truth(index)).any():
            closures[name] = closure(
                data.true_i3[own], tagged[None, own], data.weight[own], NINE_BINS
            )
    variants = sweep(recipe, {"preset": ["paper_v1", "paper_v2"]})
    relative = [row["bias"] / abs(row["true_mean"]) for row in (*variants, closures["hww"])]
    return {
        "Analytic method": {
            "solved": solved,
            "correlation with true I3": apart["analytic"]["correlation"],
        },
        "KS of entangled against product": {name: row["ks"] for name, row in apart.items()},
        "Closure rms with true tags": {name: row["rms"] for name, row in closures.items()},
        "Signal's closure": {"KS": closures["hww"]["ks"], "relative bias": relative[3]},
        "Relative bias of the signal by variant": {
            f"v{(i - 1) % 3 + 1}": relative[i] for i in (1, 2, 0)
        },
    }


def _column(rows: Rows, key: str, value: str) -> dict[str, Any]:
    return {row[key]: row[value] for row in rows}


def _bdt(recipe: Subject) -> Values:
    trained = bdt.Trained(recipe)
    extended = bdt.extended_features(trained.data, trained.data.processes.index("ww"))
    return {
        "AUC": _column(bdt.quality(trained), "classifier", "auc"),
        "S/√B": _column(bdt.architectures(recipe, trained)[0], "design", "s_over_root_b"),
        "KS of a cut at the median": _column(extended, "feature", "ks"),
    }


def _fit(recipe: Subject) -> Values:
    """Like the paper's, these leave out the backgrounds' MC statistics."""
    model, whole = recipe.fit.model.projected(), recipe.results.record.headline.projected_z
    known = {UNFOLDING: model.fixing(recipe.fit.parameters_of("unfolding"))}
    for name in (f"{sample}_normalisation" for sample in PAPER_YIELDS):
        known[name] = model.fixing(np.array(model.names) == name)
    priors = systematics.priors(recipe)
    return {
        "Z with one source": _column(systematics.waterfall(recipe), "source", "z_alone")
        | {"all": whole},
        "Z by binning": _column(binning.binning(recipe), "binning", "projected_z"),
        "Z by prior": {f"{x['scanned']} {x['prior']:.2g}": x["projected_z"] for x in priors},
        "Z gained by knowing": {
            name: expected_significance(x)[0] - whole for name, x in known.items()
        },
        "Z by template errors": _column(systematics.template_errors(recipe), "treatment", "z"),
    }


def _luminosity(recipe: Subject) -> Table:
    rows = []
    for own in recipe.config.tests:
        test, quoted = own.key, QUOTED["luminosity"][own.key]
        exposures = np.array(list(quoted)) / recipe.config.luminosity
        found = replace(recipe, test=own).fit.significances(Model.projected, exposures)
        rows += [
            {"test": test, "luminosity": luminosity, "paper": theirs, "ours": ours}
            for (luminosity, theirs), ours in zip(quoted.items(), found, strict=True)
        ]
    plot = Plot(
        "luminosity", ("paper", "ours"), xlabel="Integrated luminosity [fb⁻¹]", group="test"
    )
    return Table("luminosity", "Z against the product state, without and with the BDT.", rows, plot)


def _stack(recipe: Subject) -> Table:
    rows = []
    for test in recipe.results.record.tests:
        channel = test.channels[0]
        edges = np.array(channel.edges)
        columns = {"entangled": channel.entangled, "product": channel.null} | channel.backgrounds
        rows += [
            {"region": channel.region, "i3": (edges[i] + edges[i + 1]) / 2}
            | {name: values[i] / width for name, values in columns.items()}
            for i, width in enumerate(np.diff(edges))
        ]
    plot = Plot(
        "i3", tuple(columns), "Events per unit", "Reconstructed I₃", panel="region", log="y"
    )
    return Table("templates", "Our version of the paper's stacked distributions.", rows, plot)


def paper(subject: Subject) -> Iterator[Table]:
    """All tables of the study."""
    recipe = _recipe(subject)
    data, config = in_signal_region(recipe.events), recipe.config
    for_all, tagged = tagged_i3(data, config.reconstruction, config.models)
    about = "I3 at leading order with no cuts. No quantum state exceeds 2.915."
    yield _beside("truth", about, _truth(data))
    about = "Events at 139 fb⁻¹, ours as the configuration normalises them, and efficiencies."
    yield _beside("selection", about, _selection(subject, recipe))
    about = "The mean of each BDT feature in the signal region; momenta and masses in GeV."
    yield _beside("features", about, _features(data))
    about = "The reconstruction. Variants v1 to v3 are trained here."
    about += "" if subject.size == "paper" else f" {UNCONVERGED}"
    yield _beside("reconstruction", about, _reconstruction(recipe, data, tagged))
    yield _beside("bdt", "The BDT, at the paper's yields.", _bdt(recipe))
    about = "The fit of I3 against the product state at 139 fb⁻¹, with one tag for all events."
    yield _beside("fit", about, _fit(recipe))
    yield _luminosity(recipe)
    yield _stack(recipe)
    yield from demonstrations(recipe, data, for_all, tagged)
