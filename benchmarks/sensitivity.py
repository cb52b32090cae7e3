"""The learned score beside the paper's recipe, at the paper's yields, null and systematics.

python benchmarks/sensitivity.py
"""

import tempfile
from pathlib import Path

import hwwbell
from hwwbell.processors.scheduling.cluster import local_client

if __name__ == "__main__":
    paper, default = (hwwbell.load_config(name).model_dump() for name in ("paper", "default"))
    signal = paper["regions"]["signal"]
    regions = {
        "signal": signal,
        "signal_with_b_veto": {"cuts": signal["cuts"] | {"n_btags": (0, 1)}},
        "wide": default["regions"]["wide"],
    }
    tests = [
        {
            "name": f"{observable}_{region}",
            "observable": observable,
            "against": "product",
            "regions": [region],
        }
        for observable, region in (
            ("i3", "signal"),
            ("score", "signal_with_b_veto"),
            ("score", "wide"),
        )
    ]
    changes = {"regions": regions, "tests": tests, "observables": default["observables"]}
    with local_client() as client, tempfile.TemporaryDirectory() as scratch:
        found = [
            hwwbell.run(hwwbell.load_config("paper", **settings), Path(scratch), cluster=client)[
                "tests"
            ]
            for settings in ({}, changes)
        ]
    recipe, full_range = max(test["projected_z"] for test in found[0]), found[1][0]["projected_z"]
    print(f"{'projected Z at 139/fb':<32} Z    over the recipe, over full-range I3")
    for test in (*found[0], *found[1]):
        z = test["projected_z"]
        print(f"{test['name']:<30} {z:5.2f} {z / recipe:8.1f} {z / full_range:8.1f}")
