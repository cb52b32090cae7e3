"""What a result was made from."""

import json
import re
from importlib.metadata import version
from typing import Any

from hwwbell.analysis.config import Config
from hwwbell.analysis.records.base import Record
from hwwbell.analysis.records.run import Provenance, StageTime, StoredConfig
from hwwbell.analysis.stages.inputs import Inputs
from hwwbell.files import code_version
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, foreign_energy
from hwwbell.physics.event_random import Stream

__all__ = ["provenance", "stored_configuration"]

LIBRARIES = ("hwwbell", "coffea", "cabinetry", "pyhf", "dask", "torch", "numpy", "awkward")
CREDENTIALS = re.compile(r"://[^/@\"]*@")


class Seeds(Record):
    """Where each random number came from."""

    streams_of_the_event_id: dict[str, int]
    toys: str
    training: dict[str, int]
    """By model file."""
    simulation: dict[str, list[int]]
    """By sample, those of its files from `hwwbell simulate`."""


class InputFile(Record):
    """A file that was used."""

    path: str
    format: str
    events: int | None
    """None for blind data: of a skim, the events missing elsewhere would be the blind ones."""


def _public(text: str) -> str:
    """Results are passed around, so a URL's user and password stay out of them."""
    return CREDENTIALS.sub("://", text)


def stored_configuration(config: Config) -> dict[str, Any]:
    """The configuration as `results.json` holds it."""
    return json.loads(_public(config.model_dump_json()))


def _simulation_seeds(config: Config, inputs: Inputs) -> dict[str, list[int]]:
    seeds = {name: set[int]() for name in config.samples}
    for part in inputs.parts:
        recipes = [source.metadata.get("recipe") for source in part.dataset.sources]
        seeds[part.sample] |= {recipe["seed"] for recipe in recipes if recipe}
    return {name: sorted(own) for name, own in seeds.items()}


def _input_files(config: Config, inputs: Inputs) -> list[InputFile]:
    blind = [] if config.unblind else config.with_role("data")
    return [
        InputFile(
            path=_public(source.path),
            format=source.header.format,
            events=None if part.sample in blind else source.events,
        )
        for part in inputs.parts
        for source in part.dataset.sources
    ]


def provenance(
    config: Config, inputs: Inputs, models: dict[str, str], stages: dict[str, StageTime]
) -> Provenance:
    """Versions, settings, seeds and files, with the `models`' hashes and each stage's time."""
    networks = [name for name in models if name != MODEL_FILES["bdt"]]
    cards = {name: store.read_card(config.models / name) for name in networks}
    energies = {source.metadata.get("collision_energy") for source in inputs.sources}
    warnings = {foreign_energy(card, energy) for card in cards.values() for energy in energies}
    seeds = Seeds(
        streams_of_the_event_id={stream.name.lower(): int(stream) for stream in Stream},
        toys="counted from 0, by check and block",
        training={name: card["seed"] for name, card in cards.items()},
        simulation=_simulation_seeds(config, inputs),
    )
    return Provenance(
        versions={name: version(name) for name in LIBRARIES},
        source_hash=code_version(),
        configuration=StoredConfig.model_validate(stored_configuration(config)),
        seeds=seeds,
        models=models,
        model_warnings=sorted(filter(None, warnings)),
        inputs=_input_files(config, inputs),
        skipped_files={_public(path): _public(cause) for path, cause in inputs.skipped.items()},
        stages=stages,
    )
