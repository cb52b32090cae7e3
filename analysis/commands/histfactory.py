"""A workspace as the XML files and ROOT histograms that `hist2workspace` reads.

pyhf's own writer is not used, since RooFit reads several things that it writes as another model:
small MC errors, the luminosity, the values of fixed parameters and the widths that a measurement
sets. The format is that of Cranmer et al., CERN-OPEN-2012-016.

A workspace that RooFit would still read as another likelihood than pyhf does is rewritten or
refused. Each such limit was seen in ROOT 6.38. Some matter only if a fit runs into them, so they
are tried at the two best fits that make up q0.
"""

import re
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from numpy.typing import ArrayLike

from hwwbell.analysis.commands.workspace_file import observed_discovery
from hwwbell.analysis.stats.model import Model, read_model
from hwwbell.analysis.stats.parameters import KINDS
from hwwbell.analysis.stats.specification import ModifierUse, Setting, Specification
from hwwbell.analysis.storage.histogram_file import root_file
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

TOP = "model.xml"
HISTOGRAMS = "data/data.root"
SCHEMA = "HistFactorySchema.dtd"
RESERVED = {"data", "Lumi", "nominalLumi", "weightVar", "channelCat", "simPdf", "obsData"}
"""Names that `hist2workspace` gives to objects of its own."""
WIDEST = 1e6
"""The number that stands for an infinite bound, which the format cannot hold."""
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
    """Fail if RooFit would merge two `staterror`s, or centre a constraint on another value."""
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
    """Fail if RooFit's own bounds on a parameter would change the fit that ends at `best`."""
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
    """Fail if the fit that ends at `best` depends on a template that is zero or negative.

    RooFit raises a negative template to zero before it applies any factor, and pyhf does not.
    """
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


def _adapt_to_roofit(specification: Specification) -> Model:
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


def _plain(name: str) -> str:
    """Return a name that RooFit's parser accepts, and that is safe in a file's name."""
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    return plain if plain.isidentifier() and plain not in RESERVED else f"_{plain}"


def _require_distinct(names: Iterable[str]) -> None:
    """Fail if two of the `names` become the same once they are made plain for RooFit."""
    originals: dict[str, str] = {}
    for name in names:
        other = originals.setdefault(_plain(name), name)
        if other != name:
            raise HwwbellError(f"RooFit cannot tell '{other}' from '{name}'; rename one")


def _document(root: Element, schema: str) -> bytes:
    """Return the content of an XML file with the element `root`, which names its `schema`."""
    indent(root)
    return f"<!DOCTYPE {root.tag} SYSTEM '{schema}'>\n\n".encode() + tostring(root) + b"\n"


def _stored(histograms: dict[str, Array], values: ArrayLike, *labels: str) -> str:
    """Add `values` to the `histograms` under a new, unique name, and return that name."""
    name = "_".join([f"hist{len(histograms)}", *map(_plain, labels)])
    histograms[name] = np.asarray(values, float)
    return name


def _bin_errors(model: Model, use: ModifierUse) -> Array:
    """Return the relative errors of a per-bin modifier. RooFit fixes a parameter with none."""
    positions = model.position(use) + np.arange(use.channel.bins)
    return np.where(model.fixed[positions], 0, model.width[positions])


def _stat_errors(model: Model, use: ModifierUse) -> Array:
    """Return the relative error in each bin to write for every sample of one `staterror`.

    RooFit adds the samples' errors in quadrature, and this error makes that sum pyhf's width.
    """
    samples = use.channel.samples
    covered = [x.data for x in samples if any(m.type == "staterror" for m in x.modifiers)]
    error = _bin_errors(model, use) * np.sum(covered, 0)
    quadrature = np.linalg.norm(covered, axis=0)
    return np.divide(error, quadrature, out=np.zeros_like(error), where=quadrature > 0)


def _modifier(model: Model, use: ModifierUse, histograms: dict[str, Array]) -> Element:
    """Return the element of any modifier but `lumi`, and store the `histograms` that it names."""
    kind, name, position = use.modifier.type, _plain(use.modifier.name), model.position(use)
    labels = use.channel.name, use.sample.name, name
    if kind == "normfactor":
        value = model.initial[position]
        low, high = min(model.lower[position], value), max(model.upper[position], value)
        low, high = np.nan_to_num([low, high], neginf=-WIDEST, posinf=WIDEST)
        if position == model.poi:
            low = min(low, 0)  # RooFit would move the null's value into the range
        return Element("NormFactor", Name=name, Val=str(value), Low=str(low), High=str(high))
    if kind == "normsys":
        up, down = map(str, use.modifier.data)
        return Element("OverallSys", Name=name, High=up, Low=down)
    if kind == "histosys":
        sides = zip(use.modifier.data, ("high", "low"), strict=True)
        up, down = (_stored(histograms, template, *labels, side) for template, side in sides)
        return Element("HistoSys", Name=name, HistoNameHigh=up, HistoNameLow=down)
    if kind == "staterror":
        errors = _stored(histograms, _stat_errors(model, use), *labels)
        return Element("StatError", Activate="True", HistoName=errors)
    if kind == "shapesys":
        errors = _stored(histograms, _bin_errors(model, use), *labels)
        return Element("ShapeSys", Name=name, HistoName=errors, ConstraintType="Poisson")
    return Element("ShapeFactor", Name=name)


def _channel(spec: Specification, model: Model, number: int, stored: dict[str, Array]) -> Element:
    """Return the element of the channel with this `number`, whose histograms join the `stored`."""
    channel = spec.channels[number]
    _require_distinct(sample.name for sample in channel.samples)
    root = Element("Channel", Name=_plain(channel.name))
    counts = _stored(stored, spec.counts(channel), channel.name, "observed")
    SubElement(root, "Data", HistoName=counts)
    # RooFit drops MC statistical errors under 5% unless it is told not to.
    SubElement(root, "StatErrorConfig", RelErrorThreshold="0", ConstraintType="Gaussian")
    for row, sample in enumerate(channel.samples):
        uses = [ModifierUse(x, sample, channel, row, number) for x in sample.modifiers]
        element = SubElement(root, "Sample", Name=_plain(sample.name))
        element.set("NormalizeByTheory", str(any(x.type == "lumi" for x in sample.modifiers)))
        element.set("HistoName", _stored(stored, sample.data, channel.name, sample.name))
        element.extend([_modifier(model, x, stored) for x in uses if x.modifier.type != "lumi"])
    return root


def _roofit_names(specification: Specification, model: Model) -> dict[int, str]:
    """Return RooFit's name for the parameter at each position of the model."""
    names: dict[int, str] = {}
    for use in specification.uses():
        kind, name, position = use.modifier.type, _plain(use.modifier.name), model.position(use)
        if kind in ("staterror", "shapesys", "shapefactor"):
            stem = f"stat_{_plain(use.channel.name)}" if kind == "staterror" else name
            names |= {position + x: f"gamma_{stem}_bin_{x}" for x in range(use.channel.bins)}
        else:
            names[position] = {"normfactor": name, "lumi": "Lumi"}.get(kind, f"alpha_{name}")
    return names


def _measurement(specification: Specification, model: Model) -> Element:
    """Return the element of the measurement, with the values of the fixed parameters."""
    names, owners = _roofit_names(specification, model), dict[str, int]()
    for position, name in names.items():
        if owners.setdefault(name, position) != position:
            both = f"'{model.names[owners[name]]}' and '{model.names[position]}'"
            raise HwwbellError(f"RooFit would call both {both} '{name}'; rename one")
    error = model.width[owners["Lumi"]] if "Lumi" in owners else 0
    name = _plain(specification.measurement.name)
    root = Element("Measurement", Name=name, Lumi="1", LumiRelErr=str(error))
    SubElement(root, "POI").text = names[model.poi]
    if "Lumi" not in owners:
        SubElement(root, "ParamSetting", Const="True").text = "Lumi"
    # A per-bin parameter with no error is at 1 already, and pyhf could not read its setting.
    has_no_error = np.isin(model.types, ["staterror", "shapesys"]) & (model.initial == 1)
    for at in np.flatnonzero(model.fixed & ~has_no_error).tolist():
        SubElement(root, "ParamSetting", Const="True", Val=str(model.initial[at])).text = names[at]
    return root


def histfactory_files(specification: Specification, folder: Path) -> dict[str, bytes]:
    """Return the content of each XML and ROOT file, by its path within `folder`.

    The files refer to each other by absolute paths, so they work only in that folder.
    """
    model = _adapt_to_roofit(specification)
    _require_distinct(name for name, _ in model.first)
    _require_distinct(channel.name for channel in specification.channels)
    contents = {SCHEMA: (files("pyhf") / "schemas" / SCHEMA).read_bytes()}
    histograms: dict[str, Array] = {}
    top = Element("Combination", OutputFilePrefix=str(folder / "config" / "model"))
    for number in range(len(specification.channels)):
        channel = _channel(specification, model, number, histograms)
        channel.set("InputFile", str(folder / HISTOGRAMS))
        name = f"config/model_{channel.get('Name')}.xml"
        contents[name] = _document(channel, f"../{SCHEMA}")
        SubElement(top, "Input").text = str(folder / name)
    top.append(_measurement(specification, model))
    with_edges = {name: (x, np.arange(len(x) + 1)) for name, x in histograms.items()}
    return contents | {HISTOGRAMS: root_file(with_edges), TOP: _document(top, SCHEMA)}
