"""A workspace as the XML files and ROOT histograms that `hist2workspace` reads.

pyhf's own writer is not used, since RooFit reads several things that it writes as another model:
small MC errors, the luminosity, the values of fixed parameters and the widths that a measurement
sets. The format is that of Cranmer et al., CERN-OPEN-2012-016.
"""

import io
import re
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
import uproot
from numpy.typing import ArrayLike

from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.parameters import parameter_sets
from hwwbell.analysis.stats.specification import ChannelSpec, Modifier, SampleSpec, Specification
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

__all__ = ["TOP", "histfactory_files"]

TOP = "model.xml"
HISTOGRAMS = "data/data.root"
SCHEMA = "HistFactorySchema.dtd"
RESERVED = {"data", "Lumi", "nominalLumi", "weightVar", "channelCat", "simPdf", "obsData"}
"""Names that `hist2workspace` gives to objects of its own."""
WIDEST = 1e6
"""What stands for an infinite bound, which the format cannot hold."""


def _plain(name: str) -> str:
    """A name that RooFit's parser of expressions accepts, and that is safe in a file's name."""
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    return plain if plain.isidentifier() and plain not in RESERVED else f"_{plain}"


def _require_distinct(names: Iterable[str]) -> None:
    originals: dict[str, str] = {}
    for name in names:
        other = originals.setdefault(_plain(name), name)
        if other != name:
            raise HwwbellError(f"RooFit cannot tell '{other}' from '{name}'; rename one")


def _document(root: Element, schema: str) -> bytes:
    indent(root)
    return f"<!DOCTYPE {root.tag} SYSTEM '{schema}'>\n\n".encode() + tostring(root) + b"\n"


class _Writer:
    """Builds the XML of a workspace, and collects the histograms that the XML refers to."""

    def __init__(self, specification: Specification, model: Model, folder: Path) -> None:
        self.specification, self.model, self.folder = specification, model, folder
        self.sets = parameter_sets(specification)
        self.histograms: dict[str, Array] = {}
        self.roofit_names: dict[int, str] = {}
        """What RooFit calls the parameter at each position of the model."""
        self.lumi: int | None = None

    def histogram(self, values: ArrayLike, *labels: str) -> str:
        """Store a histogram, and return its name. The number keeps any two names apart."""
        name = "_".join([f"hist{len(self.histograms)}", *map(_plain, labels)])
        self.histograms[name] = np.asarray(values, float)
        return name

    def positions(self, channel: ChannelSpec, modifier: Modifier, prefix: str) -> Array:
        """Where a per-bin modifier's parameters are in the model. Their names are noted too."""
        positions = self.sets[modifier.name].first[channel.name] + np.arange(channel.bins)
        for number, position in enumerate(positions.tolist()):
            self.roofit_names[position] = f"{prefix}_bin_{number}"
        return positions

    def widths(self, positions: Array) -> Array:
        """The relative errors of per-bin parameters; RooFit fixes those that have none."""
        return np.where(self.model.fixed[positions], 0, self.model.width[positions])

    def stat_errors(self, channel: ChannelSpec, modifier: Modifier) -> Array:
        """The one relative error for all samples with a `staterror` that gives it its width."""
        positions = self.positions(channel, modifier, f"gamma_stat_{_plain(channel.name)}")
        covered = np.array(
            [x.data for x in channel.samples if any(m.type == "staterror" for m in x.modifiers)]
        )
        error = self.widths(positions) * covered.sum(axis=0)
        quadrature = np.linalg.norm(covered, axis=0)
        return np.divide(error, quadrature, out=np.zeros_like(error), where=quadrature > 0)

    def add_modifier(
        self, parent: Element, channel: ChannelSpec, sample: SampleSpec, modifier: Modifier
    ) -> None:
        """Add a modifier to its sample's element."""
        name, model = _plain(modifier.name), self.model
        position = self.sets[modifier.name].first[channel.name]
        labels = channel.name, sample.name, name
        if modifier.type == "normfactor":
            self.roofit_names[position] = name
            value = model.initial[position]
            low, high = min(model.lower[position], value), max(model.upper[position], value)
            low, high = np.nan_to_num([low, high], neginf=-WIDEST, posinf=WIDEST)
            if position == model.poi:
                low = min(low, 0)  # RooFit would move the null's value into the range
            SubElement(
                parent, "NormFactor", Name=name, Val=str(value), Low=str(low), High=str(high)
            )
        elif modifier.type == "lumi":
            self.roofit_names[position], self.lumi = "Lumi", position
            parent.set("NormalizeByTheory", "True")
        elif modifier.type == "normsys":
            self.roofit_names[position] = f"alpha_{name}"
            sides = modifier.data
            SubElement(parent, "OverallSys", Name=name, High=str(sides.hi), Low=str(sides.lo))
        elif modifier.type == "histosys":
            self.roofit_names[position] = f"alpha_{name}"
            element = SubElement(parent, "HistoSys", Name=name)
            element.set("HistoNameHigh", self.histogram(modifier.data.hi_data, *labels, "high"))
            element.set("HistoNameLow", self.histogram(modifier.data.lo_data, *labels, "low"))
        elif modifier.type == "staterror":
            errors = self.histogram(self.stat_errors(channel, modifier), *labels)
            SubElement(parent, "StatError", Activate="True", HistoName=errors)
        elif modifier.type == "shapesys":
            widths = self.widths(self.positions(channel, modifier, f"gamma_{name}"))
            errors = self.histogram(widths, *labels)
            SubElement(parent, "ShapeSys", Name=name, HistoName=errors, ConstraintType="Poisson")
        else:
            self.positions(channel, modifier, f"gamma_{name}")
            SubElement(parent, "ShapeFactor", Name=name)

    def channel(self, channel: ChannelSpec) -> Element:
        """The element of a channel's file."""
        _require_distinct(sample.name for sample in channel.samples)
        root = Element(
            "Channel", Name=_plain(channel.name), InputFile=str(self.folder / HISTOGRAMS)
        )
        counts = self.histogram(self.specification.counts(channel), channel.name, "observed")
        SubElement(root, "Data", HistoName=counts)
        # RooFit drops MC statistical errors under 5% unless it is told not to.
        SubElement(root, "StatErrorConfig", RelErrorThreshold="0", ConstraintType="Gaussian")
        for sample in channel.samples:
            element = SubElement(
                root, "Sample", Name=_plain(sample.name), NormalizeByTheory="False"
            )
            element.set("HistoName", self.histogram(sample.data, channel.name, sample.name))
            for modifier in sample.distinct_modifiers():
                self.add_modifier(element, channel, sample, modifier)
        return root

    def measurement(self) -> Element:
        """The measurement's element. The channels must have been built."""
        model, owners = self.model, dict[str, int]()
        for position, name in self.roofit_names.items():
            if owners.setdefault(name, position) != position:
                both = f"'{model.names[owners[name]]}' and '{model.names[position]}'"
                raise HwwbellError(f"RooFit would call both {both} '{name}'; rename one")
        error = 0 if self.lumi is None else model.width[self.lumi]
        name = _plain(self.specification.measurement.name)
        root = Element("Measurement", Name=name, Lumi="1", LumiRelErr=str(error))
        SubElement(root, "POI").text = self.roofit_names[model.poi]
        if self.lumi is None:
            SubElement(root, "ParamSetting", Const="True").text = "Lumi"
        # A per-bin parameter with no error is at 1 already, and pyhf could not read its setting.
        has_no_error = model.layout.is_local & (model.initial == 1)
        for position in np.flatnonzero(model.fixed & ~has_no_error).tolist():
            setting = SubElement(root, "ParamSetting", Const="True")
            setting.set("Val", str(model.initial[position]))
            setting.text = self.roofit_names[position]
        return root

    def root_file(self) -> bytes:
        """The histograms collected so far, as a ROOT file."""
        content = io.BytesIO()
        with uproot.recreate(content) as file:
            file.update({name: (x, np.arange(len(x) + 1)) for name, x in self.histograms.items()})
            return content.getvalue()


def histfactory_files(specification: Specification, model: Model, folder: Path) -> dict[str, bytes]:
    """The content of each file, by its path in `folder`, which the files name each other by."""
    writer = _Writer(specification, model, folder)
    _require_distinct(writer.sets)
    _require_distinct(channel.name for channel in specification.channels)
    contents = {SCHEMA: (files("pyhf") / "schemas" / SCHEMA).read_bytes()}
    top = Element("Combination", OutputFilePrefix=str(folder / "config" / "model"))
    for channel in specification.channels:
        name = f"config/model_{_plain(channel.name)}.xml"
        contents[name] = _document(writer.channel(channel), f"../{SCHEMA}")
        SubElement(top, "Input").text = str(folder / name)
    top.append(writer.measurement())
    return contents | {HISTOGRAMS: writer.root_file(), TOP: _document(top, SCHEMA)}
