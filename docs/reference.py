"""Write the manual's reference pages from the code: `make docs`."""

import inspect
import json
import re
import textwrap
import typing
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pydantic
import typer
from pydantic.fields import FieldInfo

import hwwbell
from hwwbell.analysis.cli import app
from hwwbell.analysis.config import Config
from hwwbell.analysis.records.run import RunRecord, StoredConfig
from hwwbell.analysis.results import StudyTables
from hwwbell.analysis.studies.catalogue import OF_THE_FIT, STUDIES
from hwwbell.models.store import BUNDLED_MODELS
from hwwbell.physics.entanglement import Tomography
from hwwbell.physics.features import FEATURES
from hwwbell.processors.scheduling.queues import Queue
from hwwbell.samples.corrections.lookup import Correction
from hwwbell.samples.simulation.recipe import Recipe
from hwwbell.samples.sources import Source
from hwwbell.samples.variations import Variation

Model = type[pydantic.BaseModel]

NOTICE = "<!-- Written by `make docs` from the code. Edit the docstrings, not this file. -->"
BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
RETURNED = {
    Source: ("read", "metadata"),
    Tomography: ("measures", "negativity_interval", "as_dict"),
    StudyTables: ("figure",),
}
"""The classes that public functions return, with the members that are meant for users."""


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def summary(documented: Any) -> str:
    """The first paragraph of a docstring."""
    return one_line((documented.__doc__ or "").split("\n\n")[0])


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def models_in(annotation: Any) -> Iterator[Model]:
    if isinstance(annotation, type) and issubclass(annotation, pydantic.BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)


def parts_of(field: FieldInfo) -> list[Model]:
    """The models nested in a field. A stored configuration is described with the settings."""
    return [part for part in dict.fromkeys(models_in(field.annotation)) if part is not StoredConfig]


def with_nested(*roots: Model) -> list[Model]:
    """The models and all that they hold, each once, the outermost first."""
    models = list(roots)
    for model in models:
        for field in model.model_fields.values():
            models += [part for part in parts_of(field) if part not in models]
    return models


def title_of(model: Model) -> str:
    """A model's heading. A variation or a correction is found under the `kind` that users type."""
    for base in (Variation, Correction):
        if issubclass(model, base):
            kinds = " or ".join(choices_in(model.model_fields["kind"].annotation))
            return f"{base.__name__} of kind {kinds}"
    return model.__name__


def titles_of(models: list[Model]) -> dict[Model, str]:
    return {model: title_of(model) for model in models}


def link_to(title: str) -> str:
    return f"[{title}](#{title.lower().replace(' ', '-')})"


def choices_in(annotation: Any) -> Iterator[Any]:
    if typing.get_origin(annotation) is typing.Literal:
        yield from typing.get_args(annotation)
    elif typing.get_origin(annotation) is not dict:
        for argument in typing.get_args(annotation):
            yield from choices_in(argument)


def meaning(field: FieldInfo, titles: dict[Model, str]) -> str:
    sentences = [one_line(field.description)]
    if choices := [f"`{choice}`" for choice in choices_in(field.annotation)]:
        sentences.append(f"Takes {', '.join(choices)}.")
    if links := [link_to(titles[part]) for part in parts_of(field)]:
        sentences.append(f"See {', '.join(links)}.")
    bounds = [
        f"{words} {getattr(constraint, key):,.10g}"
        for key, words in BOUNDS.items()
        for constraint in field.metadata
        if hasattr(constraint, key)
    ]
    if bounds:
        sentences.append(", ".join(bounds).capitalize() + ".")
    return " ".join(filter(None, sentences))


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = "bundled" if field.default == BUNDLED_MODELS else field.default
    if isinstance(value, pydantic.BaseModel):
        value = value.model_dump(mode="json", exclude_unset=True)
    return "" if value in (None, {}, ()) else f"`{json.dumps(value)}`"


def settings_page() -> Iterator[str]:
    yield "# Settings"
    yield (
        "Every key of the three kinds of YAML file. A [Config](#config) is "
        "[an analysis](configuration.md), a [Recipe](#recipe) is "
        "[a dataset to simulate](simulation.md), and a [Queue](#queue) is "
        "[a batch system](clusters.md). Cuts and observables name [features](#features)."
    )
    titles = titles_of(with_nested(Config, Recipe, Queue))
    for model, title in titles.items():
        fields = model.model_fields.items()
        rows = [[f"`{name}`", default_of(field), meaning(field, titles)] for name, field in fields]
        yield from (f"## {title}", summary(model))
        yield table(["key", "default", "meaning"], rows)
    yield from ("## Features", "Momenta and masses are in GeV.")
    yield table(["feature", "meaning"], ([f"`{name}`", text] for name, text in FEATURES.items()))


def results_page() -> Iterator[str]:
    yield "# results.json"
    yield (
        "Every key of a run's `results.json`, starting from its top level. "
        "[The statistical method](statistics.md) explains the quantities. In Python, "
        "`results[KEY]` gives them as plain values and `results.record.KEY` with types. "
        "A key that does not apply to a run is missing or null."
    )
    titles = titles_of(with_nested(RunRecord))
    for model, title in titles.items():
        rows = [[f"`{name}`", meaning(field, titles)] for name, field in model.model_fields.items()]
        yield from (f"## {title}", summary(model), table(["key", "meaning"], rows))


def parameter_row(parameter: Any) -> list[str]:
    is_argument = parameter.param_type_name == "argument"
    names = [parameter.name.upper()] if is_argument else parameter.opts
    is_unset = parameter.default is None or parameter.default is False
    default = "required" if parameter.required else "" if is_unset else f"`{parameter.default}`"
    return [", ".join(f"`{name}`" for name in names), default, one_line(parameter.help)]


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield (
        "A fault in the input ends a command with one message and exit status 1. "
        "Ctrl-C ends it with status 130."
    )
    for name, command in typer.main.get_command(app).commands.items():
        parameters = sorted(command.params, key=lambda x: x.param_type_name != "argument")
        yield from (f"## hwwbell {name}", one_line(command.help))
        yield table(["argument", "default", "meaning"], map(parameter_row, parameters))
    yield from ("## List of studies", "The letters are those of the paper's appendix G.")
    rows = [
        [f"`{name}`", x.letter, "the fit" if name in OF_THE_FIT else "the events", x.description]
        for name, x in STUDIES.items()
    ]
    yield table(["name", "letter", "studies", "content"], rows)


def signature(name: str, function: Any) -> str:
    """The call, with its defaults and without its types."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def paragraphs_of(text: str) -> Iterator[str]:
    """The paragraphs, with each doctest as a block of code."""
    for paragraph in text.strip().split("\n\n"):
        yield f"```pycon\n{paragraph}\n```" if paragraph.startswith(">>>") else paragraph


def docstring(documented: Any) -> Iterator[str]:
    """A docstring in Google's style, as paragraphs of Markdown."""
    text = inspect.getdoc(documented) or ""
    introduction, *sections = re.split(r"^(\w+):\n(?= )", text, flags=re.M)
    yield from paragraphs_of(introduction)
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        own, *following = re.split(r"^(?=\S)", indented, maxsplit=1, flags=re.M)
        body = textwrap.dedent(own).strip()
        if title in ("Args", "Attributes"):
            entries = [entry.split(": ", 1) for entry in re.split(r"\n(?=\S)", body)]
            rows = [[f"`{name}`", one_line(described)] for name, described in entries]
            yield table(["argument" if title == "Args" else "attribute", "meaning"], rows)
        elif title.startswith("Example"):
            yield from paragraphs_of(body)
        else:
            yield f"**{title}:** {body}"
        yield from paragraphs_of("".join(following))


def members(owner: type, names: Iterable[str]) -> Iterator[str]:
    rows = []
    for name in names:
        member = vars(owner)[name]
        if inspect.isfunction(member):
            rows.append([f"`{signature(name, member)}`", summary(member)])
        elif isinstance(member, property | cached_property):
            rows.append([f"`{name}`", summary(member)])
    if rows:
        yield table(["member", "meaning"], rows)


def api_page() -> Iterator[str]:
    yield "# Python API"
    yield "Every name of `import hwwbell`. [Work in Python](python.md) shows them in use."
    for name in sorted(hwwbell.__all__, key=str.lower):
        public = getattr(hwwbell, name)
        yield f"## {name}"
        if isinstance(public, type) and issubclass(public, pydantic.BaseModel):
            yield f"Its keywords are [these settings](reference.md#{name.lower()})."
        elif public is not hwwbell.HwwbellError:
            yield f"`hwwbell.{signature(name, public)}`"
        yield from docstring(public)
        if isinstance(public, type) and public is not hwwbell.Reading:  # its members are internal
            yield from members(public, (x for x in vars(public) if not x.startswith("_")))
    for returned, names in RETURNED.items():
        yield from (f"## {returned.__name__} objects", summary(returned))
        yield from members(returned, names)


def pages() -> dict[str, str]:
    """The text of each generated page, by its file name."""
    paragraphs = {
        "reference.md": settings_page(),
        "commands.md": commands_page(),
        "api.md": api_page(),
        "results.md": results_page(),
    }
    return {
        name: "\n\n".join([next(parts), NOTICE, *filter(None, parts)]) + "\n"
        for name, parts in paragraphs.items()
    }


if __name__ == "__main__":
    for file_name, content in pages().items():
        Path(__file__).with_name(file_name).write_text(content, encoding="utf-8")
