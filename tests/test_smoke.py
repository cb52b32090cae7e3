"""One short pass through every library, which `make test-oldest` runs at their lower bounds."""

import importlib
import pkgutil

import pytest
from conftest import LEARNED

import hwwbell

pytestmark = pytest.mark.slow


def test_every_module_imports():
    names = [
        module.name
        for layer in ("physics", "samples", "models", "processors", "analysis")
        for module in pkgutil.walk_packages(
            importlib.import_module(f"hwwbell.{layer}").__path__, f"hwwbell.{layer}."
        )
    ]
    assert len([importlib.import_module(name) for name in names]) > 100


def test_the_commands_run(command, small_file, delphes_file, tmp_path):
    assert "reconstruct" in command("--help").stdout
    assert "160" in command("inspect", delphes_file).stdout
    config, out = small_file(tmp_path / "analysis.yaml", **LEARNED), tmp_path / "out"
    command("run", config, "-o", out, "--workers", 1)
    results = hwwbell.read_results(out)
    score, i3 = (test["statistics_only_z"] for test in results["tests"])
    assert score > i3 > 0 and results.histograms() and results.workspace().channels
    command("train", config, "-o", tmp_path / "models", "--only", "bdt", "--workers", 1)
    assert (tmp_path / "models" / "bdt.json").exists()
