"""Users' Les Houches and HepMC files on their way into `hwwbell simulate`."""

import gzip

import awkward as ak
import numpy as np
import pytest

import hwwbell
from hwwbell.samples import record
from hwwbell.samples.simulation.event_files import split_hepmc, split_lhe
from hwwbell.samples.simulation.generators import find_generators
from hwwbell.samples.simulation.pythia_settings import parse
from hwwbell.samples.simulation.recipe import Recipe
from hwwbell.samples.simulation.shard import plan_shards

WEIGHTS = [2.0, -1.0, 0.01, 0.5, 3.0]


def lhe_event(weight, attributes=""):
    """u u-bar -> e+ e-, at 100 GeV."""
    return (
        f"<event{attributes}>\n4 1 {weight} 100 0.0078 0.12\n"
        "2 -1 0 0 501 0 0 0 50 50 0 0 9\n-2 -1 0 0 0 501 0 0 -50 50 0 0 9\n"
        "11 1 1 2 0 0 30 0 40 50 0 0 9\n-11 1 1 2 0 0 -30 0 -40 50 0 0 9\n</event>\n"
    )


def lhe_text(card="", attributes="", weighting=-4, weights=WEIGHTS):
    return (
        '<LesHouchesEvents version="1.0">\n'
        f"<header>\n<MGRunCard>\n{card}\n</MGRunCard>\n</header>\n"
        f"<init>\n2212 2212 6500 6500 0 0 0 0 {weighting} 1\n1 0 3 1\n</init>\n"
        + "".join(lhe_event(weight, attributes) for weight in weights)
        + "</LesHouchesEvents>\n"
    )


def hepmc_text(weights=WEIGHTS):
    """Two protons give W+ -> e+ nu and W- -> mu- nu-bar, in MeV."""
    event = (
        "E {number} 3 8\nU MEV MM\nW {weight}\n"
        "P 1 0 2212 0 0 6.8e6 6.8e6 0 4\nP 2 0 2212 0 0 -6.8e6 6.8e6 0 4\nV -1 0 [1,2]\n"
        "P 3 -1 24 0 0 0 8e4 8e4 22\nP 4 -1 -24 0 0 0 8e4 8e4 22\n"
        "P 5 3 -11 4e4 0 0 4e4 0 1\nP 6 3 12 -4e4 0 0 4e4 0 1\n"
        "P 7 4 13 0 4e4 0 4e4 0 1\nP 8 4 -14 0 -4e4 0 4e4 0 1\n"
    )
    return (
        "HepMC::Version 3.02.05\nHepMC::Asciiv3-START_EVENT_LISTING\nW nominal\n"
        + "".join(event.format(number=0, weight=weight) for weight in weights)
        + "HepMC::Asciiv3-END_EVENT_LISTING\n"
    )


def saved(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


FORMATS = pytest.mark.parametrize(
    ("name", "split", "text"),
    [("a.lhe", split_lhe, lhe_text), ("a.hepmc", split_hepmc, hepmc_text)],
)


@FORMATS
@pytest.mark.parametrize("ending", ["", ".gz"])
def test_a_file_is_split_without_loss(tmp_path, name, split, text, ending):
    parts = split(saved(tmp_path / (name + ending), text() + "\n"), 2)
    assert [part.events for part in parts] == [2, 2, 1]
    parts[1].write(tmp_path / "part")
    assert (tmp_path / "part").read_text() == text(weights=WEIGHTS[2:4])


@FORMATS
def test_a_bad_file_is_named(tmp_path, name, split, text):
    for content, cause in {text()[:-60]: "truncated", text(weights=[]): "no events"}.items():
        with pytest.raises(hwwbell.HwwbellError, match=f"{name}: .*{cause}"):
            split(saved(tmp_path / name, content), 2)


def test_joined_hepmc_files_and_other_formats_are_refused(tmp_path):
    for content, cause in {hepmc_text() * 2: "joined", lhe_text(): "not a HepMC"}.items():
        with pytest.raises(hwwbell.HwwbellError, match=cause):
            split_hepmc(saved(tmp_path / "a.hepmc", content), 2)


def test_more_shards_than_the_file_holds_are_refused(tmp_path):
    lhe = saved(tmp_path / "a.lhe", lhe_text())
    with pytest.raises(hwwbell.HwwbellError, match=r"a\.lhe: has events for 3 shards, not for 4"):
        plan_shards(Recipe(seed=1, cross_section=1, lhe=lhe, shard_size=2, shards=4), tmp_path)


@pytest.mark.parametrize(
    ("card", "attributes", "scheme"),
    [
        (" 1 = ickkw ! 0 no matching, 1 MLM", "", "MLM"),
        ("  3\t= ickkw\n PYTHIA8 = parton_shower", "", "FxFx"),
        (" 4 = ickkw", "", "UNLOPS"),
        (" 0 = ickkw\n 3d1 = ktdurham", "", "CKKW-L"),
        (" 0 = ickkw\n -1.0 = ktdurham\n 20.0 = ptlund", "", "CKKW-L"),
        ("", " npLO=' -1 ' npNLO=' 1 '", "jet"),
    ],
)
def test_a_file_that_needs_merging_is_refused(tmp_path, card, attributes, scheme):
    with pytest.raises(hwwbell.HwwbellError, match=rf"a\.lhe: was made for {scheme} merging"):
        split_lhe(saved(tmp_path / "a.lhe", lhe_text(card, attributes)), 2)


def test_a_file_that_needs_no_merging_keeps_the_recipes_shower(tmp_path):
    card = " 0 = ickkw ! 1 = ickkw is MLM\n# 1 = ickkw\n -1.0 = ktdurham\n 30 = xqcut"
    path = saved(tmp_path / "a.lhe", lhe_text(card, " npLO=' -1 ' npNLO=' -1 '"))
    assert split_lhe(path, 2, ["Tune:pp = 21"])[0].shower == ("Tune:pp = 21",)


def test_mc_at_nlo_gets_the_shower_that_it_was_made_for(tmp_path):
    path = saved(tmp_path / "a.lhe", lhe_text(" 0 = ickkw\n PYTHIA8 = parton_shower"))
    settings = parse(split_lhe(path, 2, ["SpaceShower:pTmaxFudge = 1.0"])[0].shower)
    assert settings["timeshower:globalrecoil"] == "on"
    assert settings["spaceshower:ptmaxmatch"] == "1"
    with pytest.raises(hwwbell.HwwbellError, match="need 'timeshower:mecorrections = off'"):
        split_lhe(path, 2, ["TimeShower:MEcorrections = on"])
    with pytest.raises(hwwbell.HwwbellError, match=r"a\.lhe: .* the shower HERWIGPP"):
        split_lhe(saved(path, lhe_text(" HERWIGPP = parton_shower")), 2)


def test_public_files_are_told_apart(public_files):
    with pytest.raises(hwwbell.HwwbellError, match=r"mg_Z_fxfx\.lhe\.gz: was made for FxFx"):
        split_lhe(public_files / "lhe/mg_Z_fxfx.lhe.gz", 10_000)
    powheg = split_lhe(public_files / "lhe/powheg_Z.lhe", 100)[0]
    assert parse(powheg.shower)["spaceshower:ptmaxmatch"] == "1"
    assert split_lhe(public_files / "lhe/pythia6_ttbar.lhe", 100)[0].shower == ()


def simulated(generators, folder, **keys):
    recipe = Recipe(seed=1, cross_section=1, keep="all", **keys)
    (shard,) = plan_shards(recipe, folder)
    shard.produce(find_generators(generators))
    return ak.from_parquet(shard.path), record.read_metadata(shard.path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("weighting", "card"), [(1, ""), (4, ""), (-4, " PYTHIA8 = parton_shower")]
)
def test_every_lhe_event_is_showered_with_its_weight(generators, tmp_path, weighting, card):
    path = saved(tmp_path / "a.lhe", lhe_text(card, weighting=weighting))
    events, metadata = simulated(generators, tmp_path, lhe=path)
    assert events.weight.tolist() == pytest.approx(WEIGHTS)
    assert metadata["sum_of_weights"] == pytest.approx(sum(WEIGHTS))


@pytest.mark.slow
def test_a_hepmc_file_goes_through_the_detector(generators, tmp_path):
    path = saved(tmp_path / "a.hepmc.gz", hepmc_text(WEIGHTS * 4))
    events, metadata = simulated(generators, tmp_path, hepmc=path)
    assert events.weight.tolist() == pytest.approx(WEIGHTS * 4)
    assert metadata["collision_energy"] == pytest.approx(13_600)
    assert record.true_decay(events).mass == pytest.approx(np.full(20, 160), rel=1e-3)
    # About 36 leptons with a resolution of up to 6% each: the mean is good to 0.4 GeV.
    assert ak.mean(events.lepton_pt) == pytest.approx(40, abs=1.5)
