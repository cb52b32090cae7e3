"""The manual's examples, links and generated pages."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from conftest import BIN
from ruamel.yaml import YAML

import hwwbell
from hwwbell.analysis.cli import app
from hwwbell.analysis.config import Sample
from hwwbell.processors.scheduling.queues import Queue
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.simulation.recipe import Recipe

ROOT = Path(__file__).parents[1]
NAVIGATION = re.findall(r"[\w-]+\.md", (ROOT / "mkdocs.yml").read_text())
FOUND = {path.name: path for path in sorted(ROOT.glob("docs/*.md"))}
FOUND |= {name: ROOT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")}
PAGES = [FOUND[name] for name in dict.fromkeys([*NAVIGATION, *FOUND])]
"""In the order of the site, so that a page may use what an earlier one made."""
MANUAL = [page for page in PAGES if page.name not in ("CHANGELOG.md", "CONTRIBUTING.md")]
NEEDS_DASK_AWKWARD = re.compile(r"lazy=True|apply_to_fileset")


def blocks(language):
    block = re.compile(rf"```{language}\n(.*?)```", re.S)
    return [text for page in MANUAL for text in block.findall(page.read_text())]


def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(ROOT / "docs/reference.py"))["pages"]()
    for name, text in pages.items():
        assert (ROOT / "docs" / name).read_text() == text, f"{name}: run `make docs`"


def test_every_setting_has_a_description():
    reference = runpy.run_path(str(ROOT / "docs/reference.py"))
    models = reference["with_nested"](hwwbell.Config, Recipe, Queue)
    # The heading of a variation or a correction gives its `kind`, and the class describes it.
    lacking = [model.__name__ for model in models if not model.__doc__]
    for model in models:
        fields = model.model_fields
        lacking += [
            f"{model.__name__}.{x}" for x in fields if not fields[x].description and x != "kind"
        ]
    assert len(models) > 40 and not lacking


def test_the_default_selection_has_the_yields_of_a_run(default):
    page = (ROOT / "docs/configuration.md").read_text()
    lines = re.search(r"^\| sample \|.*?\n\n", page, re.M | re.S)[0].strip().splitlines()
    (_, *regions), _, *rows = ([cell.strip(" `") for cell in x.split("|")[1:-1]] for x in lines)
    for column, region in enumerate(regions, start=1):
        stated = {row[0]: float(row[column].replace(",", "")) for row in rows}
        assert stated == pytest.approx(default.results["yields"][region], abs=0.6)  # rounded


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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_make_has_the_targets_that_the_docs_name():
    text = "".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"(?:```sh\n|`)make ([a-z-]+)", text))
    named |= set(re.findall(r"^make ([a-z-]+)", "".join(blocks("sh")), re.M))
    targets = set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.M))
    assert len(named) > 5 and named <= targets


def test_commands_within_sentences_exist_with_their_options():
    commands = typer.main.get_command(app).commands
    text = "".join(page.read_text() for page in MANUAL)
    mentions = re.findall(r"`hwwbell ([a-z]+)([^`]*)`", text)
    assert len(mentions) > 10
    for name, arguments in mentions:
        options = {option for parameter in commands[name].params for option in parameter.opts}
        assert set(re.findall(r" (--?[a-z-]+)", arguments)) <= options, name + arguments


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
    eager = [block for block in blocks("python") if not NEEDS_DASK_AWKWARD.search(block)]
    run_python("\n".join(eager), tmp_path)
    assert (tmp_path / "ranking.pdf").exists() and (tmp_path / "events/ww/0000.parquet").exists()


@pytest.mark.parametrize(
    "block",
    list(filter(NEEDS_DASK_AWKWARD.search, blocks("python"))),
    ids=lambda block: NEEDS_DASK_AWKWARD.search(block)[0],
)
def test_the_lazy_examples_run(block, delphes_file, tmp_path):
    pytest.importorskip("dask_awkward")
    shutil.copy(delphes_file, tmp_path / "events.root")
    run_python(block, tmp_path)
