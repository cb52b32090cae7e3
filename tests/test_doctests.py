"""The examples in the docstrings. Each runs in a temporary folder, with `hwwbell` imported."""

import ast
import doctest
import importlib
import re

import pytest
from conftest import ROOT

import hwwbell

LAYERS = ("physics", "samples", "models", "processors", "analysis")
STARTS_A_CLUSTER = re.compile(r"\b(run|study|train|simulate|events)\(")


def modules():
    for path in sorted((ROOT / "src/hwwbell").glob("*.py")):
        yield path, f"hwwbell.{path.stem}"
    for layer in LAYERS:
        for path in sorted((ROOT / layer).rglob("*.py")):
            yield path, ".".join(["hwwbell", *path.relative_to(ROOT).with_suffix("").parts])


def examples():
    """Found in the source, so that collecting them imports nothing."""
    documented = ast.Module | ast.ClassDef | ast.FunctionDef
    for path, module in modules():
        for node in ast.walk(ast.parse(path.read_bytes())):
            text = isinstance(node, documented) and ast.get_docstring(node)
            code = [x.source for x in doctest.DocTestParser().get_examples(text or "")]
            if code:
                marks = [pytest.mark.slow] if STARTS_A_CLUSTER.search("".join(code)) else []
                name = f"{module}.{getattr(node, 'name', '__doc__')}"
                yield pytest.param(module.removesuffix(".__init__"), text, id=name, marks=marks)


@pytest.fixture(scope="module")
def folder_of_runs(tmp_path_factory):
    """The examples that need a run share one folder, so that they share the run."""
    return tmp_path_factory.mktemp("examples")


@pytest.mark.parametrize(("module", "text"), list(examples()))
def test_example(module, text, request, tmp_path, folder_of_runs, monkeypatch):
    monkeypatch.chdir(folder_of_runs if request.node.get_closest_marker("slow") else tmp_path)
    monkeypatch.setattr("coffea.util.coffea_console.stderr", True)  # for its progress bars
    names = vars(importlib.import_module(module)) | {"hwwbell": hwwbell}
    test = doctest.DocTestParser().get_doctest(text, names, module, None, None)
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    report = []
    assert not runner.run(test, out=report.append).failed, "".join(report)
