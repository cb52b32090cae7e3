"""Compare a GPU with the CPU: the speed and the results of the networks, of training and of a run.

    PYTHONPATH=src python benchmarks/gpu.py [--small]

Each device is measured in a process of its own, and without a GPU only the CPU is. Nothing is
downloaded. The networks alone need only torch, NumPy and safetensors. Any other part is skipped if
a package is missing. The exit status is 1 if the two devices disagree.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import hwwbell
from hwwbell.models import networks, store
from hwwbell.models.diffusion import AncestralDiffusion, DistilledDiffusion, FlowDiffusion

MODEL = store.BUNDLED_MODELS / "cddpm.safetensors"
COMPARED_EVENTS = 960
"""Each fold's half of so many events nearly fills a CPU's batch, so little of it is padding."""
MOST_DRAWS = 2**26


class Measured(NamedTuple):
    """The speed of one case on one device, with values that the other device should give too."""

    amount: float
    """The work that was timed, in the `unit`."""
    unit: str
    seconds: float
    values: np.ndarray
    tolerance: float
    """The largest median difference between the devices, over the values' root mean square."""


def timed(function, *arguments):
    """Return a function's result and its seconds. Results are on the host, so a GPU is done."""
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def sampling_rate(draw, samples, small, most_events, tolerance=1e-3):
    """Time `draw(events)` on ever more events, until a call takes some seconds."""
    events = COMPARED_EVENTS
    values = draw(events)  # this also warms the device up
    while True:
        _, seconds = timed(draw, events)
        if small or seconds > 3 or 4 * events > min(most_events, MOST_DRAWS // samples):
            return Measured(events * samples, "draws", seconds, values, tolerance)
        events *= 4


def networks_alone(small):
    """Time the networks alone, from inputs in the host's memory to outputs there."""
    card, random = store.read_card(MODEL), np.random.default_rng(0)
    sizes = [card["settings"][key] for key in ("width", "depth", "steps")]
    student = partial(DistilledDiffusion, *card["shape"], **card["student"])
    load_student = partial(networks.load_pair, MODEL, "student.reconstruction", student)
    teacher = partial(FlowDiffusion, *card["shape"], *sizes)
    units = store.read_tensors(MODEL, "reconstruction.0.inputs.")
    noise = random.standard_normal((2**14 if small else 2**22, card["shape"][0]), np.float32)
    inputs = units["mean"].numpy() + units["spread"].numpy() * noise

    torch.manual_seed(0)
    steps = 5 if small else 1000
    paper = AncestralDiffusion(*card["shape"], 512, 4, steps)  # untrained, which costs the same
    paper.inputs.load_state_dict(units)
    paper.to(networks.best_device()).eval().use(torch.float32)

    def draw(pair, samples, events):
        return networks.cross_sample(pair, inputs[:events], np.arange(events), samples)

    for name, pair, samples, tolerance in (
        ("one draw", load_student("float32"), 1, 1e-3),
        ("64 draws", load_student("float32"), 64, 1e-3),
        ("64 draws, bfloat16", load_student("bfloat16"), 64, 0.03),
        ("stepwise", networks.load_pair(MODEL, "reconstruction", teacher, "float32"), 1, 1e-3),
        (f"the paper's, {steps} steps", [paper, paper], 1, 1e-3),
    ):
        sample = partial(draw, pair, samples)
        yield f"network, {name}", sampling_rate(sample, samples, small, len(inputs), tolerance)


def reconstruction(small):
    """Time the way from leptons to I3, whose features and angles are computed on the CPU."""
    from hwwbell.models.reconstruction import reconstruct_angles
    from hwwbell.models.settings import Reconstruction
    from hwwbell.physics.cuts import Preselection
    from hwwbell.samples import record
    from hwwbell.samples.patterns import BUNDLE_FOLDER

    table = record.read_table(str(BUNDLE_FOLDER / "hww" / "0000.parquet"))
    table = table[np.tile(np.arange(len(table)), 1 if small else 40)]
    events = Preselection().apply(record.detector(table)).events

    def draw(settings, count):
        first = events[np.arange(len(events)) < count]
        return reconstruct_angles(first, np.arange(count), settings, MODEL.parent).i3

    for name, samples in (("one draw", 1), ("64 draws", 64)):
        sample = partial(draw, Reconstruction(samples=samples))
        yield f"leptons to I3, {name}", sampling_rate(sample, samples, small, len(events))


def training(small):
    """Time the training of the default cDDPM on a toy problem, and compare the validation loss."""
    from hwwbell.models.optimisation import Examples
    from hwwbell.models.reconstruction import ENCODINGS
    from hwwbell.models.reconstruction_training import DistillingJob
    from hwwbell.models.settings import Optimiser

    random, count = np.random.default_rng(0), 50_000
    inputs = random.standard_normal((count, 21), np.float32)
    targets = inputs[:, :6] + random.standard_normal((count, 6), np.float32)
    examples = Examples(np.arange(count), inputs, targets, np.ones(count))
    width, steps = (16, 10) if small else (128, 1000)
    teacher = partial(FlowDiffusion, 21, 6, width, 4, 12)
    student = partial(DistilledDiffusion, 21, 6, width=width, depth=5)
    optimiser, tags = Optimiser(rounds=2, steps_per_round=steps), np.eye(4)
    job = DistillingJob("toy", teacher, examples, optimiser, 0, student, ENCODINGS["v3"], tags)
    trained, seconds = timed(job.run)
    # The devices draw other random numbers, which moves the loss by about 0.1%.
    loss = np.array(trained.losses[-1][1:])
    yield "training, with the student", Measured(job.rounds * steps, "steps", seconds, loss, 0.02)


def whole_run(small):
    """Time `hwwbell.run` on its default local cluster, which has a worker for each GPU."""
    from hwwbell.samples.patterns import BUNDLE_FOLDER

    files = "0000.parquet" if small else "*.parquet"
    samples = {
        name: {"datasets": [{"files": str(BUNDLE_FOLDER / name / files)}]}
        for name in ("hww", "ww", "ttbar", "ztautau")
    }
    samples["hww"]["role"], draws = "signal", 1 if small else 64
    config = hwwbell.load_config(
        "paper",
        samples=samples,
        models="bundled",
        regions={"signal": {"cuts": {"mll": [10, 55]}}},
        tests=[{"observable": "i3", "against": "product", "regions": ["signal"]}],
        reconstruction={"samples": draws},
        validation_toys=0,
        plots={"features": []},
        wait_for_gpus=60 if torch.cuda.is_available() else 0,
    )
    with tempfile.TemporaryDirectory() as folder:
        _, seconds = timed(partial(hwwbell.run, workers=1 if small else 4), config, folder)
        (test,) = json.loads(Path(folder, "results.json").read_text())["tests"]
    significance = np.array([test["projected_z"]])
    yield f"a run, `samples: {draws}`", Measured(1, "runs", seconds, significance, 0.01)


def measure(small, hide_gpus):
    """Measure every case on the best device that this process can see."""
    if hide_gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    on_gpu = networks.best_device().type == "cuda"
    device = torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads"
    print(f"torch {torch.__version__} on {device}", flush=True)
    found = {}
    for part in (networks_alone, reconstruction, training, whole_run):
        try:
            for name, result in part(small):
                print(f"  {name}: {result.amount:,} {result.unit} in {result.seconds:.3g} s")
                found[name] = result
        except ModuleNotFoundError as error:
            print(f"  {part.__name__} is skipped: it needs the package {error.name}")
        sys.stdout.flush()
    return found


def in_new_process(*arguments):
    """Call `measure` in a process in which CUDA has not started yet."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def report(cpu, gpu):
    """Print a table of both devices' results, and return whether they agree."""
    print("\n| case | unit | CPU | GPU | GPU over CPU | difference |\n|---|---|---|---|---|---|")
    agree = True
    for name, own in cpu.items():
        rate, beside = own.amount / own.seconds, "| |"
        agree &= np.isfinite(own.values).all()
        if other := gpu.get(name):
            scale, its_rate = np.sqrt(np.mean(own.values**2)), other.amount / other.seconds
            difference = np.median(np.abs(other.values - own.values)) / scale
            agree &= difference <= own.tolerance
            verdict = "" if difference <= own.tolerance else ", TOO LARGE"
            beside = f"{its_rate:.3g} | {its_rate / rate:.1f} | {difference:.1e}{verdict}"
        print(f"| {name} | {own.unit}/s | {rate:.3g} | {beside} |")
    return agree


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", action="store_true", help="only show that every part works")
    small = parser.parse_args().small
    on_gpu = in_new_process(small, False) if torch.cuda.is_available() else {}
    if not on_gpu:
        print("Torch finds no GPU, so only the CPU is measured.")
    sys.exit(0 if report(in_new_process(small, True), on_gpu) else 1)
