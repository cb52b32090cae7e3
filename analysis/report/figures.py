"""Choose the figures that a run has, and draw them in the report's style."""

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import matplotlib
from matplotlib.figure import Figure

from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report import event_figures, fit_figures, result_figures, study_figures
from hwwbell.analysis.report.comparison_figures import comparison, hypotheses, varied_templates
from hwwbell.analysis.report.style import style_of
from hwwbell.analysis.report.two_files import svg_and_pdf

Drawing = Callable[[], Figure]
"""A function that draws one figure."""
DRAWING = threading.RLock()
"""A lock on matplotlib's style, which all threads of a worker share."""


def _marked(draw: Drawing) -> Figure:
    """Draw a figure of an injection test, with a line that says so wherever it is shown."""
    figure = draw()
    place = None if figure.get_layout_engine() else 0.04 / figure.get_figheight()
    figure.supxlabel("Injection test: the tests are fitted to pseudo-data", y=place, color="red")
    return figure


def figure_plan(results: RunRecord) -> dict[str, Drawing]:
    """Return the function that draws each figure that the results have the numbers for, by name."""
    first, control = results.headline, results.control_fit
    needs = {
        event_figures.closure: results.closure and results.closure.samples,
        event_figures.gell_mann: results.tomography,
        event_figures.cutflow: True,
        fit_figures.pulls: first.pulls,
        fit_figures.ranking: first.pulls,
        fit_figures.closest_state: first.closest_state,
        fit_figures.correlations: first.correlations,
        fit_figures.control_pulls: control and control.pulls,
        result_figures.luminosity_scan: True,
        result_figures.alpha_scan: first.alpha_scan,
        result_figures.q0: True,
    }
    plan = {draw.__name__: partial(draw, results) for draw, content in needs.items() if content}
    compared = {f"data_mc_{x.region}_{x.observable}": ([x], "Pre-fit") for x in results.data_mc}
    for test in results.tests:
        compared[f"prefit_{test.name}"] = test.prefit, "Pre-fit"
        compared[f"postfit_{test.name}"] = test.postfit, "Post-fit"
        if test.difference:
            plan[f"result_{test.name}"] = partial(result_figures.result, results, test)
    if control:
        compared["control_fit"] = control.regions, "Fit of the control regions"
        for shown in control.validation:
            compared[f"validation_{shown.region}"] = [shown], "Predicted, not fitted"
    plan |= {name: partial(comparison, results, *x) for name, x in compared.items() if x[0]}
    plan |= {name: partial(hypotheses, results, *x) for name, x in results.stacks.items()}
    for name, varied in first.varied_templates.items():
        if any(region.samples for region in varied):
            plan[f"templates_{name}"] = partial(varied_templates, results, name)
    plan |= {f"study_{key}": partial(study_figures.study, x) for key, x in results.studies.items()}
    is_injected = first.data_kind == "injected"
    return {name: partial(_marked, draw) if is_injected else draw for name, draw in plan.items()}


@contextmanager
def _styled(experiment: str | None) -> Iterator[None]:
    """Put the report's style in force, for the block alone."""
    with DRAWING, matplotlib.rc_context(style_of(experiment)):
        yield


def as_svg_and_pdf(draw: Drawing, experiment: str | None) -> tuple[bytes, bytes]:
    """Return a figure as an image for the page, and as a document for `figures/`."""
    with _styled(experiment):
        return svg_and_pdf(draw())


def displayable(draw: Drawing, experiment: str | None = None) -> Figure:
    """Return a figure that a notebook shows without pyplot, and that keeps its style when saved."""

    def png() -> bytes:
        figure.savefig(image := io.BytesIO(), format="png", dpi=100)
        return image.getvalue()

    with _styled(experiment):
        figure = draw()
        figure.draw_without_rendering()  # ticks take their style when they are first drawn
    figure.savefig = _styled(experiment)(figure.savefig)  # type: ignore[method-assign]
    figure._repr_png_ = png  # type: ignore[attr-defined]
    return figure
