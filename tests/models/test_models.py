import dataclasses
import json
import subprocess
import sys
from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from decay_densities import momentum
from scipy import stats

import hwwbell
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.analysis.stages.training_events import training_events
from hwwbell.models import boosted_trees, store
from hwwbell.models.diffusion import AncestralDiffusion, FlowDiffusion, solver_plan
from hwwbell.models.networks import Regressor, cross_predict
from hwwbell.models.optimisation import Examples, TrainingJob, save_pairs
from hwwbell.models.reconstruction import ENCODINGS, reconstruct_angles
from hwwbell.models.reconstruction_training import reconstruction_jobs
from hwwbell.models.score import PARTS, Score, basis, efficient_direction, grow_bins, part_of
from hwwbell.models.settings import PAPER_SIGNAL_REGION, NetworkSettings, Optimiser, Reconstruction
from hwwbell.models.store import BUNDLED_MODELS
from hwwbell.physics import frames
from hwwbell.physics.analytic_neutrinos import solve_neutrinos
from hwwbell.physics.angular import event_i3
from hwwbell.physics.comparisons import correlation, ks_distance, ks_noise, mean_and_error
from hwwbell.physics.cuts import passes
from hwwbell.physics.event_random import fold
from hwwbell.samples import record

CHANCE, SIGMAS = 1e-5, 4.5
"""How seldom a right result may fail a statistical check, and that in standard deviations."""


@pytest.fixture(scope="module")
def data(client, small, tmp_path_factory):
    config = small()
    return training_events(
        client, config, select(client, config, list_inputs(config), tmp_path_factory.mktemp("x"))
    )


@pytest.fixture(scope="module")
def higgs(bundled):
    """Pythia's own Standard Model decays in the signal region, which no model was trained on."""
    events = bundled("hww_sm")
    selected = hwwbell.load_config().preselection.apply(record.detector(events))
    inside = passes(selected.events, PAPER_SIGNAL_REGION)
    events = events[selected.mask][inside]
    decay = record.true_decay(events)
    return (
        selected.events[inside],
        record.flat(events.event_id),
        record.flat(events.weight),
        event_i3(decay.plus, decay.minus),
    )


def angles(events, ids, models=BUNDLED_MODELS, **settings):
    return reconstruct_angles(events, ids, Reconstruction(**settings), models)


def correlation_error(weight, value=0.0):
    """Of Pearson's coefficient: (1 - r^2) / sqrt(N), with the effective number of events."""
    return (1 - value**2) * np.linalg.norm(weight) / weight.sum()


def test_bundled_cddpm_closes_and_is_calibrated(higgs):
    events, ids, weight, truth = higgs
    i3 = angles(events, ids, tag="hww", samples=15).i3
    change = i3.mean(axis=0) - truth
    assert abs(weight @ change) < SIGMAS * np.linalg.norm(weight * change)
    unweighted = weight == 1
    assert stats.ks_2samp(i3[0, unweighted], truth[unweighted]).pvalue > CHANCE
    assert stats.chisquare(np.bincount((i3 < truth).sum(axis=0)[unweighted] // 2)).pvalue > CHANCE
    documented = 0.39
    lowest = documented - SIGMAS * correlation_error(weight, documented)
    assert correlation(i3.mean(axis=0), truth, weight) > lowest


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_sample_depends_on_nothing_but_its_event(higgs, precision):
    events, ids, *_ = higgs
    some = np.arange(len(ids)) % 5 == 3
    whole = angles(events, ids, samples=2, precision=precision).i3
    assert (angles(events[some], ids[some], precision=precision).i3[0] == whole[0, some]).all()
    assert np.median(np.abs(whole[0] - angles(events, ids).i3[0])) < 0.3
    assert np.median(np.abs(whole[0] - whole[1])) > 3


@pytest.mark.parametrize(("turn", "flip_phi", "flip_eta"), [(1.3, 1, 1), (0, -1, 1), (0, 1, -1)])
@pytest.mark.parametrize("name", ["relative", "oriented"])
def test_inputs_and_targets_have_the_symmetries(data, name, turn, flip_phi, flip_eta):
    """The limits are float32's rounding. The last 1% are events on the edge of a reflection."""

    def moved(objects):
        return dataclasses.replace(
            objects, phi=flip_phi * objects.phi + turn, eta=flip_eta * objects.eta
        )

    def rotated(x, y):
        point = (x + 1j * flip_phi * y) * np.exp(1j * turn)
        return point.real, point.imag

    events, truth, encoding = data.events, data.truth.copy(), ENCODINGS[name]
    other = type(events)(
        *map(moved, (events.leading, events.subleading, events.all_jets)),
        *rotated(events.met_x, events.met_y),
    )
    truth[..., 1], truth[..., 2] = rotated(truth[..., 1], truth[..., 2])
    truth[..., 3] *= flip_eta
    targets = encoding.encode(other, frames.decay_of(truth[:, :, 0], truth[:, :, 1]), None)
    assert (
        np.quantile(np.abs(targets - encoding.encode(events, data.decay, None)).max(axis=1), 0.99)
        < 1e-3
    )
    for ours, theirs in zip(
        encoding.features(other).values(), encoding.features(events).values(), strict=True
    ):
        assert np.quantile(np.abs(1.0 * ours - theirs), 0.99) < 1e-3
    decoded = event_i3(*encoding.decode(other, targets))
    assert np.quantile(np.abs(decoded - data.true_i3), 0.99) < 0.01


def test_i3_is_blind_to_the_common_azimuth_of_the_relative_encoding(data):
    """Its first azimuth turns both leptons about the W axis, and its second is their difference."""
    encoding = ENCODINGS["relative"]
    targets = encoding.encode(data.events, data.decay, None)
    first_plus, first_minus = encoding.decode(data.events, targets)
    targets[:, 1:3] = np.sin(0.7), np.cos(0.7)
    plus, minus = encoding.decode(data.events, targets)
    assert np.median(np.abs(plus - first_plus).max(axis=1)) > 0.1
    assert event_i3(plus, minus) == pytest.approx(event_i3(first_plus, first_minus), abs=1e-3)
    difference = frames.polar_angles(data.decay.plus)[1] - frames.polar_angles(data.decay.minus)[1]
    assert np.quantile(np.abs(targets[:, 5] - np.cos(difference)), 0.99) < 1e-3


@pytest.mark.parametrize("name", ["relative", "oriented", "v3"])
def test_angular_encodings_invert(data, name):
    plus, minus = ENCODINGS[name].decode(
        data.events, ENCODINGS[name].encode(data.events, data.decay, None)
    )
    assert (
        np.abs(plus - data.decay.plus).max() < 0.01
        and np.abs(minus - data.decay.minus).max() < 0.01
    )


def test_analytic_solution_meets_its_constraints(higgs):
    events, ids, weight, truth = higgs
    neutrinos, solved = solve_neutrinos(events)
    pair = neutrinos.sum(axis=1)
    mass = momentum(pair + events.lepton_momenta().sum(axis=1)).mass
    assert mass[solved] == pytest.approx(125) and (mass[~solved] > 125).all()
    assert pair[:, 1] == pytest.approx(events.met_x, abs=1e-4)
    i3 = angles(events, ids, method="analytic").i3[0]
    assert np.isfinite(i3).all() and 0.65 < solved.mean() < 1
    # It knows next to nothing of I3, as the paper finds: the regression is 5 errors better.
    learned = correlation(angles(events, ids, method="regression").i3[0], truth, weight)
    error_of_difference = np.sqrt(2) * correlation_error(weight)
    assert learned - abs(correlation(i3, truth, weight)) > 5 * error_of_difference


def test_new_decays_are_distributed_like_the_simulated_ones(data):
    def means(parts):
        weight = np.concatenate([part.weight for part in parts])
        values = [
            np.stack(
                [
                    x.events.mll,
                    x.events.mt,
                    x.events.met,
                    np.minimum(x.decay.mass_plus, x.decay.mass_minus),
                ]
            )
            for x in parts
        ]
        mean, error = mean_and_error(np.concatenate(values, axis=1).T, weight)
        return np.append(mean, weight.sum()), np.append(error, np.linalg.norm(weight))

    copies = list(data.signal_copies(100_000, 0))
    original = dataclasses.replace(
        data, generated_weight=data.generated_weight * (data.process == 0)
    )
    # The four means and the yield, within the errors of the simulated events, which are the fewer.
    (ours, _), (theirs, error) = means(copies), means([original])
    assert (np.abs(ours - theirs) < SIGMAS * error).all(), ((ours - theirs) / error, error / theirs)
    assert set(copies[-1].event_id) <= set(data.event_id)


def test_solver_weights_integrate_a_parabola_exactly():
    plan = solver_plan(1.5, 10)
    times = [time for time, _ in plan] + [0]
    for step in range(2, 10):
        estimate = sum(weight * times[step - i] ** 2 for i, weight in enumerate(plan[step][1]))
        assert estimate == pytest.approx((times[step + 1] ** 3 - times[step] ** 3) / 3)


def two_peaks(count=6000):
    """Targets at the input plus or minus 1, equally often but with weights of 3 to 1."""
    random = np.random.default_rng(0)
    inputs, side = (
        random.normal(size=(count, 1)).astype(np.float32),
        random.choice([-1, 1], (count, 1)),
    )
    targets = inputs + side + 0.15 * random.normal(size=(count, 2))
    return Examples(np.arange(count), inputs, targets.astype(np.float32), 2.0 + side[:, 0])


@pytest.mark.parametrize(
    "build",
    [
        partial(FlowDiffusion, 1, 2, 48, 3, 12),
        partial(AncestralDiffusion, 1, 2, 48, 3, 60, schedule="cosine", dropout=0),
    ],
    ids=["flow", "ancestral"],
)
@pytest.mark.slow
def test_diffusion_learns_a_known_weighted_posterior(build, tmp_path):
    examples, network = two_peaks(), build()
    optimiser = Optimiser(rounds=2, steps_per_round=900, batch_size=256, learning_rate=1e-2)
    network.load_state_dict(
        TrainingJob("test", build, examples, optimiser, 0).run(tmp_path / "checkpoint").tensors
    )
    offset = (
        cross_predict([network.eval()] * 2, examples.inputs, examples.event_id) - examples.inputs
    )[:, 0]
    # The 6000 draws have errors of 0.006 and 0.003. The rest is what so brief a training misses;
    # ignoring the weights would give 0.5, and predicting the mean would give 0.5 too.
    assert np.mean(offset > 0) == pytest.approx(0.75, abs=0.05)
    assert np.median(np.abs(offset)) == pytest.approx(1, abs=0.07)
    assert np.mean(np.abs(offset) < 0.4) < 0.05


def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path):
    def interrupt(done):
        if done == 2:
            raise KeyboardInterrupt

    job = TrainingJob(
        "test",
        partial(Regressor, 1, 2, 8, 1),
        two_peaks(),
        Optimiser(rounds=4, steps_per_round=10),
        0,
    )
    whole, rounds, state = job.run(tmp_path / "a"), [], torch.get_rng_state()
    with pytest.raises(KeyboardInterrupt):
        job.run(tmp_path / "b", interrupt)
    resumed = job.run(tmp_path / "b", rounds.append)
    assert rounds == [3, 4] and resumed.losses == whole.losses
    assert all(torch.equal(resumed.tensors[name], whole.tensors[name]) for name in whole.tensors)
    assert dataclasses.replace(job, seed=1).run(tmp_path / "b").losses != whole.losses
    assert torch.equal(state, torch.get_rng_state())


def test_no_event_meets_what_was_trained_or_tuned_on_it(data):
    jobs, _ = reconstruction_jobs(data, NetworkSettings(signal_examples=20_000), 0)
    assert [set(fold(job.examples.event_id)) for job in jobs] == [{0}, {1}]
    pair, ids = [Regressor(1, 1, 4, 1) for _ in range(2)], np.arange(1000)
    for trained_on, network in enumerate(pair):
        network.targets.mean, network.targets.spread = torch.tensor([trained_on]), torch.zeros(1)
    assert (cross_predict(pair, np.zeros((1000, 1), np.float32), ids)[:, 0] == 1 - fold(ids)).all()
    ratios = np.zeros((1000, 27), np.int16)
    functions = basis(ratios, np.ones(1)).shape[1]
    score = Score(np.ones((2, 1)), np.stack([np.zeros((functions, 1)), np.ones((functions, 1))]))
    assert ((score(ratios, ids)[:, 0] != 0) == 1 - fold(ids)).all()
    assert (part_of(ids) // (PARTS // 2) == 1 - fold(ids)).all() and len(set(part_of(ids))) == PARTS


@pytest.mark.parametrize(
    ("preset", "shape"), [("paper_v1", [18, 8]), ("paper_v2", [18, 8]), ("paper_v3", [16, 6])]
)
def test_the_papers_variants_train_and_sample(data, tmp_path, preset, shape):
    full = NetworkSettings(preset=preset)
    assert (full.width, full.depth, full.steps, full.dropout, full.optimiser.patience) == (
        512,
        4,
        1000,
        0.1,
        80,
    )
    settings = NetworkSettings(
        preset=preset, width=16, steps=10, optimiser={"rounds": 1, "steps_per_round": 3}
    )
    jobs, card = reconstruction_jobs(data, settings, 0)
    save_pairs(
        tmp_path / "cddpm.safetensors", {x.name: x.run(tmp_path / x.name) for x in jobs}, card
    )
    assert store.read_card(tmp_path / "cddpm.safetensors")["shape"] == shape
    few = np.arange(len(data.events)) < 200
    cold, warm = (
        angles(data.events[few], data.event_id[few], tmp_path, tag="hww", warm_start=x).i3
        for x in (None, 0.3)
    )
    assert np.isfinite(cold + warm).all() and (cold != warm).all()
    if preset != "paper_v1":
        with pytest.raises(hwwbell.HwwbellError, match="needs one process tag"):
            angles(data.events[few], data.event_id[few], tmp_path)


def test_bundled_bdt_keeps_the_signals_shape(higgs):
    events, ids, weight, truth = higgs
    kept = boosted_trees.passes_bdt(events, ids, BUNDLED_MODELS / "bdt.json")
    assert 0.4 < kept.mean() < 0.98
    assert ks_distance(truth, weight * kept, weight) < 0.05 + ks_noise(weight)
    assert ks_distance(truth, 1.0 * kept, 1.0 * ~kept) == pytest.approx(
        stats.ks_2samp(truth[kept], truth[~kept]).statistic
    )


def test_working_point_respects_the_ks_limit():
    random = np.random.default_rng(0)
    is_signal = np.arange(400_000) < 200_000
    scores = np.where(is_signal, random.beta(3, 1, 400_000), random.random(400_000))[:, None]
    # S / sqrt(B) = (1 - c^3) / sqrt(1 - c) peaks at c = 0.56; with I3 = score, KS = c^3.
    free, limited = (
        boosted_trees.working_point(scores, np.ones(400_000), is_signal, scores[:, 0], x)[0]
        for x in (1, 0.05)
    )
    # At 0.06 from its peak it is 0.7% lower, which is over 6 errors of that change. The KS
    # distance of the next cut, 0.375, is 5.5 errors above the limit.
    assert free == pytest.approx(0.56, abs=0.06) and limited == pytest.approx(0.35)


def test_a_score_is_blind_to_free_rates_and_reaches_the_profiled_information():
    random = np.random.default_rng(0)
    expected, target, rates = (
        random.uniform(50, 100, 8),
        random.normal(size=8),
        random.normal(size=(8, 3)),
    )
    weights = efficient_direction(
        np.diag(expected), target, rates, np.zeros((8, 1)), positive=False, ridge=0
    ).weights
    assert weights @ rates == pytest.approx(0, abs=1e-12)
    columns = np.column_stack([target, rates])
    assert weights @ target == pytest.approx(
        1 / np.linalg.inv(columns.T @ (columns / expected[:, None]))[0, 0], rel=1e-3
    )


def test_bins_keep_their_floor_and_most_of_the_information():
    random = np.random.default_rng(0)
    scores, weight = random.normal(size=(20_000, 2)), random.exponential(size=20_000)
    bins = grow_bins(scores, weight, weight[:, None], np.array([1, 1]), bins=30, floor=150)
    index = bins(scores)
    totals = np.bincount(index, weight)
    assert 20 < len(bins) <= 30 and (totals**2 / np.bincount(index, weight**2)).min() >= 150
    for column in scores.T:  # the share that is kept is 0.93, and scatters by under 0.01
        assert np.sum(np.bincount(index, weight * column) ** 2 / totals) > 0.88 * (
            weight @ column**2
        )


def test_the_last_splits_halve_the_bins_that_are_too_large():
    """Nearly all events have a score near zero, which gives no reason to split them."""
    random = np.random.default_rng(0)
    score = random.normal(size=20_000) * np.where(np.arange(20_000) < 2000, 1, 1e-3)
    scores, weight = np.column_stack([score, random.random(20_000)]), np.full(20_000, 100.0)
    arguments = scores, weight, weight[:, None], np.array([1, 1e-6])
    plain, limited = (
        np.bincount(grow_bins(*arguments, bins=20, floor=10, largest=x)(scores))
        for x in (np.inf, 6000)
    )
    assert len(plain) == len(limited) == 20 and plain.max() > 17_000 and limited.max() < 6000


def test_reconstruct_command(command, delphes_file, tmp_path):
    command(
        "reconstruct",
        delphes_file,
        "bundled:hww_sm",
        "-o",
        tmp_path / "a.parquet",
        "--samples",
        3,
        "--process",
        "hww",
    )
    table = pq.read_table(tmp_path / "a.parquet").to_pandas()
    plus, minus = (
        frames.direction(table[f"cos_theta_{x}"].values, table[f"phi_{x}"].values)
        for x in ("plus", "minus")
    )
    assert event_i3(plus, minus) == pytest.approx(table.i3, abs=0.05)
    assert 0.5 < table.signal_region.mean() < 0.7 and table.entry[table.file == 0].max() < 160
    # 0.2 is over 15 errors above no correlation, which misplaced rows would give.
    assert 15 * correlation_error(np.ones(len(table))) < 0.2
    assert np.corrcoef(table.i3_mean, table.i3_truth)[0, 1] > 0.2 and (table.i3_std > 0).all()


def test_an_awkward_array_gives_the_angles_of_its_file(bundled):
    events = bundled("hww_sm", 1)[:500]
    bare = events[[x for x in events.fields if x.startswith(("lepton_", "met_", "event_id"))]]
    whole, found = (hwwbell.reconstruct(x, "bundled", tag="hww") for x in (events, bare))
    assert found.i3.tolist() == whole.i3.tolist() and len(found) > 400
    assert (
        np.isnan(found.i3_truth.to_numpy()).all() and np.isfinite(whole.i3_truth.to_numpy()).all()
    )


def test_events_far_outside_the_training_range_are_refused(command, bundled, tmp_path):
    events = bundled("ww", 1)[:500]
    events["met_pt"] = 5000 + events.met_pt  # not so large as to be taken for MeV
    record.write_table(tmp_path / "hard.parquet", events, {})
    done = command(
        "reconstruct", tmp_path / "hard.parquet", "-o", tmp_path / "out.parquet", ok=False
    )
    assert "hard.parquet" in done.stderr and "far outside" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["hard.parquet"]


def test_the_sampler_imports_on_a_bare_node():
    code = "import sys, hwwbell.models.diffusion; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert not {"awkward", "coffea", "dask", "pydantic", "scipy", "vector"} & set(loaded.split())


@pytest.mark.slow
def test_training_makes_models_that_a_run_can_use(client, small, analyse, tmp_path):
    brief = {"rounds": 2, "steps_per_round": 150}
    network = {"width": 32, "depth": 2, "optimiser": brief}
    training = {
        "cddpm": network | {"signal_examples": 30_000},
        "regression": network | {"preset": "regression"},
        "score": {"spin": network, "process": network, "signal_examples": 100_000},
        "bdt": {"trees": 30},
    }
    samples = json.loads(small().model_dump_json())["samples"]
    (tmp_path / "mine.yaml").write_text(
        json.dumps({"extends": "paper", "samples": samples, "training": training})
    )
    hwwbell.train(tmp_path / "mine.yaml", tmp_path / "models", cluster=client)
    assert (tmp_path / "models" / "cddpm_losses.csv").read_text().count("\n") == 1 + 2 * (2 + 1 + 1)
    tests = [
        {"observable": x, "against": "longitudinal", "regions": ["signal_bdt"]}
        for x in ("score", "i3")
    ]
    config = hwwbell.load_config(
        tmp_path / "mine.yaml",
        models=str(tmp_path / "models"),
        tests=tests,
        validation_toys=0,
        plots={"features": []},
    )
    score, i3 = (
        test["statistics_only_z"] for test in analyse(config, tmp_path / "out").results["tests"]
    )
    assert score > i3 > 0
