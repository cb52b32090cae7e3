"""The tables of `results.json` that describe the events and not a fit."""

from typing import Any

import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.stages.channels import COUNT, channel_names
from hwwbell.analysis.storage.histogram_file import read_histograms

__all__ = ["closure", "region_yields"]


def region_yields(config: Config, stored: bytes) -> dict[str, dict[str, float]]:
    """Events by region and sample, with the signal in the Standard Model. Blind data are absent."""
    names = {region: f"{region}-{COUNT}" for region in config.regions}
    histograms = read_histograms(stored, names.values())
    yields = {}
    for region, name in names.items():
        filled = any(key.startswith(f"{name}/") for key in histograms)
        channel = Templates.of(config, name, histograms) if filled else None
        blind = config.regions[region].role == "signal" and not config.unblind
        shown = [x for x, sample in config.samples.items() if sample.role != "data" or not blind]
        yields[region] = {x: float(channel.sums(x)[0].sum()) if channel else 0.0 for x in shown}
    return yields


def closure(config: Config, stored: bytes) -> dict[str, Any] | None:
    """Each process's true and reconstructed I3 in the first test of I3; None if there is none."""
    names = [
        x
        for test in config.tests
        for x in channel_names(config, test.key).values()
        if x.endswith("-i3")
    ]
    if not names:
        return None
    channel = Templates.of(config, names[0], read_histograms(stored, names[:1]))
    samples = {}
    for name in (config.signal, *config.with_role("background")):
        sums = {key: channel.sums(name, (), key) for key in ("truth", "tagged", "nominal")}
        if sums["truth"][0].sum() > 0:
            samples[name] = {
                key: {
                    "share": (values / values.sum()).tolist(),
                    "error": (np.sqrt(variances) / values.sum()).tolist(),
                }
                for key, (values, variances) in sums.items()
                if values.sum() > 0
            }
    return {"region": channel.region, "edges": channel.edges.tolist(), "samples": samples}
