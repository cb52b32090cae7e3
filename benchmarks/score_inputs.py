"""Whether summaries of the cDDPM's posterior would help the score.

    python benchmarks/score_inputs.py

Boosted trees regress the true coherence weight on the spin network's outputs, without and with the
summaries. The variance that they explain on held-out events is what Z squared is proportional to.
"""

import tempfile
from pathlib import Path

import numpy as np
from xgboost import XGBRegressor

import hwwbell
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.analysis.stages.training_events import training_events
from hwwbell.models.densities import density_ratios, spin_targets
from hwwbell.models.reconstruction import reconstruct_angles
from hwwbell.models.score import SPIN_RATIOS, UNIT, reference_weight
from hwwbell.models.settings import Reconstruction
from hwwbell.models.store import PILE_UP_MODELS
from hwwbell.physics.cuts import passes
from hwwbell.physics.event_random import fold
from hwwbell.processors.scheduling.cluster import local_client

if __name__ == "__main__":
    config = hwwbell.load_config("default")
    with local_client() as client, tempfile.TemporaryDirectory() as cache:
        data = training_events(
            client, config, select(client, config, list_inputs(config), Path(cache))
        )
    chosen = (data.process == 0) & passes(data.events, config.regions["wide"].cuts)
    events, ids = data.events[chosen], data.event_id[chosen]
    target = spin_targets(data)[chosen, 0]
    weight = (data.generated_weight * reference_weight(data.spin))[chosen]
    weight /= weight.mean()

    spin = density_ratios(events, ids, PILE_UP_MODELS / "score.safetensors")[:, :SPIN_RATIOS] * UNIT
    sampling = Reconstruction(tag="hww", samples=16, precision="fastest")
    angles = reconstruct_angles(events, ids, sampling, PILE_UP_MODELS)
    product = angles.plus * angles.minus
    parts = (angles.i3, product[..., :2].sum(axis=-1), product[..., 2])
    summaries = np.column_stack([f(x, axis=0) for x in parts for f in (np.mean, np.std)])

    def report(name, prediction):
        loss = np.average((target - prediction) ** 2, weights=weight)
        print(f"{name:<24} explains {1 - loss / np.cov(target, aweights=weight):.2%}")

    report("the network", spin[:, 0])
    for name, inputs in (("trees on top", spin), ("with summaries", np.hstack([spin, summaries]))):
        prediction = spin[:, 0].copy()
        for train in (fold(ids) == 0, fold(ids) == 1):
            trees = XGBRegressor(n_estimators=60, max_depth=3, learning_rate=0.05)
            trees.fit(inputs[train], (target - spin[:, 0])[train], sample_weight=weight[train])
            prediction[~train] += trees.predict(inputs[~train])
        report(name, prediction)
