"""The workspaces that RooFit would read as another likelihood than pyhf does.

Each limit was seen in ROOT 6.38. Some matter only if a fit runs into them, so they are tried at the
two best fits that make up q0.
"""

import numpy as np

from hwwbell.analysis.commands.workspace_file import observed_discovery
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.parameters import KINDS, Parameter, parameter_sets
from hwwbell.analysis.stats.specification import Specification
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

__all__ = ["require_roofit_to_agree"]

AGREEMENT = 1e-3
"""The change in -2 ln L that is put up with."""
AT_ZERO = 1e-5
"""A bin has run empty if its yield is under this share of its nominal one."""
SAME_BOUND = 1e-9


def _check_structure(specification: Specification, model: Model) -> None:
    with_lumi, without_lumi = set(), []
    for channel in specification.channels:
        stat_errors = set()
        for sample in channel.samples:
            stat_errors |= {x.name for x in sample.modifiers if x.type == "staterror"}
            lumi = {x.name for x in sample.modifiers if x.type == "lumi"}
            with_lumi |= lumi
            if not lumi:
                without_lumi.append(f"sample '{sample.name}' of region '{channel.name}'")
        if len(stat_errors) > 1:
            raise HwwbellError(
                f"RooFit would merge the staterrors {sorted(stat_errors)} of region "
                f"'{channel.name}' into one; make all but one a shapesys"
            )
    for position in map(model.names.index, with_lumi):
        is_one = model.fixed[position] and model.initial[position] == 1
        if without_lumi and not is_one:
            raise HwwbellError(
                f"RooFit would apply '{model.names[position]}' to {without_lumi[0]} too; make it "
                "a normsys"
            )


def _check_centre(parameter: Parameter) -> None:
    nominal = KINDS[parameter.type].nominal
    if not np.isclose(parameter.centre, nominal):
        raise HwwbellError(
            f"RooFit would centre the constraint of '{parameter.name}' on {nominal}, and its "
            f"'auxdata' centre it on {parameter.centre:g}"
        )


def _roofit_bounds(parameter: Parameter) -> tuple[float, float]:
    """The format has bounds for a `normfactor` only. These are what RooFit gives the others."""
    if parameter.type in ("staterror", "shapesys"):
        return 0, 1 + 5 * parameter.width
    bounds = {"normsys": (-5, 5), "histosys": (-5, 5), "lumi": (0, 10), "shapefactor": (0, 1000)}
    return bounds[parameter.type]


def _check_bounds(parameter: Parameter, value: float) -> None:
    lower, upper = _roofit_bounds(parameter)
    would_go_lower = value == parameter.lower and lower < value - SAME_BOUND
    would_go_higher = value == parameter.upper and upper > value + SAME_BOUND
    if would_go_lower or would_go_higher or not lower <= value <= upper:
        raise HwwbellError(
            f"RooFit would bound '{parameter.name}' by {lower:g} and {upper:g}, in place of "
            f"{parameter.lower:g} and {parameter.upper:g}, and a fit takes it to {value:.3g}"
        )


def _check_negative_yields(model: Model, best: Array) -> None:
    """RooFit raises a sample's negative yields to zero, before it applies the factors."""
    point, data = best[None], model.observed()
    expected = model.expected(point)
    deviance = model.deviance(expected, point, data)[0]
    raised = expected.copy()
    for channel, span in zip(model.channels, model.layout.spans, strict=True):
        templates, yields = channel.templates(point)[0], channel.yields(point)[0]
        raised[0, span] -= np.where(templates < 0, yields, 0).sum(axis=0)
        changes = abs(model.deviance(raised, point, data)[0] - deviance) > AGREEMENT
        # Where pyhf's likelihood ends at a yield of zero, RooFit's goes on.
        has_run_empty = (templates < AT_ZERO * channel.nominal) & (expected[0, span] < AT_ZERO)
        if changes or has_run_empty.any():
            suspects = templates if changes else -has_run_empty.astype(float)
            sample, position = np.unravel_index(suspects.argmin(), suspects.shape)
            raise HwwbellError(
                f"region '{channel.name}', bin {position + 1}: sample '{channel.samples[sample]}' "
                "is fitted to a yield of zero or less, which RooFit would raise to zero; merge the "
                "bin, or subtract a positive sample with a normfactor that is fixed at -1"
            )


def require_roofit_to_agree(specification: Specification, model: Model) -> None:
    """Fail with the cause if RooFit would give the export of a workspace another significance."""
    _check_structure(specification, model)
    sets = parameter_sets(specification).values()
    parameters = [parameter for each in sets for parameter in each.parameters]
    floating = np.flatnonzero(~model.fixed)
    for position in floating:
        _check_centre(parameters[position])
    test = observed_discovery(model)
    for best in (test.null.parameters[0], test.free.parameters[0]):
        _check_negative_yields(model, best)
        for position in floating:
            if parameters[position].type != "normfactor":
                _check_bounds(parameters[position], best[position])
