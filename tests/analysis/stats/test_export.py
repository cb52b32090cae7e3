"""The export to HistFactory: the same likelihood or a refusal, and no file but its own touched."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pyhf
import pytest
from conftest import ROOT
from pyhf import readxml
from test_any_workspace import histosys, modifier, q0, sample, signal, with_settings
from test_fitter import factor, normsys, workspace

import hwwbell
from hwwbell import HwwbellError
from hwwbell.analysis.storage import output_folder

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
LUMI = modifier("lumi", "lumi")
LUMI_SETTING = {"name": "lumi", "auxdata": [1], "sigmas": [0.05]}


def simple(*modifiers, settings=(), observed=(150, 95), others=()):
    samples = [signal(30, 10), sample("b", [100, 90], *modifiers), *others]
    return with_settings(workspace([samples], [list(observed)]), *settings)


def partial_lumi(observed=(160, 115), **setting):
    """ATLAS's usual layout, in which a background that is taken from data has no `lumi`."""
    shape, fakes = histosys("shape", [104, 88], [97, 93]), sample("fakes", [20, 15])
    usual = LUMI_SETTING | {"sigmas": [0.017], "inits": [1], "bounds": [[0.915, 1.085]]}
    return simple(LUMI, shape, settings=[usual | setting], observed=observed, others=[fakes])


def pyhf_z(spec):
    model = (theirs := pyhf.Workspace(spec)).model()
    data, options = theirs.data(model), {"return_fitted_val": True, "tolerance": 1e-10}
    _, null = pyhf.infer.mle.fixed_poi_fit(0, data, model, **options)
    return np.sqrt(null - pyhf.infer.mle.fit(data, model, **options)[1])


def awkward():
    """Every modifier, with settings and names that the format has no direct place for."""
    errors = modifier("mc", "staterror", [3, 4])
    shared = [modifier("free", "shapefactor"), histosys("1 a/b", [110, 80], [95, 93])]
    first = [
        sample("s", [60, 0], factor("alpha"), errors),
        sample("b", [100, 90], errors, normsys("held", 1.1, 0.8), factor("Lumi")),
        sample("data", [20, 30], modifier("side", "shapesys", [6, 0])),
        sample("c", [100, 90], *shared),
    ]
    second = [sample("c", [100, 90], *shared, errors), sample("d", [50, 5])]
    for each in first + second:
        each["modifiers"].append(LUMI)
    spec = workspace([first, second], [[300, 205], [140, 101]])
    spec["channels"][1]["name"] = spec["observations"][1]["name"] = "../control region"
    return with_settings(
        spec,
        LUMI_SETTING,
        {"name": "held", "inits": [-0.6], "fixed": True},
        {"name": "mc", "sigmas": [0.02, 0.03, 0.04, 0.01]},
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_pyhf_reads_back_the_same_likelihood(tmp_path):
    errors = modifier("mc", "staterror", [5, 3])
    shape = histosys("shape", [110, 80], [95, 93])
    other = sample("c", [9, 0], errors, modifier("side", "shapesys", [3, 0]))
    spec = simple(errors, shape, normsys("shape", 1.1, 0.8), others=[other])
    top = hwwbell.export(spec, tmp_path)
    assert q0(readxml.parse(top, tmp_path)) == pytest.approx(q0(spec), abs=1e-6)


@pytest.mark.parametrize("setting", [{}, {"inits": [1.05], "fixed": True}])
def test_a_lumi_on_only_some_samples_is_rewritten(setting, tmp_path):
    spec = partial_lumi(**setting)
    read_back = readxml.parse(hwwbell.export(spec, tmp_path), tmp_path)
    assert spec == partial_lumi(**setting)
    assert 'NormalizeByTheory="True"' not in (tmp_path / "config/model_r0.xml").read_text()
    # A normsys differs from a linear factor by terms in its width squared, which is 3e-4.
    assert pyhf_z(read_back) == pytest.approx(pyhf_z(spec), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "reference"),
    [(awkward(), lambda spec: np.sqrt(q0(spec))), (partial_lumi(), pyhf_z)],
    ids=["every modifier", "partial lumi"],
)
def test_roofit_agrees(spec, reference, generators, tmp_path):
    hwwbell.export(spec, tmp_path)
    script = [generators / "bin/python", ROOT / "benchmarks" / "roofit.py", tmp_path]
    done = subprocess.run(script, capture_output=True, text=True, check=True)
    z = json.loads(done.stdout.splitlines()[-1])["z"]
    assert z == pytest.approx(reference(spec), abs=1e-3)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (simple(*(modifier(x, "staterror", [3, 3]) for x in "xy")), "merge the staterrors"),
        (partial_lumi([300, 200], sigmas=[0.3], bounds=[[0, 3]]), "changes Z from"),
        (partial_lumi(auxdata=[1.1]), "centre the constraint of 'lumi"),
        (simple(normsys("n", 1.1, 0.9), settings=[{"name": "n", "auxdata": [1]}]), "centre"),
        (simple(normsys("n", 1.1, 0.9), settings=[{"name": "n", "bounds": [[-1, 1]]}]), "bound"),
        (simple(modifier("x", "staterror", [5, 5]), observed=[400, 95]), r"bound 'x\[0\]'"),
        (simple(others=[sample("fakes", [5, -4])]), "bin 1: sample 'fakes'"),
        (simple(histosys("t", [100, 290], [100, -110]), observed=[150, 0]), "bin 1: sample 'b'"),
        (simple(normsys("n", 1.1, 0.9), factor("alpha_n")), "call both 'n' and 'alpha_n'"),
        (simple(normsys("a b", 1.1, 0.9), normsys("a-b", 1.1, 0.9)), "cannot tell"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_roofit_would_misread_is_refused(spec, cause, tmp_path):
    with pytest.raises(HwwbellError, match=cause):
        hwwbell.export(spec, tmp_path / "xml")
    assert not (tmp_path / "xml").exists()


def test_only_an_earlier_export_is_replaced(tmp_path):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/model_mine.xml").write_text("mine")
    hwwbell.export(awkward(), tmp_path)
    top = hwwbell.export(simple(), tmp_path)
    assert {x.name for x in (tmp_path / "config").iterdir()} == {"model_mine.xml", "model_r0.xml"}
    assert (tmp_path / "config/model_mine.xml").read_text() == "mine"

    top.write_text(top.read_text() + "<!-- edited -->")
    before = contents(tmp_path)
    with pytest.raises(HwwbellError, match=r"model\.xml: was not written by hwwbell"):
        hwwbell.export(awkward(), tmp_path)
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_earlier_export_whole(tmp_path, monkeypatch):
    hwwbell.export(simple(), tmp_path)
    before, write = contents(tmp_path), output_folder.write_bytes

    def fill_up(path, content):
        if Path(path).suffix == ".root":
            raise OSError(28, "No space left on device")
        write(path, content)

    monkeypatch.setattr(output_folder, "write_bytes", fill_up)
    with pytest.raises(HwwbellError, match="No space left"):
        hwwbell.export(awkward(), tmp_path)
    assert contents(tmp_path) == before
