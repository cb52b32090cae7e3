"""Record what a result was made from, and compare a configuration with that of an earlier run."""

import json
import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hwwbell.analysis.config import Config
from hwwbell.analysis.records.run import Provenance, StageTime, StoredConfig
from hwwbell.analysis.stages.channels import check_models
from hwwbell.errors import naming
from hwwbell.files import code_version
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, foreign_energy
from hwwbell.physics.event_random import Stream
from hwwbell.processors.inputs import Input

LIBRARIES = ("hwwbell", "coffea", "cabinetry", "pyhf", "dask", "torch", "numpy", "awkward")
CREDENTIALS = re.compile(r"://[^/@\"]*@")


def _public(text: str) -> str:
    """Remove the user and password from each URL in `text`, since results are passed around."""
    return CREDENTIALS.sub("://", text)


def stored_config(config: Config) -> StoredConfig:
    """Return the configuration as `results.json` holds it."""
    return StoredConfig.model_validate_json(_public(config.model_dump_json()))


def _without_nulls(text: str | bytes) -> Any:
    """Parse JSON and drop its null values, since an earlier release lacks the newer keys."""
    return json.loads(text, object_hook=lambda x: {k: v for k, v in x.items() if v is not None})


def differences_from_run(config: Config, folder: Path) -> list[str]:
    """Return the top-level keys in which `config` differs from the finished run in `folder`.

    Regions are compared by what selects their events, and `models` by the files of the score's
    networks and of the BDT.
    """
    ours = _without_nulls(_public(config.model_dump_json())) | {"models": check_models(config)}
    with naming(folder / "results.json"):
        stored = _without_nulls((folder / "results.json").read_bytes())["provenance"]
        theirs = stored["configuration"] | {"models": stored["models"]}
    for own in (ours, theirs):
        own["regions"] = {name: [x["cuts"], x["bdt"]] for name, x in own["regions"].items()}
        own["models"] = [own["models"].get(MODEL_FILES[name]) for name in ("score", "bdt")]
    return [key for key in ours | theirs if (ours.get(key) or None) != (theirs.get(key) or None)]


def _simulation_seeds(sample: str, inputs: list[Input]) -> list[int]:
    """Return the seeds of a sample's files that come from `hwwbell simulate`."""
    stored = (file.metadata for x in inputs if x.sample == sample for file in x.sources)
    return sorted({own["recipe"]["seed"] for own in stored if own.get("recipe")})


def _input_files(config: Config, inputs: list[Input]) -> Iterator[dict[str, object]]:
    """Yield the path, the format and the number of events of each file that the run read.

    The number is None for blind data, where the count of a skim would reveal the blind events.
    """
    for dataset in inputs:
        is_blind = dataset.role == "data" and not config.unblind
        for source in dataset.sources:
            events = None if is_blind else source.events
            yield {"path": _public(source.path), "format": source.header.format, "events": events}


def provenance(
    config: Config, inputs: list[Input], models: dict[str, str], stages: dict[str, StageTime]
) -> Provenance:
    """Record a run's versions, settings, seeds and files, its `models`' hashes, and its times."""
    networks = [name for name in models if name != MODEL_FILES["bdt"]]
    cards = {name: store.read_card(config.models / name) for name in networks}
    energies = {source.metadata.get("collision_energy") for x in inputs for source in x.sources}
    warnings = {foreign_energy(card, energy) for card in cards.values() for energy in energies}
    seeds = {
        "streams_of_the_event_id": {stream.name.lower(): int(stream) for stream in Stream},
        "toys": "counted from 0, by check and block",
        "training": {name: card["seed"] for name, card in cards.items()},
        "simulation": {name: _simulation_seeds(name, inputs) for name in config.samples},
    }
    skipped = {path: why for dataset in inputs for path, why in dataset.skipped.items()}
    return Provenance(
        versions={name: version(name) for name in LIBRARIES},
        source_hash=code_version(),
        configuration=stored_config(config),
        seeds=seeds,
        models=models,
        model_warnings=sorted(filter(None, warnings)),
        inputs=list(_input_files(config, inputs)),
        skipped_files={_public(path): _public(why) for path, why in skipped.items()},
        stages=stages,
    )
