"""What `reconstruct` takes, where it runs, and what it may overwrite."""

import dataclasses
import shutil

import awkward as ak
import pyarrow.parquet as pq
import pytest
from distributed import get_task_stream

import hwwbell
from hwwbell.analysis.commands.reconstruct import reconstruct_to_file
from hwwbell.models.store import PILE_UP_MODELS
from hwwbell.samples.patterns import BUNDLE_FOLDER


def analytic(events, **options):
    return hwwbell.reconstruct(events, "bundled", method="analytic", **options)


def test_a_path_gives_the_angles_of_its_opened_file(delphes_file):
    (source,) = hwwbell.open_files(delphes_file)
    expected = analytic([source])
    for given in (delphes_file, str(delphes_file), [delphes_file], source):
        assert ak.array_equal(analytic(given), expected, equal_nan=True)
    for given in ([], 3, {"a": 1}.values()):
        with pytest.raises(hwwbell.HwwbellError, match=r"no files|give paths"):
            analytic(given)
    with pytest.raises(hwwbell.HwwbellError, match="'reading' is for paths"):
        analytic(source, reading=hwwbell.Reading())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["text", "array"])
def test_a_cluster_is_used_for_any_input(kind, client, delphes_file):
    (source,) = hwwbell.open_files(delphes_file)
    as_text = dataclasses.replace(source, is_sequential=True)
    given = as_text if kind == "text" else source.read(0, source.events)
    with get_task_stream(client) as stream:
        there = analytic(given, cluster=client)
    assert ak.array_equal(there, analytic(given), equal_nan=True)
    assert any("with_fault_as_value" in task["key"] for task in stream.data)


def test_only_an_earlier_file_of_angles_is_overwritten(delphes_file, tmp_path):
    def write(name, model=None, **options):
        return reconstruct_to_file(sources, tmp_path / name, model, method="analytic", **options)

    sources = hwwbell.open_files(shutil.copy(delphes_file, tmp_path / "input.root"))
    shutil.copy(BUNDLE_FOLDER / "ww" / "0000.parquet", tmp_path / "events.parquet")
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "link.root").symlink_to(tmp_path / "input.root")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in [*before, "."]:
        with pytest.raises(hwwbell.HwwbellError, match="would be overwritten"):
            write(name)
    with pytest.raises(hwwbell.HwwbellError, match="--model: the analytic method uses none"):
        write("a.parquet", "bundled")
    with pytest.raises(hwwbell.HwwbellError, match="'precision' is that of a network"):
        write("a.parquet", precision="bfloat16")
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
    (first, _), (again, _) = write("a::b.parquet"), write("a::b.parquet")
    assert first == again == pq.read_metadata(tmp_path / "a::b.parquet").num_rows > 0


def test_the_networks_for_pile_up_go_by_their_name(bundled):
    events = bundled("hww_sm", 1)[:50]
    by_name, by_path, other = (
        hwwbell.reconstruct(events, models).i3.tolist()
        for models in ("bundled_with_pile_up", PILE_UP_MODELS, "bundled")
    )
    assert by_name == by_path != other
