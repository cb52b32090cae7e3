"""A key of `reading` is applied or refused, never ignored."""

import dataclasses
import json

import awkward as ak
import numpy as np
import pytest
import small_files as small
import uproot
from small_files import COLUMN_MAP, each, objects, read, root_file, same

import hwwbell
from hwwbell.analysis.commands.reading_file import load_reading
from hwwbell.samples import record
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.sources import fingerprint, opened, require_used

NOWHERE = {"nowhere": [1, 2]}
WRONG = {
    "columns": COLUMN_MAP | {"met": {"pt": "nowhere", "phi": "nowhere"}},
    "tree": "nowhere",
    "branches": {"muons": "Nowhere"},
    "delimiter": ";",
    "electrons": NOWHERE,
    "muons": NOWHERE,
    "loose_electrons": NOWHERE,
    "loose_muons": NOWHERE,
    "jets": NOWHERE,
    "events": NOWHERE,
    "triggers": ["nowhere"],
    "jet_lepton_distance": 1.9,
    "btag": {"column": "nowhere", "threshold": 1},
    "met": {"pt": "nowhere", "phi": "nowhere"},
    "scale_factors": ["nowhere"],
    "weight_columns": {"nowhere": "ratio"},
    "luminosity_mask": "nowhere.json",
    "first_lepton_positive": [7],
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A file of each format, with the `reading` that it needs."""
    folder = tmp_path_factory.mktemp("formats")
    nano = root_file(folder / "nano.root", Events=small.nanoaod())
    events = read(nano)[list(record.FIELDS)]
    record.write_table(folder / "ours.parquet", events, {})
    ak.to_parquet(events, folder / "users.parquet")
    small.flat_table().to_parquet(folder / "flat.parquet")
    (folder / "z.lhe").write_text(small.lhe_text([small.DRELL_YAN] * 3))
    names = [f"p_l_{n}_{axis}" for n in (1, 2) for axis in "xyz"] + ["mpx", "mpy", "Event.Type"]
    (folder / "paper.csv").write_text(",".join(names) + "\n40,1,2,3,25,4,5,40,1\n")
    data = root_file(folder / "data.root", Events=small.nanoaod(simulated=False))
    return {
        "nanoaod": (nano, {}),
        "nanoaod data": (data, {"luminosity_mask": "none"}),
        "atlas": (root_file(folder / "atlas.root", mini=small.atlas()), {}),
        "delphes": (small.delphes_tree(folder / "delphes.root"), {}),
        "hwwbell": (folder / "ours.parquet", {}),
        "record": (folder / "users.parquet", {}),
        "flat csv": (small.csv_file(folder / "flat.csv"), {"columns": COLUMN_MAP}),
        "flat parquet": (folder / "flat.parquet", {"columns": COLUMN_MAP}),
        "lhe": (folder / "z.lhe", {}),
        "paper": (folder / "paper.csv", {"first_lepton_positive": [1]}),
    }


# No value of `empty_weight_lists` is wrong, so it has a test of its own.
@pytest.mark.parametrize("key", [x for x in Reading.model_fields if x != "empty_weight_lists"])
def test_a_wrong_key_changes_the_events_or_raises_in_every_format(files, key):
    for name, (path, needed) in files.items():
        try:
            events = read(path, **needed | {key: WRONG[key]})
        except hwwbell.HwwbellError as error:
            assert path.name in str(error) and "damaged" not in str(error), name
        else:
            assert not same(events, read(path, **needed)), name


@pytest.mark.parametrize("key", ["electrons", "triggers", "tree", "luminosity_mask"])
def test_inspect_checks_the_keys_that_its_counts_leave_out(files, key):
    with pytest.raises(hwwbell.HwwbellError, match="nowhere"):
        hwwbell.inspect(files["nanoaod data"][0], Reading(**{key: WRONG[key]}))


def test_a_shared_key_goes_to_the_files_that_can_use_it(files):
    top = Reading(columns=COLUMN_MAP, delimiter=",", muons={"Muon_pt": [30, 99]})
    own = {"nanoaod": Reading(), "delphes": Reading(), "flat csv": Reading(muons={})}
    nano, delphes, table = (hwwbell.open_files(files[x][0], own[x].over(top))[0] for x in own)
    assert [x.header.format for x in (nano, delphes, table)] == ["nanoaod", "delphes", "flat"]
    assert [len(x.read(0, 1).lepton_pt[0]) for x in (nano, delphes, table)] == [1, 2, 2]
    require_used(top, [nano, delphes, table])
    for sources, unused in (([nano, delphes], "columns"), ([delphes, table], "muons")):
        with pytest.raises(hwwbell.HwwbellError, match=f"'reading: {unused}' applies to none"):
            require_used(top, sources)
    assert fingerprint(nano.path, top) != fingerprint(nano.path, top.shared())


def test_the_named_tree_is_read(tmp_path):
    path = root_file(tmp_path / "two.root", Events=small.nanoaod(20), Skim=small.nanoaod(5))
    assert [len(read(path, **reading)) for reading in ({}, {"tree": "Skim"})] == [20, 5]


def test_delphes_cards_with_other_branches(tmp_path):
    def muons(pt):
        return objects(PT=pt, Eta=0.3, Phi=1.1, Charge=-1)

    branches = {"Muon": None, "MuonLoose": muons(21.0), "MuonTight": muons(22.0)}
    path = small.delphes_tree(tmp_path / "a.root", **branches)
    assert hwwbell.inspect(path)["emu"] == small.EVENTS
    assert read(path).lepton_pt[0].tolist() == [40, 22]
    assert read(path, branches={"muons": "MuonLoose"}).lepton_pt[0].tolist() == [40, 21]


def test_a_reading_file_follows_extends(tmp_path):
    def written(name, **content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    written("base/parent.yaml", extends="default", reading={"luminosity_mask": "mask.json"})
    child = written("child.yaml", extends="base/parent.yaml", samples={})
    assert load_reading(child).luminosity_mask == tmp_path / "base/mask.json"
    assert load_reading(written("own.yaml", extends="child.yaml", tree="a")) == Reading(tree="a")
    for content, cause in (
        ({"extends": "bad.yaml"}, "extends itself"),
        ({"extends": "defualt"}, "defualt"),
        ({"reading": {}, "tree": "a"}, "'tree'; it belongs under 'reading'"),
        ({"samples": {}, "reding": {}}, "did you mean 'reading'"),
    ):
        with pytest.raises(hwwbell.HwwbellError, match=cause):
            load_reading(written("bad.yaml", **content))


def varied(path, name, **reading):
    events = read(path, [name], **reading)
    return float(np.mean(events[name] / events.weight))


def test_weight_columns_mean_what_the_user_says(tmp_path):
    columns = {"sf": 0.8, "other": 0.5, "sf_up": 0.84, "w_up": 2.1, "total": 0.84, "ratio": 1.05}
    path = small.csv_file(tmp_path / "a.csv", **columns, inside=4.0, inside_up=4.2)
    meanings = {
        "sf_up": {"replaces": "SF"},
        "w_up": {"replaces": "w"},
        "inside_up": {"replaces": "inside"},
        "total": "whole",
        "Ratio": "ratio",
    }
    reading = {"columns": COLUMN_MAP, "scale_factors": ["sf", "other"]}
    for name in map(str.lower, meanings):
        assert varied(path, name, weight_columns=meanings, **reading) == pytest.approx(1.05)
        with pytest.raises(hwwbell.HwwbellError, match="'reading: weight_columns'"):
            varied(path, name, **reading)


def test_a_scale_factor_of_zero_can_be_replaced(tmp_path):
    events = read(
        small.csv_file(tmp_path / "a.csv", sf=0.0, sf_up=0.1),
        ["sf_up"],
        columns=COLUMN_MAP,
        scale_factors=["sf"],
        weight_columns={"sf_up": {"replaces": "sf"}},
    )
    assert events.sf_up.tolist() == pytest.approx(each(0.2))


def test_the_formats_own_weights(tmp_path):
    ratios = objects(ratio=[1.0, 1.22, *[1.0] * 7]).ratio
    lists = ("LHEScaleWeight", "LHEPdfWeight", "LHEReweightingWeight", "PSWeight")
    columns = small.nanoaod(**dict.fromkeys(lists, ratios), LHEWeight_cHW=each(1.22))
    nano = root_file(tmp_path / "nano.root", Events=columns)
    for name in (*(f"{x}[1]" for x in lists), "lhescaleweight[1]", "LHEWEIGHT_chw"):
        assert varied(nano, name) == pytest.approx(1.22)
    delphes = small.delphes_tree(tmp_path / "delphes.root", Weight=objects(Weight=[2.0, 2.44]))
    assert varied(delphes, "weight[1]") == pytest.approx(1.22)
    for name in ("PSWeight", "PSWeight[9]"):
        with pytest.raises(hwwbell.HwwbellError, match="has no weight"):
            varied(nano, name)


MU_R, MU_F = np.repeat([1.10, 1, 0.92], 3), np.tile([0.96, 1, 1.05], 3)
GRID = MU_R * MU_F


def with_scale_weights(path, lists, **columns):
    return root_file(path, Events=small.nanoaod(LHEScaleWeight=ak.Array(lists), **columns))


def test_scale_weights_are_found_by_their_meaning_in_lists_of_8_and_9(tmp_path):
    path = with_scale_weights(tmp_path / "a.root", [GRID, np.delete(GRID, 4)] * 15)
    names = [f"LHEScaleWeight[{index}]" for index in range(9)]
    events = read(path, names)
    for name, ratio in zip(names, GRID, strict=True):
        assert np.allclose(events[name] / events.weight, ratio)
    with pytest.raises(hwwbell.HwwbellError, match="cannot tell which of an event's 8"):
        varied(path, "LHEScaleWeight[9]")


def test_other_lists_of_scale_weights_need_the_users_word(tmp_path):
    path = with_scale_weights(tmp_path / "a.root", [GRID[:7]] * 30)
    with pytest.raises(hwwbell.HwwbellError, match=r"event's 7 scale.*'LHEScaleWeight: ratio'"):
        varied(path, "LHEScaleWeight[5]")
    stated = {"LHEScaleWeight": "ratio"}
    assert varied(path, "LHEScaleWeight[5]", weight_columns=stated) == pytest.approx(1.05)


@pytest.mark.parametrize(
    "entry",
    ['MUF="{1}" MUR="{0}"', "muR={0:.5E} muF={1:.5E} ", "renscfact={0:g}d0 facscfact={1:g}d0 "],
)
def test_a_title_gives_the_order_of_the_scale_weights(tmp_path, monkeypatch, entry):
    order, scales = [4, 5, 3, 7, 8, 1, 0], (0.5, 1.0, 2.0)
    entries = [
        f"[{n}] is " + entry.format(scales[i // 3], scales[i % 3]) for n, i in enumerate(order)
    ]
    path = with_scale_weights(tmp_path / "a.root", [GRID[order]] * 30)
    title = "; ".join(["LHE scale variation weights (w_var / w_nominal)", *entries])
    monkeypatch.setattr(uproot.TBranch, "title", title)  # uproot cannot write one
    for index in order:
        assert varied(path, f"LHEScaleWeight[{index}]") == pytest.approx(GRID[index])
    with pytest.raises(hwwbell.HwwbellError, match="cannot tell"):
        varied(path, "LHEScaleWeight[2]")


def test_events_with_empty_lists_keep_their_weight_if_the_user_says_so(tmp_path, files):
    lists = [[], [1.1] * 9, [1.1] * 9] * 10
    path = with_scale_weights(tmp_path / "a.root", lists, PSWeight=ak.Array(lists))
    for name in ("LHEScaleWeight[7]", "PSWeight[0]"):
        with pytest.raises(hwwbell.HwwbellError, match="'reading: empty_weight_lists: nominal'"):
            varied(path, name)
        assert varied(path, name, empty_weight_lists="nominal") == pytest.approx(3.2 / 3)
    whole = {"empty_weight_lists": "nominal", "weight_columns": {"PSWeight": "whole"}}
    assert read(path, ["PSWeight[0]"], **whole)["PSWeight[0]"][:2].tolist() == [2, 1.1]
    with pytest.raises(hwwbell.HwwbellError, match="does not apply"):
        read(files["atlas"][0], empty_weight_lists="nominal")


def test_each_of_several_collections_has_its_own_tag_and_requirements(tmp_path):
    second = {"k_pt": 50.0, "k_eta": -2.0, "k_phi": -1.0, "k_tag": 0.2}
    path = small.csv_file(
        tmp_path / "a.csv", 3, **second, j_ok=[1, 0, 1], k_ok=[1, 1, 0], l1_ok=[1, 0, 1], l2_ok=1
    )
    jets = [COLUMN_MAP["jets"], json.loads(json.dumps(COLUMN_MAP["jets"]).replace("j_", "k_"))]
    columns, is_set = COLUMN_MAP | {"jets": jets}, [1, 2]
    events = read(
        path,
        columns=columns,
        jets={"j_ok": is_set, "k_ok": is_set},
        muons={"l1_ok": is_set, "l2_ok": is_set},
    )
    assert events.jet_pt.tolist() == [[50, 35.5], [50], [35.5]]
    assert events.jet_btag.tolist() == [[0, 1], [0], [1]]
    assert ak.all(ak.num(events.lepton_pt) == 2)  # the muon is the second, and always passes
    with opened(str(path), Reading(columns=columns)) as file:
        traced = file.layout.convert(dataclasses.replace(file.table.probe, with_places=True))
        assert file.layout.collections["jet"] == ["j_pt", "k_pt"]
    assert (traced.jet_collection[2].tolist(), traced.jet_row[2].tolist()) == ([1, 0], [2, 2])
    with pytest.raises(hwwbell.HwwbellError, match="give each its own 'btag'"):
        read(path, columns=columns, btag={"column": "j_tag", "threshold": 0.5})


@pytest.mark.parametrize(
    ("pt", "eta", "jvt", "is_kept"),
    [(35e3, 1.2, 0.5, 0), (35e3, 1.2, 0.6, 1), (65e3, 1.2, 0.5, 1), (35e3, 2.45, 0.5, 1)],
)
def test_atlas_jets_of_2020_must_come_from_the_primary_vertex(tmp_path, pt, eta, jvt, is_kept):
    jets = objects(pt=pt, eta=eta, phi=1.5, MV2c10=0.7, jvt=jvt)
    path = root_file(tmp_path / "a.root", mini=small.atlas(jet=jets))
    with opened(str(path), Reading()) as file:
        assert ak.all(ak.num(file.checked(file.table.probe).jet_pt) == is_kept)
