"""Print docs/reference.md from the settings' own schema: `make docs`."""

import json
import typing

import pydantic

from hwwbell.analysis.config import Config
from hwwbell.physics.features import FEATURES
from hwwbell.processors.queues import Queue
from hwwbell.samples.simulation.recipe import Recipe


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, pydantic.BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)


def choices_in(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        yield from typing.get_args(annotation)
    elif typing.get_origin(annotation) is not dict:
        for argument in typing.get_args(annotation):
            yield from choices_in(argument)


def row(name, field):
    notes = [" ".join((field.description or "").split())]
    if choices := list(choices_in(field.annotation)):
        notes.append("Takes " + ", ".join(f"`{choice}`" for choice in choices) + ".")
    if parts := dict.fromkeys(model.__name__ for model in models_in(field.annotation)):
        notes.append("See " + ", ".join(f"[{part}](#{part.lower()})" for part in parts) + ".")
    default = "required" if field.is_required() else ""
    if (
        not default
        and not isinstance(field.default, pydantic.BaseModel)
        and field.default not in (None, {}, ())
    ):
        text = json.dumps(field.default)
        default = f"`{text}`" if len(text) < 60 else "the paper's"
    return f"| `{name}` | {default} | {' '.join(filter(None, notes)).replace('|', '&#124;')} |"


def reference():
    lines = [
        "# Reference of settings",
        "",
        "Written by `make docs`. A `Config` is an analysis, "
        "a `Recipe` a simulated dataset, and a `Queue` a `--cluster` file.",
    ]
    models = [Config, Recipe, Queue]
    for model in models:
        summary = " ".join(model.__doc__.split("\n\n")[0].split())
        lines += [
            "",
            f"## {model.__name__}",
            "",
            summary,
            "",
            "| key | default | meaning |",
            "|---|---|---|",
        ]
        for name, field in model.model_fields.items():
            lines.append(row(name, field))
            models += [
                part for part in dict.fromkeys(models_in(field.annotation)) if part not in models
            ]
    lines += [
        "",
        "## Features",
        "",
        "Cuts and observables can name these. Momenta and masses are in GeV.",
        "",
    ]
    lines += ["| feature | meaning |", "|---|---|"]
    return "\n".join(
        lines + [f"| `{name}` | {text.replace('|', '&#124;')} |" for name, text in FEATURES.items()]
    )


if __name__ == "__main__":
    print(reference())
