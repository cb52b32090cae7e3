"""The docs' examples and links."""

import re
import runpy
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import hwwbell
from hwwbell.processors.queues import Queue
from hwwbell.samples.datasets import Sample
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.simulation.recipe import Recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [x for page in PAGES for x in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]


def test_the_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs/reference.py"))["reference"]()
    assert (ROOT / "docs/reference.md").read_text() == written + "\n", "run `make docs`"


@pytest.mark.parametrize("text", EXAMPLES, ids=lambda text: text.split(":")[0])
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
