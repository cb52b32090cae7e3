"""Events per second from four-vectors to I3: the bundled cDDPM and the paper's, side by side.

    python benchmarks/sampler.py

Everything runs on one CPU core, or on the GPU if there is one. The paper's network is untrained,
which does not change its cost. Each sampler gets the batch size that suits it best.
"""

import time

import awkward as ak
import numpy as np
import torch

import hwwbell
from hwwbell.models.ancestral_diffusion import AncestralDiffusion
from hwwbell.models.encodings import ENCODINGS
from hwwbell.models.folds import best_device
from hwwbell.models.reconstruction import network_inputs, reconstruct_angles
from hwwbell.models.settings import Reconstruction
from hwwbell.models.store import BUNDLED_MODELS
from hwwbell.physics.cglmp import event_i3
from hwwbell.physics.cuts import Preselection
from hwwbell.samples import record

DEVICE = best_device()
SCALE = 64 if DEVICE.type == "cuda" else 1


def rate(function, events, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(events)
        times.append(time.perf_counter() - start)
    return len(events) / min(times)


def dpm_solver(network, inputs, steps=16):
    """DPM-Solver++(2M) with steps that are uniform in time, which is how libraries ship it."""
    times = torch.linspace(len(network.beta) - 1, 0, steps + 1, device=DEVICE).round().long()
    signal, noise = network.kept[times].sqrt(), (1 - network.kept[times]).sqrt()
    gaps = (signal / noise).log().diff()
    state, previous = torch.randn(len(inputs), 6, device=DEVICE), None
    for i in range(steps):
        clean = (state - noise[i] * network(state, times[i], inputs)) / signal[i]
        aim = clean if previous is None else clean + (clean - previous) * gaps[i] / gaps[i - 1] / 2
        state, previous = (
            noise[i + 1] / noise[i] * state - signal[i + 1] * (-gaps[i]).expm1() * aim,
            clean,
        )
    return state


def ancestral(network, inputs):
    return network.predict(inputs, lambda _: torch.randn(len(inputs), 6, device=DEVICE))


def paper(sampler, dtype):
    network, encoding = AncestralDiffusion(16, 6, 512, 4, 1000).to(DEVICE).eval(), ENCODINGS["v3"]
    network.use(dtype)

    @torch.inference_mode()
    def run(events):
        inputs = torch.from_numpy(network_inputs(encoding.features(events), np.eye(4)[0]) / 100).to(
            DEVICE
        )
        return event_i3(*encoding.decode(events, sampler(network, inputs).cpu().numpy()))

    return run


def ours(precision):
    settings = Reconstruction(precision=precision)
    return lambda events: (
        reconstruct_angles(events, np.arange(len(events)), settings, BUNDLED_MODELS).i3
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    table = ak.concatenate([x.read(0, x.events) for x in hwwbell.open_files(["bundled:hww"])])
    everything = Preselection().apply(record.detector(table)).events

    def first(count):
        return everything[np.arange(len(everything)) < count * SCALE]

    slowest = max(rate(paper(ancestral, torch.float32), first(n), 1) for n in (64, 256))
    solver = max(rate(paper(dpm_solver, torch.bfloat16), first(n)) for n in (256, 1024, 4096))
    print(f"on {DEVICE.type}, in events per second")
    print(f"paper, 1000 steps, float32        {slowest:10.0f}")
    print(f"paper's network, 16 steps, bfloat16 {solver:8.0f}")
    for precision in ("float32", "bfloat16"):
        found = rate(ours(precision), first(50_000))
        print(
            f"hwwbell, {precision:<24} {found:10.0f}: "
            f"{found / slowest:.0f}x and {found / solver:.1f}x"
        )
