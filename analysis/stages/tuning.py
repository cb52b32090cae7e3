"""Tune the learned score and its bins to a configuration's yields, nulls and variations.

The simulated events are split into parts. The sums (`score_sums.py`) of all parts but one give the
weights of the basis functions (`models/score.py`), which then score that part's events. The bins
are grown on the scores of all (`grow_bins` in `models/score.py`).
"""

import operator
from collections import Counter
from collections.abc import Sequence

import numpy as np
from distributed import Client, Future
from scipy.linalg import block_diag

from hwwbell.analysis.config import Config, Null, Test
from hwwbell.analysis.stages.channels import PlannedFit, scored_fits
from hwwbell.analysis.stages.score_sums import (
    BasisSums,
    Draw,
    NominalEvents,
    Sums,
    added,
    mean_of,
    with_mix,
)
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
from hwwbell.processors.scheduling.groups import grouped
from hwwbell.samples.variations import NOMINAL

MAX_EVENTS = 1_200_000
"""The most events of one sample that a score is tuned on, however many variations there are."""
MAX_EVENTS_IN_ALL = 2 * MAX_EVENTS
"""The most events of all samples together. One worker grows the bins on them, in under 2 GB."""
TERMS_PER_TASK = 32
"""The most groups of chunks whose sums one task adds up."""
MC_SHARE = 0.5
"""The share of the MC variance that the tuning adds to the Poisson variance. This term keeps the
score from relying on the few events of a sample that have large weights."""
LARGEST_BIN = 3500
"""The events above which MINUIT's errors go wrong in a bin. A workspace can scale a bin down only
as far as its MC error allows, so the bins that would stay above this size are split."""
STATE_BINS, LARGEST_STATE_BIN = 80, 1500
"""The state's fit gets more bins than a test only up to this number. Its bins are split sooner,
because MINUIT's rounding weighs more on its barely measured parameters."""
SHARE_IMPORTANCE = 0.1
"""The weight of the purity s / (s + b) in the binning, where each other score has the weight 1."""


def _nuisances(regions: list[BasisSums]) -> Array:
    """Return how each background rate and variation changes the sums: (function, nuisance)."""
    columns = []
    for changes in zip(*((x.rate_changes, x.variation_changes) for x in regions), strict=True):
        # Every region has every name, since even a block without events in it is summed.
        columns += [np.concatenate([own[name] for own in changes]) for name in sorted(changes[0])]
    return np.column_stack(columns)


def _signal(regions: list[BasisSums]) -> dict[str, Array]:
    """Return the sums of all regions' basis functions, end to end, by signal template."""
    return dict(zip(TEMPLATES, np.vstack([sums.templates for sums in regions]).T, strict=True))


def _null_rates(config: Config, null: Null, regions: list[BasisSums]) -> Array:
    """Return how each free rate of a null changes the sums: (function, rate)."""
    if null != "separable":
        return _signal(regions)[null][:, None]
    states = config.separable.grid.extreme_states()
    populations = np.concatenate([sums.populations for sums in regions])
    return populations @ states.reshape(len(states), -1).T


def _all_but(left_out: int, sums: Sums, regions: Sequence[str]) -> list[BasisSums]:
    """Return each region's sums from all parts of the events but the one `left_out`."""
    others = [part for part in range(PARTS) if part != left_out]
    return [mean_of(sums[name, part] for part in others) for name in regions]


def unbinned_significance(config: Config, test: Test, sums: Sums, *, held_out: bool) -> float:
    """Return the projected Z of the score's sum over events, which needs no bins.

    For each part of the events, the weights a and the null's rates r are tuned on the other parts.
    In the terms of `efficient_direction`,

        Z = a^T (t - R r) / sqrt(a^T G a + |N^T a|^2),

    with each product averaged over the parts. With `held_out`, t, R and G are those of the part
    that was left out, and the noise of the tuning makes Z a little low. Otherwise they are those of
    the tuning, and overfitting makes Z high. N is always that of the tuning, because a fit profiles
    its nuisance parameters on the very templates that it uses.
    """

    def terms(regions: list[BasisSums]) -> tuple[Array, Array, Array]:
        gram, target = block_diag(*(x.gram for x in regions)), _signal(regions)["entangled"]
        return gram, target, _null_rates(config, test.against, regions)

    products = []
    for part in range(PARTS):
        others = _all_but(part, sums, test.regions)
        nuisances = _nuisances(others)
        weights, amounts = efficient_direction(*terms(others), nuisances, positive=True, ridge=1e-6)
        gram, target, rates = terms([sums[x, part] for x in test.regions] if held_out else others)
        variance = weights @ gram @ weights + np.sum((weights @ nuisances) ** 2)
        products.append((weights @ (target - rates @ amounts), variance))
    excess, variance = np.mean(products, axis=0)
    return float(excess / np.sqrt(variance))


def _directions(config: Config, fit: PlannedFit, regions: list[BasisSums]) -> Array:
    """Return the weights of all regions' basis functions in each score: (function, score).

    A test has one score, which is most sensitive to the entangled state when the null's rates are
    free. The state measurement has one for each of the four elements that it measures.
    """
    gram = block_diag(*(sums.gram + MC_SHARE * sums.mc_gram for sums in regions))
    signal, nuisances = _signal(regions), _nuisances(regions)
    if fit.null:
        rates = _null_rates(config, fit.null, regions)
        direction = efficient_direction(gram, signal["entangled"], rates, nuisances, positive=True)
        return direction.weights[:, None]

    single_flip = signal["entangled"] - signal["partly_dephased"]
    double_flip = signal["partly_dephased"] - signal["dephased"]
    populations = signal["longitudinal_part"], signal["transverse_part"]
    elements = np.column_stack([single_flip, double_flip, *populations])
    directions = []
    for position, target in enumerate(elements.T):
        others = np.delete(elements, position, axis=1)
        directions.append(efficient_direction(gram, target, others, nuisances, positive=False))
    return np.column_stack([direction.weights for direction in directions])


def _weights_without(
    config: Config, fit: PlannedFit, sums: Sums, left_out: int
) -> dict[str, Array]:
    """Return each region's rows of the `_directions` that all parts but `left_out` give."""
    regions = _all_but(left_out, sums, fit.regions)
    ends = np.cumsum([len(region.gram) for region in regions])
    shares = np.split(_directions(config, fit, regions), ends[:-1])
    return dict(zip(fit.regions, shares, strict=True))


def _bins(config: Config, fit: PlannedFit, score: Score, events: NominalEvents) -> Bins:
    """Grow bins in which the background and both hypotheses keep enough simulated events."""
    background, signal = events.background, dict(zip(TEMPLATES, events.templates.T, strict=True))
    null = signal[fit.null if fit.null in TEMPLATES else "dephased"]

    values, most = score(events.ratios, events.event_id), config.score.max_bins
    importance = np.append(np.ones(values.shape[1] - 1), SHARE_IMPORTANCE)
    return grow_bins(
        values,
        weight=background + signal["entangled"],
        samples=np.column_stack([background, signal["entangled"], null]),
        importance=importance,
        bins=most if fit.null else max(most, min(2 * most, STATE_BINS)),
        floor=config.score.min_events,
        largest=LARGEST_BIN if fit.null else LARGEST_STATE_BIN,
    )


def _tune_fit(
    config: Config, fit: PlannedFit, scored: dict[str, tuple[NominalEvents, Array]], sums: Sums
) -> list[BinnedScore]:
    """Tune the scores and bins of a fit's signal regions, given each one's events and mix.

    The last score of each region is s / (s + b).
    """
    by_part, tuned = [_weights_without(config, fit, sums, part) for part in range(PARTS)], []
    for region in filter(scored.__contains__, fit.regions):
        (events, mix), weights = scored[region], [of_part[region] for of_part in by_part]
        score = Score(mix, np.stack([np.column_stack([x, signal_share(len(x))]) for x in weights]))
        tuned.append(BinnedScore(fit.name, region, score, _bins(config, fit, score, events)))
    return tuned


def _shares_to_draw(chunks: list[Chunk]) -> dict[str, float]:
    """Return the share of each sample's events that keeps within the limits on their number."""
    events, limit = Counter[str](), MAX_EVENTS
    for chunk in chunks:  # `rows` counts an event again for each shift
        events[chunk.dataset.sample] += chunk.rows // (1 + len(chunk.dataset.shift_labels))
    while sum(min(count, limit) for count in events.values()) > MAX_EVENTS_IN_ALL:
        limit -= limit // 10
    return {sample: limit / max(count, limit) for sample, count in events.items()}


def start_sums(
    client: Client, config: Config, chunks: list[Chunk]
) -> tuple[dict[str, Future], Future]:
    """Start both passes over the nominal simulation, in the regions of the fits of a score.

    Returns:
        The future of `with_mix` for each signal region, and that of the `Sums`.
    """
    regions = list(dict.fromkeys(region for fit in scored_fits(config) for region in fit.regions))
    chunks = [x for x in chunks if x.dataset.label == NOMINAL and x.dataset.role != "data"]
    draw = Draw(config, regions, _shares_to_draw(chunks))
    groups = grouped(client, chunks, [chunk.rows + 1 for chunk in chunks], light=True)
    scored, mixes = {}, {}
    for name in (name for name in regions if name in config.tested_regions):
        events = client.map(draw.events, groups, region=name, pure=False)
        scored[name] = client.submit(with_mix, name, events)
        mixes[name] = client.submit(operator.itemgetter(1), scored[name])
    # The mixes travel by value. As futures, they would draw all tasks to the worker that has them.
    sums = client.map(draw.sums, groups, mixes=client.gather(mixes), pure=False)
    while len(sums) > 1:
        starts = range(0, len(sums), TERMS_PER_TASK)
        sums = [client.submit(added, sums[first : first + TERMS_PER_TASK]) for first in starts]
    return scored, sums[0]


def tune_scores(client: Client, config: Config, chunks: list[Chunk]) -> list[BinnedScore]:
    """Tune the score and bins of each fit in each signal region, on the nominal simulation."""
    if not (fits := scored_fits(config)):
        return []
    scored, sums = start_sums(client, config, chunks)
    futures = [client.submit(_tune_fit, config, fit, scored, sums, pure=False) for fit in fits]
    return [score for scores in client.gather(futures) for score in scores]
