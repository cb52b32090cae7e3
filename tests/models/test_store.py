"""Model files: damage anywhere in one is found, and those of format 1 open."""

import json
import shutil

import numpy as np
import pytest
from conftest import ROOT

import hwwbell
from hwwbell.files import FORMAT_VERSION
from hwwbell.models import boosted_trees, store
from hwwbell.models.cards import MODEL_FILES


@pytest.mark.parametrize("name", MODEL_FILES.values())
def test_any_flipped_bit_in_a_bundled_model_is_refused(name, tmp_path):
    content, random = (store.BUNDLED_MODELS / name).read_bytes(), np.random.default_rng(0)
    seal = [content.index(word) + 3 for word in (b"format_version", b"checksum")]
    for position in [*seal, seal[1] + 20, *random.integers(len(content), size=6)]:
        damaged = bytearray(content)
        damaged[position] ^= 1
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(hwwbell.HwwbellError, match=f"{name}: (is damaged|not a complete)"):
            store.file_hash(tmp_path / name)


def test_a_run_refuses_a_damaged_model_before_any_work(tmp_path):
    models = shutil.copytree(store.BUNDLED_MODELS, tmp_path / "models")
    content = (models / "cddpm.safetensors").read_bytes()
    (models / "cddpm.safetensors").write_bytes(content[:-400] + bytes(400))
    with pytest.raises(hwwbell.HwwbellError, match=r"cddpm\.safetensors: is damaged"):
        hwwbell.run(hwwbell.load_config("paper", models=models), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_models_of_format_1_have_no_checksum_and_open(tmp_path):
    assert "checksum" not in store.read_card(ROOT / "tests/data/format_1/cddpm.safetensors")
    content = store.read_card(store.BUNDLED_MODELS / "bdt.json")
    del content["checksum"]
    (tmp_path / "bdt.json").write_text(json.dumps(content | {"format_version": 1}))
    assert len(boosted_trees.load_bdt(tmp_path / "bdt.json")) == 2


def test_a_model_of_a_later_format_is_refused(tmp_path):
    (tmp_path / "bdt.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(hwwbell.HwwbellError, match=r"bdt\.json: written by a newer hwwbell"):
        store.read_card(tmp_path / "bdt.json")


@pytest.mark.parametrize("name", ["bdt.json", "score.safetensors", "cddpm_losses.csv"])
def test_training_does_not_overwrite_a_strangers_file(name, tmp_path):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(hwwbell.HwwbellError, match=f"{name}: was not written by hwwbell"):
        hwwbell.train("paper", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"mine": 1}']
