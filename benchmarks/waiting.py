"""What a user waits for, beside an earlier release on the same machine.

    python benchmarks/waiting.py CHECKOUT [--cabinetry]

CHECKOUT is a working tree of the earlier release, such as `git worktree add CHECKOUT 6bd9799`
makes. Both run their default analysis in this environment, each in a fresh process, so install
what the release needs: for `6bd9799` that is `simpleeval`. This tree then runs the analysis again
after one change at a time. That takes three minutes on two cores.

`--cabinetry` also times stock cabinetry's `ranking` and `limit` on each headline. The release's are
stopped after `--patience` seconds, which gives a bound.
"""

import argparse
import copy
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hwwbell

HERE, PROGRAMS = Path(__file__).parents[1], Path(sys.executable).parent


def seconds(tree, folder, program, *arguments, patience=None):
    """Return the wall time of a command that imports hwwbell from `tree`; None if it is stopped."""
    environment = os.environ | {"PYTHONPATH": str(tree.resolve() / "src")}
    start, line = time.perf_counter(), [PROGRAMS / program, *arguments]
    try:
        done = subprocess.run(
            line, cwd=folder, env=environment, capture_output=True, timeout=patience, check=False
        )
    except subprocess.TimeoutExpired:
        return None
    if done.returncode:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - start


def size(paths):
    """Return the number of files among `paths`, and their megabytes."""
    sizes = [path.stat().st_size for path in paths if path.is_file()]
    return len(sizes), sum(sizes) / 1e6


def changes():
    """Yield a description and a configuration, each of which differs from the last in one thing."""
    keys = {"samples", "tests"}
    given = hwwbell.load_config("default").model_dump(mode="json", include=keys, exclude_unset=True)
    config = {"extends": "default", "plots": {}} | copy.deepcopy(given)
    config["samples"]["ww"]["label"] = "W pairs"
    yield "a sample's label", config
    config["plots"] |= {"experiment": "CMS", "label": "Internal"}
    yield "the style", config
    config["plots"]["bins"] = {"mt": [60, 80, 100, 120, 160]}
    yield "one plot's bins", config
    config["tests"][-1]["regions"] = config["tests"][-1]["regions"][:-1]
    yield "one test", config
    config["samples"]["wt"]["priors"] = {"wt_normalisation": 0.2}
    yield "a prior", config


def row(what, theirs, ours, unit, patience=None):
    bound, theirs = ("over ", patience) if theirs is None else ("", theirs)
    digits = 1 if unit == " s" else 0
    shown = f"{bound}{theirs:,.{digits}f}{unit} | {ours:,.{digits}f}{unit}"
    print(f"| {what} | {shown} | {bound}{theirs / ours:.1f} |", flush=True)


def compare(release, folder, with_cabinetry, patience):
    print("| what | the release | this tree | ratio |\n|---|---|---|---|")
    theirs = seconds(release, folder, "hwwbell", "run", "-o", "old")
    row("`hwwbell run -o out`", theirs, seconds(HERE, folder, "hwwbell", "run", "-o", "new"), " s")
    old, new = (list((folder / name).rglob("*")) for name in ("old", "new"))
    row("files in the output folder", size(old)[0], size(new)[0], "")
    row("its size", size(old)[1], size(new)[1], " MB")
    results = [[path for path in paths if "cache" not in path.parts] for paths in (old, new)]
    row("its size without `cache/`", *(size(paths)[1] for paths in results), " MB")

    for command in ("ranking", "limit") if with_cabinetry else ():
        old, new = (hwwbell.read_results(folder / name).test() for name in ("old", "new"))
        paths = f"old/{old['workspace']}", f"new/{new['compact_workspace'] or new['workspace']}"
        before = seconds(release, folder, "cabinetry", command, paths[0], patience=patience)
        after = seconds(HERE, folder, "cabinetry", command, paths[1])
        row(f"`cabinetry {command}`", before, after, " s", patience)

    for what, config in changes():
        (folder / "changed.yaml").write_text(json.dumps(config))
        again = seconds(HERE, folder, "hwwbell", "run", "changed.yaml", "-o", "new")
        row(f"a rerun after changing {what}, beside the release's run", theirs, again, " s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--cabinetry", action="store_true")
    parser.add_argument("--patience", type=float, default=600)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(given.checkout, Path(scratch), given.cabinetry, given.patience)
