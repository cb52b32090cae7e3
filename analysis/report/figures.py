"""Choose the figures that a run has, and draw them in the report's style."""

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import matplotlib
from matplotlib.figure import Figure

from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report import comparison_figures, event_figures, fit_figures, study_figures
from hwwbell.analysis.report.style import style_of

__all__ = ["as_png_and_pdf", "displayable", "figure_plan"]

Drawing = Callable[[], Figure]
"""A figure that has not been drawn yet."""
DRAWING = threading.Lock()
"""Matplotlib's style is global to a process, and a worker may have several threads."""


def _distributions(results: RunRecord) -> dict[str, Drawing]:
    """Return the figures that carry the experiment's label, by name."""
    shown = {f"data_mc_{x.region}_{x.observable}": ([x], "Pre-fit") for x in results.data_mc}
    for test in results.tests:
        shown[f"prefit_{test.name}"] = test.prefit, "Pre-fit"
        shown[f"postfit_{test.name}"] = test.postfit, "Post-fit"
    if fit := results.control_fit:
        shown["control_fit"] = fit.regions, "Fit of the control regions"
        shown |= {f"validation_{x.region}": ([x], "Predicted, not fitted") for x in fit.validation}
    plan: dict[str, Drawing] = {}
    for name, (regions, stage) in shown.items():
        if regions:
            plan[name] = partial(comparison_figures.comparison, results, regions, stage)
    for name, varied in results.headline.varied_templates.items():
        if any(region.samples for region in varied):
            plan[f"templates_{name}"] = partial(comparison_figures.varied_templates, results, name)
    return plan


def figure_plan(results: RunRecord) -> dict[str, tuple[Drawing, str | None]]:
    """Return each figure that the results have the numbers for, and its experiment, by name."""
    test, experiment = results.headline, results.provenance.configuration.plots.experiment
    needs = {
        event_figures.closure: results.closure and results.closure.samples,
        event_figures.gell_mann: results.tomography,
        event_figures.cutflow: True,
        fit_figures.pulls: test.pulls,
        fit_figures.ranking: test.pulls,
        fit_figures.luminosity_scan: True,
        fit_figures.closest_state: test.closest_state,
        fit_figures.alpha_scan: test.alpha_scan,
        fit_figures.correlations: test.correlations,
        fit_figures.control_pulls: results.control_fit and results.control_fit.pulls,
    }
    plain = {draw.__name__: partial(draw, results) for draw, content in needs.items() if content}
    plain |= {name: partial(event_figures.stack, results, *x) for name, x in results.stacks.items()}
    plain |= {f"study_{key}": partial(study_figures.study, x) for key, x in results.studies.items()}
    labelled = {name: (draw, experiment) for name, draw in _distributions(results).items()}
    plan = {name: (draw, None) for name, draw in plain.items()} | labelled
    if test.data_kind == "injected":
        return {name: (partial(_marked, draw), style) for name, (draw, style) in plan.items()}
    return plan


def _marked(draw: Drawing) -> Figure:
    """Draw a figure of an injection test, with a line that says so wherever it is shown."""
    figure = draw()
    figure.supxlabel("Injection test: the tests are fitted to pseudo-data", color="red", size=9)
    return figure


@contextmanager
def _drawn(draw: Drawing, experiment: str | None) -> Iterator[Figure]:
    """Yield the figure, with the report's style in force for the block alone."""
    with DRAWING, matplotlib.rc_context(style_of(experiment)):
        yield draw()


def as_png_and_pdf(draw: Drawing, experiment: str | None) -> tuple[bytes, bytes]:
    """Return a figure as an image for the page, and as a document for `figures/`."""
    image, document = io.BytesIO(), io.BytesIO()
    with _drawn(draw, experiment) as figure:
        figure.savefig(image, format="png", dpi=130, pil_kwargs={"compress_level": 3})
        figure.set_layout_engine("none")
        figure.savefig(document, format="pdf", metadata={"CreationDate": None})
    return image.getvalue(), document.getvalue()


def displayable(draw: Drawing, experiment: str | None = None) -> Figure:
    """Return a figure that a notebook shows even if pyplot was never imported."""

    def png() -> bytes:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=100)
        return image.getvalue()

    with _drawn(draw, experiment) as figure:
        figure.draw_without_rendering()  # ticks take their style when they are first drawn
    figure._repr_png_ = png  # type: ignore[attr-defined]
    return figure
