"""A model carries the detector that it was trained for, and is refused for another."""

import shutil

import pytest
from conftest import ROOT

import hwwbell
from hwwbell.models import store
from hwwbell.models.cards import require_detector, trained_detectors
from hwwbell.samples.response import Response


def test_every_bundled_model_says_what_it_was_trained_for(tmp_path):
    default = hwwbell.load_config("default").detectors[0]
    files = list(store.BUNDLED_MODELS.parent.glob("trained*/**/*.*"))
    assert len(files) == 11
    for path in files:
        wanted = default if path.parent == store.PILE_UP_MODELS else None
        assert trained_detectors(path) == [wanted]
    shutil.copy(store.PILE_UP_MODELS / "score.safetensors", tmp_path)
    assert trained_detectors(tmp_path / "score.safetensors") == [default]


def test_a_model_for_another_detector_is_refused():
    clean, crowded = (x / "score.safetensors" for x in (store.BUNDLED_MODELS, store.PILE_UP_MODELS))
    require_detector(clean, {None})
    require_detector(crowded, {Response(pile_up=34, seed=5), None})
    for path, used, message in (
        (clean, {Response(), None}, "with no 'detector', but these have the 'detector'.*23"),
        (crowded, {None}, "34.*but these have no 'detector'"),
        (crowded, {Response(pile_up=34), Response(pile_up=60)}, "34.*but these have.*60"),
        (crowded, {Response(pile_up=34, met={"noise": 3})}, "but these have.*'noise': 3"),
    ):
        with pytest.raises(hwwbell.HwwbellError, match=f"score.safetensors: .*{message}.*train"):
            require_detector(path, used)


def test_a_card_names_its_detectors_and_an_old_model_need_not(tmp_path):
    path, detector = tmp_path / "cddpm.safetensors", Response(pile_up=60, jets={"noise": 1})
    card = store.read_card(store.BUNDLED_MODELS / path.name)
    store.save(path, {}, card | {"detectors": [detector.model_dump(exclude={"seed"}), None]})
    for used in ({detector}, {None}):
        require_detector(path, used)
    with pytest.raises(hwwbell.HwwbellError, match="allow_other_detector"):
        require_detector(path, {Response()})
    require_detector(ROOT / "tests/data/format_1/cddpm.safetensors", {detector})
