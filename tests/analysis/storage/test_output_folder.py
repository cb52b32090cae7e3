"""hwwbell replaces and removes only what it wrote, and leaves nothing stale."""

import gzip
import json
import shutil
import signal
import zipfile
from pathlib import Path

import hist
import numpy as np
import pytest
from conftest import ROOT

import hwwbell
from hwwbell import urls
from hwwbell.analysis.storage.archives import zipped
from hwwbell.analysis.storage.cache import cached, refuse_cached_inputs, remove_unused, work_folder
from hwwbell.analysis.storage.histogram_file import as_file
from hwwbell.analysis.storage.manifest import MANIFEST, Manifest, migrated_manifest
from hwwbell.analysis.storage.output_folder import (
    ARCHIVE,
    check_writable,
    is_current,
    output_folder,
    staged,
    write_files,
)

TABLE = "0123456789abcdef-0.parquet"


def results(fit, text="1"):
    return {
        "report.html": text.encode(),
        f"figures/{fit}.pdf": text.encode(),
        f"fits/{fit}/cabinetry.yaml": text.encode(),
        f"fits/{fit}/workspace.json": f'{{"b": {text}, "a": 0}}'.encode(),
        f"fits/{fit}/histograms/wide_data.npz": text.encode(),
    }


def publish(folder, files, key="key", unblinded=False):
    if key:
        check_writable(folder, [], [], unblinded=unblinded)
    with output_folder(folder) as locked, staged(locked, key, unblinded=unblinded) as stage:
        write_files(stage, files)


def content(folder):
    paths = {x.relative_to(folder).as_posix(): x for x in folder.rglob("*") if x.is_file()}
    hidden = ("cache/lock", "cache/.unblinded", MANIFEST)
    return {name: path.read_bytes() for name, path in paths.items() if name not in hidden}


def test_old_results_go_and_a_users_files_stay_even_without_the_cache(tmp_path):
    mine = dict.fromkeys(["notes.txt", "figures/mine.pdf", "fits/old/histograms/mine.npz"], b"mine")
    publish(tmp_path, results("old") | results("older"))
    publish(tmp_path, {"studies/a.csv": b"1"}, key=None)
    assert is_current(tmp_path, "key") and not is_current(tmp_path, "another")
    write_files(tmp_path, mine)
    shutil.rmtree(tmp_path / "cache")
    publish(tmp_path, results("new", "2"))
    assert content(tmp_path) == results("new", "2") | mine
    assert not (tmp_path / "fits/older").exists() and not (tmp_path / "studies").exists()


@pytest.mark.parametrize("name", ["results.json", "report.html", "histograms.root", "fits"])
def test_a_strangers_file_stops_a_run_before_any_work(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(hwwbell.HwwbellError, match=f"{name}: (was not written by|is a file)"):
        hwwbell.run("paper", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("name", results("a"))
def test_an_edited_result_is_refused_and_a_deleted_one_is_redone(name, tmp_path):
    publish(tmp_path, results("a"))
    (tmp_path / name).write_text("edited")
    assert not is_current(tmp_path, "key")
    with pytest.raises(hwwbell.HwwbellError, match=f"{name}: .*has been changed since"):
        check_writable(tmp_path, [], [], unblinded=False)
    (tmp_path / name).unlink()
    assert not is_current(tmp_path, "key")
    publish(tmp_path, results("a"))
    assert content(tmp_path) == results("a")


def test_a_study_does_not_overwrite_a_strangers_table(tmp_path):
    publish(tmp_path, results("a"))
    write_files(tmp_path, {"studies/a.csv": b"mine"})
    with pytest.raises(hwwbell.HwwbellError, match=r"a\.csv: was not written by hwwbell"):
        publish(tmp_path, {"report.html": b"2", "studies/a.csv": b"2"}, key=None)
    assert content(tmp_path) == results("a") | {"studies/a.csv": b"mine"}


CABINETRY_LEAVES = {
    "fits/a/histograms/wide_data_modified.npz": b"1",
    "fits/a/figures/wide_postfit.pdf": b"1",
    "fits/a/workspace.json": json.dumps({"a": 0, "b": 1}, indent=4).encode(),
}


def test_what_cabinetry_leaves_neither_stops_a_rerun_nor_shadows_its_templates(tmp_path):
    publish(tmp_path, results("a"))
    write_files(tmp_path, CABINETRY_LEAVES)
    assert is_current(tmp_path, "key")
    publish(tmp_path, results("a", "2"))
    assert content(tmp_path) == results("a", "2") | {"fits/a/figures/wide_postfit.pdf": b"1"}


def test_templates_that_a_user_unpacked_go_with_their_archive_unless_edited(tmp_path):
    templates = {"histograms/wide_ww.npz": b"1", "histograms/wide_data.npz": b"2"}
    publish(tmp_path, results("a") | {"fits/b/histograms.zip": zipped(templates)})
    shutil.unpack_archive(tmp_path / "fits/b/histograms.zip", tmp_path / "fits/b")
    write_files(tmp_path, {"fits/b/histograms/wide_ww.npz": b"edited"})
    with pytest.raises(hwwbell.HwwbellError, match=r"wide_ww\.npz: .*has been changed since"):
        check_writable(tmp_path, [], [], unblinded=False)
    write_files(tmp_path / "fits/b", templates | {"histograms/wide_ww_modified.npz": b"1"})
    assert is_current(tmp_path, "key")
    publish(tmp_path, results("a", "2"))
    assert content(tmp_path) == results("a", "2")


def test_nothing_unblinded_survives_a_blind_run(tmp_path):
    publish(tmp_path, results("a"), unblinded=True)
    write_files(tmp_path, CABINETRY_LEAVES | {"fits/a/again.json": b"1", "fits/a/notes.txt": b""})
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(hwwbell.HwwbellError, match=r"again\.json: .* an unblinded fit"):
        publish(tmp_path, results("b", "2"))
    (tmp_path / "fits/a/again.json").unlink()
    publish(tmp_path, results("b", "2"))
    assert content(tmp_path) == results("b", "2") | {"fits/a/notes.txt": b""}


def test_an_unfinished_unblinded_run_makes_the_next_blind_one_clear_the_cache(tmp_path):
    publish(tmp_path, results("a"))
    with (
        pytest.raises(KeyboardInterrupt),
        output_folder(tmp_path, unblinded=True),
        staged(tmp_path, "other", unblinded=True) as stage,
    ):
        write_files(stage, results("a", "2"))
        raise KeyboardInterrupt
    assert content(tmp_path) == results("a") and not is_current(tmp_path, "key")
    publish(tmp_path, results("a"))
    assert is_current(tmp_path, "key")


@pytest.mark.parametrize("how", ["interrupted", "killed"])
def test_a_run_that_ends_while_it_replaces_the_results(how, tmp_path, monkeypatch):
    def move(source, target):
        Path(source).replace(target)
        if ".part" in str(source):
            return
        if how == "killed":
            raise KeyboardInterrupt
        signal.raise_signal(signal.SIGINT)

    publish(tmp_path, results("a"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", move)
        publish(tmp_path, results("a", "2"), key="new")
    assert is_current(tmp_path, "new") == (how == "interrupted")
    assert not is_current(tmp_path, "key")
    publish(tmp_path, results("b", "3"))
    assert content(tmp_path) == results("b", "3")


def unlisted_run(unblind):
    """The files of a run of format 1, which has no manifest."""
    stored = {
        "provenance": {"configuration": {"unblind": unblind}},
        "tests": [{"workspace": "fits/a/workspace.json"}],
        "state": None,
        "studies": {"s": {}},
    }
    return results("a") | {
        "results.json": json.dumps(stored).encode(),
        "report.html": b"<code>figures/a.pdf</code> <code>figures/../notes.pdf</code>",
        "fits/a/cabinetry.yaml": b"edited by the user",
        "studies/s.csv": b"1",
        "cache/histograms.root": b"1",
    }


@pytest.mark.parametrize("manifest", [None, b"", b"[]", b'{"format_version": 2, "files": 3}'])
def test_results_without_a_manifest_are_archived_and_other_files_stay(manifest, tmp_path):
    old = unlisted_run(unblind=False)
    mine = dict.fromkeys(["notes.pdf", "figures/mine.pdf", "fits/copy/workspace.json"], b"mine")
    write_files(tmp_path, old | mine | ({} if manifest is None else {MANIFEST: manifest}))
    for text in "23":
        publish(tmp_path, results("new", text))
        found = content(tmp_path)
        assert found.pop(ARCHIVE) and found == results("new", text) | mine
        with zipfile.ZipFile(tmp_path / ARCHIVE) as archive:
            assert {name: archive.read(name) for name in archive.namelist()} == old


def test_an_archive_is_never_overwritten(tmp_path):
    write_files(tmp_path, unlisted_run(unblind=False) | {ARCHIVE: b"mine"})
    with pytest.raises(hwwbell.HwwbellError, match=f"{ARCHIVE}: was not written"):
        publish(tmp_path, results("new"))


def test_unblinded_results_are_not_archived_beside_a_blind_run(tmp_path):
    write_files(tmp_path, unlisted_run(unblind=True))
    with pytest.raises(hwwbell.HwwbellError, match="holds unblinded results"):
        publish(tmp_path, results("new"))
    publish(tmp_path, results("new"), unblinded=True)
    with pytest.raises(hwwbell.HwwbellError, match=f"{ARCHIVE}: .* an unblinded fit"):
        publish(tmp_path, results("new"))


def test_the_released_results_of_format_1_are_migrated(tmp_path):
    stored = gzip.decompress((ROOT / "tests/data/format_1/default/results.json.gz").read_bytes())
    own = {"results.json": stored, "fits/state/workspace.json": b"{}"}
    write_files(tmp_path, own | {"fits/mine/workspace.json": b"{}"})
    assert migrated_manifest(tmp_path).files.keys() == own.keys()


def test_a_copy_of_a_real_run_is_up_to_date_and_its_results_name_all_its_files(paper, tmp_path):
    copy = shutil.copytree(paper.folder, tmp_path / "a::b", ignore=shutil.ignore_patterns("cache"))
    assert hwwbell.run("paper", copy).folder == copy and not (copy / "cache").exists()
    assert migrated_manifest(copy).files == Manifest.read(copy / MANIFEST).files
    assert str(paper.folder) not in (copy / "fits/i3_product/cabinetry.yaml").read_text()


def test_a_manifest_cannot_lead_out_of_its_folder(tmp_path):
    publish(tmp_path, results("a"))
    manifest = json.loads((tmp_path / MANIFEST).read_text())
    manifest["files"] = {"../report.html": manifest["files"]["report.html"]}
    write_files(tmp_path / "inner", {MANIFEST: json.dumps(manifest).encode()})
    publish(tmp_path / "inner", {})
    assert content(tmp_path).items() >= results("a").items()


@pytest.mark.parametrize("elsewhere", [False, True], ids=["cache", "work folder"])
def test_inputs_among_the_tables_survive(elsewhere, tmp_path):
    config = hwwbell.load_config(work_folder=str(tmp_path / "a::b") if elsewhere else None)
    work = Path(work_folder(config, tmp_path / "cache"))
    kept = dict.fromkeys(["select/0000.parquet", "read/a.parquet", "select/a.part"], b"")
    write_files(work, kept | {f"select/{TABLE}": b"", f"reconstruct/{TABLE}": b""})
    write_files(tmp_path / "cache", {f"select/{TABLE}": b""})
    refuse_cached_inputs(config, tmp_path / "cache", [str(work / name) for name in kept])
    with pytest.raises(hwwbell.HwwbellError, match="is an input"):
        refuse_cached_inputs(config, tmp_path / "cache", [f"{work}/select/{TABLE}"])
    remove_unused(config, tmp_path / "cache", [f"{work}/reconstruct/{TABLE}"])
    assert content(work) == kept | {f"reconstruct/{TABLE}": b""}
    assert len(content(tmp_path)) == len(kept) + 1


def test_an_earlier_result_is_no_input(tmp_path):
    publish(tmp_path, results("a"))
    with pytest.raises(hwwbell.HwwbellError, match=r"cabinetry\.yaml: is an input"):
        check_writable(tmp_path, [], [tmp_path / "fits/a/cabinetry.yaml"], unblinded=False)


@pytest.mark.parametrize("name", ["a::b", "zip::b", "file:b", "[x]*", "~"])
def test_an_odd_path_is_a_path(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with urls.written(f"{name}/x") as file:
        file.write(b"1")
    assert content(tmp_path) == {f"{name}/x": b"1"} and urls.listing(name) == {"x"}


def test_the_small_cache_is_redone_when_its_key_changes_or_it_is_damaged(tmp_path):
    def get(key):
        return cached(tmp_path, "filled", key, lambda: {"a": next(made), "b": b"same"})["a"]

    made = iter([b"first", b"second", b"third"])
    assert [get("old"), get("old"), get("new")] == [b"first", b"first", b"second"]
    (archive,) = tmp_path.iterdir()
    damaged = bytearray(archive.read_bytes())
    damaged[len(damaged) // 3] ^= 1
    archive.write_bytes(damaged)
    assert get("new") == b"third" and len(list(tmp_path.iterdir())) == 1


def test_histograms_come_back_with_their_axes(tmp_path):
    filled = hist.Hist(
        hist.axis.StrCategory(["a", "b"], name="template", overflow=False),
        hist.axis.StrCategory(["nominal"], name="variation", label="Shift", overflow=False),
        hist.axis.Variable([0, 1, 3], name="observable", label="mℓℓ [GeV]", flow=False),
        storage=hist.storage.Weight(),
    ).fill(["a", "b", "b"], "nominal", [0.5, 2, 2], weight=[1, 2, -3])
    (found,) = hwwbell.read_histograms(as_file({"wide/ww/nominal": filled})).values()
    assert found.axes.name == filled.axes.name and found.axes.label == filled.axes.label
    assert np.array_equal(found.view(flow=True), filled.view(flow=True))
    (tmp_path / "mine.root").write_text("not ROOT")
    with pytest.raises(hwwbell.HwwbellError, match=r"mine\.root: "):
        hwwbell.read_histograms(tmp_path / "mine.root")
