"""The student, the batches in which networks are called, and the noise on any device."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats

import hwwbell
from hwwbell.models import networks, store
from hwwbell.models.diffusion import DistilledDiffusion, FlowDiffusion, energy_distance
from hwwbell.models.networks import FusedLayer, NeuralNetwork
from hwwbell.models.optimisation import Examples
from hwwbell.models.reconstruction import ENCODINGS, build_network, reconstruct_angles
from hwwbell.models.reconstruction_training import I3_SPREAD, DistillingJob, _scaled_i3
from hwwbell.models.settings import NetworkSettings, Optimiser, Reconstruction
from hwwbell.physics.angular import event_i3
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.event_random import Stream, normal_from, stream_state, uniform
from hwwbell.samples import record

IDS = np.random.default_rng(0).integers(-(2**63), 2**63, 3000)


def normal(event_id, stream, count, start):
    return normal_from(stream_state(event_id, stream), count, start, np)


def splitmix(state):
    """In Python's own integers."""
    state %= 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def test_signed_integers_give_the_numbers_of_splitmix():
    golden, found = 0x9E3779B97F4A7C15, uniform(IDS, Stream.DIFFUSION, start=10**10)
    for event_id, number in zip(IDS[:50].tolist(), found[:50, 0], strict=True):
        seed = splitmix(splitmix(event_id + golden) + Stream.DIFFUSION)
        assert number == ((splitmix(seed + (10**10 + 1) * golden) >> 12) + 0.5) / 2**52


def test_torch_makes_numpys_noise():
    """On the GPU, if there is one. The limit is float32's rounding of numbers up to 5."""
    state = torch.from_numpy(stream_state(IDS, Stream.DIFFUSION)).to(networks.best_device())
    found = normal_from(state, 6, 12, torch).cpu().numpy()
    assert found == pytest.approx(normal(IDS, Stream.DIFFUSION, 6, start=12), abs=5e-6)


class Echo(NeuralNetwork):
    """Adds its input to its second draw of noise."""

    def predict(self, inputs, noise, warm=None):
        return inputs + noise(1)


@pytest.mark.parametrize(("events", "samples"), [(0, 2), (1, 1), (700, 3), (2, 1100)])
def test_each_draw_has_its_own_event_and_place_in_the_stream(events, samples):
    inputs, ids = np.arange(events, dtype=np.float32)[:, None], IDS[:events]
    found = networks.cross_sample([Echo(1, 2)] * 2, inputs, ids, samples)
    assert found.shape == (events, samples, 2)
    for sample in (0, samples - 1):
        start = 2 * (sample * networks.DRAWS_PER_SAMPLE + 1)
        assert (found[:, sample] == inputs + normal(ids, Stream.DIFFUSION, 2, start=start)).all()


@pytest.mark.parametrize("kind", ["flow", "ancestral", "regression"])
def test_a_network_in_use_predicts_as_it_did_in_training(kind):
    """Its layers may be fused then. The limit is float32's rounding, for outputs of order one."""
    steps = {} if kind == "regression" else {"steps": 3}
    preset = {"flow": "default", "ancestral": "paper_v3"}.get(kind, kind)
    settings = NetworkSettings(preset=preset, width=24, depth=3, **steps)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = build_network(settings, 5, 6).eval()
    inputs = np.random.default_rng(0).normal(size=(len(IDS), 5)).astype(np.float32)
    plain = networks.cross_predict([network] * 2, inputs, IDS)
    network.use(torch.float32)
    assert networks.cross_predict([network] * 2, inputs, IDS) == pytest.approx(plain, abs=1e-5)
    is_fused = any(isinstance(each, FusedLayer) for each in network.modules())
    assert is_fused == FusedLayer.suits(torch.device("cpu")) and plain.std() > 0.01


@pytest.mark.parametrize("kind", ["flow", "ancestral", "regression", "student"])
def test_nothing_is_left_on_the_cpu_or_read_back_from_another_device(kind):
    """Torch's device `meta` stands for a GPU: it refuses a CPU's tensors, and has no values."""
    with torch.random.fork_rng():
        settings = NetworkSettings(kind="flow" if kind == "student" else kind, width=8, steps=4)
        network = (
            DistilledDiffusion(5, 6, 8, 2) if kind == "student" else build_network(settings, 5, 6)
        )
    targets = torch.zeros((9, 2, 4, 6) if kind == "student" else (9, 6), device="meta")
    network.to("meta").loss(torch.zeros(9, 5, device="meta"), targets).sum().backward()
    network.eval().use(torch.float32)
    inputs, guess = (np.zeros((len(IDS), size), np.float32) for size in (5, 6))
    for warm in (None, (guess, 0.5)):
        drawn = networks._draws(network, inputs, IDS, 30, warm)
        assert drawn.is_meta and drawn.shape == (len(IDS), 30, 6)


@pytest.mark.parametrize("width", [1.0, 0.5])
def test_the_energy_distance_is_scipys_though_the_draws_share_their_noise(width):
    """SciPy gives its root. The smoothing of the distances is worth less than 0.001."""
    noise = np.random.default_rng(0).normal(size=(20_000, 4, 1))
    found = energy_distance(torch.tensor(width * noise), torch.tensor(noise)).numpy()
    expected = stats.energy_distance(width * noise.ravel(), noise.ravel()) ** 2
    assert abs(found.mean() - expected) < 4.5 * found.std() / np.sqrt(len(found)) + 1e-3


@pytest.mark.parametrize("name", ["relative", "oriented", "v3"])
def test_the_student_is_judged_by_the_i3_of_the_decoded_angles(bundled, name):
    """The softened length of the sine and cosine takes up to 0.2% from each factor of I3."""
    table, encoding = bundled("hww_sm", 1)[:300], ENCODINGS[name]
    selected = Preselection().apply(record.detector(table))
    decay = record.true_decay(table)[selected.mask]
    targets = torch.from_numpy(encoding.encode(selected.events, decay, None))
    found = I3_SPREAD * _scaled_i3(NeuralNetwork(1, 6), encoding.relative, targets).numpy()[:, 0]
    assert found == pytest.approx(event_i3(decay.plus, decay.minus), abs=0.12)


def test_the_bundled_student_draws_its_teachers_samples(bundled):
    events = bundled("hww_sm", 1)[:4000]
    student, teacher = (
        hwwbell.reconstruct(events, "bundled", tag="hww", stepwise=x).i3.to_numpy()
        for x in (False, True)
    )
    change = student - teacher
    assert 0 < np.median(np.abs(change)) < teacher.std() / 10
    assert abs(change.mean()) < 4.5 * change.std() / np.sqrt(len(change))


def test_threads_change_neither_the_rows_nor_the_users_torch(bundled):
    events, before = bundled("hww_sm", 1)[:2500], torch.get_num_threads()
    means = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        try:
            means.append(hwwbell.reconstruct(events, "bundled", samples=12).i3_mean.tolist())
            assert torch.get_num_threads() == threads
        finally:
            torch.set_num_threads(before)
    assert means[0] == means[1]


@pytest.mark.slow
def test_a_student_learns_a_known_posterior_and_resumes(tmp_path):
    """The targets are the input plus or minus 1, with weights of 3 to 1."""
    random, count = np.random.default_rng(0), 6000
    inputs, side = random.normal(size=(count, 1)), random.choice([-1, 1], (count, 1))
    targets = inputs + side + 0.15 * random.normal(size=(count, 2))
    arrays = inputs.astype(np.float32), targets.astype(np.float32)
    examples = Examples(np.arange(count), *arrays, 2.0 + side[:, 0])
    optimiser = Optimiser(rounds=2, steps_per_round=900, batch_size=256, learning_rate=1e-2)
    build, no_angles, no_tags = partial(FlowDiffusion, 1, 2, 48, 3, 12), ENCODINGS["momenta"], [[]]
    small = partial(DistilledDiffusion, 1, 2, width=48, depth=4)
    job = DistillingJob("x", build, examples, optimiser, 0, small, no_angles, np.array(no_tags))
    rounds, student = [], small()
    trained = job.run(tmp_path / "x.checkpoint", rounds.append)
    student.load_state_dict(trained.student.tensors)
    offset = (networks.cross_predict([student] * 2, arrays[0], examples.event_id) - inputs)[:, 0]
    # The teacher's limits in test_models.py
    assert np.mean(offset > 0) == pytest.approx(0.75, abs=0.05)
    assert np.median(np.abs(offset)) == pytest.approx(1, abs=0.07)
    assert np.mean(np.abs(offset) < 0.4) < 0.05
    again = job.run(tmp_path / "x.checkpoint", rounds.append)
    assert rounds == [1, 2, 3, 4] and job.rounds == 4
    assert again.student.losses == trained.student.losses


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("settings", [{}, {"stepwise": True}, {"warm_start": 0.3}])
def test_cuda_gives_the_samples_of_the_cpu(bundled, tmp_path, monkeypatch, settings):
    def means(folder):  # a process loads each path once, on the device that is best then
        folder.symlink_to(store.BUNDLED_MODELS)
        chosen = Reconstruction(samples=20, **settings)
        return reconstruct_angles(events, np.arange(len(events)), chosen, folder).i3.mean(axis=0)

    events = Preselection().apply(record.detector(bundled("hww_sm", 1))).events
    gpu = means(tmp_path / "gpu")
    monkeypatch.setattr(networks, "best_device", lambda: torch.device("cpu"))
    assert np.quantile(np.abs(gpu - means(tmp_path / "cpu")), 0.99) < 0.05
