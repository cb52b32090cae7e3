"""Remeasure every figure of docs/performance.md.

    python benchmarks/performance.py [PART ...] [--generators .generators] [--write]

Each part is one of the scripts in this folder, which prints Markdown tables. They need the machine
to themselves. Those that count the CPU time of one core run two at a time, each on its own core.
`--write` puts the tables into the page.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/performance.md"
LANES = ("fits", "bins"), ("variations", "corrections", "toys")
"""The parts that need one core, in two groups that take about equally long."""


def parts(options):
    """The script and the arguments of each part, by the name that marks its place in the page."""
    root = ["--generators", options.generators.resolve()] if options.generators else []
    return {
        "commands": ["timings.py"],
        "sampler": ["sampler.py", *root],
        "variations": ["variations.py"],
        "corrections": ["corrections.py"],
        "scheduler": ["scheduler.py"],
        "large_inputs": ["large_inputs.py"],
        "mixed_pool": ["mixed_pool.py"],
        "fits": ["fits.py", *root],
        "bins": ["fits.py", "--scaling"],
        "toys": ["toys.py", *root],
    }


def with_tables(page, name, tables):
    """`page` with `tables` between the marks of the part `name`."""
    marked = re.compile(f"<!-- {name} -->.*?<!-- end -->", re.DOTALL)
    changed, places = marked.subn(lambda _: f"<!-- {name} -->\n\n{tables}\n\n<!-- end -->", page)
    if places != 1:
        sys.exit(f"{PAGE}: needs the marks of '{name}' once")
    return changed


def measured(name, script, *arguments):
    """The tables that a part prints, or None if it fails."""
    line, start = [sys.executable, HERE / script, *arguments], time.perf_counter()
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    print(f"## {name} ({time.perf_counter() - start:.0f} s)\n\n{done.stdout}", flush=True)
    if done.returncode:
        print(done.stderr[-3000:], file=sys.stderr)
        return None
    lines = done.stdout.splitlines()  # the progress bars are among them
    return "\n".join(line for line in lines if line.startswith("|") or not line).strip()


def measure_all(chosen):
    """The tables of the `chosen` parts, by name."""
    cores, tables = sorted(os.sched_getaffinity(0)), {}

    def on_one_core(lane, core):
        os.sched_setaffinity(0, {core})  # of this thread, and so of the processes that it starts
        tables.update({name: measured(name, *chosen[name]) for name in lane if name in chosen})

    with ThreadPoolExecutor(len(LANES)) as pool:
        list(pool.map(on_one_core, LANES, (cores[0], cores[-1])))
    return tables | {name: measured(name, *chosen[name]) for name in chosen if name not in tables}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help="all by default")
    parser.add_argument("--generators", type=Path, help="an environment with ROOT")
    parser.add_argument("--write", action="store_true", help=f"update {PAGE.name}")
    options = parser.parse_args()
    known = parts(options)
    if unknown := set(options.parts) - set(known):
        parser.error(f"no part {', '.join(unknown)}; choose from {', '.join(known)}")
    tables = measure_all({name: known[name] for name in options.parts or known})
    if options.write:
        page = PAGE.read_text("utf-8")
        for name in filter(tables.get, tables):
            page = with_tables(page, name, tables[name])
        PAGE.write_text(page, "utf-8")
    if failed := [name for name in tables if tables[name] is None]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
