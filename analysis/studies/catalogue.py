"""The list of studies, and the caption and figure of each of their tables, from `catalogue.yaml`.

A study is a function of the study's name that takes a `Subject`. A study of the fit returns the
rows of its one table, and a study of the events yields several `Table`s. Studies are imported only
when they are run, because some need torch or XGBoost.
"""

from pathlib import Path
from typing import Literal

from hwwbell.analysis.records.study import Plot
from hwwbell.errors import HwwbellError
from hwwbell.settings import Settings, suggestion
from hwwbell.yaml_files import read_yaml

ONLY_TABLE = "TEST"
"""The catalogue's name for the table of a study of the fit, which is stored under the test's."""


class Presentation(Settings, extra="forbid"):
    """How the report shows one table of a study."""

    caption: str
    """The caption. The table's `facts` fill its fields, such as `{events:,}`."""
    figure: Plot
    """The columns that are drawn, and how."""


class Study(Settings):
    """The entry of one study in the catalogue."""

    module: str
    """The module of this package that has the study's function."""
    letter: str = ""
    """The study's letter in appendix G of the paper."""
    description: str
    """The line that `hwwbell study --list` prints."""
    config: str = "default"
    """The configuration that the command line gives the study if the user names none."""
    options: tuple[Literal["test", "toys", "size"], ...]
    """The options that the study uses. Giving any other is an error."""
    tables: dict[str, Presentation]
    """The caption and the figure of each table, by the table's name."""


CATALOGUE = Path(__file__).with_suffix(".yaml")
STUDIES = {name: Study(**entry) for name, entry in read_yaml(CATALOGUE).items()}
OF_THE_FIT = [name for name, study in STUDIES.items() if ONLY_TABLE in study.tables]


def study_names(wanted: str) -> list[str]:
    """Return the studies meant by a name, a letter of appendix G, or `all` for those of the fit."""
    if wanted.lower() == "all":
        return list(OF_THE_FIT)
    for name, study in STUDIES.items():
        if wanted.lower() in (name, study.letter.lower() or name):
            return [name]
    raise HwwbellError(f"no study '{wanted}'; {suggestion(wanted, [*STUDIES, 'all'])}")
