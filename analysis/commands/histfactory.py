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
from hwwbell.analysis.stats.specification import ChannelSpec, ModifierUse, Specification
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

__all__ = ["TOP", "histfactory_files"]

TOP = "model.xml"
HISTOGRAMS = "data/data.root"
SCHEMA = "HistFactorySchema.dtd"
RESERVED = {"data", "Lumi", "nominalLumi", "weightVar", "channelCat", "simPdf", "obsData"}
"""Names that `hist2workspace` gives to objects of its own."""
WIDEST = 1e6
"""The number that stands for an infinite bound, which the format cannot hold."""


def _plain(name: str) -> str:
    """Return a name that RooFit's parser accepts, and that is safe in a file's name."""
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
    """A builder of a workspace's XML, which collects the histograms that the XML refers to."""

    def __init__(self, specification: Specification, model: Model, folder: Path) -> None:
        self.specification, self.model, self.folder = specification, model, folder
        self.histograms: dict[str, Array] = {}
        self.roofit_names: dict[int, str] = {}
        """RooFit's name for the parameter at each position of the model."""

    def histogram(self, values: ArrayLike, *labels: str) -> str:
        """Store a histogram, and return its name. The number keeps any two names apart."""
        name = "_".join([f"hist{len(self.histograms)}", *map(_plain, labels)])
        self.histograms[name] = np.asarray(values, float)
        return name

    def bin_errors(self, use: ModifierUse, prefix: str) -> Array:
        """Name the parameters of a per-bin modifier, and return their relative errors.

        RooFit fixes a parameter whose error is 0.
        """
        positions = self.model.position(use) + np.arange(use.channel.bins)
        for number, position in enumerate(positions.tolist()):
            self.roofit_names[position] = f"{prefix}_bin_{number}"
        return np.where(self.model.fixed[positions], 0, self.model.width[positions])

    def stat_errors(self, use: ModifierUse) -> Array:
        """Return the relative error which, on each sample of a `staterror`, gives it its width."""
        samples = use.channel.samples
        covered = [x.data for x in samples if any(m.type == "staterror" for m in x.modifiers)]
        error = self.bin_errors(use, f"gamma_stat_{_plain(use.channel.name)}") * np.sum(covered, 0)
        quadrature = np.linalg.norm(covered, axis=0)
        return np.divide(error, quadrature, out=np.zeros_like(error), where=quadrature > 0)

    def add_modifier(self, parent: Element, use: ModifierUse) -> None:
        """Add a modifier to its sample's element."""
        modifier, name, model = use.modifier, _plain(use.modifier.name), self.model
        position, labels = model.position(use), (use.channel.name, use.sample.name, name)
        self.roofit_names[position] = name if modifier.type == "normfactor" else f"alpha_{name}"
        if modifier.type == "normfactor":
            value = model.initial[position]
            low, high = min(model.lower[position], value), max(model.upper[position], value)
            low, high = np.nan_to_num([low, high], neginf=-WIDEST, posinf=WIDEST)
            if position == model.poi:
                low = min(low, 0)  # RooFit would move the null's value into the range
            SubElement(
                parent, "NormFactor", Name=name, Val=str(value), Low=str(low), High=str(high)
            )
        elif modifier.type == "lumi":
            self.roofit_names[position] = "Lumi"
            parent.set("NormalizeByTheory", "True")
        elif modifier.type == "normsys":
            up, down = map(str, modifier.data)
            SubElement(parent, "OverallSys", Name=name, High=up, Low=down)
        elif modifier.type == "histosys":
            element = SubElement(parent, "HistoSys", Name=name)
            for side, template in zip(("High", "Low"), modifier.data, strict=True):
                element.set(f"HistoName{side}", self.histogram(template, *labels, side.lower()))
        elif modifier.type == "staterror":
            errors = self.histogram(self.stat_errors(use), *labels)
            SubElement(parent, "StatError", Activate="True", HistoName=errors)
        elif modifier.type == "shapesys":
            errors = self.histogram(self.bin_errors(use, f"gamma_{name}"), *labels)
            SubElement(parent, "ShapeSys", Name=name, HistoName=errors, ConstraintType="Poisson")
        else:
            self.bin_errors(use, f"gamma_{name}")
            SubElement(parent, "ShapeFactor", Name=name)

    def channel(self, channel: ChannelSpec, number: int) -> Element:
        """Return the root element of the file of the channel with this `number`."""
        _require_distinct(sample.name for sample in channel.samples)
        root = Element(
            "Channel", Name=_plain(channel.name), InputFile=str(self.folder / HISTOGRAMS)
        )
        counts = self.histogram(self.specification.counts(channel), channel.name, "observed")
        SubElement(root, "Data", HistoName=counts)
        # RooFit drops MC statistical errors under 5% unless it is told not to.
        SubElement(root, "StatErrorConfig", RelErrorThreshold="0", ConstraintType="Gaussian")
        for row, sample in enumerate(channel.samples):
            element = SubElement(root, "Sample", Name=_plain(sample.name))
            element.set("NormalizeByTheory", "False")
            element.set("HistoName", self.histogram(sample.data, channel.name, sample.name))
            for modifier in sample.modifiers:
                self.add_modifier(element, ModifierUse(modifier, sample, channel, row, number))
        return root

    def measurement(self) -> Element:
        """Return the measurement's element. The channels must have been built."""
        model, owners = self.model, dict[str, int]()
        for position, name in self.roofit_names.items():
            if owners.setdefault(name, position) != position:
                both = f"'{model.names[owners[name]]}' and '{model.names[position]}'"
                raise HwwbellError(f"RooFit would call both {both} '{name}'; rename one")
        error = model.width[owners["Lumi"]] if "Lumi" in owners else 0
        name = _plain(self.specification.measurement.name)
        root = Element("Measurement", Name=name, Lumi="1", LumiRelErr=str(error))
        SubElement(root, "POI").text = self.roofit_names[model.poi]
        if "Lumi" not in owners:
            SubElement(root, "ParamSetting", Const="True").text = "Lumi"
        # A per-bin parameter with no error is at 1 already, and pyhf could not read its setting.
        has_no_error = np.isin(model.types, ["staterror", "shapesys"]) & (model.initial == 1)
        for position in np.flatnonzero(model.fixed & ~has_no_error).tolist():
            setting = SubElement(root, "ParamSetting", Const="True")
            setting.set("Val", str(model.initial[position]))
            setting.text = self.roofit_names[position]
        return root

    def root_file(self) -> bytes:
        """Return the histograms collected so far, as a ROOT file."""
        content = io.BytesIO()
        with uproot.recreate(content) as file:
            file.update({name: (x, np.arange(len(x) + 1)) for name, x in self.histograms.items()})
            return content.getvalue()


def histfactory_files(specification: Specification, model: Model, folder: Path) -> dict[str, bytes]:
    """Return the content of each file by its path in `folder`, where the files seek each other."""
    writer = _Writer(specification, model, folder)
    _require_distinct(name for name, _ in model.first)
    _require_distinct(channel.name for channel in specification.channels)
    contents = {SCHEMA: (files("pyhf") / "schemas" / SCHEMA).read_bytes()}
    top = Element("Combination", OutputFilePrefix=str(folder / "config" / "model"))
    for number, channel in enumerate(specification.channels):
        name = f"config/model_{_plain(channel.name)}.xml"
        contents[name] = _document(writer.channel(channel, number), f"../{SCHEMA}")
        SubElement(top, "Input").text = str(folder / name)
    top.append(writer.measurement())
    return contents | {HISTOGRAMS: writer.root_file(), TOP: _document(top, SCHEMA)}
