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
from hwwbell.samples.simulation.recipe import Recipe
from hwwbell.samples.sources import Source

Model = type[pydantic.BaseModel]

NOTICE = "<!-- Written by `make docs` from the code. Edit the docstrings, not this file. -->"
BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
HUGE = 1e9
"""A bound beyond this only guards against overflow, and is left out."""
WHILE_LOADING = {
    "extends": "The configuration to start from: a file, or a shipped one such as `default`. Each "
    "top-level key that you write replaces its whole value.",
    "change_samples": "Samples to add or replace, by name, while all others stay. A value of "
    "`null` drops the sample. See [`samples.NAME`](#samplesname).",
    "change_variations": "Variations to add or replace, by name, while all others stay. A value of "
    "`null` drops the variation. See [`variations.NAME`](#variationsname).",
}
"""The keys that are applied as a configuration is read, and so are no fields of `Config`."""
MOST_USED = (
    "extends",
    "luminosity",
    "change_samples",
    "samples.NAME.role",
    "samples.NAME.decays",
    "samples.NAME.datasets.files",
    "samples.NAME.datasets.cross_section",
    "samples.NAME.datasets.sum_of_weights",
    "samples.NAME.priors",
    "reading",
    "corrections",
    "regions.NAME.role",
    "regions.NAME.cuts",
    "tests.observable",
    "tests.against",
    "tests.regions",
    "change_variations",
    "models",
    "plots.features",
    "unblind",
)
SETTINGS_HEADER = ["key", "default", "meaning"]
RETURNED = {
    Source: ("read", "metadata"),
    Tomography: ("measures", "negativity_interval", "as_dict"),
    StudyTables: ("figure",),
}
"""The classes that public functions return, with the members that are meant for users."""
CONFIG_MEMBERS = (
    "luminosity_of",
    "reading_of",
    "corrections_of",
    "with_role",
    "signal",
    "signals",
    "predicted",
    "feature_names",
    "blind_regions",
)
"""The members of a configuration that are meant for users."""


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


def link_to(title: str) -> str:
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return f"[{title}](#{anchor})"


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
    if links := [link_to(title) for title in dict.fromkeys(map(titles.get, parts_of(field)))]:
        sentences.append(f"See {', '.join(links)}.")
    bounds = [
        f"{words} {getattr(constraint, key):,.10g}"
        for key, words in BOUNDS.items()
        for constraint in field.metadata
        if abs(getattr(constraint, key, HUGE)) < HUGE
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


def step_into(name: str, annotation: Any) -> str:
    """The keys that lead into a field's settings. NAME stands for a name that the user chooses."""
    if typing.get_origin(annotation) is dict:
        return step_into(f"{name}.NAME", typing.get_args(annotation)[1])
    inner = [part for part in typing.get_args(annotation) if any(models_in(part))]
    return step_into(name, inner[0]) if inner else name


def places_of(root: Model, path: str) -> dict[Model, str]:
    """The shortest chain of keys that leads to each kind of settings within `root`."""
    places, models = {root: path}, with_nested(root)
    choices = [parts_of(field) for model in models for field in model.model_fields.values()]
    kinds = [kind for choice in choices if len(choice) > 1 for kind in choice]
    # A chain through one `kind` of several would hold for that kind alone, so it comes last.
    for model in [*(x for x in models if x not in kinds), *models]:
        for name, field in model.model_fields.items() if model in places else ():
            for part in parts_of(field):
                step = step_into(name, field.annotation)
                places.setdefault(part, f"{places[model]}.{step}".lstrip("."))
    return places


def setting_row(name: str, field: FieldInfo, places: dict[Model, str]) -> list[str]:
    titles = {model: f"`{path}`" for model, path in places.items()}
    return [f"`{name}`", default_of(field), meaning(field, titles)]


def kinds_sections(path: str, kinds: list[Model], places: dict[Model, str]) -> Iterator[str]:
    """Settings that are told apart by `kind`: the keys that all share, then each kind's own."""
    base = next(x for x in kinds[0].__mro__ if all(issubclass(kind, x) for kind in kinds))
    shared = {name: field for name, field in base.model_fields.items() if name != "kind"}
    names = {x: " or ".join(choices_in(x.model_fields["kind"].annotation)) for x in kinds}
    titles = {kind: f"`{path}.kind: {names[kind]}`" for kind in kinds}
    choices = ", ".join(link_to(titles[x]).replace(titles[x], f"`{names[x]}`") for x in kinds)
    rows = [["`kind`", "required", f"The kind, which has further keys of its own: {choices}."]]
    rows += [setting_row(name, field, places) for name, field in shared.items()]
    yield from (f"### `{path}`", "Every kind takes these keys.", table(SETTINGS_HEADER, rows))
    for kind in kinds:
        rows = [setting_row(name, field, places) for name, field in kind.model_fields.items()]
        common = [setting_row(name, field, places) for name, field in shared.items()]
        own = [row for row in rows if row not in common and row[0] != "`kind`"]
        yield from (f"### {titles[kind]}", summary(kind), kind.model_fields["kind"].description)
        yield table(SETTINGS_HEADER, own) if own else ""


def sections(root: Model, path: str, title: str, more: Iterable[list[str]] = ()) -> Iterator[str]:
    """A table for `root`, and then one for each chain of keys below it, in alphabetical order."""
    places = places_of(root, path)
    for place in sorted(set(places.values())):
        model, *others = [model for model in places if places[model] == place]
        if others:
            yield from kinds_sections(place, [model, *others], places)
            continue
        rows = [setting_row(name, field, places) for name, field in model.model_fields.items()]
        yield f"### {title}" if model is root else f"### `{place}`"
        yield summary(model)
        yield table(SETTINGS_HEADER, [*more, *rows] if model is root else rows)


def settings_page() -> Iterator[str]:
    yield "# Settings"
    yield (
        "This page lists every key of the three kinds of YAML file: [an analysis](#an-analysis), "
        "[recipes for simulation](#recipes) and [a batch queue](#a-batch-queue). Dots stand for "
        "nesting, and NAME for a name that you choose. So `regions.NAME.role` is written "
        "`regions: {top: {role: control}}`. Where a key holds a list, as `tests` and `datasets` "
        "do, the keys below it are those of each entry. Cuts and observables use "
        "[the features](#features)."
    )
    places = places_of(Config, "")
    rows = {name: [f"`{name}`", "", text] for name, text in WHILE_LOADING.items()}
    for model, path in places.items():
        for name, field in model.model_fields.items():
            key = f"{path}.{name}".lstrip(".")
            rows[key] = setting_row(key, field, places)
    yield from (
        "## The keys that most users need",
        table(SETTINGS_HEADER, map(rows.get, MOST_USED)),
    )
    yield from ("## An analysis", "[Change the analysis](configuration.md) has examples.")
    yield from sections(Config, "", "Top-level keys", map(rows.get, WHILE_LOADING))
    yield from ("## Recipes", "[Simulate events](simulation.md) has examples.")
    yield from sections(Recipe, "datasets.NAME", "`datasets.NAME`")
    yield from ("## A batch queue", "[Run on a cluster](clusters.md) has examples.")
    yield from sections(Queue, "", "Keys of a queue")
    yield from ("## Features", "Momenta and masses are in GeV, and angles in radians.")
    yield table(["feature", "meaning"], ([f"`{name}`", text] for name, text in FEATURES.items()))


def results_page() -> Iterator[str]:
    yield "# results.json"
    yield (
        "Every key of a run's `results.json`, starting from its top level. "
        "[The statistical method](statistics.md) explains the quantities. In Python, "
        "`results[KEY]` gives them as plain values and `results.record.KEY` with types. "
        "A key that does not apply to a run is missing or null."
    )
    titles = {model: model.__name__ for model in with_nested(RunRecord)}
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
        member = inspect.getattr_static(owner, name)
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
            anchor = "top-level-keys" if public is Config else name.lower()
            yield f"The keywords are [these settings](reference.md#{anchor})."
        elif public is not hwwbell.HwwbellError:
            yield f"`hwwbell.{signature(name, public)}`"
        yield from docstring(public)
        if public is Config:
            yield from members(Config, CONFIG_MEMBERS)
        elif isinstance(public, type) and public is not hwwbell.Reading:  # its members are internal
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
