"""Values are checked where they enter, and what is valid is read."""

import contextlib
import functools
import gzip
import http.server
import importlib.util
import json
import struct
import threading

import awkward as ak
import numpy as np
import pytest
import small_files as small
from small_files import COLUMN_MAP, EVENTS, csv_file, each, objects, read, root_file, same

import hwwbell
from hwwbell.samples import record
from hwwbell.samples.sources import fingerprint, opened


def refused(cause):
    return pytest.raises(hwwbell.HwwbellError, match=cause)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("l1_phi", 45.0),
        ("l2_eta", -999),
        ("l2_pt", -999),
        ("l1_pt", np.nan),
        ("l1_charge", -11),
        ("l1_charge", 0),
        ("l2_flavour", 1),
        ("j_phi", 170.0),
        ("j_eta", -99),
        ("j_pt", -35.5),
        ("j_tag", np.nan),
        ("met", -999),
        ("met", 9999),
        ("met_phi", -999),
        ("w", -999),
        ("w", np.inf),
        ("event", 0.5),
        ("run", np.nan),
    ],
)
def test_one_impossible_value_is_named_for_any_chunk_size(tmp_path, column, value):
    table = small.flat_table(260).astype(float)
    table.loc[255, column] = value
    table.to_csv(tmp_path / "a.csv", index=False)
    for size in (130, 1000):
        with refused(rf"a\.csv: column '{column}' is .* in entry 255"):
            read(tmp_path / "a.csv", size=size, columns=COLUMN_MAP)


def scaled(rows, factor, events=260):
    factors = np.ones(events)
    factors[rows] = factor
    return factors


@pytest.mark.parametrize(("factor", "length", "unit"), [(1000, 3, "MeV"), (0.001, 5, "TeV")])
@pytest.mark.parametrize("column", ["l2_pt", "j_pt", "met"])
def test_a_few_rows_in_other_units_are_found_in_any_chunks(tmp_path, column, factor, length, unit):
    def read_with(rows, ranges):
        path = csv_file(tmp_path / "a.csv", 260, **{column: 40 * scaled(rows, factor)})
        with opened(str(path), hwwbell.Reading(columns=COLUMN_MAP)) as file:
            return sum(map(len, file.stream(ranges)))

    for first in (0, 230, 260 - length):
        for ranges in ([(0, 260)], [(0, first + 1), (first + 1, 260)], [(first, first + 1)]):
            with refused(f"'{column}' is .* in entry {first}, .*is it in {unit}"):
                read_with(slice(first, first + length), ranges)
    by_chance = np.arange(260) % length > 0  # each row of them is one too short
    assert read_with(by_chance, [(0, 101), (101, 104), (104, 260)]) == 260


def test_one_wrong_track_is_no_wrong_unit_but_two_are(tmp_path):
    last = scaled(259, 1000)
    path = csv_file(tmp_path / "a.csv", 260, l1_pt=40 * last, j_pt=40 * last, met=40 * last)
    assert len(read(path, size=259, columns=COLUMN_MAP)) == 260
    with refused("entry 259.* in MeV"):
        read(csv_file(path, 260, l1_pt=40 * last, l2_pt=25 * last), columns=COLUMN_MAP)


@pytest.mark.parametrize(
    ("field", "factor", "rows"),
    [
        ("met_pt", 1000, slice(300, 310)),
        ("jet_pt", 0.001, slice(380, None)),
        ("true_neutrino_plus_pt", 0.001, slice(395, None)),
        ("true_met_pt", 1000, slice(300, 301)),
    ],
)
def test_late_rows_of_our_own_tables_in_other_units(bundled, tmp_path, field, factor, rows):
    events = bundled("hww", 1)[:400]
    events[field] = events[field] * scaled(rows, factor, 400)
    record.write_table(tmp_path / "a.parquet", events, {})
    for size in (99, 400):
        with refused(f"'{field}' is .* in entry 3.*is it in .eV"):
            read(tmp_path / "a.parquet", size=size)


def test_late_rows_of_delphes_and_lhe_in_other_units(tmp_path):
    muons = objects(PT=25.0, Eta=0.3, Phi=1.1, Charge=-1)
    muons["PT"] = muons.PT * scaled(slice(25, None), 0.001, EVENTS)
    with refused("'Muon.PT' is 0.025 GeV in entry 25"):
        read(small.delphes_tree(tmp_path / "a.root", Muon=muons), size=13)
    soft = [(pdg, 1, 0, tuple(np.divide(momentum, 1000))) for pdg, *_, momentum in small.DRELL_YAN]
    for count, outcome in ((4, contextlib.nullcontext()), (5, refused("entry 3, .*TeV"))):
        text = small.lhe_text([small.DRELL_YAN] * 3 + [soft] * count + [small.DRELL_YAN] * 4)
        (tmp_path / "a.lhe").write_bytes(gzip.compress(text.encode()))
        with opened(str(tmp_path / "a.lhe"), hwwbell.Reading()) as file, outcome:
            batches = file.table.batches([(0, 4), (4, 6), (6, 11)])
            assert sum(len(file.layout.convert(batch)) for batch in batches) == 11


@pytest.mark.parametrize("filler", [0, -1, -99, -999, -999.9, 9999, np.nan])
def test_padding_stands_for_no_object(tmp_path, filler):
    table = small.flat_table().astype(float)
    table.loc[::2, [name for name in table if name.startswith(("j_", "l2_"))]] = filler
    table.to_csv(tmp_path / "a.csv", index=False)
    events = read(tmp_path / "a.csv", columns=COLUMN_MAP)
    assert ak.num(events.jet_pt).tolist() == [0, 1] * (EVENTS // 2)
    assert ak.num(events.lepton_pt).tolist() == [1, 2] * (EVENTS // 2)


def test_placeholders_in_cartesian_columns(tmp_path):
    path = csv_file(tmp_path / "a.csv", px=-999, py=-999, pz=-999)
    jets = {"px": "px", "py": "py", "pz": "pz"}
    assert not ak.any(read(path, columns=COLUMN_MAP | {"jets": jets}).jet_pt)
    with refused("'px' is -999"):
        read(path, columns=COLUMN_MAP | {"met": {"px": "px", "py": "py"}})


def test_truth_may_be_absent_but_not_wrong(tmp_path):
    momentum = {"pt": "t_pt", "eta": "t_eta", "phi": "t_phi"}
    truth = {"truth": dict.fromkeys(record.TRUTH_LEPTONS, momentum), "true_met": momentum}

    def with_truth(pt, eta, phi):
        path = csv_file(tmp_path / "a.csv", t_pt=pt, t_eta=eta, t_phi=phi)
        return read(path, columns=COLUMN_MAP | truth)

    absent = with_truth(-999, -999, -999)
    assert all(np.isnan(record.flat(absent[name])).all() for name in record.TRUTH_FIELDS)
    for values, cause in (((3e4, 0.5, 0.5), "'t_pt'.*MeV"), ((30, 0.5, 90), "'t_phi'.*radians")):
        with refused(cause):
            with_truth(*values)


def test_pdg_ids_have_their_own_key(tmp_path):
    path = csv_file(tmp_path / "a.csv", l1_pdg=-11, l2_pdg=13)
    leptons = [{x: f"l{n}_{x}" for x in ("pt", "eta", "phi", "pdg")} for n in (1, 2)]
    by_pdg = read(path, columns=COLUMN_MAP | {"leptons": leptons, "units": "gev"})
    assert same(by_pdg, read(path, columns=COLUMN_MAP))


def test_the_other_formats_are_checked_too(tmp_path):
    in_degrees = small.delphes_tree(tmp_path / "a.root", MissingET=objects(MET=40.0, Phi=120.0))
    with refused("'met_phi' is 120"):
        hwwbell.inspect(in_degrees)
    jets = objects(pt=35.0, eta=1.2, phi=1.5, btagDeepFlavB=np.nan)
    with refused("'Jet_btagDeepFlavB' is not finite"):
        hwwbell.inspect(root_file(tmp_path / "b.root", Events=small.nanoaod(Jet=jets)))
    events = read(small.delphes_tree(tmp_path / "c.root"))
    in_mev = ak.with_field(events, 1000 * events.jet_pt, "jet_pt")
    record.write_table(tmp_path / "d.parquet", in_mev, {})
    with refused("'jet_pt'.*MeV"):
        read(tmp_path / "d.parquet")


def test_a_requirement_must_be_on_its_own_objects(tmp_path):
    jets = objects(pt=[35.0, 25.0], eta=[1.2, 2.0], phi=[1.5, -2.0], btagDeepFlavB=[0.7, 0.0])
    with refused("'Jet_pt' is not of the objects that 'Muon_pt' is of"):
        read(
            root_file(tmp_path / "a.root", Events=small.nanoaod(Jet=jets)),
            muons={"Jet_pt": [0, 30]},
        )


def test_a_users_table_in_the_layout_of_the_record(bundled, tmp_path):
    events = bundled("hww", 1)[:300]
    ak.to_parquet(events, tmp_path / "whole.parquet")
    assert same(read(tmp_path / "whole.parquet")[list(record.FIELDS)], events)
    unsorted = {x: events[x][:, ::-1] for x in events.fields if x.startswith("lepton_")}
    least = ak.Array(unsorted | {"met_pt": events.met_pt, "met_phi": events.met_phi})
    ak.to_parquet(least, tmp_path / "least.parquet")
    found = read(tmp_path / "least.parquet")
    assert same(found.lepton_pt, events.lepton_pt) and ak.all(found.weight == 1)


@pytest.mark.parametrize(
    ("change", "key", "remedy"),
    [
        (
            {"Muon": objects(pt=25.0, eta=0.3, phi=1.1, charge=-1, tightId=0, pfRelIso04_all=0.0)},
            "muons",
            {},
        ),
        ({"Electron": objects(pt=40.0, eta=0.1, phi=0.2, charge=1, cutBased=0)}, "electrons", {}),
        ({"Jet": objects(pt=35.0, eta=1.2, phi=1.5, btagDeepFlavB=0.7, jetId=0)}, "jets", {}),
        ({"HLT_IsoMu24": each(False)}, "triggers", []),
        ({"Flag_goodVertices": each(False)}, "events", {}),
        (
            {"Jet": objects(pt=35.0, eta=1.2, phi=1.5, btagDeepFlavB=-3000.0, own=1.0)},
            "btag",
            {"column": "Jet_own", "threshold": 0.5},
        ),
    ],
)
def test_a_default_that_leaves_nothing_of_a_kind(tmp_path, change, key, remedy):
    path = root_file(tmp_path / "a.root", Events=small.nanoaod(**change))
    with refused(f"a.root: .*set 'reading: {key}'"):
        read(path)
    assert f"'reading: {key}'" in hwwbell.inspect(path)["limit"]
    event = read(path, **{key: remedy})[0]
    assert (event.lepton_pt.tolist(), event.jet_btag.tolist()) == ([40, 25], [1])


def test_one_passing_object_late_in_a_file_is_enough(tmp_path):
    columns = small.nanoaod(260)
    columns["Muon"]["tightId"] = columns["Muon"].tightId * (np.arange(260) == 259)
    assert ak.sum(ak.num(read(root_file(tmp_path / "a.root", Events=columns)).lepton_pt)) == 261


def test_cms_open_data_of_2015(public_files):
    path = public_files / "nanoaod/opendata2015_ttbar.root"
    with refused("removes all of its muons .column 'Muon_tightId' is always 0"):
        read(path)
    tags = read(path, muons={}).jet_btag  # by CSVv2, the only tagger that is filled
    stated = read(path, muons={}, btag={"column": "Jet_btagCSVV2", "threshold": 0.54}).jet_btag
    assert ak.any(tags) and same(tags, stated)


def test_a_mask_may_remove_a_file_but_not_all(tmp_path):
    for run in (1, 2):
        root_file(tmp_path / f"{run}.root", Events=small.nanoaod(simulated=False, run=each(run)))
    (tmp_path / "mask.json").write_text(json.dumps({"2": [[3, 5], [4, 9]]}))
    reading = hwwbell.Reading(luminosity_mask=tmp_path / "mask.json")
    sources = hwwbell.open_files(tmp_path / "*.root", reading)
    assert [ak.sum(ak.num(x.read(0, EVENTS).lepton_pt)) for x in sources] == [0, 2 * 7]
    for command in (hwwbell.open_files, hwwbell.inspect):
        with refused("1.root: the luminosity mask .* leaves none"):
            command(tmp_path / "1.root", reading)


def test_distinct_events_get_distinct_ids(tmp_path):
    runs = [0, 1, 2, 2**21, 2**22, 2**22 + 1]
    numbers = [0, 1, 2**42, 2**42 + 1, 2**53, 2**53 + 1, 2**63 + 5]
    run, event = (x.ravel() for x in np.meshgrid(runs, np.array(numbers, np.uint64)))
    path = csv_file(tmp_path / "a.csv", len(run), run=run, event=event)
    ids = read(path, columns=COLUMN_MAP).event_id.tolist()
    assert len(set(ids)) == len(run) and ids[7] == 2**42 + 1  # run 1, event 1, as ever


def test_event_numbers_that_have_lost_digits(tmp_path):
    for exact in ("100000", "100000.0", "1e+05", "1.000000000000000000e+05"):
        path = csv_file(tmp_path / "a.csv", event=[exact] * EVENTS, run=0)
        assert read(path, columns=COLUMN_MAP).event_id[0] == 100_000
    with refused("'event' has 1.23458E.11, a number whose last digits are lost"):
        read(csv_file(path, event=["1.23458E+11"] * EVENTS), columns=COLUMN_MAP)
    small.flat_table(event=np.arange(EVENTS, dtype="f4") + 1e8).to_parquet(tmp_path / "a.parquet")
    with refused("'event' .* only below 16777216"):
        read(tmp_path / "a.parquet", columns=COLUMN_MAP)


@pytest.mark.parametrize(
    ("plain", "fortran"),
    [("1.5 ", "0.15d+01 "), ("30.0 ", ".3D2 "), (" 0.0 ", " 0.1-100 "), (" 0 -30.0", " 0-30.0")],
)
def test_fortrans_numbers(tmp_path, plain, fortran):
    text = small.lhe_text([small.DRELL_YAN] * 2)
    assert plain in text
    (tmp_path / "plain.lhe").write_text(text)
    (tmp_path / "fortran.lhe").write_text(text.replace(plain, fortran))
    assert same(read(tmp_path / "fortran.lhe"), read(tmp_path / "plain.lhe"))


def test_joined_lhe_files(tmp_path):
    one = small.lhe_text([small.DRELL_YAN] * 2).encode()
    unclosed = one.replace(b"</LesHouchesEvents>", b"")
    for joined in (one + one, unclosed + one, gzip.compress(one) * 2):
        (tmp_path / "a.lhe").write_bytes(joined)
        with refused("a.lhe: is several Les Houches files joined"):
            hwwbell.inspect(tmp_path / "a.lhe")


def test_a_root_file_that_an_old_uproot_updated(tmp_path):
    path = root_file(tmp_path / "a.root", Events=small.nanoaod())
    content = path.read_bytes()
    (version,) = struct.unpack(">i", content[4:8])
    path.write_bytes(content[:4] + struct.pack(">i", version - 10**6) + content[8:])
    assert len(read(path)) == EVENTS


@pytest.mark.parametrize("name", ["a::b", "a.json:b", "#1 ?x=%20", "[a]*", "~a:b"])
def test_odd_paths_are_paths(tmp_path, name):
    (folder := tmp_path / name).mkdir()
    for file, reading in (
        (root_file(tmp_path / "a.root", Events=small.nanoaod()), {}),
        (csv_file(tmp_path / "a.csv"), {"columns": COLUMN_MAP}),
    ):
        path = file.rename(folder / f"{name}{file.suffix}")
        assert (
            len(read(path, **reading)) == len(read(folder / f"*{file.suffix}", **reading)) == EVENTS
        )
        assert fingerprint(str(path), hwwbell.Reading())


@pytest.mark.parametrize("chain", ["", "simplecache::", "filecache::"])
@pytest.mark.parametrize("tags", [False, True])
def test_a_changed_file_behind_a_url_is_read_again(tmp_path, chain, tags):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def end_headers(self):
            if tags:
                self.send_header("ETag", f'"{hash((tmp_path / "a.csv").read_text())}"')
            super().end_headers()

    handler, seen = functools.partial(Handler, directory=tmp_path), []
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"{chain}http://127.0.0.1:{server.server_port}/a.csv"
        try:
            for weight in (2.0, 3.0):  # of one size, and mostly within one second
                csv_file(tmp_path / "a.csv", w=weight)
                seen += [fingerprint(url, hwwbell.Reading()) for _ in range(2)]
                assert read(url, columns=COLUMN_MAP).weight[0] == weight
        finally:
            server.shutdown()
    assert seen[0] == seen[1] != seen[2] == seen[3]


def test_xrootd_without_its_packages_names_the_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with refused(r"hwwbell\[xrootd\]"):
        hwwbell.inspect("root://127.0.0.1//a.root")


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("above", ["", "# ", "sep=;\r\n", "Run 2, signal region\n\n# by me\n"])
def test_csv_with_other_separators_and_lines_above_its_header(tmp_path, delimiter, above):
    table = small.flat_table(fired=True)
    (tmp_path / "a.csv").write_text(above + table.to_csv(sep=delimiter, index=False))
    clean = read(csv_file(tmp_path / "clean.csv"), columns=COLUMN_MAP)
    assert same(read(tmp_path / "a.csv", columns=COLUMN_MAP, triggers=["FIRED"]), clean)


def test_csv_with_spaces_after_its_commas_and_empty_cells(tmp_path):
    table = small.flat_table()
    table.loc[::2, ["j_pt", "j_eta", "j_phi", "j_tag"]] = np.nan
    (tmp_path / "a.csv").write_text(table.to_csv(index=False).replace(",", ", "))
    events = read(tmp_path / "a.csv", columns=COLUMN_MAP)
    assert events.jet_pt.tolist() == [[], [35.5]] * (EVENTS // 2)
