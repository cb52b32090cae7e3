"""Rewrite or refuse a workspace that RooFit would read as another likelihood than pyhf does.

Each limit was seen in ROOT 6.38. Some matter only if a fit runs into them, so they are tried at the
two best fits that make up q0.
"""

import numpy as np

from hwwbell.analysis.commands.workspace_file import observed_discovery
from hwwbell.analysis.stats.model import Model, read_model
from hwwbell.analysis.stats.parameters import KINDS
from hwwbell.analysis.stats.specification import Setting, Specification
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

__all__ = ["adapt_to_roofit"]

AGREEMENT = 1e-3
"""The change in -2 ln L that raising negative yields to zero may cause."""
LUMI_AGREEMENT = 0.01
"""The change in Z that rewriting the luminosity may cause."""
AT_ZERO = 1e-5
"""A bin has run empty if its yield is under this share of its nominal one."""
SAME_BOUND = 1e-9
BOUNDS = {"normsys": (-5, 5), "histosys": (-5, 5), "lumi": (0, 10), "shapefactor": (0, 1000)}
"""The bounds that RooFit gives these types. The format can state bounds for a `normfactor` only."""


def _rewrite_partial_lumi(specification: Specification, model: Model) -> None:
    """Replace each `lumi` that some samples lack, since RooFit would apply it to all of them.

    A fixed one becomes a fixed `normfactor`. A floating one of the width w becomes a `normsys` of
    1 +- w, whose parameter is (lumi - 1) / w up to terms in w^2.
    """
    samples = sum(len(channel.samples) for channel in specification.channels)
    uses, settings = specification.uses("lumi"), specification.measurement.config.parameters
    for number, setting in enumerate(settings):
        own = [use for use in uses if use.modifier.name == setting.name]
        if not 0 < len(own) < samples:
            continue
        name, at = setting.name, model.position(own[0])
        while name in model.names:  # pyhf would take 'lumi' for the XML's own luminosity
            name += "_factor"
        width = model.width[at]
        if model.fixed[at]:
            settings[number] = Setting(name=name, inits=[model.initial[at]], fixed=True)
        elif width < 1:
            values = np.array([model.centre[at], model.lower[at], model.upper[at]])
            centre, *bounds = (values - 1) / width
            settings[number] = Setting(name=name, auxdata=[centre], bounds=[tuple(bounds)])
        else:
            raise HwwbellError(f"'{setting.name}' is too wide to be rewritten as a normsys")
        kind, data = ("normfactor", []) if model.fixed[at] else ("normsys", [1 + width, 1 - width])
        for use in own:
            use.modifier.name, use.modifier.type, use.modifier.data = name, kind, data


def _check_constraints(specification: Specification, model: Model) -> None:
    first_name: dict[str, str] = {}
    for use in specification.uses("staterror"):
        names = first_name.setdefault(use.channel.name, use.modifier.name), use.modifier.name
        if names[0] != names[1]:
            raise HwwbellError(
                f"RooFit would merge the staterrors {sorted(names)} of region "
                f"'{use.channel.name}' into one; make all but one a shapesys"
            )
    for at in np.flatnonzero(~model.fixed):
        if not np.isclose(model.centre[at], KINDS[model.types[at]].nominal):
            raise HwwbellError(
                f"RooFit would centre the constraint of '{model.names[at]}' on its nominal value, "
                "and its 'auxdata' centre it elsewhere"
            )


def _check_bounds(model: Model, best: Array) -> None:
    for at in np.flatnonzero(~model.fixed & (model.types != "normfactor")):
        value, (lower, upper) = best[at], BOUNDS.get(model.types[at], (0, 1 + 5 * model.width[at]))
        would_go_lower = value == model.lower[at] and lower < value - SAME_BOUND
        would_go_higher = value == model.upper[at] and upper > value + SAME_BOUND
        if would_go_lower or would_go_higher or not lower <= value <= upper:
            raise HwwbellError(
                f"RooFit would bound '{model.names[at]}' by {lower:g} and {upper:g}, in place of "
                f"{model.lower[at]:g} and {model.upper[at]:g}, and a fit takes it to {value:.3g}"
            )


def _check_negative_yields(model: Model, best: Array) -> None:
    """Fail if it matters that RooFit raises a negative template to zero, before any factor."""
    predictor, data = model.predictor, model.observed()
    templates, yields = predictor.templates(best[:, None]), predictor.yields(best[:, None])
    expected, raised = yields.sum(axis=0).T, np.where(templates < 0, 0, yields).sum(axis=0).T
    change = model.deviance(raised, best[None], data) - model.deviance(expected, best[None], data)
    # Where pyhf's likelihood ends at a yield of zero, RooFit's goes on.
    has_run_empty = (templates[..., 0] < AT_ZERO * predictor.nominal) & (expected < AT_ZERO)
    if abs(change[0]) > AGREEMENT or has_run_empty.any():
        suspects = -has_run_empty.astype(float) if has_run_empty.any() else templates[..., 0]
        sample, position = np.unravel_index(suspects.argmin(), suspects.shape)
        raise HwwbellError(
            f"{model.place(int(position))}: sample '{model.samples[sample, position]}' "
            "is fitted to a yield of zero or less, which RooFit would "
            "raise to zero; merge the bin, or subtract a positive sample with a normfactor that is "
            "fixed at -1"
        )


def adapt_to_roofit(specification: Specification) -> Model:
    """Rewrite `specification` in place for RooFit, and return its likelihood.

    It is an error if RooFit would still give the workspace another significance than pyhf.
    """
    given = read_model(specification)
    _rewrite_partial_lumi(specification, given)
    model = read_model(specification)
    _check_constraints(specification, model)
    test = observed_discovery(model)
    for best in (test.null.parameters[0], test.free.parameters[0]):
        _check_negative_yields(model, best)
        _check_bounds(model, best)
    if model.names != given.names:
        before, after = observed_discovery(given).significance()[0], test.significance()[0]
        if abs(after - before) > LUMI_AGREEMENT:
            raise HwwbellError(
                "RooFit can apply a 'lumi' to only some samples as a normsys, and that changes Z "
                f"from {before:.3f} to {after:.3f}; make it a normsys yourself if you accept this"
            )
    return model
