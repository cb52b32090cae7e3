"""The results that need no fit: each region's yields, and the true and reconstructed I3."""

import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit.likelihood import read_channels
from hwwbell.analysis.fit.templates import Histograms, Templates, filled_channels
from hwwbell.analysis.records.run import I3Closure, Shape
from hwwbell.analysis.stages.channels import COUNT


def region_yields(config: Config, histograms: Histograms) -> dict[str, dict[str, float]]:
    """Return the events by region and sample: the Standard Model's signal, and no blind data."""
    channels = filled_channels(config, [f"{x}-{COUNT}" for x in config.regions], histograms)
    yields = {}
    for region in config.regions:
        channel, is_blind = channels.get(f"{region}-{COUNT}"), region not in config.shown_regions
        shown = [x for x, sample in config.samples.items() if sample.role != "data" or not is_blind]
        yields[region] = {x: float(channel.sums(x).values.sum()) if channel else 0.0 for x in shown}
    return yields


def _shapes(channel: Templates, sample: str) -> dict[str, Shape]:
    shapes = {}
    for kind in ("truth", "tagged", "nominal"):
        values, variances = channel.sums(sample, variation=kind)
        if (total := values.sum()) > 0:
            errors = np.sqrt(variances)
            shapes[kind] = Shape(share=(values / total).tolist(), error=(errors / total).tolist())
    return shapes


def closure(config: Config, histograms: Histograms) -> I3Closure | None:
    """Return each process's true and reconstructed I3 in the first test of I3, if any."""
    tests = [test for test in config.tests if test.observable == "i3"]
    if not tests:
        return None
    channels = read_channels(config, tests[0].key, histograms)
    channel = next(x for x in channels if x.is_signal_region)
    samples = {x: _shapes(channel, x) for x in config.predicted}
    with_truth = {name: shapes for name, shapes in samples.items() if "truth" in shapes}
    return I3Closure(region=channel.region, edges=channel.edges.tolist(), samples=with_truth)
