"""The labels of samples, regions, tests and parameters, and the LaTeX that labels may hold."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.records.tests import TestResult
from hwwbell.physics.labels import SYMBOLS, axis_label, symbol
from hwwbell.yaml_files import read_yaml

WORDS = read_yaml(Path(__file__).with_name("words.yaml"))
DATA_LABELS, DATA_NAMES = WORDS["data"], WORDS["data_in_a_sentence"]
PER_BIN = re.compile(r"staterror_(?P<region>\w+)\[(?P<bin>\d+)\]")
"""cabinetry's name for the MC statistics of one bin. A user's names cannot have brackets."""
MATH = re.compile(r"(?<!\\)\$(.*?)(?<!\\)\$")
"""A formula in a label: the LaTeX between two dollar signs."""
SUBSCRIPTED = re.compile(r"\b(m|p|H|Δ[φηR])(T|ℓℓ)\b")
"""A kinematic symbol that plain text writes without its subscript, such as pT or mℓℓ."""


@cache
def has_math(label: str) -> bool:
    r"""Return whether a label has formulas between dollar signs, and matplotlib can draw them all.

    Only such formulas are passed on as LaTeX, so no label can carry a command such as `\input`.
    """
    if not MATH.search(label):
        return False
    from matplotlib.mathtext import MathTextParser

    try:
        # The parser accepts anything inside \text{}, so that content is checked as a formula too.
        for variant in (label, label.replace(r"\text{", r"\mathrm{").replace(r"\text ", "^^")):
            MathTextParser("path").parse(variant)
    except (ValueError, RecursionError):
        return False
    return True


def typeset(label: str) -> str:
    """Return a label for matplotlib: pT gets its subscript, and faulty LaTeX is shown as typed."""
    if "$" not in label:
        return SUBSCRIPTED.sub(r"$\\mathrm{\1_{\2}}$", label)
    return label if has_math(label) else label.replace("$", r"\$")


def plain(label: str) -> str:
    r"""Return a label for the page or the terminal, with its formulas written in Unicode.

    Examples:
        >>> plain(r"$Z \to \tau\tau$ + jets")
        'Z → ττ + jets'
    """
    if not has_math(label):
        return label
    from pylatexenc.latex2text import LatexNodes2Text

    as_text = LatexNodes2Text().latex_to_text  # which drops a space that follows a command
    return MATH.sub(lambda x: as_text(x[1].replace(" ", "{} ")).replace("_", ""), label)


def _capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


class Labels:
    """The labels of one run. A name without a label in the configuration is written in words.

    Args:
        results: The run, whose stored configuration has the labels.
        form: The conversion of each label's LaTeX: `plain`, `typeset`, or `str` to keep it.
    """

    def __init__(self, results: RunRecord, form: Callable[[str], str] = plain) -> None:
        self.results, self.config, self.form = results, results.provenance.configuration, form
        self.samples = {name: form(x.label or name) for name, x in self.config.samples.items()}
        """The label of each sample, by its name."""

    def region(self, name: str) -> str:
        """Return the label of a region."""
        return self.form(self.config.regions[name].label or _capitalised(name.replace("_", " ")))

    def axis(self, observable: str) -> str:
        """Return the label and unit of a feature, an observable or an input of the score."""
        if observable in SYMBOLS or observable in getattr(self.config, "features", ()):
            return self.form(axis_label(observable))
        return f"{observable}, as the score takes it"

    def test(self, test: TestResult) -> str:
        """Return a test's observable and null, and its name if the user gave it one."""
        label = f"{self.form(symbol(test.observable))} against {WORDS['nulls'][test.null]}"
        return label if test.name == f"{test.observable}_{test.null}" else f"{label} ({test.name})"

    def parameter(self, name: str) -> str:
        """Return the label of a workspace's parameter. Bins are numbered from 0, as in pyhf."""
        if (variation := self.config.variations.get(name)) and variation.label:
            return self.form(variation.label)
        if per_bin := PER_BIN.fullmatch(name):
            return f"MC statistics: {self.region(per_bin['region'])}, bin {per_bin['bin']}"
        words = " ".join(self.samples.get(word, word) for word in name.split("_"))
        return "α" if name == "alpha" else _capitalised(words.strip())

    def cut(self, step: str) -> str:
        """Return a step of the cutflow, such as '20 ≤ MET'."""
        return self.form(" ".join(SYMBOLS.get(word, word) for word in step.split(" ")))
