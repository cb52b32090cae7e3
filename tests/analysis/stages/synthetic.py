"""Small tables whose yields can be worked out by hand."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

COLUMNS = {
    "units": "GeV",
    "leptons": [
        {"pt": "e_pt", "eta": "e_eta", "phi": "e_phi", "charge": 1, "flavour": 11},
        {"pt": "mu_pt", "eta": "mu_eta", "phi": "mu_phi", "charge": -1, "flavour": 13},
    ],
    "met": {"pt": "met", "phi": "met_phi"},
}
JETS = {"pt": "j_pt", "eta": "j_eta", "phi": "j_phi", "btag": {"column": "tag", "threshold": 1}}


def dileptons(count, seed=0, passing=1.0, **columns):
    """Events of which the first `passing` share is preselected, with one forward-going jet."""
    random = np.random.default_rng(seed)
    made = {"event": np.arange(count), "run": np.ones(count, int)}
    for name in ("e", "mu"):
        made[f"{name}_pt"] = random.uniform(25, 60, count)
        made[f"{name}_eta"] = random.uniform(-1, 1, count)
        made[f"{name}_phi"] = random.uniform(-3, 3, count)
    made["mu_pt"][round(passing * count) :] = 5
    made |= {"met": random.uniform(25, 80, count), "met_phi": random.uniform(-3, 3, count)}
    made |= {"j_pt": 25.0, "j_eta": 2.0, "j_phi": 0.0, "tag": 0.0}
    return {name: np.broadcast_to(values, count) for name, values in (made | columns).items()}


def saved(path, events, keep=slice(None)):
    pq.write_table(pa.table({name: values[keep] for name, values in events.items()}), path)
    return str(path)


def dataset(files, columns=None, reading=None, **keys):
    return {
        "files": files,
        "reading": {"columns": COLUMNS | (columns or {})} | (reading or {}),
    } | keys
