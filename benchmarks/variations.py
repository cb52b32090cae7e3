"""From files to histograms with 60 detector shifts and 150 weights, beside plain Coffea.

    python benchmarks/variations.py [--sizes 1 10] [--no-peer]

A size is a multiple of the dress rehearsal's simulation. Times are the CPU time of one worker, the
scheduler and the driver together.
"""

import argparse
import contextlib
import io
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import plain_variations
import real_analysis

import hwwbell
from hwwbell.analysis.stages import histograms
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.processors.scheduling.cluster import connect

SHIFTS, WEIGHTS = 60, 150
TURNS = 3


def timed(client, function, *arguments):
    def clock():
        return time.process_time() + sum(client.run(time.process_time).values())

    start, result = clock(), function(client, *arguments)
    return clock() - start, result


def chain(client, config):
    with tempfile.TemporaryDirectory() as cache:
        selected = select(client, config, list_inputs(config), Path(cache))
        tables = histograms.reconstruct(client, config, selected, Path(cache))
        filled = histograms.fill(client, config, tables, None)
        return selected, filled.scores, filled.histograms


def peer(client, config, selected, scores):
    channels = histograms._step(config, scores).channels
    scales = {x.origin: (x.dataset.sample, x.dataset.scale) for x in selected.chunks}
    return plain_variations.run_coffea(client, config, channels, scales)


def disagreement(ours, theirs):
    """The share of the weight that the two put in different bins, in the worst shift."""
    moved, total = 0, 0
    for key, own in ours.items():
        channel, sample, _ = key.split("/")
        other = theirs[sample][channel]
        assert len(other.axes[1]) == 1 + SHIFTS + WEIGHTS
        labels = list(own.axes[1])[: 1 + SHIFTS]
        expected = other.values(flow=True)[0, [other.axes[1].index(x) for x in labels]]
        moved += np.abs(own.values()[0, : len(labels)] - expected).sum(axis=1) / 2
        total += expected.sum(axis=1)
    return (moved / total).max()


def measure(size, with_peer):
    with tempfile.TemporaryDirectory() as folder, connect(workers=1) as client:
        samples = real_analysis.write_files(Path(folder), size)
        nominal, weighted, whole = (
            real_analysis.configuration(Path(folder), samples, shifts=shifts, weights=weights)
            for shifts, weights in ((False, False), (False, True), (True, True))
        )
        chain(client, nominal)  # this loads the libraries and the networks
        # The difference of these two is small, so they take turns and the medians count.
        turns = [[timed(client, chain, x)[0] for x in (nominal, weighted)] for _ in range(TURNS)]
        bare, with_weights = np.median(turns, axis=0)
        seconds, (selected, scores, filled) = timed(client, chain, whole)
        usage = client.submit(resource.getrusage, resource.RUSAGE_SELF, pure=False).result()
        cells = [
            f"{sum(source.events for source in selected.sources):,}",
            f"{bare:.1f} s",
            f"{(with_weights - bare) / WEIGHTS / bare:.2%}",
            f"{(seconds - with_weights) / SHIFTS / bare:.0%}",
            f"{seconds:.1f} s",
            f"{usage.ru_maxrss / 1e6:.2f} GB",
        ]
        if not with_peer:
            return [*cells, "", ""]
        client.upload_file(str(Path(__file__).with_name("plain_variations.py")))
        plain, theirs = timed(client, peer, whole, selected, scores)
        share = disagreement(hwwbell.read_histograms(filled), theirs)
        return [*cells, f"{plain / seconds:.1f}", f"{share:.0e}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    with contextlib.redirect_stdout(io.StringIO()):  # the progress bars
        rows = [measure(size, not given.no_peer) for size in given.sizes]
    print(
        "| events | nominal pass | each weight adds | each shift adds | all variations | "
        "worker's memory | times as fast as plain Coffea | share in other bins than Coffea's |"
    )
    print("|---" * 8 + "|", *(f"| {' | '.join(row)} |" for row in rows), sep="\n")
