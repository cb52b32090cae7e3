import json
import shutil
import subprocess

import awkward as ak
import numpy as np
import pytest
from ruamel.yaml import YAML

import hwwbell
from hwwbell.analysis.commands.simulate import _missing
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER
from hwwbell.samples.simulation.generators import find_generators
from hwwbell.samples.simulation.recipe import BUNDLE, read_recipes
from hwwbell.samples.simulation.shard import plan_shards

PRODUCTION = BUNDLE.parents[1] / "production" / "recipes.yaml"
HIGGS = ["HiggsSM:gg2H = on"]


def recipe_file(folder, **keys):
    YAML().dump({"datasets": {"mine": {"seed": 1, "cross_section": 1, **keys}}}, folder / "r.yaml")
    return folder / "r.yaml"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"lhe": "a", "lepton_parent": 15}, "'lepton_parent' does not apply to an LHE file"),
        ({"lhe": "a", "final_state": "free"}, "'final_state' does not apply to an LHE file"),
        ({"hepmc": "a", "shower": ["Tune:pp = 21"]}, "'shower' does not apply to a HepMC file"),
        ({"hepmc": "a", "lhe": "b"}, "'lhe' does not apply to a HepMC file"),
        ({"lhe": "a", "keep": "truth", "subleading_pt": 10}, "with 'keep: truth'"),
        ({"lhe": "a", "shower": ["JetMatching:merge = on"]}, "vetoes events"),
        ({"lhe": "a", "shower": ["merging:doKTMerging on"]}, "vetoes events"),
        ({"lhe": "a", "shower": ["Random:seed = 4"]}, "is set by hwwbell"),
        ({"lhe": "a", "shower": ["Tune:pp = 21\nMain:numberOfEvents=5"]}, "is set by hwwbell"),
        ({"lhe": "a", "shower": ["Beams:eCM = 14000"]}, "belongs to the hard process"),
        ({"lhe": "a", "shower": ["Top:all = on"]}, "belongs to the hard process"),
        ({"pythia": HIGGS, "shower": ["25:m0 = 130"]}, "belongs to the hard process"),
        ({"pythia": [*HIGGS, "SpaceShower:pTmaxMatch = 1"]}, "move it to 'shower'"),
        ({"pythia": [*HIGGS, "24:onIfAny = 15"]}, "would be replaced"),
        ({"pythia": HIGGS, "decays": "sm", "truth_shards": 1}, "does not apply to a signal"),
        ({"pythia": HIGGS, "decays": "isotropic"}, "make them sm"),
        ({"pythia": HIGGS, "final_state": "e_mu_via_tau", "lepton_parent": 15}, "does not apply"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(tmp_path, keys, cause):
    with pytest.raises(hwwbell.HwwbellError, match=rf"r\.yaml: datasets\.mine: .*{cause}"):
        read_recipes(recipe_file(tmp_path, shards=1, **keys))


def test_an_lhe_files_resonances_may_be_decayed_in_the_shower(tmp_path):
    shower = ["25:onMode = off", "HiggsH1:parity = 2", "JetMatching:merge = off"]
    assert read_recipes(recipe_file(tmp_path, lhe="a", shower=shower))["mine"].shower == (*shower,)


def test_without_the_generators_it_says_how_to_get_them(tmp_path):
    with pytest.raises(hwwbell.HwwbellError, match=r"micromamba create .*environment\.yml"):
        hwwbell.simulate(None, tmp_path, generators=tmp_path)


def test_a_shard_from_another_recipe_is_not_taken_as_done():
    changed = read_recipes(BUNDLE)["ww"].model_copy(update={"cross_section": 1.0})
    with pytest.raises(hwwbell.HwwbellError, match="another recipe"):
        plan_shards(changed, BUNDLE_FOLDER / "ww")[0].is_done()


def test_a_strangers_file_or_another_shard_is_not_taken_as_done(tmp_path):
    first, second, *_ = plan_shards(read_recipes(BUNDLE)["ww"], tmp_path)
    first.path.write_text("my notes")
    with pytest.raises(hwwbell.HwwbellError, match=r"0000\.parquet: .*no shard"):
        first.is_done()
    shutil.copy(BUNDLE_FOLDER / "ww/0000.parquet", second.path)
    with pytest.raises(hwwbell.HwwbellError, match=r"0001\.parquet: .*another shard"):
        second.is_done()


def test_a_shard_from_before_a_key_existed_is_done_only_under_its_default():
    recipe = read_recipes(BUNDLE)["ww"]
    assert "subleading_pt" not in record.read_metadata(BUNDLE_FOLDER / "ww/0000.parquet")["recipe"]
    assert plan_shards(recipe, BUNDLE_FOLDER / "ww")[0].is_done()
    softer = recipe.model_copy(update={"subleading_pt": 10.0})
    with pytest.raises(hwwbell.HwwbellError, match="another recipe"):
        plan_shards(softer, BUNDLE_FOLDER / "ww")[0].is_done()


@pytest.mark.slow
def test_a_mistyped_shower_setting_is_refused(generators, tmp_path):
    keys = {"pythia": ["WeakDoubleBoson:ffbar2WW = on"], "shower": ["Tune:ppp = 21"]}
    recipe = read_recipes(recipe_file(tmp_path, shards=1, shard_size=4, **keys))["mine"]
    with pytest.raises(hwwbell.HwwbellError, match="does not know the setting 'Tune:ppp = 21'"):
        plan_shards(recipe, tmp_path)[0].produce(find_generators(generators))


def test_datasets_grow_side_by_side(tmp_path):
    recipe = read_recipes(BUNDLE)["ww"]
    sizes = {"large": 4, "small": 2}
    plans = [
        plan_shards(recipe.model_copy(update={"shards": n}), tmp_path / x) for x, n in sizes.items()
    ]
    order = [f"{shard.path.parent.name[0]}{shard.index}" for shard in _missing(plans)]
    assert order == ["l0", "s0", "l1", "l2", "s1", "l3"]


@pytest.mark.slow
def test_production_is_seeded_and_resumable(command, generators, tmp_path):
    """Each shard stores about 40 events, and fewer than 10 once in 1e8."""
    recipes = YAML(typ="safe").load(PRODUCTION)["datasets"]
    sizes = {"hww": 160, "ttbar": 3600, "ztautau_boosted": 5000}
    datasets = {
        name: recipes[name] | {"shards": 2 if name == "hww" else 1, "shard_size": size}
        for name, size in sizes.items()
    }
    YAML().dump({"datasets": datasets}, tmp_path / "recipes.yaml")
    arguments = "simulate", tmp_path / "recipes.yaml", "-o", tmp_path, "--generators", generators
    command(*arguments)
    for name, size in sizes.items():
        path = tmp_path / name / "0000.parquet"
        events = ak.from_parquet(path)
        assert len(events) >= 10 and np.isfinite(record.true_decay(events).mass).all()
        assert record.read_metadata(path)["sum_of_weights"] == pytest.approx(size, rel=0.02)
        with_electron = ak.mean(ak.any(events.lepton_pdg == 11, axis=1))
        assert with_electron == pytest.approx(0.5, abs=4.5 * 0.5 / len(events) ** 0.5)

    first, second = sorted((tmp_path / "hww").iterdir())
    written, content = first.stat().st_mtime_ns, second.read_bytes()
    second.unlink()
    command(*arguments)
    assert (
        first.stat().st_mtime_ns == written and second.read_bytes() == content != first.read_bytes()
    )


@pytest.mark.slow
def test_a_file_from_the_stock_card_and_pythias_own_process(command, generators, tmp_path):
    settings = [*read_recipes(BUNDLE)["hww_sm"].pythia, "24:onMode = off", "24:onIfAny = 11 13"]
    (tmp_path / "h.cmnd").write_text(
        "\n".join([*settings, "Beams:eCM = 13000", "Main:numberOfEvents = 40"])
    )
    prefix = find_generators(generators).prefix
    line = [
        prefix / "bin/DelphesPythia8",
        prefix / "cards/delphes_card_ATLAS.tcl",
        "h.cmnd",
        "h.root",
    ]
    environment = {"PYTHIA8DATA": str(prefix / "share/Pythia8/xmldoc"), "PATH": "/usr/bin:/bin"}
    subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, check=True)
    events = hwwbell.open_files([str(tmp_path / "h.root")])[0].read(0, 40, ["Weight[0]"])
    assert np.median(record.true_decay(events).mass) == pytest.approx(125, abs=0.02)
    assert events["Weight[0]"].tolist() == events.weight.tolist()
    assert json.loads(command("tomography", tmp_path / "h.root", "--json").stdout)["events"] == 40
