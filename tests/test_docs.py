"""The docs' examples and links."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BIN
from ruamel.yaml import YAML

import hwwbell
from hwwbell.processors.queues import Queue
from hwwbell.samples.datasets import Sample
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.simulation.recipe import Recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        x for page in PAGES for x in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


def test_the_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs/reference.py"))["reference"]()
    assert (ROOT / "docs/reference.md").read_text() == written + "\n", "run `make docs`"


@pytest.mark.parametrize("text", blocks("yaml"), ids=lambda text: text.split(":")[0])
def test_yaml_examples_are_valid(text, tmp_path):
    content = YAML(typ="safe").load(text)
    key, value = next(iter(content.items()))
    if key == "extends":
        (tmp_path / "example.yaml").write_text(text)
        assert hwwbell.load_config(tmp_path / "example.yaml") != hwwbell.load_config(value)
    elif key == "datasets":
        assert all(Recipe(**recipe).seed for recipe in value.values())
    else:
        model = {"reading": Reading, "system": Queue}.get(key, Sample)
        assert model(**(content if key == "system" else value)).model_fields_set


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [x.lower().replace(" ", "-") for x in headings], f"{name}#{anchor}"


def test_make_has_the_targets_that_the_docs_name():
    text = "".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"(?:^|`)make ([a-z-]+)", text, re.M))
    assert len(named) > 5 and named <= set(
        re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.M)
    )


def test_the_citation_credits_the_paper_and_the_generators():
    cited = str(YAML(typ="safe").load(ROOT / "CITATION.cff")["references"])
    assert all(word in cited for word in ("2605.19754", "PYTHIA", "DELPHES"))


def run_python(block, folder):
    line = [sys.executable, "-c", block]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.slow
def test_every_command_in_the_docs_runs(generators, delphes_file, small_file, tmp_path):
    """In one folder, which has small versions of the files that the pages leave to the reader."""
    shutil.copy(delphes_file, tmp_path / "events.root")
    (tmp_path / ".generators").symlink_to(generators)
    recipe = {"seed": 9, "cross_section": 1, "shards": 1, "shard_size": 20}
    recipe["pythia"] = ["WeakDoubleBoson:ffbar2WW = on"]
    (tmp_path / "recipes.yaml").write_text(json.dumps({"datasets": {"ww": recipe}}))
    network = {"width": 8, "depth": 1, "optimiser": {"rounds": 1, "steps_per_round": 5}}
    training = {"cddpm": network | {"signal_examples": 0}, "bdt": {"trees": 3}}
    training["regression"] = network | {"preset": "regression"}
    training["score"] = {"spin": network, "process": network, "signal_examples": 0}
    content = json.loads(small_file(tmp_path / "analysis.yaml").read_text())
    (tmp_path / "analysis.yaml").write_text(json.dumps(content | {"training": training}))

    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    for block in blocks("sh"):
        line = ["bash", "-ec", re.sub(r"^make .*", "", block, flags=re.M)]
        done = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, block + done.stderr[-3000:]
    run_python(blocks("python")[0], tmp_path)
    assert (tmp_path / "ranking.pdf").exists() and (tmp_path / "events/ww/0000.parquet").exists()


@pytest.mark.parametrize("block", blocks("python")[1:], ids=["lazy", "fileset"])
def test_the_lazy_examples_run(block, delphes_file, tmp_path):
    pytest.importorskip("dask_awkward")
    shutil.copy(delphes_file, tmp_path / "events.root")
    run_python(block, tmp_path)
