"""Tune the learned score and its bins to a configuration's yields, nulls and variations.

The simulated events are split into parts. The sums (`score_sums.py`) of all parts but one give the
weights of the basis functions (`models/score.py`), which then score that part's events. The bins
are grown on the scores of all (`grow_bins` in `models/score.py`).
"""

import operator
from collections import Counter

import numpy as np
from distributed import Client, Future
from scipy.linalg import block_diag

from hwwbell.analysis.config import Config, Null
from hwwbell.analysis.stages.channels import PlannedFit, scored_fits
from hwwbell.analysis.stages.score_sums import BasisSums, BinningEvents, draw, mean_of, sum_fold
from hwwbell.models.score import (
    PARTS,
    BinnedScore,
    Bins,
    Score,
    efficient_direction,
    grow_bins,
    signal_share,
)
from hwwbell.physics.arrays import Array
from hwwbell.physics.states import TEMPLATES
from hwwbell.processors.inputs import Chunk
from hwwbell.processors.scheduling.groups import Group, grouped
from hwwbell.samples.variations import NOMINAL

__all__ = ["sum_folds", "tune_scores", "unbinned_significance"]

MAX_ROWS = 1_200_000
"""The most rows of one sample that tuning looks at."""
MAX_ROWS_IN_ALL = 4 * MAX_ROWS
"""The most rows of all samples together, which keeps a worker under 1.5 GB."""
FACTORS_PER_ROW = 24
"""So many changes of the weight need the memory of one row."""
MC_SHARE = 0.5
"""The share of the simulation's variance that a score is tuned to withstand, beside the data's. It
keeps the score from leaning on the few heavy events of a sample."""
LARGEST_BIN = 3500
"""MINUIT's errors go wrong in bins of more events, and a workspace can scale a bin down only as far
as its MC error goes. So the bins that would stay above this are split."""
SHARE_IMPORTANCE = 0.1
"""What resolving s / (s + b) counts for in the binning, beside 1 for each score."""


def _nuisances(config: Config, regions: list[BasisSums]) -> Array:
    """Return how each background rate and variation changes the sums: (function, nuisance)."""

    def columns(names: list[str], changes: list[dict[str, Array]]) -> list[Array]:
        nothing = [np.zeros(len(sums.gram)) for sums in regions]
        return [
            np.concatenate(
                [own.get(name, zero) for own, zero in zip(changes, nothing, strict=True)]
            )
            for name in names
            if any(name in own for own in changes)
        ]

    rates = columns(list(config.samples), [sums.rate_changes for sums in regions])
    changes = [sums.variation_changes for sums in regions]
    varied = columns(
        [x for name, each in config.variations.items() for x in each.labels(name)], changes
    )
    return np.column_stack([*rates, *varied])


def _signal(regions: list[BasisSums]) -> dict[str, Array]:
    """Return the sums of all regions' basis functions, end to end, by signal template."""
    return {name: np.concatenate([sums.templates[name] for sums in regions]) for name in TEMPLATES}


def _null_rates(config: Config, null: Null, regions: list[BasisSums]) -> Array:
    """Return how each free rate of a null changes the sums: (function, rate)."""
    if null != "separable":
        return _signal(regions)[null][:, None]
    states = config.separable.grid.extreme_states()
    populations = np.concatenate([sums.populations for sums in regions])
    return populations @ states.reshape(len(states), -1).T


def unbinned_significance(config: Config, null: Null, regions: list[BasisSums]) -> float:
    """Return the projected Z that all basis functions hold together, before any binning.

    With the best weights a, Z^2 = a^T G a + |N^T a|^2, in the terms of `efficient_direction`. The
    weights are judged on the events that they were tuned on, which errs on the high side.
    """
    gram, nuisances = block_diag(*(sums.gram for sums in regions)), _nuisances(config, regions)
    target, rates = _signal(regions)["entangled"], _null_rates(config, null, regions)
    weights = efficient_direction(gram, target, rates, nuisances, positive=True, ridge=1e-6)
    return float(np.sqrt(weights @ gram @ weights + np.sum((weights @ nuisances) ** 2)))


def _directions(config: Config, fit: PlannedFit, regions: list[BasisSums]) -> Array:
    """Return the weights of all regions' basis functions in each score: (function, score).

    A test has one score, which is most sensitive to the entangled state when the null's rates are
    free. The state measurement has one for each of the four elements that it measures.
    """
    gram = block_diag(*(sums.gram + MC_SHARE * sums.mc_gram for sums in regions))
    signal, nuisances = _signal(regions), _nuisances(config, regions)
    if fit.null:
        rates = _null_rates(config, fit.null, regions)
        direction = efficient_direction(gram, signal["entangled"], rates, nuisances, positive=True)
        return direction[:, None]

    single_flip = signal["entangled"] - signal["partly_dephased"]
    double_flip = signal["partly_dephased"] - signal["dephased"]
    elements = np.column_stack(
        [single_flip, double_flip, signal["longitudinal_part"], signal["transverse_part"]]
    )
    directions = []
    for position, target in enumerate(elements.T):
        others = np.delete(elements, position, axis=1)
        directions.append(efficient_direction(gram, target, others, nuisances, positive=False))
    return np.column_stack(directions)


def _weights_without(
    config: Config, fit: PlannedFit, sums: dict[str, list[BasisSums]], left_out: int
) -> dict[str, Array]:
    """Return, by region, its share of the `_directions` that all parts but one give."""
    regions = [mean_of(sums[name][:left_out] + sums[name][left_out + 1 :]) for name in fit.regions]
    ends = np.cumsum([len(region.gram) for region in regions])
    shares = np.split(_directions(config, fit, regions), ends[:-1])
    return dict(zip(fit.regions, shares, strict=True))


def _bins(config: Config, fit: PlannedFit, score: Score, events: list[BinningEvents]) -> Bins:
    """Grow bins in which the background and both hypotheses keep enough simulated events."""
    ratios = np.concatenate([part.ratios for part in events])
    event_id = np.concatenate([part.event_id for part in events])
    background = np.concatenate([part.background for part in events])
    weights = np.concatenate([part.templates for part in events])
    signal = dict(zip(TEMPLATES, weights.T, strict=True))
    null = signal[fit.null if fit.null in TEMPLATES else "dephased"]

    values = score(ratios, event_id)
    importance = np.append(np.ones(values.shape[1] - 1), SHARE_IMPORTANCE)
    return grow_bins(
        values,
        weight=background + signal["entangled"],
        samples=np.column_stack([background, signal["entangled"], null]),
        importance=importance,
        bins=config.score.max_bins if fit.null else 2 * config.score.max_bins,
        floor=config.score.min_events,
        largest=LARGEST_BIN,
    )


def _tune_fit(
    config: Config, fit: PlannedFit, *folds: dict[str, list[BasisSums]]
) -> list[BinnedScore]:
    """Tune the score and bins of each of a fit's signal regions. s / (s + b) is its last score."""
    sums = {region: [part for fold in folds for part in fold[region]] for region in fit.regions}
    by_part, tuned = [_weights_without(config, fit, sums, part) for part in range(PARTS)], []
    for region in fit.regions:
        if config.regions[region].role == "signal":
            weights = [of_part[region] for of_part in by_part]
            with_share = [np.column_stack([own, signal_share(len(own))]) for own in weights]
            score = Score(np.stack([fold[region][0].mix for fold in folds]), np.stack(with_share))
            events = [each for part in sums[region] for each in part.events]
            tuned.append(BinnedScore(fit.name, region, score, _bins(config, fit, score, events)))
    return tuned


def _shares_to_draw(chunks: list[Chunk]) -> dict[str, float]:
    """Return the share of events to draw from each sample that has too many rows to tune on."""
    rows_of = Counter[str]()
    for chunk in chunks:
        versions = 1 + len(chunk.dataset.shift_labels)
        factors = len(chunk.dataset.weight_labels)
        memory_per_row = max(factors // (FACTORS_PER_ROW * versions), 1)
        rows_of[chunk.dataset.sample] += chunk.rows * memory_per_row

    limit = MAX_ROWS
    while sum(min(rows, limit) for rows in rows_of.values()) > MAX_ROWS_IN_ALL:
        limit -= limit // 10
    return {sample: limit / rows for sample, rows in rows_of.items() if rows > limit}


def sum_folds(client: Client, config: Config, chunks: list[Chunk]) -> list[Future]:
    """Start summing each fold's nominal simulation, in the regions of the fits of a score.

    A large sample is thinned by all workers, and a small one is read where it is summed. Each
    future holds what `sum_fold` gives, and they are in the order of their parts.
    """
    used = {region for fit in scored_fits(config) for region in fit.regions}
    regions = {name: position for position, name in enumerate(config.regions) if name in used}
    chunks = [x for x in chunks if x.dataset.label == NOMINAL and x.dataset.role != "data"]
    shares = _shares_to_draw(chunks)
    small = Group([chunk for chunk in chunks if chunk.dataset.sample not in shares])
    large = grouped(client, [x for x in chunks if x.dataset.sample in shares], light=True)
    drawn = client.map(draw, large, regions=regions, folds=(0, 1), shares=shares, pure=False)
    folds = []
    for own_fold in (1, 0):
        thinned = client.map(operator.itemgetter(own_fold), drawn, pure=False)
        folds.append(client.submit(sum_fold, config, small, thinned, regions, own_fold, pure=False))
    return folds


def tune_scores(client: Client, config: Config, chunks: list[Chunk]) -> list[BinnedScore]:
    """Tune the score and bins of each fit in each signal region, on the nominal simulation."""
    if not (fits := scored_fits(config)):
        return []
    folds = sum_folds(client, config, chunks)
    futures = [client.submit(_tune_fit, config, fit, *folds, pure=False) for fit in fits]
    return [score for scores in client.gather(futures) for score in scores]
