"""Write the cabinetry configuration and templates of a hypothesis, and build its workspace."""

import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit.fit_model import UNFOLDING, FitModel, names_in
from hwwbell.analysis.fit.hypotheses import MINUS_ONE, POI, Hypothesis, Term
from hwwbell.analysis.fit.templates import Templates, bootstrap_modes
from hwwbell.analysis.stats.model import BOOTSTRAP, Workspace
from hwwbell.errors import HwwbellError
from hwwbell.files import write_json
from hwwbell.physics.arrays import Array

__all__ = ["build_workspace", "sample_name"]

NEGLIGIBLE = 0.2
"""In Poisson errors: a variation that cannot be expressed is left out if it is smaller."""
MODE_BOUNDS = [-100, 100]
"""MINUIT measures each parameter in units of its range. With pyhf's +-5, the many bootstrap modes
dominate its test of whether its covariance has settled, and fits of a ranking stop short."""


def sample_name(config: Config, term: str) -> str:
    """The name of a signal term in the workspace."""
    return f"{config.signal}_{term}"


@dataclass(frozen=True)
class Entry:
    """A sample of the workspace."""

    name: str
    process: str
    term: Term


Variation = tuple[str, Array, Array]


def _variations(
    systematic: dict[str, Any], entry: Entry, channel: Templates
) -> Iterator[Variation]:
    """The parameters that a shape systematic stands for in one sample, with their templates."""
    name, templates, config = systematic["Name"], entry.term.templates, channel.config
    sums = channel.sums(entry.process, templates)
    if name in config.variations:
        if entry.process in (config.variations[name].samples or [entry.process]):
            yield name, *channel.varied(entry.process, templates, name)
    elif name == UNFOLDING and channel.observable == "i3":
        residual = channel.unfolding_residual(entry.process)
        yield f"{name}_{entry.process}", sums[0] * (1 + residual), sums[0] * (1 - residual)
    elif name == BOOTSTRAP:
        # Named by the template, so that a subtracted copy moves with its original.
        label = f"{templates[0] if templates else entry.process}_{channel.region}"
        for i, mode in enumerate(
            bootstrap_modes(sums, config.bootstrap, zlib.crc32(label.encode()))
        ):
            yield f"{name}_{label}_{i}", sums[0] * (1 + mode), sums[0] * (1 - mode)


def _errors(
    entries: list[Entry], channel: Templates, null: str, covered: set[str]
) -> dict[str, Array]:
    """Per-sample errors that give `staterror` the right relative size.

    pyhf divides by the sum of all templates, in which the signal is counted several times. So the
    signal's error is put on one of them, and all are raised to make up for that sum.
    """
    signal, errors = channel.config.signal, {}
    counted, physical = np.zeros((2, len(channel.edges) - 1))
    for entry in entries:
        values, variances = channel.sums(entry.process, entry.term.templates)
        if entry.process == signal:
            larger = np.maximum(channel.sums(signal)[1], channel.sums(signal, (null,))[1])
            variances = larger * (entry.term.name == "entangled")
        errors[entry.name] = np.sqrt(variances)
        if entry.process in covered:
            counted += values
            physical += values * (entry.process != signal or entry.term.name == "entangled")
    raised = np.divide(counted, physical, out=np.ones_like(counted), where=physical > 0)
    return {name: error * np.abs(raised) for name, error in errors.items()}


def _alpha_bounds(bounds: list[float], channels: list[Templates], null: str) -> list[float]:
    """`bounds`, narrowed to where every bin keeps a tenth of its nominal yield."""
    low, high = bounds
    for channel in channels:
        total, signal = channel.total(), channel.config.signal
        slope = channel.sums(signal)[0] - channel.sums(signal, (null,))[0]
        low = np.max(1 - 0.9 * total[slope > 0] / slope[slope > 0], initial=low)
        high = np.min(1 - 0.9 * total[slope < 0] / slope[slope < 0], initial=high)
    return [min(round(float(low), 2), 0), max(round(float(high), 2), 1)]


def _norm_factors(
    model: FitModel, hypothesis: Hypothesis, entries: list[Entry], channels: list[Templates]
) -> list[dict[str, Any]]:
    signal, factors = channels[0].config.signal, []
    for factor in model["NormFactors"]:
        processes = set(names_in(factor, "Samples", {entry.process for entry in entries}))
        if factor["Name"] in hypothesis.parameters:
            continue
        if factor["Name"] == POI:
            factors.append(
                {**factor, "Bounds": _alpha_bounds(factor["Bounds"], channels, hypothesis.null)}
            )
        elif processes != {signal} or not hypothesis.parameters:
            factors.append(
                {**factor, "Samples": [x.name for x in entries if x.process in processes]}
            )
    own = hypothesis.parameters | {MINUS_ONE: (-2, 0)}
    nominal = dict.fromkeys(hypothesis.vanishing, 0) | {MINUS_ONE: -1}
    factors += [
        {"Name": name, "Nominal": nominal.get(name, 1), "Bounds": list(bounds)}
        for name, bounds in own.items()
    ]
    for factor in factors:
        if factor["Name"] in (POI, *own):
            factor["Samples"] = [x.name for x in entries if factor["Name"] in x.term.factors]
    return [factor for factor in factors if factor["Samples"]]


def _save(
    folder: Path, channel: Templates, name: str, values: Array, errors: Array | None = None
) -> None:
    """A template in cabinetry's own form."""
    errors = np.zeros_like(values) if errors is None else errors
    path = folder / f"{channel.region}_{name}.npz"
    if path.exists():
        raise HwwbellError(
            f"two templates would both be named '{path.stem}'; rename a sample or region"
        )
    np.savez(path, yields=values, stdev=errors, bins=channel.edges)


def _write_variations(
    folder: Path, given: dict[str, Any], entry: Entry, channel: Templates
) -> Iterator[str]:
    """Save what a systematic does to one sample, and yield the parameters that it stands for."""
    if given["Type"] == "Normalization":
        yield given["Name"]
        return
    nominal = channel.sums(entry.process, entry.term.templates)[0]
    for name, *sides in _variations(given, entry, channel):
        # cabinetry makes a log-normal factor of the change of the total, which must be positive.
        if all(side.sum() * nominal.sum() > 0 for side in sides):
            for label, values in zip(("Up", "Down"), sides, strict=True):
                _save(folder, channel, f"{entry.name}_{name}_{channel.region}_{label}", values)
            yield name
        elif (
            np.abs(np.array(sides) - nominal) > NEGLIGIBLE * np.sqrt(np.abs(channel.total()))
        ).any():
            raise HwwbellError(
                f"region '{channel.region}', sample '{entry.name}': the variation '{name}' takes "
                "the total yield to zero or changes its sign; simulate more events"
            )


def _write_channel(
    folder: Path,
    channel: Templates,
    entries: list[Entry],
    model: FitModel,
    errors: dict[str, Array],
) -> list[dict[str, Any]]:
    """Save one channel's templates, and return its systematics.

    cabinetry applies a systematic to all its samples in all its regions, where some are empty. So
    each region has its own entry, tied to the others by the modifier's name.
    """
    systematics: dict[str, dict[str, Any]] = {}
    region = channel.region
    for entry in entries:
        _save(
            folder,
            channel,
            entry.name,
            channel.sums(entry.process, entry.term.templates)[0],
            errors[entry.name],
        )
        for given in model["Systematics"]:
            in_region = region in names_in(given, "Regions", [region])
            if not in_region or entry.process not in names_in(given, "Samples", [entry.process]):
                continue
            for name in _write_variations(folder, given, entry, channel):
                shared = given.get("ModifierName", name) if name == given["Name"] else name
                own: dict[str, Any] = {
                    "Name": f"{name}_{region}",
                    "ModifierName": shared,
                    "Regions": region,
                    "Samples": [],
                }
                if given["Type"] != "Normalization":
                    own |= {x: {"VariationPath": f"{name}_{x.lower()}"} for x in ("Up", "Down")}
                systematics.setdefault(name, given | own)["Samples"].append(entry.name)
    return list(systematics.values())


def build_workspace(
    hypothesis: Hypothesis, channels: list[Templates], model: FitModel, final: Path = Path()
) -> tuple[Workspace, dict[str, bytes]]:
    """The workspace, and its file, configuration and templates for use in the folder `final`."""
    with tempfile.TemporaryDirectory() as scratch:
        workspace = _build(hypothesis, channels, model, Path(scratch), final)
        paths = sorted(Path(scratch).rglob("*.*"))
        return workspace, {x.relative_to(scratch).as_posix(): x.read_bytes() for x in paths}


def _build(
    hypothesis: Hypothesis, channels: list[Templates], model: FitModel, folder: Path, final: Path
) -> Workspace:
    import cabinetry  # takes seconds, and only workers need it

    config, histograms = channels[0].config, folder / "histograms"
    histograms.mkdir(parents=True)
    entries = [
        Entry(sample_name(config, term.name), config.signal, term) for term in hypothesis.terms
    ]
    entries += [Entry(name, name, Term(name, ())) for name in config.with_role("background")]
    disabled = {sample["Name"] for sample in model["Samples"] if sample.get("DisableStaterror")}
    data = config.with_role("data")[0] if config.unblind else "asimov"

    regions: dict[str, list[str]] = {}
    systematics = []
    for channel in channels:
        present = [x for x in entries if channel.sums(x.process, x.term.templates)[0].any()]
        errors = _errors(present, channel, hypothesis.null, set(config.samples) - disabled)
        systematics += _write_channel(histograms, channel, present, model, errors)
        _save(
            histograms, channel, data, channel.sums(data)[0] if config.unblind else channel.total()
        )
        for entry in present:
            regions.setdefault(entry.name, []).append(channel.region)
    entries = [entry for entry in entries if entry.name in regions]

    fixed = [{"Name": MINUS_ONE, "Value": -1}, *model["General"].get("Fixed", [])]
    samples = [
        {"Name": x.name, "Regions": regions[x.name], "DisableStaterror": x.process in disabled}
        for x in entries
    ]
    # cabinetry fixes a systematic by the name of its entry, which here is not its modifier's.
    placeholders = [
        {
            "Name": x["Name"],
            "Type": "Normalization",
            "Samples": data,
            **{side: {"Normalization": 0} for side in ("Up", "Down")},
        }
        for x in fixed
        if any(systematic["ModifierName"] == x["Name"] for systematic in systematics)
    ]
    modes = {x["ModifierName"] for x in systematics if x["ModifierName"].startswith(BOOTSTRAP)}
    ranges = [{"Name": name, "Samples": data, "Bounds": MODE_BOUNDS} for name in sorted(modes)]
    complete: dict[str, Any] = {
        "General": model["General"] | {"HistogramFolder": str(histograms), "Fixed": fixed},
        "Regions": [
            {"Name": channel.region, "Variable": channel.observable} for channel in channels
        ],
        "Samples": [*samples, {"Name": data, "Data": True}],
        "NormFactors": _norm_factors(model, hypothesis, entries, channels) + ranges,
        "Systematics": systematics + placeholders,
    }
    yaml = YAML(typ="safe")
    yaml.representer.ignore_aliases = lambda data: True
    yaml.representer.sort_base_mapping_type_on_output = False
    general = complete["General"] | {"HistogramFolder": str(final / "histograms")}
    yaml.dump(complete | {"General": general}, folder / "cabinetry.yaml")

    if any("Smoothing" in systematic for systematic in systematics):
        cabinetry.templates.postprocess(complete)
    workspace = cabinetry.workspace.build(complete, with_validation=False)
    write_json(folder / "workspace.json", workspace)
    return workspace
