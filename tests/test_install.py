import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_importing_is_light():
    code = "import sys, hwwbell, hwwbell.analysis.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert not {"numpy", "torch", "dask", "matplotlib"} & set(loaded.split())


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed_outside_the_checkout(way, default, tmp_path):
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
    python(
        tmp_path / "site/bin/hwwbell",
        "run",
        "-o",
        "out",
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
    )
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert results["provenance"]["inputs"][0]["path"].startswith(str(tmp_path / "site"))
    assert results["tests"][0]["projected_z"] == pytest.approx(
        default.results["tests"][0]["projected_z"]
    )
