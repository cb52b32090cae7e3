"""The configuration that `init` writes for some files."""

import nano_analysis as nano
import pytest

import hwwbell


def test_it_needs_only_what_the_files_do_not_say(delphes_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "TTTo2L2Nu").mkdir()
    for path in ("TTTo2L2Nu/1.root", "TTTo2L2Nu/2.root", "W+jets #1.root"):
        nano.saved(tmp_path / path, nano.nano_events(0))
    nano.saved(tmp_path / "MuonEG.root", nano.nano_events(1, simulated=False))
    files = [delphes_file, "TTTo2L2Nu/*.root", "W+jets #1.root", "MuonEG.root", "bundled:ww"]
    path, _ = hwwbell.init(".", files)
    with pytest.raises(hwwbell.HwwbellError, match="luminosity"):
        hwwbell.load_config(path)

    text = path.read_text().replace("mask: EDIT", "mask: none").replace(": EDIT", ": 2")
    path.write_text(text)
    found = hwwbell.check(path)
    assert [(row["sample"], row["role"], row["files"]) for row in found["datasets"]][:4] == [
        ("hww", "signal", 1),
        ("ttbar", "background", 2),
        ("w_jets_1", "background", 1),
        ("data", "data", 1),
    ]
    assert found["datasets"][3]["events"] is None and "models" in found["model_fault"]
    samples = {row["name"]: row["samples"] for row in found["parameters"]}
    assert samples["met_resolution"] == samples["b_tagging"] == ["hww", "ww"]
    assert "w_jets_1_rate" in samples and not {"z_pt", "ztautau_rate"} & samples.keys()


def test_it_writes_nothing_without_a_signal(tmp_path):
    with pytest.raises(hwwbell.HwwbellError, match="which of ww is the signal"):
        hwwbell.init(tmp_path / "new", "bundled:ww")
    assert not (tmp_path / "new").exists()
