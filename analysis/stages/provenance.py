"""What a result was made from."""

import json
import re
from importlib.metadata import version
from typing import Any

from hwwbell.analysis.config import Config
from hwwbell.analysis.stages.inputs import Inputs
from hwwbell.files import code_version
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, foreign_energy
from hwwbell.physics.event_random import Stream

__all__ = ["provenance"]

LIBRARIES = ("hwwbell", "coffea", "cabinetry", "pyhf", "dask", "torch", "numpy", "awkward")
CREDENTIALS = re.compile(r"://[^/@\"]*@")
"""Results are passed around, so a URL's user and password stay out of them."""


def provenance(config: Config, inputs: Inputs, models: dict[str, str]) -> dict[str, Any]:
    """Versions, settings, seeds, models and files."""
    cards = {x: store.read_card(config.models / x) for x in models if x != MODEL_FILES["bdt"]}
    energies = {source.metadata.get("collision_energy") for source in inputs.sources}
    recipes = [
        (x.sample, s.metadata.get("recipe")) for x in inputs.parts for s in x.dataset.sources
    ]
    content = {
        "versions": {name: version(name) for name in LIBRARIES},
        "source_hash": code_version(),
        "configuration": json.loads(config.model_dump_json()),
        "seeds": {
            "streams_of_the_event_id": {stream.name.lower(): int(stream) for stream in Stream},
            "toys": "counted from 0, by check and block",
            "training": {name: card["seed"] for name, card in cards.items()},
            "simulation": {
                name: sorted({x["seed"] for own, x in recipes if x and own == name})
                for name in config.samples
            },
        },
        "models": models,
        "model_warnings": sorted(
            {x for card in cards.values() for e in energies if (x := foreign_energy(card, e))}
        ),
        "inputs": [
            {"path": x.path, "format": x.header.format, "events": x.events} for x in inputs.sources
        ],
        "skipped_files": inputs.skipped,
    }
    return json.loads(CREDENTIALS.sub("://", json.dumps(content)))
