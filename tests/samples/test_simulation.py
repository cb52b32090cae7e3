import gzip
import json
import subprocess

import awkward as ak
import numpy as np
import pytest
from ruamel.yaml import YAML

import hwwbell
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER
from hwwbell.samples.simulation.generators import find_generators
from hwwbell.samples.simulation.lhe import split_lhe
from hwwbell.samples.simulation.recipe import BUNDLE, read_recipes
from hwwbell.samples.simulation.shard import plan_shards

EVENTS = [f"<event>\n{i}\n</event>\n" for i in range(5)]
LHE = (
    "<LesHouchesEvents>\n<init>\n</init>\n"
    + "".join(EVENTS)
    + "</LesHouchesEvents>\ntrailing text\n"
)


def test_an_lhe_file_is_split_without_loss(tmp_path):
    (tmp_path / "a.lhe.gz").write_bytes(gzip.compress(LHE.encode()))
    parts = split_lhe(tmp_path / "a.lhe.gz", 2)
    assert [part.events for part in parts] == [2, 2, 1]
    assert (
        parts[1].text().decode()
        == f"<LesHouchesEvents>\n<init>\n</init>\n{EVENTS[2]}{EVENTS[3]}</LesHouchesEvents>\n"
    )
    (tmp_path / "cut.lhe").write_text(LHE[:70])
    with pytest.raises(hwwbell.HwwbellError, match=r"cut\.lhe: the file is truncated"):
        split_lhe(tmp_path / "cut.lhe", 2)


def test_without_the_generators_it_says_how_to_get_them(tmp_path):
    with pytest.raises(hwwbell.HwwbellError, match=r"micromamba create .*environment\.yml"):
        hwwbell.simulate(None, tmp_path, generators=tmp_path)


def test_a_shard_from_another_recipe_is_not_taken_as_done():
    changed = read_recipes(BUNDLE)["ww"].model_copy(update={"cross_section": 1.0})
    with pytest.raises(hwwbell.HwwbellError, match="another recipe"):
        plan_shards(changed, BUNDLE_FOLDER / "ww")[0].is_done()


@pytest.mark.slow
def test_production_is_seeded_and_resumable(command, generators, tmp_path):
    recipes = YAML(typ="safe").load(BUNDLE)["datasets"]
    sizes = {"hww": 500, "ww": 1200, "ttbar": 3000, "ztautau_boosted": 3000}
    datasets = {
        name: recipes[name] | {"shards": 2 if name == "hww" else 1, "shard_size": size}
        for name, size in sizes.items()
    }
    YAML().dump({"datasets": datasets}, tmp_path / "recipes.yaml")
    arguments = "simulate", tmp_path / "recipes.yaml", "-o", tmp_path, "--generators", generators
    command(*arguments)
    for name in sizes:
        events = ak.from_parquet(tmp_path / name / "0000.parquet")
        assert len(events) > 20 and np.isfinite(record.true_decay(events).mass).all()
        assert 0.25 < ak.mean(ak.any(events.lepton_pdg == 11, axis=1)) < 0.75

    first, second = sorted((tmp_path / "hww").iterdir())
    written, content = first.stat().st_mtime_ns, second.read_bytes()
    second.unlink()
    command(*arguments)
    assert (
        first.stat().st_mtime_ns == written and second.read_bytes() == content != first.read_bytes()
    )


@pytest.mark.slow
def test_a_users_lhe_file_is_showered_with_its_weights(command, generators, public_files, tmp_path):
    recipe = {"seed": 1, "cross_section": 1, "shards": 2, "shard_size": 100, "keep": "all"}
    YAML().dump(
        {"datasets": {"z": recipe | {"lhe": str(public_files / "lhe/mg_Z_fxfx.lhe.gz")}}},
        tmp_path / "r.yaml",
    )
    command("simulate", tmp_path / "r.yaml", "-o", tmp_path, "--generators", generators)
    weight = record.flat(ak.from_parquet(tmp_path / "z" / "0001.parquet").weight)
    blocks = gzip.decompress((public_files / "lhe/mg_Z_fxfx.lhe.gz").read_bytes()).split(b"<event")[
        101:201
    ]
    assert weight == pytest.approx(
        [float(block.splitlines()[1].split()[2]) for block in blocks], rel=1e-6
    )
    assert (weight < 0).any()


@pytest.mark.slow
def test_a_file_from_the_stock_card_and_pythias_own_process(command, generators, tmp_path):
    settings = [*read_recipes(BUNDLE)["hww_sm"].pythia, "24:onMode = off", "24:onIfAny = 11 13"]
    (tmp_path / "h.cmnd").write_text(
        "\n".join([*settings, "Beams:eCM = 13000", "Main:numberOfEvents = 200"])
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
    events = hwwbell.open_files([str(tmp_path / "h.root")])[0].read(0, 200, ["Weight[0]"])
    assert np.median(record.true_decay(events).mass) == pytest.approx(125, abs=0.02)
    assert events["Weight[0]"].tolist() == events.weight.tolist()
    assert json.loads(command("tomography", tmp_path / "h.root", "--json").stdout)["events"] == 200
