"""The CSV files of the authors of arXiv:2605.19754.

Leptons are numbered by pT, separately at truth and detector level. The files have no jets and no
usable flavours: lepton 1 is taken as the electron.
"""

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.features import delta_phi
from hwwbell.samples import record
from hwwbell.samples.formats import flat
from hwwbell.samples.formats.columns import Batch, Table
from hwwbell.samples.formats.layout import Header, Layout
from hwwbell.samples.formats.settings import Momentum, Reading

__all__ = ["recognise"]


def _columns(name: str, suffix: str = "") -> Momentum:
    return Momentum.model_validate({f"p{x}": f"p_{name}_{x}{suffix}" for x in "xyz"})


def _truth(batch: Batch, measured: list[Columns], first_is_positive: Array) -> Columns:
    if "p_l_1_x_truth" not in batch.table:
        return {}
    suffix = "_truth" if "p_v_1_x_truth" in batch.table else ""
    pairs = [(_columns(f"l_{i}", "_truth"), _columns(f"v_{i}", suffix)) for i in (1, 2)]
    true = [flat.momenta(batch, lepton, 1) for lepton, _ in pairs]

    def distance(partners: list[Columns]) -> Array:
        return np.sum(
            [
                (a["pt"] > 0) * np.hypot(a["eta"] - b["eta"], delta_phi(a["phi"], b["phi"]))
                for a, b in zip(measured, partners, strict=True)
            ],
            axis=0,
        )

    # The charge is given for the measured leptons, so the true ones are matched to them in angle.
    keeps_order = first_is_positive == (distance(true) <= distance(true[::-1]))
    straight, swapped = (
        flat.true_leptons(batch, dict(zip(record.TRUTH_LEPTONS, (*a, *b), strict=True)), 1)
        for a, b in (pairs, pairs[::-1])
    )
    return {name: np.where(keeps_order, straight[name], swapped[name]) for name in straight}


def _convert(batch: Batch, reading: Reading) -> ak.Array:
    positive = np.isin(flat.codes(batch, "Event.Type"), reading.first_lepton_positive or ())
    measured = [flat.momenta(batch, _columns(f"l_{i}"), 1) for i in (1, 2)]
    sign = np.where(positive, 1, -1)
    leptons = {name: np.concatenate([x[name] for x in measured]) for name in measured[0]}
    leptons["pdg"] = np.concatenate([-11 * sign, 13 * sign]).astype(np.int8)
    met = flat.momenta(batch, Momentum(px="mpx", py="mpy"), 1)
    fields = {
        "event_id": np.arange(batch.start, batch.stop),
        "weight": np.ones(len(batch)),
        "met_pt": met["pt"],
        "met_phi": met["phi"],
        **_truth(batch, measured, positive),
    }
    return record.assemble(record.rows(leptons, leptons["pt"] != 0), record.no_jets(), fields)


def recognise(table: Table, reading: Reading) -> Layout | None:
    """A table with their lepton columns."""
    if "p_l_1_x" not in table:
        return None
    unusable = None
    if reading.first_lepton_positive is None:
        unusable = (
            "'reading: first_lepton_positive' must say for which Event.Type lepton 1 is positive"
        )
    header = Header(
        "paper_csv", unusable=unusable, numbered=False, metadata={"charges_known": not unusable}
    )
    return Layout(lambda: header, lambda batch: _convert(batch, reading))
