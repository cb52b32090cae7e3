"""Periods, corrections and the variations that come from files, against NumPy and correctionlib."""

import json

import awkward as ak
import correctionlib
import nano_analysis as nano
import numpy as np
import pytest
from correction_files import write_corrections

import hwwbell
from hwwbell.analysis.commands.check import print_check
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.plan import make_plan
from hwwbell.analysis.stages.score_sums import _variation_changes
from hwwbell.processors.rows import Rows

EVENTS = {"early": nano.nano_events(0), "late": nano.nano_events(1)}
LUMINOSITY = {"early": 2, "late": 5}
THRESHOLD = {"early": 0.5, "late": 0.8}
MEMBERS = {"kind": "weight_set", "members": "LHEPdfWeight[0:5]", "samples": ["ww"]}
MEMBERS |= {"parameters": "one"}
SIDES = {"up": {"side": "up"}, "down": {"side": "down"}}
JETS_UP, JETS_DOWN = {"Jet_pt": "Jet_pt_up"}, {"Jet_pt": "Jet_pt - abs(Jet_pt - Jet_pt_down)"}
VARIATIONS = {
    "pileup": {"kind": "scale_factor", "correction": "pileup", "correlated": False} | SIDES,
    "both": {"kind": "scale_factor", "correction": ["electron", "tags"]} | SIDES,
    "lumi": {"kind": "rate", "size": 0.1, "periods": ["late"]},
    "jes": {"kind": "jet_uncertainty", "correction": "jes"},
    "leptons": {"kind": "lepton_scale", "size": 0.03},
    "jer": {"kind": "stored_shift", "up": JETS_UP, "down": JETS_DOWN, "samples": ["ww"]},
    "jet_met": {"kind": "stored_shift", "samples": ["ww"]}
    | {"up": JETS_UP | {"MET_pt": "Pileup_nTrueInt"}, "down": JETS_DOWN | {"MET_pt": "1 * MET_pt"}},
    **{name: MEMBERS | {"combine": name} for name in ("hessian", "replicas", "envelope")},
    "pairs": MEMBERS
    | {"combine": "hessian_pairs", "members": "LHEPdfWeight[1:5]", "central": None},
    "pdf": MEMBERS | {"combine": "replicas", "parameters": None, "size": 0.5},
    "sides": MEMBERS
    | {"combine": "hessian_pairs", "parameters": "each"}
    | {"members": "LHEPdfWeight[1:5]", "central": "LHEPdfWeight[0]"},
    "shape": MEMBERS | {"combine": "envelope", "shape_only": True},
}


def entry(file, name, formula, **keys):
    return {"kind": "scale_factor", "file": file, "name": name, "samples": ["ww"]} | {
        "inputs": {"side": "nominal", "x": formula},
        **keys,
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("corrections")


@pytest.fixture(scope="module")
def settings(folder):
    early, late = (
        write_corrections(folder / f"{x}.json", s) for x, s in [("early", 1), ("late", 0.9)]
    )
    periods = {
        name: {
            "luminosity": LUMINOSITY[name],
            "reading": {"btag": {"column": "Jet_btagDeepFlavB", "threshold": THRESHOLD[name]}},
            "corrections": {"pileup": entry(file, "pileup", "Pileup_nTrueInt", per="event")},
        }
        for name, file in {"early": early, "late": late}.items()
    }
    periods["late"]["reading"]["triggers"] = ["HLT_Other"]
    return {
        "signals": [
            nano.signal(folder / f"hww_{name}.parquet", 300 * number, period=name)
            for number, name in enumerate(EVENTS)
        ],
        "backgrounds": [nano.dataset(folder / f"{x}.root", EVENTS[x], period=x) for x in EVENTS],
        "periods": periods,
        "corrections": {
            "electron": entry(early, "eta", "eta + Electron_deltaEtaSC", per="electron"),
            "leptons": entry(early, "pt", "pt", per="lepton", where="eta > 0", samples=None),
            "trigger": entry(early, "pt", "leading_pt", per="event"),
            "tags": entry(early, "pt", "Jet_pt", per="jet", efficiency="0.4"),
            "jes": entry(early, "jes", "pt", kind="jet_uncertainty"),
        },
        "variations": VARIATIONS,
        "regions": {"all": {"cuts": {"n_jets": [0, 2]}}},
    }


@pytest.fixture(scope="module")
def templates(client, settings, folder):
    config = nano.config(**settings)
    return Templates.of(config, "all-met", nano.filled(client, config, folder, chunk_size=250))


def weights(folder, period, pileup="nominal", both="nominal", jet_pt=None, lepton_scale=1):
    events = EVENTS[period]
    own, shared = (
        correctionlib.CorrectionSet.from_file(str(folder / f"{x}.json")) for x in (period, "early")
    )
    electron, muon, jets = events["Electron"][:, 0], events["Muon"][:, 0], events["Jet"]
    electron["pt"], muon["pt"] = lepton_scale * electron.pt, lepton_scale * muon.pt
    weight = LUMINOSITY[period] * events["genWeight"] * (events["HLT_Other"] | (period == "early"))
    weight = weight * own["pileup"].evaluate(pileup, events["Pileup_nTrueInt"])
    weight = weight * shared["eta"].evaluate(both, electron.eta + electron.deltaEtaSC)
    weight = weight * shared["pt"].evaluate("nominal", np.maximum(electron.pt, muon.pt))
    for lepton in (electron, muon):
        weight = weight * np.where(lepton.eta > 0, shared["pt"].evaluate("nominal", lepton.pt), 1)
    tagged = shared["pt"].evaluate(both, jet_pt(jets) if jet_pt else jets.pt)
    each = ak.where(jets.btagDeepFlavB >= THRESHOLD[period], tagged, (1 - 0.4 * tagged) / 0.6)
    return ak.to_numpy(weight * ak.prod(each, axis=1))


def total(weight_of, jet_pt=lambda period: EVENTS[period]["Jet"].pt, met_of=None):
    """Both periods' events with fewer than two hard jets, by their MET."""
    counts = 0
    for period, events in EVENTS.items():
        jets, pt = events["Jet"], jet_pt(period)
        x = events["MET_pt"] * np.cos(events["MET_phi"]) - ak.sum(
            (pt - jets.pt) * np.cos(jets.phi), 1
        )
        y = events["MET_pt"] * np.sin(events["MET_phi"]) - ak.sum(
            (pt - jets.pt) * np.sin(jets.phi), 1
        )
        met = events[met_of] if met_of else np.hypot(x, y)
        counts += nano.expected(met, weight_of(period) * (ak.sum(pt > 30, axis=1) < 2))
    return counts


def assert_sides(templates, name, up, down):
    np.testing.assert_allclose(templates.varied("ww", "entangled", name), [up, down], rtol=1e-5)


def test_each_period_has_its_luminosity_trigger_tagger_and_corrections(templates, folder):
    expected = total(lambda period: weights(folder, period))
    assert templates.sums("ww").values == pytest.approx(expected, rel=1e-6)


def test_uncertainties_are_correlated_as_stated(templates, folder):
    assert "pileup" not in templates.config.variations
    for own in EVENTS:
        sides = [
            total(lambda x, own=own, side=side: weights(folder, x, side if x == own else "nominal"))
            for side in SIDES
        ]
        assert_sides(templates, f"pileup_{own}", *sides)
    assert_sides(
        templates, "both", *(total(lambda x, s=s: weights(folder, x, both=s)) for s in SIDES)
    )
    sides = [
        total(lambda x, f=f: weights(folder, x) * (f if x == "late" else 1)) for f in (1.1, 0.9)
    ]
    assert_sides(templates, "lumi", *sides)


def test_shifted_jets_move_the_missing_momentum_and_the_scale_factors(templates, folder):
    def shifted(pt_of, met_of=None):
        return total(
            lambda x: weights(folder, x, jet_pt=pt_of), lambda x: pt_of(EVENTS[x]["Jet"]), met_of
        )

    def scaled(sign):
        return shifted(lambda jets: jets.pt * (1 + sign * ak.where(jets.pt < 30, 0.1, 0.05)))

    assert_sides(templates, "jes", scaled(1), scaled(-1))
    up, down = (lambda jets: jets.pt_up), (lambda jets: jets.pt_down)
    assert_sides(templates, "jer", shifted(up), shifted(down))
    assert_sides(templates, "jet_met", shifted(up, "Pileup_nTrueInt"), shifted(down, "MET_pt"))


def test_a_scale_factor_follows_a_shifted_column_that_moves_no_lepton_or_jet(client, tmp_path):
    file, events = write_corrections(tmp_path / "factors.json", 1), EVENTS["early"]
    shift = {"kind": "stored_shift", "samples": ["ww"]}
    config = nano.config(
        signals=[nano.signal(tmp_path / "hww.parquet")],
        backgrounds=[nano.dataset(tmp_path / "ww.root", events)],
        corrections={"by_met": entry(file, "pt", "MET_pt", per="event")},
        variations={"met": shift | {"up": {"MET_pt": "2 * MET_pt"}, "down": {"MET_pt": "MET_pt"}}},
    )
    templates = Templates.of(config, "all-met", nano.filled(client, config, tmp_path))
    factor = correctionlib.CorrectionSet.from_file(str(file))["pt"]
    sides = [
        nano.expected(met, events["genWeight"] * factor.evaluate("nominal", met))
        for met in (2 * events["MET_pt"], events["MET_pt"])
    ]
    assert_sides(templates, "met", *sides)


def test_scale_factors_follow_a_plain_shift_of_the_leptons(templates, folder):
    for side, scale in {"up": 1.09, "down": 0.91}.items():
        expected = total(lambda x, scale=scale: weights(folder, x, lepton_scale=scale)).sum()
        found = templates.sums("ww", "entangled", f"leptons_{side}").values.sum()
        assert found == pytest.approx(expected, rel=1e-6)
        assert found != pytest.approx(templates.sums("ww").values.sum(), rel=0.01)


def test_a_set_of_weights_is_combined_in_each_bin(templates, folder):
    def member(index, shape_only=False, over_centre=False):
        def weight_of(period):
            nominal, stored = weights(folder, period), EVENTS[period]["LHEPdfWeight"].to_numpy()
            varied = nominal * stored[:, index] / (stored[:, 0] if over_centre else 1)
            return varied * (nominal.sum() / varied.sum() if shape_only else 1)

        return total(weight_of)

    nominal, members = templates.sums("ww").values, np.array([member(i) for i in range(5)])
    errors = {
        "hessian": np.sqrt(((members - nominal) ** 2).sum(axis=0)),
        "replicas": np.sqrt(((members - members.mean(axis=0)) ** 2).sum(axis=0) / 4),
        "pairs": np.hypot(members[1] - members[2], members[3] - members[4]) / 2,
    }
    for name, error in errors.items():
        assert_sides(templates, name, nominal + error, nominal - error)
    for name, each in {"envelope": members, "shape": [member(i, True) for i in range(5)]}.items():
        assert_sides(templates, name, np.max([nominal, *each], 0), np.min([nominal, *each], 0))

    # Or each direction is a parameter, and together they have the members' covariance.
    assert_sides(templates, "sides_2", *(member(i, over_centre=True) for i in (3, 4)))
    up, down = np.stack([templates.varied("ww", "all", f"pdf_{i}") for i in range(1, 6)], axis=1)
    about_nominal = (members - nominal).T @ (members - nominal) / 4
    assert (up - nominal).T @ (nominal - down) == pytest.approx(0.5**2 * about_nominal, rel=1e-4)


@pytest.mark.parametrize("combine", ["hessian", "replicas"])
def test_the_score_is_tuned_to_the_covariance_of_a_set(settings, combine):
    random, events = np.random.default_rng(0), 50
    config = nano.config(
        **settings | {"variations": VARIATIONS | {"set": MEMBERS | {"combine": combine}}}
    )
    ratios, functions = random.normal(1, 0.1, (events, 6)), random.normal(size=(events, 3))
    columns = {"weight": np.ones(events), "event_id": np.arange(events), "factors": ratios}
    columns |= {"shift": np.zeros(events, int), "spin": np.zeros((events, 0)), "ratios": functions}
    labels = config.variations["set"].labels("set")
    rows = Rows(columns, ["nominal"], labels)
    changes = _variation_changes(config, rows, lambda _, block: functions[block])
    found, members = np.array(list(changes.values())), (ratios[:, :5] - 1).T @ functions
    assert found.T @ found == pytest.approx(
        members.T @ members / (4 if combine == "replicas" else 1)
    )


def test_a_changed_file_redoes_what_depends_on_it(client, settings, tmp_path):
    file, found, keys = tmp_path / "factors.json", [], set()
    only = {"corrections": {"pt": entry(str(file), "pt", "pt", per="muon")}, "variations": {}}
    for size in (1, 2):
        write_corrections(file, size)
        config = nano.config(**settings | only)
        found.append(nano.counts(nano.filled(client, config, tmp_path)["all-met/ww/nominal"]))
        keys.add(make_plan(config, tmp_path, 1000).key)
    assert found[1] == pytest.approx(2 * found[0]) and len(keys) == 2


def test_a_processor_corrects_as_a_run_does(settings, folder):
    from coffea.nanoevents import BaseSchema, NanoEventsFactory

    processor = hwwbell.EventProcessor(nano.config(**settings))

    def process(**metadata):
        options = {"schemaclass": BaseSchema, "metadata": {"dataset": "ww"} | metadata}
        events = NanoEventsFactory.from_root({str(folder / "late.root"): "Events"}, **options)
        return processor.process(events.events())["ww"]["events"][0]

    expected = weights(folder, "late")[EVENTS["late"]["HLT_Other"]] / LUMINOSITY["late"]
    assert process(period="late").weight.to_numpy() == pytest.approx(expected, rel=1e-6)
    with pytest.raises(hwwbell.HwwbellError, match="'period' in its metadata"):
        process()


def test_check_lists_what_a_run_would_use(settings, capsys):
    found = hwwbell.check(nano.config(**settings))
    rows = [row for row in found["datasets"] if row["sample"] == "ww"]
    assert [(x["period"], x["events"], x["weight_scale"]) for x in rows] == [
        ("early", nano.EVENTS, pytest.approx(2)),
        ("late", nano.EVENTS, pytest.approx(5)),
    ]
    assert {"pileup_early", "pileup_late", "ww_rate"} <= {x["name"] for x in found["parameters"]}
    assert found["luminosity"] == 7 and found["regions"][0]["cuts"] == ["n_jets < 2"]
    print_check(found, as_json=False)
    assert "pileup_late" in capsys.readouterr().out


def changed(settings, place, value):
    content = json.loads(json.dumps(settings))
    *parents, key = (int(part) if part.isdigit() else part for part in place.split("."))
    parent = content
    for name in parents:
        parent = parent[name]
    parent[key] = value
    return content


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("luminosity", 139, "the 'periods' add up to 7"),
        ("backgrounds.1.period", "early", "has no dataset of the period 'late'"),
        ("backgrounds.1.period", None, "needs a 'period'"),
        ("backgrounds.1.period", "later", "did you mean 'late'"),
        ("periods.late.reading.delimiter", ";", "periods.late.reading: delimiter' applies to none"),
        ("variations.lumi.periods", ["never"], "unknown name 'never'"),
        ("variations.pileup_late", {"kind": "rate", "size": 0.1}, "which is taken"),
        ("variations.both.correction", "jes", "has no scale_factor 'jes'"),
        ("variations.both.samples", ["hww"], "lack its correction"),
        ("variations.both.up", {"sid": "up"}, r"early.json: 'eta' takes the inputs side \(string"),
        ("variations.both.up", {"side": "upp"}, "early.json: 'eta' has no value for an event of"),
        ("variations.jes", {"kind": "rate", "size": 0.1}, "does nothing until a variation"),
        ("variations.jer.up", {"Jet_pt": "nowhere"}, "early.root: has no column 'nowhere'"),
        ("variations.jer.up", {"Jet_pt": "Jet_pt +"}, "and cannot read the formula"),
        ("variations.jer.up", {"Jet_pt": "2 * Muon_pt"}, "not of the objects that 'Jet_pt' is of"),
        ("variations.jer.up", {"PV_npvs": "run"}, "is not a momentum that is used"),
        ("variations.envelope.parameters", "each", "an 'envelope' is one parameter"),
        ("variations.pdf_3", {"kind": "rate", "size": 0.1}, "would become 'pdf_3'"),
        ("variations.pairs.members", "LHEPdfWeight[0:3]", "an even number"),
        ("variations.hessian.members", "LHEPdfWeight[0:99999999999]", "at most 120"),
        ("corrections.electron.file", "nowhere.json", "nowhere.json: no such file"),
        ("corrections.electron.file", __file__, "test_corrections.py: is not a file that corr"),
        ("corrections.electron.name", "etaa", "did you mean 'eta'"),
        ("corrections.electron.inputs.x", "pt", "early.json: .*keep them in range"),
        ("corrections.electron.inputs.x", "Jet_eta", "not of the objects that 'Electron_pt' is of"),
        ("corrections.electron.per", "lepton", "cannot be matched to each lepton"),
        ("corrections.tags.efficiency", "flavour", "has no true jet flavour"),
        ("detector", {}, "write 'detector: null'"),
    ],
)
def test_what_cannot_be_applied_is_refused(settings, place, value, message):
    with pytest.raises(hwwbell.HwwbellError, match=message):
        hwwbell.check(nano.config(**changed(settings, place, value), skip_bad_files=True))


def test_other_files_can_vary_one_period_at_a_time(settings):
    other = [each | {"files": f"other_{each['period']}"} for each in settings["backgrounds"]]
    shower = {"kind": "files", "sample": "ww", "up": other, "correlated": False}
    config = nano.config(**changed(settings, "variations.shower", shower))
    files = [each.files[0].rpartition("/")[2] for each in config.variations["shower_late"].up]
    assert files == ["other_late", "early.root"]
    assert hwwbell.Config.model_validate(config.model_dump()).variations == config.variations


def test_one_variation_reads_other_trees_of_every_dataset(client, settings, tmp_path):
    shifted = {name: own | {"MET_pt": 1.2 * own["MET_pt"]} for name, own in EVENTS.items()}
    backgrounds = [
        own | {"files": nano.saved(tmp_path / f"{x}.root", EVENTS[x], met_up=shifted[x])}
        for own, x in zip(settings["backgrounds"], EVENTS, strict=True)
    ]
    variation = {"kind": "trees", "up": "met_up", "samples": ["ww"], "correlated": False}
    plain = {"periods": {x: {"luminosity": 1} for x in EVENTS}, "variations": {"met": variation}}
    config = nano.config(settings["signals"], backgrounds, **plain)
    templates = Templates.of(config, "all-met", nano.filled(client, config, tmp_path))
    early, late, up = (
        nano.expected(x["MET_pt"], x["genWeight"]) for x in (*EVENTS.values(), shifted["late"])
    )
    assert_sides(templates, "met_late", early + up, early + 2 * late - up)
    with pytest.raises(hwwbell.HwwbellError, match=r"early\.root: .*'met_down'"):
        plain["variations"]["met"]["down"] = "met_down"
        hwwbell.check(nano.config(settings["signals"], backgrounds, **plain))


def test_single_variations_are_added_and_dropped(tmp_path):
    rate = "{kind: rate, size: 0.1}"
    (tmp_path / "a.yaml").write_text(
        f"extends: clean\nchange_variations: {{z_pt: null, a: {rate}}}"
    )
    (tmp_path / "b.yaml").write_text(f"extends: a.yaml\nchange_variations: {{b: {rate}, a: null}}")
    found = hwwbell.load_config(tmp_path / "b.yaml", change_variations={"top_pt": None}).variations
    assert found.keys() == hwwbell.load_config("clean").variations.keys() - {"z_pt", "top_pt"} | {
        "b"
    }
    assert not hwwbell.load_config(tmp_path / "b.yaml", variations={}).variations
    with pytest.raises(hwwbell.HwwbellError, match="no variation 'z_p' to drop"):
        hwwbell.load_config(change_variations={"z_p": None})


def test_met_filters_apply_by_default(tmp_path):
    events = EVENTS["early"] | {"Flag_BadPFMuonFilter": EVENTS["early"]["HLT_Other"]}
    (source,) = hwwbell.open_files(nano.saved(tmp_path / "flags.root", events))
    assert ak.all((ak.num(source.read(0, nano.EVENTS).lepton_pt) == 2) == events["HLT_Other"])


def test_the_same_simulation_cannot_serve_two_periods(client, settings, folder):
    twice = changed(settings, "backgrounds.1.files", settings["backgrounds"][0]["files"])
    with pytest.raises(hwwbell.HwwbellError, match="holds the same simulated events"):
        nano.filled(client, nano.config(**twice), folder, chunk_size=250)


def test_files_without_selected_events_add_nothing(client, settings, templates, folder):
    events = nano.nano_events(2, count=10)
    untriggered = events | {"HLT_IsoMu24": ~events["HLT_IsoMu24"]}
    empty = {name: values[:0] for name, values in events.items()}
    more = [
        nano.dataset(folder / f"{name}.root", own, period="early")
        for name, own in {"untriggered": untriggered, "empty": empty}.items()
    ]
    config = nano.config(**settings | {"backgrounds": [*settings["backgrounds"], *more]})
    found = nano.filled(client, config, folder, chunk_size=250)["all-met/ww/nominal"]
    assert nano.counts(found) == pytest.approx(templates.sums("ww").values)


def test_a_period_may_be_a_bare_year():
    config = hwwbell.load_config(
        periods={2018: {"luminosity": 60}},
        samples={"hww": {"role": "signal", "datasets": [{"files": "a", "period": 2018}]}},
        variations={"a": {"kind": "rate", "size": 0.1, "periods": [2018], "correlated": False}},
    )
    assert (config.luminosity, list(config.variations)) == (60, ["a_2018"])
