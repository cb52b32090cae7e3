import ast
import fnmatch
import json
import os
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def imported_by(paths):
    """The top-level packages that the files import, with a file for each."""
    found = {}
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                found |= {alias.name.partition(".")[0]: path.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                found[node.module.partition(".")[0]] = path.name
    return found


def test_every_imported_package_is_declared():
    extras = PROJECT["optional-dependencies"]
    requirements = [*PROJECT["dependencies"], *(x for n in extras if n != "dev" for x in extras[n])]
    declared = {canonicalize_name(Requirement(text).name) for text in requirements}
    sources = [*(ROOT / "src/hwwbell").glob("*.py")]
    for layer in ("physics", "samples", "models", "processors", "analysis"):
        sources += (ROOT / layer).rglob("*.py")
    declared.add("pythia8")  # comes with the generators, in samples/simulation/environment.yml
    imported, installed = imported_by(sources), packages_distributions()
    undeclared = {
        package: file
        for package, file in imported.items()
        if package not in {"hwwbell", *sys.stdlib_module_names}
        and declared.isdisjoint(map(canonicalize_name, installed.get(package, [package])))
    }
    assert {"dask", "xgboost"} < imported.keys() and not undeclared


def test_every_dependency_has_a_lower_bound_that_is_tested():
    bounds = {x.name: list(x.specifier) for x in map(Requirement, PROJECT["dependencies"])}
    assert all([x.operator for x in bound] == [">="] for bound in bounds.values())
    # `make test-oldest` installs all bounds but torch's, which must admit the pinned version.
    (pinned,) = [x for x in (ROOT / "constraints.txt").read_text().split() if "torch==" in x]
    assert pinned.removeprefix("torch==") in bounds["torch"][0]


@pytest.mark.parametrize(
    ("module", "slow_imports"),
    [
        ("cli", {"numpy", "torch", "dask", "matplotlib"}),
        ("run", {"torch", "coffea", "distributed", "matplotlib", "pyhf", "scipy.stats", "pandas"}),
    ],
)
def test_importing_is_light(module, slow_imports):
    code = f"import sys, hwwbell.analysis.{module}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert not slow_imports & set(loaded.split())


@pytest.mark.slow
@pytest.mark.parametrize(("way", "analysis"), [("wheel", "default"), ("git", "paper")])
def test_installed_outside_the_checkout(way, analysis, request, tmp_path):
    def python(*arguments, **options):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            check=True,
            capture_output=True,
            text=True,
            **options,
        )

    source = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
        python("-m", "build", "--outdir", tmp_path, tmp_path / "clone")  # by way of the sdist
        source = next(tmp_path.glob("*.whl"))
    python("-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", source)
    tracked = subprocess.check_output(["git", "ls-tree", "-r", "--name-only", "HEAD"], cwd=ROOT)
    shipped = ("analysis/", "cabinetry_configs/", "models/", "physics/", "processors/", "samples/")
    names = [name for name in tracked.decode().splitlines() if name.startswith(shipped)]
    missing = [name for name in names if not (tmp_path / "site/hwwbell" / name).exists()]
    assert missing == fnmatch.filter(names, "samples/production/*.parquet")  # the next bundle
    python(
        tmp_path / "site/bin/hwwbell",
        "run",
        analysis,
        "-o",
        "out",
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
    )
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert results["provenance"]["inputs"][0]["path"].startswith(str(tmp_path / "site"))
    assert results["tests"][0]["projected_z"] == pytest.approx(
        request.getfixturevalue(analysis).results["tests"][0]["projected_z"]
    )
