"""The plots of a blind run with data, and what is exported of it."""

import csv
import io
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import awkward as ak
import numpy as np
import pyhf
import pytest
from conftest import LEARNED, REGIONS
from hepdata_validator.full_submission_validator import FullSubmissionValidator
from matplotlib.colors import to_hex
from ruamel.yaml import YAML

import hwwbell
from hwwbell.analysis.commands import hepdata
from hwwbell.analysis.commands.table_files import as_csv, as_latex
from hwwbell.analysis.plan import _figure_names
from hwwbell.analysis.report import figures
from hwwbell.analysis.report.tables import Number, NumberTable
from hwwbell.analysis.stages.channels import Plotted, edges_to_plot
from hwwbell.analysis.storage.manifest import migrated_manifest
from hwwbell.models.inputs import inputs_to_plot, score_features
from hwwbell.physics.cuts import Preselection, passes
from hwwbell.physics.features import FEATURES
from hwwbell.physics.labels import RANGES
from hwwbell.samples import record

LABEL = "=High $m$ & <b>"
VALIDATION = {"role": "validation", "label": LABEL, "cuts": {"mll": [150, 1000]}}
PLOTS = {"features": ["met"], "regions": ["wide", "top_control", "high"], "variations": ["slope"]}
PLOTS |= {"experiment": "CMS", "label": r"Work in $\progress$", "energy": 13.6}
PLOTS |= {"colours": {"ww": "#123456"}}


@pytest.fixture(scope="module")
def recorded(bundled):
    events = ak.with_field(bundled("ttbar", 2)[-3000:], 1.0, "weight")
    return events, Preselection().apply(record.detector(events)).events


@pytest.fixture(scope="module")
def config(small, recorded, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plots")
    record.write_table(folder / "data.parquet", recorded[0], {})
    return small(
        samples={"data": {"role": "data", "datasets": [{"files": str(folder / "data.parquet")}]}},
        luminosity=1,
        regions=hwwbell.load_config("clean").regions | {"high": VALIDATION},
        variations={"slope": {"kind": "mll_slope", "size": 0.1, "samples": ["ww"]}},
        plots=PLOTS,
        templates={"prune_rate": 0.001},
    )


@pytest.fixture(scope="module")
def blind(analyse, config, tmp_path_factory):
    return analyse(config, tmp_path_factory.mktemp("blind")).opened()


def texts(figure):
    return {text.get_text() for text in figure.findobj(lambda x: hasattr(x, "get_text"))}


def test_data_are_shown_where_they_may_be_and_nowhere_else(blind, config, recorded):
    events = recorded[1]
    plots = {(plot.region, plot.observable): plot for plot in blind.record.data_mc}
    fitted = {("wide", "mll"), ("ww_control", "mll")}
    assert set(plots) == fitted | {(region, "met") for region in PLOTS["regions"]}
    for region in ("top_control", "high"):
        plot = plots[region, "met"]
        values = events.met[passes(events, config.regions[region].cuts)]
        counts, _ = np.histogram(values.clip(plot.edges[0], plot.edges[-1]), plot.edges)
        assert plot.data == counts.tolist() and counts.sum() > 5
        for name, prediction in plot.samples.items():
            assert prediction.events == pytest.approx(blind["yields"][region][name])

    test = blind.record.headline
    for hidden in (plots["wide", "met"], plots["wide", "mll"], test.prefit[0]):
        assert (hidden.data_kind, hidden.data) == ("blind", None)
    assert [region.data_kind for region in test.prefit[1:]] == ["observed"] * 3
    assert {region.data_kind for region in test.postfit} == {"asimov"}
    assert "Blind" in texts(blind.figure("data_mc_wide_met"))
    assert "Asimov data" in texts(blind.figure("postfit_mll_longitudinal"))
    assert "No event of" not in blind._repr_html_()


def test_figures_have_the_users_label_as_text(blind):
    found = texts(blind.figure("data_mc_high_met"))
    assert {"CMS", "√s = 13.6 TeV, 1 fb⁻¹", f"{LABEL}\nPre-fit", "Data"} <= found
    assert r"Work in \$\progress\$" in found  # which matplotlib draws as it was typed


def test_a_sample_has_the_users_colour_in_every_figure(blind):
    for name in ("data_mc_high_met", "postfit_mll_longitudinal", "mll_wide"):
        patches = blind.figure(name).axes[0].patches
        assert sum(to_hex(x.get_facecolor()) == "#123456" for x in patches) == 2  # stack and key
    lines = blind.figure("cutflow").axes[0].lines
    assert [x.get_label() for x in lines if x.get_color() == "#123456"] == ["ww"]


def test_no_pdf_has_a_type_3_font_even_if_the_user_saves_it(blind, tmp_path):
    blind.figure("result_mll_longitudinal").savefig(tmp_path / "own.pdf")
    for path in [tmp_path / "own.pdf", *blind.folder.glob("figures/*.pdf")]:
        content = path.read_bytes()
        assert b"/Type3" not in content and b"/CIDFontType2" in content, path.name
        assert b"TeXGyre" not in content  # which is no TrueType font, and would be embedded as one


def test_the_result_leads_the_report_and_the_notebook_and_shows_no_blind_data(blind):
    page, test = (blind.folder / "report.html").read_text(), blind.record.headline
    assert re.findall(r"figures/(\w+)\.pdf", page)[0] == "result_mll_longitudinal"
    assert re.search("<table>.*</table>.*<img", blind._repr_html_(), flags=re.S)
    assert all(x.data == pytest.approx(x.standard_model, rel=1e-5) for x in test.difference)
    assert "Asimov data" in texts(blind.figure("result_mll_longitudinal"))
    assert "Null" in texts(blind.figure("postfit_mll_longitudinal"))


def test_a_p_value_stands_where_real_data_meet_a_prediction_that_was_not_fitted_to_them(blind):
    record = blind.record
    with_p_value = {x.region for x in record.data_mc if x.p_value is not None}
    assert with_p_value == {"ww_control", "top_control", "high"}
    assert record.control_fit.validation[0].p_value is not None
    assert {x.p_value for x in record.control_fit.regions + record.headline.postfit} == {None}
    assert any(re.fullmatch(r"p [=<] [\d.]+", x) for x in texts(blind.figure("data_mc_high_met")))


def test_the_image_in_the_page_has_what_the_pdf_has(blind):
    """The two are written in one pass. matplotlib's own SVG file of the figure is the reference."""

    def content(svg):
        parts = [x for x in ElementTree.fromstring(svg).iter() if x.tag.endswith(("}text", "}use"))]
        places = [float(x.get(axis, 0)) for x in parts for axis in "xy"]
        return [x.text and x.text.strip() for x in parts], svg.count(b"<image"), places

    for name in ("data_mc_high_met", "correlations"):
        image, _ = figures.as_svg_and_pdf(figures.figure_plan(blind.record)[name], "CMS")
        blind.figure(name).savefig(reference := io.BytesIO(), format="svg")
        ours, theirs = content(image), content(reference.getvalue())
        assert ours[:2] == theirs[:2] and ours[2] == pytest.approx(theirs[2], abs=3)  # in points


def test_without_data_or_settings_figures_have_asimov_data_and_no_experiment(paper):
    found = texts(paper.opened().figure("data_mc_signal_mll"))
    assert "Asimov data" in found and not {"ATLAS", "CMS", "Data"} & found


def test_every_figure_is_planned_written_and_in_the_report(blind, config):
    new = {"prefit_mll_longitudinal", "control_fit", "validation_high", "templates_slope"}
    assert new < set(blind.figure_names) <= set(_figure_names(config))
    page, own = (blind.folder / "report.html").read_text(), migrated_manifest(blind.folder).files
    for name in blind.figure_names:
        assert f"figures/{name}.pdf" in page and f"figures/{name}.pdf" in own
    assert re.findall('href="#(.*?)"', page) == re.findall('<h2 id="(.*?)"', page) != []
    assert LABEL not in page and "Without them, its projected Z" in page


@pytest.mark.slow
def test_the_score_and_i3_of_a_control_region_change_no_fit(analyse, small, learned, tmp_path):
    plots = {"features": ["score", "i3"], "regions": ["ww_control"]}
    found = analyse(small(**LEARNED, plots=plots), tmp_path).opened().record
    for ours, theirs in zip(found.tests, learned.opened().record.tests, strict=True):
        assert ours.expected_z == pytest.approx(theirs.expected_z, rel=1e-3)
    shown = {x.observable: x.total.events for x in found.data_mc if x.region == "ww_control"}
    total = sum(found.yields["ww_control"].values())
    assert shown == pytest.approx({"score": total, "i3": total, "mll": total})


def test_every_input_of_the_score_has_a_plot_that_shows_it(small, recorded):
    assert FEATURES.keys() <= RANGES.keys()
    config, events = small(plots={"features": [], "score_inputs": True}), recorded[1]
    inputs = inputs_to_plot(events)
    assert len(config.plots.requested) == len(score_features(events))
    for name in config.plots.requested:
        if name in FEATURES:  # the feature is plotted, so the input must follow from it
            assert (np.diff(inputs[name][np.argsort(events.value(name))]) > -1e-6).all(), name
        else:
            counts, _ = np.histogram(inputs[name], edges_to_plot(config, Plotted("wide", name)))
            assert counts.sum() > 0.98 * len(events) and np.count_nonzero(counts) > 1, name


@pytest.mark.parametrize(
    ("cut", "ends", "width"),
    [
        ([10, 110], (10, 110), 5),
        ([110, np.inf], (110, 200), 5),
        ([300, np.inf], (300, 500), 10),
        ([12, 91.2], (10, 95), 5),
    ],
)
def test_default_bins_are_round_and_within_the_cuts(small, cut, ends, width):
    config = small(regions=hwwbell.load_config("clean").regions | {"own": {"cuts": {"mll": cut}}})
    edges = edges_to_plot(config, Plotted("own", "mll"))
    assert edges == pytest.approx(np.arange(ends[0], ends[1] + 1, width))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"plots": {"features": ["mets"]}}, "did you mean 'met'"),
        ({"plots": {"features": ["score"]}}, "no test has the observable 'score'"),
        ({"plots": {"features": ["o_hw"]}}, "give the edges for 'o_hw'"),
        ({"plots": {"bins": {"met": [0, 1]}}}, "'met' is not under 'plots.features'"),
        ({"plots": {"features": [], "regions": ["wide"]}}, "no effect"),
        ({"plots": {"regions": ["wider"]}}, "did you mean 'wide'"),
        ({"plots": {"variations": ["jets"]}}, "there are none"),
        ({"plots": {"colours": {"wv": "red"}}}, "plots.colours: unknown name 'wv'"),
        ({"templates": {"prune_rate": 0.01}}, "no 'variations' to prune"),
        ({"regions": dict.fromkeys(REGIONS, VALIDATION)}, "validation region, which is not fitted"),
    ],
)
def test_settings_that_cannot_apply_are_refused(small, settings, message):
    with pytest.raises(hwwbell.HwwbellError, match=message):
        small(**settings)


def test_two_figures_cannot_share_a_name(small):
    regions = hwwbell.load_config("clean").regions | {"wide_leading": {}}
    with pytest.raises(hwwbell.HwwbellError, match=r"data_mc_wide_leading_mt\.pdf"):
        _figure_names(small(regions=regions, plots={"features": ["mt", "leading_mt"]}))


def is_valid(folder):
    validator = FullSubmissionValidator(autoload_remote_schemas=False)
    return validator.validate(directory=str(folder)) or pytest.fail(str(validator.get_messages()))


def test_hepdata_is_valid_and_has_the_likelihood_and_nothing_blind(blind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    top = hwwbell.export(blind.folder, "hepdata", hepdata=True)
    assert is_valid(top.parent) and [path.name for path in tmp_path.iterdir()] == ["hepdata"]
    yaml, columns = YAML(typ="safe"), {}
    header, *tables = yaml.load_all(top)
    for table in tables:
        variables = yaml.load(top.parent / table["data_file"])["dependent_variables"]
        name = table["name"].partition(" ")[2]
        columns[name] = {x["header"]["name"]: x["values"] for x in variables}

    plots = {(plot.region, plot.observable): plot for plot in blind.record.data_mc}
    plot = plots["top_control", "met"]
    exported = columns["Distribution top_control met"]
    assert [cell["value"] for cell in exported["Data"]] == plot.data
    errors = [
        cell["errors"][0]["symerror"] if "errors" in cell else 0 for cell in exported["Total"]
    ]
    assert errors == pytest.approx(plot.total.errors, rel=1e-6)
    assert not any("Data" in found for name, found in columns.items() if " wide " in name)
    assert columns["Pre-fit yields mll_longitudinal"]["Signal region"][-1] == {"value": "-"}
    assert "Observed Z" not in columns["Significances"]
    (likelihood,) = [x for x in header["additional_resources"] if x.get("type") == "HistFactory"]
    workspace = pyhf.Workspace(json.loads((top.parent / likelihood["location"]).read_text()))
    assert workspace == blind.workspace() and "Asimov" in likelihood["description"]


def test_hepdata_takes_the_correlations_of_a_large_analysis(blind, tmp_path, monkeypatch):
    """With a row for each pair, 500 parameters would fill 20 MB."""
    names = ["alpha", *(f"a_parameter_with_a_long_name_{index}" for index in range(499))]
    matrix = np.corrcoef(np.random.default_rng(0).normal(size=(500, 50))).round(4).tolist()
    test = blind.test() | {"correlations": {"names": names, "matrix": matrix}}
    assert hepdata.MAX_CORRELATED**2 * 1000 <= 10 * 2**20  # which leaves 1,000 bytes for each row
    monkeypatch.setattr(hepdata, "MAX_CORRELATED", 20)  # writing 10,000 rows takes seconds
    hwwbell.export(hwwbell.Results(blind | {"tests": [test]}, blind.folder), tmp_path, hepdata=True)
    (table,) = tmp_path.glob("*_correlations.yaml")
    assert table.stat().st_size < 20**2 * 1000 and "α" in str(YAML(typ="safe").load(table))
    assert json.loads((tmp_path / "correlations.json").read_text())["matrix"] == matrix


@pytest.mark.parametrize(
    ("kind", "name"),
    [("hepdata", "submission.yaml"), ("hepdata", "hwwbell-export.json"), ("tables", "yields.csv")],
)
def test_an_export_replaces_its_own_files_and_no_others(blind, tmp_path, kind, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(hwwbell.HwwbellError, match="not written by hwwbell"):
        hwwbell.export(blind, tmp_path, **{kind: True})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    (tmp_path / name).unlink()
    for _ in range(2):
        hwwbell.export(blind, tmp_path, **{kind: True})
    assert (tmp_path / name).exists()


def test_exports_refuse_the_wrong_source(blind, tmp_path):
    workspace = blind.folder / blind.test()["workspace"]
    for source, options, message in (
        (blind.folder, {}, "exported with --hepdata or --tables"),
        (workspace, {"hepdata": True}, "take the folder of a run"),
        (tmp_path, {"tables": True}, r"results\.json"),
        (blind, {"hepdata": True, "tables": True}, "a folder of its own"),
        (blind, {"hepdata": True, "measurement": "default"}, "is for a workspace"),
    ):
        with pytest.raises(hwwbell.HwwbellError, match=message):
            hwwbell.export(source, tmp_path / "export", **options)
    assert not (tmp_path / "export").exists()


def test_tables_have_the_numbers_of_the_results(blind, tmp_path):
    hwwbell.export(blind, tmp_path, tables=True)
    with (tmp_path / "yields_control_fit.csv").open(encoding="utf-8") as file:
        rows = {row["Sample"]: row for row in csv.DictReader(file)}
    (predicted,) = blind.record.control_fit.validation
    assert float(rows["Total"][f"'{LABEL}"]) == predicted.total.events
    assert float(rows["ww"][f"'{LABEL} (error)"]) == predicted.samples["ww"].error
    impacts = (tmp_path / "impacts.tex").read_text("ascii")
    assert impacts.count(r"\\") == 1 + len(blind.test()["ranking"])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_the_tables_without_any_package(blind, tmp_path):
    hwwbell.export(blind, tmp_path, tables=True)
    every_character = [(f"t{chr(code)}a", [None]) for code in range(33, 0x2B00)]
    labels = {as_latex(NumberTable(["", ""], [row])) for row in every_character}
    labels |= {as_latex(NumberTable([x, ""], [])) for x in (r"$t\bar{t}$ & $Z \to τ & \ell$",)}
    tables = [f"\\input{{{path.name}}}" for path in tmp_path.glob("*.tex")]
    lines = [r"\documentclass{article}\begin{document}", *tables, *labels, r"\end{document}"]
    (tmp_path / "all.tex").write_text("\n\n".join(lines))
    command = ["pdflatex", "-halt-on-error", "-draftmode", "-no-shell-escape", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-1000:]


def test_labels_stay_text_in_latex_and_csv():
    rows = [(r"[x] \input{a}_50% & Z → ττ I₃", [Number(1234.56, 99.7)]), ("@SUM(A1)", [None])]
    table = NumberTable(["Sample", "-1+1"], rows)
    line = as_latex(table).splitlines()[4]
    assert line.isascii() and line.startswith(r"{[x] {\textbackslash}input\{a\}\_50\% \& Z ")
    assert line.endswith(r"{_3}} & $1230 \pm 100$ \\")
    assert r"{\={t}}" in as_latex(NumberTable(["t\u0304", ""], []))
    header, _, last = csv.reader(io.StringIO(as_csv(table)))
    assert header[1] == "'-1+1" and last == ["'@SUM(A1)", "", ""]


@pytest.mark.parametrize("formula", [r"\input{a}", r"\text{\input{a}}", r"\text {^^5cinput a}"])
def test_a_formula_is_kept_for_latex_unless_it_could_run_a_command(formula):
    table = NumberTable(["", ""], [(r"$Z \to \tau_h$, 5%", [None]), (f"${formula}$", [None])])
    kept, escaped = as_latex(table).splitlines()[4:6]
    assert kept.startswith(r"{$Z \to \tau_h$, 5\%}")
    assert escaped.startswith(r"{\${\textbackslash}") and r"\input" not in escaped
    assert [row[0] for row in table.as_text().rows] == ["Z → τh, 5%", f"${formula}$"]
