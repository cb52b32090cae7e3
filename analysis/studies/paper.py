"""The paper's tables and figures beside hwwbell's, from the paper's analysis of a run's samples.

The *recipe* is the paper's analysis, which is the shipped configuration `paper`.
`paper_values.yaml` has the numbers that the paper prints. Each function here that returns `Values`
computes one section of that file, with the same keys.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hwwbell.analysis.config import Config, load_config
from hwwbell.analysis.fit.fit_model import UNFOLDING
from hwwbell.analysis.records.study import Rows, Table, rows_of
from hwwbell.analysis.run import run
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.studies import ablations, bdt, omnifold, systematics, unfolding
from hwwbell.analysis.studies.recipe import demonstrations
from hwwbell.analysis.studies.sampling import closures, tagged_i3
from hwwbell.analysis.studies.sensitivity import binning
from hwwbell.analysis.studies.subject import Subject
from hwwbell.errors import HwwbellError
from hwwbell.models.settings import NON_ANGULAR, PAPER_SIGNAL_REGION, PAPER_YIELDS
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import correlation
from hwwbell.physics.cuts import passes
from hwwbell.physics.entanglement import measures
from hwwbell.physics.states import mean_sm_state, sm_state
from hwwbell.physics.wigner import coefficients
from hwwbell.yaml_files import read_yaml

Values = dict[str, dict[str, float]]
"""hwwbell's numbers, by the quantity and then by the process, feature or case."""
QUOTED = read_yaml(Path(__file__).with_name("paper_values.yaml"))
SIMULATION = ("samples", "models", "reading", "periods", "corrections", "detector")
"""The settings that say which events and networks a configuration has."""
FROM_THE_USER = (
    *(*SIMULATION, "skip_bad_files", "tomography", "other_signal"),
    *("training", "work_folder", "min_effective_events"),
)
"""The settings that the recipe takes over from the user's configuration."""
WINDOW = 10
"""The paper fits only the events whose |I3| is below this value."""


def _has_simulation_of(name: str, config: Config) -> bool:
    """Return whether `config` has the events and the models of a shipped configuration."""
    shipped = load_config(name)
    return all(getattr(config, key) == getattr(shipped, key) for key in SIMULATION)


def _recipe(subject: Subject) -> Subject:
    """Return a subject that has the paper's analysis, applied to the given subject's samples.

    Unless that is the given run itself, the analysis is run in the cache. The default configuration
    has more processes than the paper simulated, so the samples of `paper` take the place of its
    own.
    """
    given, shipped = subject.config, load_config("paper")
    if _has_simulation_of("default", given):
        given = given.model_copy(update={name: getattr(shipped, name) for name in SIMULATION})
    if given.signals != ["hww"] or {"hww", *given.with_role("background")} != PAPER_YIELDS.keys():
        raise HwwbellError(f"the study needs just the samples {', '.join(PAPER_YIELDS)}, so named")
    kept = {name: getattr(given, name) for name in FROM_THE_USER}
    kept["samples"] = {name: given.samples[name] for name in PAPER_YIELDS}
    config, results = shipped.model_copy(update=kept), subject.results
    if config != subject.config:
        results = run(config, subject.cache / "paper", cluster=subject.client)
    return replace(subject, config=config, test=config.tests[0], results=results)


def _beside(section: str, ours: Values, **facts: str) -> Table:
    """Return the table `section`, with each of our values beside the one that the paper prints."""
    quoted = QUOTED[section]
    rows = [
        {"quantity": quantity, "of": key, "paper": quoted[quantity][key], "ours": value}
        for quantity, values in ours.items()
        for key, value in values.items()
        if key in quoted[quantity]
    ]
    return Table(section, rows, facts)


def _lookup(rows: Rows, column: str, *, by: str) -> dict[str, float]:
    """Return the numbers in one `column` of the `rows`, each under its row's text in `by`."""
    return {row[by]: row[column] for row in rows}


def _by_process(data: TrainingEvents, values: Array) -> dict[str, float]:
    """Return one value for each process, under the process's name."""
    return dict(zip(data.processes, values, strict=True))


def _truth(data: TrainingEvents) -> Values:
    """Return the mean I3 of two states, by the right formula and by the paper's printed one.

    I3 is 4 (c44 + c55) plus a second term (see `physics.angular`). The paper prints a coefficient
    for the second term that is sqrt(2) times the right one. The result also has the share of the
    signal whose true I3 lies outside the paper's fit range.
    """
    means = {}
    for name, state in (("singlet", sm_state(1.0)), ("Standard Model", mean_sm_state())):
        i3, c = float(measures(state)["i3_xy"]), coefficients(state)
        first_term = 4 * (c[4, 4] + c[5, 5])
        means[name] = i3
        means[f"{name} with its coefficient"] = first_term + 2**0.5 * (i3 - first_term)
    signal = data[data.has_truth()]
    beyond = np.average(np.abs(signal.true_i3) > WINDOW, weights=signal.weight)
    return {"Mean I3": means, f"Share beyond ±{WINDOW}": {"signal in its region": beyond}}


def _selection(subject: Subject, recipe: Subject) -> Values:
    """Return each process's yields and efficiencies, at the paper's luminosity.

    The yields follow from the subject's cross sections, because the recipe's own are scaled to the
    paper's.
    """
    if any(_has_simulation_of(name, subject.config) for name in ("default", "paper")):
        subject = recipe.changed(yields=None)
    data, yields = subject.events, recipe.results.record.yields
    weight = data.weight * recipe.config.luminosity / subject.config.luminosity
    preselected = np.bincount(data.process, weight)
    in_region = np.bincount(data.process, weight * passes(data.events, PAPER_SIGNAL_REGION))
    before_bdt, after_bdt = yields["signal"], yields["signal_bdt"]
    return {
        "Preselected events": _by_process(data, preselected),
        "Signal region": _by_process(data, in_region),
        "Signal region over preselection": _by_process(data, in_region / preselected),
        "Kept by the BDT": {name: after_bdt[name] / before_bdt[name] for name in before_bdt},
    }


def _features(data: TrainingEvents) -> Values:
    """Return the weighted mean of each of the BDT's features in each process."""
    share = data.balanced(data.weight)
    return {
        name: _by_process(data, np.bincount(data.process, share * getattr(data.events, name)))
        for name in NON_ANGULAR
    }


def _reconstruction(recipe: Subject, data: TrainingEvents, true_tags: Array) -> Values:
    """Return the quality of the analytic method, of the configured cDDPM, and of v1 to v3."""
    signal = data[data.has_truth()]
    analytic, solved = unfolding.analytic_i3(signal)
    distances = unfolding.discrimination(signal, {"analytic": analytic})
    by_process = closures(data, true_tags)
    of_signal = by_process["hww"]
    is_shipped = _has_simulation_of("paper", recipe.config)
    by_variant = ablations.variant_biases(recipe, has_shipped_events=is_shipped)
    return {
        "Analytic method": {
            "solved": solved,
            "correlation with true I3": correlation(analytic, signal.true_i3, signal.weight),
        },
        "KS of entangled against product": _lookup(distances, "ks", by="i3"),
        "Closure rms with true tags": {name: found["rms"] for name, found in by_process.items()},
        "Signal's closure": {
            "KS": of_signal["ks"],
            "relative bias": of_signal["bias"] / abs(of_signal["true_mean"]),
        },
        "Relative bias of the signal by variant": by_variant,
    }


def _bdt(recipe: Subject) -> Values:
    """Return each BDT's area under the ROC curve, each design's S/sqrt(B), and features' biases."""
    trained = bdt.Trained(recipe, with_side_studies=False)
    designs = bdt.architectures(trained.data, bdt.selections(recipe, trained))
    extended = bdt.extended_features(trained.data, trained.data.processes.index("ww"))
    return {
        "AUC": _lookup(bdt.quality(trained), "auc", by="classifier"),
        "S/√B": _lookup(designs, "s_over_root_b", by="design"),
        "KS of a cut at the median": _lookup(extended, "ks", by="feature"),
    }


def _fit(recipe: Subject) -> Values:
    """Return the significances that the paper's appendix G quotes.

    Like the paper's, they leave out the MC statistics of the backgrounds.
    """
    model, projected_z = recipe.fit.model.projected(), recipe.results.record.headline.projected_z
    parameters = {UNFOLDING: recipe.fit.parameters_of("unfolding")}
    for name in (f"{sample}_normalisation" for sample in PAPER_YIELDS):
        parameters[name] = np.array(model.names) == name
    sources = _lookup(systematics.systematics(recipe), "z_alone", by="source")
    return {
        "Z with one source": {**sources, "all": projected_z},
        "Z by binning": _lookup(binning(recipe), "projected_z", by="binning"),
        "Z by prior": {
            f"{row['scanned']} {row['prior']:.2g}": row["projected_z"]
            for row in systematics.priors(recipe)
        },
        "Z gained by knowing": {
            name: recipe.fit.significance(partial(Model.fixing, mask=known | model.fixed))
            - projected_z
            for name, known in parameters.items()
        },
        "Z by template errors": _lookup(systematics.templates(recipe), "z", by="treatment"),
    }


def _luminosity(recipe: Subject) -> Table:
    """Tabulate the projected Z of both tests, at the luminosities of the paper's table."""
    rows: Rows = []
    for test in recipe.config.tests:
        fit, quoted = replace(recipe, test=test).fit, QUOTED["luminosity"][test.key]
        exposures = np.array(list(quoted)) / recipe.config.luminosity
        ours = fit.significances(Model.projected, exposures)
        columns = {"luminosity": quoted.keys(), "paper": quoted.values(), "ours": ours}
        rows += rows_of(columns, test=test.key)
    return Table("luminosity", rows)


def _crossings(recipe: Subject) -> Table:
    """Tabulate the luminosities in 1/fb at which each test reaches 3 and 5 sigma."""
    rows: Rows = []
    for test in recipe.results.record.tests:
        low, high = zip(test.luminosity_3sigma_range, test.luminosity_5sigma_range, strict=True)
        columns = {
            "significance": ("3σ", "5σ"),
            "paper": QUOTED["crossings"][test.name],
            "ours": (test.luminosity_3sigma, test.luminosity_5sigma),
            "ours_at_least": low,
            "ours_at_most": high,
        }
        rows += rows_of(columns, test=test.name)
    return Table("crossings", rows)


def _stack(recipe: Subject) -> Table:
    """Tabulate each template's events per unit of I3, in the signal region of each test."""
    rows: Rows = []
    for test in recipe.results.record.tests:
        channel = test.channels[0]
        edges = np.array(channel.edges)
        templates = {"entangled": channel.entangled, "product": channel.null, **channel.backgrounds}
        densities = {name: events / np.diff(edges) for name, events in templates.items()}
        rows += rows_of({"i3": (edges[:-1] + edges[1:]) / 2, **densities}, region=channel.region)
    return Table("templates", rows)


def _omnifold(subject: Subject) -> Iterator[Table]:
    """Tabulate one run of OmniFold, where `study omnifold` averages several."""
    unfolded = omnifold.Unfolded(subject, iterations=subject.sized(1, 2, 5), seeds=1)
    alone = unfolded.distances(omnifold.LEPTON_PT, "signal_alone")
    mixed = unfolded.distances(omnifold.LEPTON_PT, "with_backgrounds")
    plateau = np.flatnonzero(alone <= alone.min() + unfolded.noise)[0]
    values: Values = {
        "Events": {"simulation": len(unfolded.simulation), "pseudo-data": len(unfolded.goal)},
        "Iterations": {"run": len(alone) - 1, "until the KS distance levels off": plateau},
        "KS of the harder lepton's pT": {
            "before": alone[0],
            "signal alone": alone[-1],
            "with backgrounds": mixed[-1],
            "statistical noise": unfolded.noise,
        },
    }
    yield _beside("omnifold", values)
    yield replace(unfolded.closure(), name="omnifold_closure")


def paper(subject: Subject) -> Iterator[Table]:
    """Yield the tables of `study paper`, which put the paper's numbers beside hwwbell's."""
    recipe = _recipe(subject)
    data, config = recipe.region, recipe.config
    one_tag, true_tags = tagged_i3(data, config.reconstruction, config.models, recipe)
    yield _beside("truth", _truth(data))
    yield _beside("selection", _selection(subject, recipe))
    yield _beside("features", _features(data))
    values = _reconstruction(recipe, data, true_tags)
    yield _beside("reconstruction", values, caveat=ablations.caveat(subject))
    yield from _omnifold(recipe)
    yield _beside("bdt", _bdt(recipe))
    yield _beside("fit", _fit(recipe))
    yield _luminosity(recipe)
    yield _crossings(recipe)
    yield _stack(recipe)
    yield from demonstrations(recipe, one_tag, true_tags)
