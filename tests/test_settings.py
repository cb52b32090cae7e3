"""What all settings share: limits on YAML, real numbers, and defaults that nest."""

import math
import time

import numpy as np
import pytest
from ruamel.yaml import YAML

import hwwbell
from hwwbell.analysis.config import SHIPPED, Config
from hwwbell.models.settings import Training
from hwwbell.processors.scheduling.local import check_placement
from hwwbell.processors.scheduling.queues import Queue
from hwwbell.settings import checked, validate
from hwwbell.yaml_files import read_yaml


def levels(template):
    """Twenty anchors, each of which repeats the one before it nine times."""
    lines = [template.format(", ".join([f"*a{i}"] * 9)) for i in range(20)]
    return "a0: &a0 {x: 1}\n" + "".join(f"a{i}: &a{i} {x}\n" for i, x in enumerate(lines, 1))


BAD_YAML = {
    "aliases": (levels("[{}]"), "aliases written out"),
    "merges": (levels("{{<<: [{}]}}"), "aliases written out"),
    "long text": (f"a: &a {'x' * 10_000}\nb: [{'*a,' * 200}]", "aliases written out"),
    "cycle": ("a: &a [*a]", "nested more deeply"),
    "deep": ("a: " + "[" * 60 + "]" * 60, "nested more deeply"),
    "deeper than Python": ("a:\n" + "- " * 5000, "nested more deeply"),
    "large": ("#" * 1_000_001, "larger than the limit"),
    "digits": ("a: " + "9" * 5000, "digits"),
    "date": ("a: 2024-13-45", "month"),
    "two documents": ("a: 1\n---\nb: 2", "line 2"),
    "empty": ("", "key: value"),
    "tab": ("a:\n\tb: 1", "line 2 has a tab"),
    "no-break space": ("a:\xc2\xa01\nb: 2", "line 1 has a tab or a no-break space"),
    "latin-1": ("a: données", "UTF-8"),
}


@pytest.mark.parametrize(("text", "message"), BAD_YAML.values(), ids=BAD_YAML)
def test_yaml_past_a_limit_is_refused_quickly(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text, "latin-1")
    start = time.process_time()
    with pytest.raises(hwwbell.HwwbellError, match=rf"mine\.yaml.*{message}") as error:
        read_yaml(tmp_path / "mine.yaml")
    assert time.process_time() - start < 5 and "\n" not in str(error.value)


def test_modest_aliases_and_merges_are_read(tmp_path):
    (tmp_path / "mine.yaml").write_text("a: &a {x: 1e3, y: 2}\nb: {<<: *a, y: no}\nc: *a")
    first = {"x": 1000, "y": 2}
    assert read_yaml(tmp_path / "mine.yaml") == {"a": first, "b": first | {"y": "no"}, "c": first}
    assert read_yaml(SHIPPED / "default.yaml") == YAML(typ="safe").load(SHIPPED / "default.yaml")


def with_one_number_replaced(content, value):
    """Each copy of `content` that has `value` in place of one of its numbers, with that key."""
    if isinstance(content, dict):
        for key, part in content.items():
            for place, changed in with_one_number_replaced(part, value):
                yield f"{key}.{place}", content | {key: changed}
    elif isinstance(content, list | tuple):
        for index, part in enumerate(content):
            for place, changed in with_one_number_replaced(part, value):
                yield f"{index}.{place}", [*content[:index], changed, *content[index + 1 :]]
    elif isinstance(content, int | float) and not isinstance(content, bool):
        yield "", value


@pytest.mark.parametrize("value", [True, False, math.nan, 10**400], ids=lambda x: str(x)[:5])
def test_no_number_of_any_setting_can_be(value):
    queue = Queue(system="slurm", options={}, jobs=2, gpus={"jobs": 1})
    for model, content in {Config: hwwbell.load_config(), Queue: queue}.items():
        content, accepted, tried = content.model_dump(), [], 0
        validate(model, content, "unchanged")
        for place, changed in with_one_number_replaced(content, value):
            tried += 1
            try:
                validate(model, changed, "mine")
                accepted.append(place)
            except hwwbell.HwwbellError:
                pass
        assert tried >= 3 and not accepted


def test_numbers_as_python_users_give_them_are_taken():
    edges = np.linspace(10, 110, 6)
    observables = hwwbell.load_config().model_dump()["observables"] | {"mll": {"bins": edges}}
    config = hwwbell.load_config(luminosity=np.int64(300), observables=observables)
    assert config.luminosity == 300 and config.observables["mll"].bins == tuple(edges)
    assert checked("count", 1e3, 1) == checked("count", np.int32(1000), 1) == 1000


@pytest.mark.parametrize("workers", [0, -1, 10**6, math.nan, 1.5, True])
def test_absurd_workers_are_refused_before_any_work(workers, tmp_path):
    with pytest.raises(hwwbell.HwwbellError, match="workers: "):
        hwwbell.run("paper", tmp_path / "out", workers=workers)
    assert not list(tmp_path.iterdir())


def test_workers_beside_a_cluster_are_refused():
    with pytest.raises(hwwbell.HwwbellError, match="'workers' is the size of a local cluster"):
        check_placement("queue.yaml", 2)


@pytest.mark.parametrize(
    "place",
    [
        "cddpm.optimiser.batch_size",
        "regression.optimiser.batch_size",
        "regression.width",
        "score.spin.width",
        "score.process.optimiser.batch_size",
        "bdt.trees",
    ],
)
def test_a_nested_setting_keeps_all_its_other_defaults(place):
    *parents, key = place.split(".")
    given, expected = {key: 77}, Training().model_dump()
    part = expected
    for parent in parents:
        part = part[parent]
    part[key] = 77
    for parent in reversed(parents):
        given = {parent: given}
    assert Training(**given).model_dump() == expected


def test_a_preset_takes_the_place_of_the_defaults():
    network = Training(cddpm={"preset": "paper_v1", "optimiser": {"patience": 5}}).cddpm
    assert (network.width, network.optimiser.rounds, network.optimiser.patience) == (512, 1000, 5)
    with pytest.raises(hwwbell.HwwbellError, match="its 'kind' is regression"):
        validate(Training, {"regression": {"preset": "paper_v1"}}, "mine")
