"""Tune the learned score and its bins to a configuration's yields, nulls and variations."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from distributed import Client
from scipy.linalg import block_diag

from hwwbell.analysis.config import STATE, Config
from hwwbell.errors import HwwbellError
from hwwbell.models.binning import Bins, grow_bins
from hwwbell.models.score import (
    Score,
    background_mix,
    basis,
    efficient_direction,
    reference_weight,
    signal_share,
)
from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import Stream, fold, uniform
from hwwbell.physics.spin_weights import TEMPLATES
from hwwbell.processors.rows import Rows, read_rows
from hwwbell.processors.runner import Chunk
from hwwbell.samples import record

__all__ = ["scored_fits", "tune_scores"]

MAX_ROWS = 1_200_000
"""The most rows of one sample that tuning looks at."""
BACKGROUND_PRIOR = 0.5
SHARE_IMPORTANCE = 0.1
"""What resolving s / (s + b) counts for in the binning, beside 1 for each score."""

Tuned = dict[tuple[str, str], tuple[Score, Bins]]


def scored_fits(config: Config) -> dict[str, tuple[str, tuple[str, ...]]]:
    """The null (or `STATE`) and the regions of each fit that histograms a score."""
    fits: dict[str, tuple[str, tuple[str, ...]]] = {
        test.key: (test.against, test.regions)
        for test in config.tests
        if test.observable == "score"
    }
    return fits | ({STATE: (STATE, config.state)} if config.state else {})


@dataclass(frozen=True)
class Sums:
    """Sums of a region's basis functions over the expected events of one fold."""

    gram: Array
    templates: dict[str, Array]
    """Of the signal, with `populations` as (function, polarisation and cell of the W masses)."""
    nuisances: dict[str, Array]
    """Their changes under each variation and background normalisation."""
    mix: Array
    ratios: Array
    """With the next two, the nominal events, for the binning."""
    event_id: Array
    weights: Array
    """Each event's weight as background, and in each of `TEMPLATES`."""


def _sum_region(tables: list[tuple[str, Rows]], config: Config, region: str) -> Sums:
    nominal = [(sample, rows[rows.columns["shift"] == 0]) for sample, rows in tables]
    nominal = [(sample, rows) for sample, rows in nominal if len(rows.columns["shift"])]
    is_scored = config.regions[region].role == "signal"
    signal = [rows.columns for sample, rows in nominal if sample == config.signal]
    others = [rows.columns for sample, rows in nominal if sample != config.signal]
    mix = np.zeros(0)
    if is_scored:
        if not signal or not others:
            raise HwwbellError(f"region '{region}': the score needs signal and background events")
        ratios, weight = (
            np.concatenate([x[name] for x in others]) for name in ("ratios", "weight")
        )
        reference = sum(x["weight"] @ reference_weight(x["spin"]) for x in signal)
        mix = background_mix(ratios, np.abs(weight)) * abs(weight.sum() / reference)

    def functions(rows: Rows) -> Array:
        if is_scored:
            return basis(rows.columns["ratios"], mix)
        return np.ones((len(rows.columns["shift"]), 1))

    size = basis(signal[0]["ratios"][:1], mix).shape[1] if is_scored else 1
    grid = config.separable.grid
    gram, templates = np.zeros((size, size)), {name: np.zeros(size) for name in TEMPLATES}
    templates["populations"] = np.zeros((size, np.prod(grid.shape)))
    nuisances: dict[str, Array] = defaultdict(lambda: np.zeros(size))
    kept = []
    for sample, rows in nominal:
        values, weights = functions(rows), rows.templates()
        gram += values.T @ (values * np.abs(weights[:, :1]))
        columns = np.zeros((len(weights), 1 + len(TEMPLATES)))
        if sample == config.signal:
            columns[:, 1:] = weights
            for name, weight in zip(TEMPLATES, weights.T, strict=True):
                templates[name] += weight @ values
            cell, populations = rows.populations(grid)
            in_cell = np.eye(grid.cells)[cell]
            templates["populations"] += np.hstack(
                [(values.T * weight) @ in_cell for weight in populations.T]
            )
        else:
            columns[:, :1] = weights
            nuisances[f"{sample} rate"] += BACKGROUND_PRIOR * weights[:, 0] @ values
        kept.append((rows.columns["ratios"], rows.columns["event_id"], columns))
    for _, rows in tables:
        if not len(rows.columns["shift"]):
            continue
        spread = rows.spread(np.zeros(len(rows.columns["shift"]), int), 1)
        varied = spread.multiply(rows.templates()[:, 0]) @ functions(rows)
        sums = dict(zip(rows.variations, varied, strict=True))
        for name, variation in config.variations.items():
            if f"{name}_up" in sums:
                lever = getattr(variation, "lever", 1)
                nuisances[name] += (sums[f"{name}_up"] - sums[f"{name}_down"]) / (2 * lever)
    events = [np.concatenate(part) for part in zip(*kept, strict=True)] if is_scored else [mix] * 3
    return Sums(gram, templates, dict(nuisances), mix, *events)


Drawn = dict[str, Rows]
"""The rows of one chunk that tuning looks at, by region."""


def _drawn(config: Config, chunk: Chunk, share: float, tuned_on: int) -> Drawn:
    """A `share` of one fold's events, scaled up to the whole luminosity."""
    table = record.read_table(chunk.url)
    event_id = record.flat(table["event_id"])
    drawn = (fold(event_id) == tuned_on) & (uniform(event_id, Stream.SUBSAMPLE)[:, 0] < share)
    table = record.take(table, [name for name in table.fields if name != "couplings"], drawn)
    rows = read_rows(table, chunk.context | {"scale": 2 * chunk.context["scale"] / share})
    used = {region for _, regions in scored_fits(config).values() for region in regions}
    return {name: rows[rows.is_in(bit)] for bit, name in enumerate(config.regions) if name in used}


def _sum_fold(
    config: Config, chunks: list[tuple[str, Chunk | Drawn]], tuned_on: int
) -> dict[str, Sums]:
    """The sums of one fold, by region."""
    tables = defaultdict(list)
    for sample, chunk in chunks:
        drawn = _drawn(config, chunk, 1, tuned_on) if isinstance(chunk, Chunk) else chunk
        for region, rows in drawn.items():
            tables[region].append((sample, rows))
    return {name: _sum_region(found, config, name) for name, found in tables.items()}


def _directions(config: Config, null: str, regions: list[Sums]) -> Array:
    """The weights of all regions' basis functions in each score: (function, score)."""
    gram = block_diag(*(sums.gram for sums in regions))
    of = {
        name: np.concatenate([sums.templates[name] for sums in regions])
        for name in regions[0].templates
    }
    names = sorted({name for sums in regions for name in sums.nuisances})
    nuisances = np.column_stack(
        [
            np.concatenate([x.nuisances.get(name, np.zeros(len(x.gram))) for x in regions])
            for name in names
        ]
    )
    if null != STATE:
        if null == "separable":
            states = config.separable.grid.extreme_states()
            rates = of["populations"] @ states.reshape(len(states), -1).T
        else:
            rates = of[null][:, None]
        return efficient_direction(gram, of["entangled"], rates, nuisances, positive=True)[:, None]
    elements = np.column_stack(
        [
            of["entangled"] - of["partly_dephased"],
            of["partly_dephased"] - of["dephased"],
            of["longitudinal_part"],
            of["transverse_part"],
        ]
    )
    return np.column_stack(
        [
            efficient_direction(
                gram, elements[:, i], np.delete(elements, i, 1), nuisances, positive=False
            )
            for i in range(elements.shape[1])
        ]
    )


def _tune_fit(config: Config, key: str, *folds: dict[str, Sums]) -> Tuned:
    null, regions = scored_fits(config)[key]
    ends = np.cumsum([len(folds[0][name].gram) for name in regions])[:-1]
    directions = [
        np.split(_directions(config, null, [x[name] for name in regions]), ends) for x in folds
    ]
    hypothesis = "dephased" if null in ("separable", STATE) else null
    floored = [0, *(1 + list(TEMPLATES).index(name) for name in ("entangled", hypothesis))]
    tuned = {}
    for name, *weights in zip(regions, *directions, strict=True):
        if config.regions[name].role == "control":
            continue
        sums = [x[name] for x in folds]
        with_share = [np.column_stack([w, signal_share(len(w))]) for w in weights]
        score = Score(np.stack([x.mix for x in sums]), np.stack(with_share))
        values = np.concatenate([score(score.basis(x.ratios, x.event_id)) for x in sums])
        events = np.concatenate([x.weights for x in sums])
        importance = np.r_[np.ones(values.shape[1] - 1), SHARE_IMPORTANCE]
        limits: dict[str, Any] = {
            "bins": config.score.max_bins * (2 if null == STATE else 1),
            "floor": config.score.min_events,
        }
        bins = grow_bins(
            values, events[:, :2].sum(axis=1), events[:, floored], importance, **limits
        )
        tuned[key, name] = score, bins
    return tuned


def tune_scores(client: Client, config: Config, chunks: list[Chunk]) -> Tuned:
    """The score and bins of each fit in each of its signal regions, from nominal simulation."""
    fits, sizes = scored_fits(config), Counter[str]()
    for chunk in chunks:
        sizes[chunk.context["sample"]] += chunk.rows

    def source(chunk: Chunk, tuned_on: int) -> tuple[str, Any]:
        """A large sample is thinned by all workers, and a small one is read where it is summed."""
        sample = chunk.context["sample"]
        if sizes[sample] <= MAX_ROWS:
            return sample, chunk
        return sample, client.submit(_drawn, config, chunk, MAX_ROWS / sizes[sample], tuned_on)

    folds = [
        client.submit(_sum_fold, config, [source(chunk, i) for chunk in chunks], i, pure=False)
        for i in (0, 1)
        if fits
    ]
    futures = [client.submit(_tune_fit, config, key, *folds, pure=False) for key in fits]
    return {key: value for tuned in client.gather(futures) for key, value in tuned.items()}
