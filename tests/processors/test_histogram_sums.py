"""The sums of weights in each variation of a histogram, against NumPy's."""

import numpy as np
import pytest

from hwwbell.physics.event_random import quarter
from hwwbell.processors.histogram import Binned, fill_histogram
from hwwbell.processors.rows import QUARTERS, Rows

EVENTS, EDGES = 200, (0.0, 0.3, 1.0)


def test_each_variation_has_its_sums_of_weights_and_of_their_squares():
    value, weight, factor = np.random.default_rng(0).random((3, EVENTS))
    event_id = np.arange(EVENTS)
    columns = {
        "mll": value,
        "event_id": event_id,
        "weight": weight,
        "shift": np.zeros(EVENTS, int),
        "factors": factor[:, None],
        "spin": np.zeros((EVENTS, 0)),
    }
    rows, channel = Rows(columns, ["nominal"], ["pdf_up"]), Binned("wide", "mll", EDGES)
    histogram = fill_histogram(channel, rows, channel.cells(rows), rows.templates())

    weights = {"nominal": weight, "pdf_up": weight * factor}
    for index, name in enumerate(QUARTERS):
        weights[name] = 4 * weight * (quarter(event_id) == index)
    for name, own in weights.items():
        found = histogram["all", name, :]
        for sums, power in ((found.values(), 1), (found.variances(), 2)):
            assert sums[1:-1] == pytest.approx(np.histogram(value, EDGES, weights=own**power)[0])
