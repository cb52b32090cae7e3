"""Train the small networks v1 to v3 that `hwwbell study paper` judges on the shipped events.

    python benchmarks/train_variants.py

They have the settings of the ablations' default size.
"""

import shutil
import tempfile

import hwwbell
from hwwbell.analysis.studies import ablations
from hwwbell.processors.scheduling.cluster import local_client

if __name__ == "__main__":
    with local_client() as client, tempfile.TemporaryDirectory() as scratch:
        for variant, preset in ablations.VARIANTS.items():
            network = ablations.Network.of({**ablations.SMALL, "preset": preset})
            training = {"max_events": network.events, "cddpm": network.settings.model_dump()}
            config = hwwbell.load_config("paper", training=training)
            (model,) = hwwbell.train(config, scratch, only=["cddpm"], cluster=client)
            (ablations.TRAINED / variant).mkdir(parents=True, exist_ok=True)
            shutil.copy(model, ablations.TRAINED / variant)
