"""Two `calibrate` functions: the MET xy correction of 2018, and the lepton scales of 2022."""

import functools
from pathlib import Path

import awkward as ak
import correctionlib
import numpy as np

import hwwbell


@functools.cache
def corrections(name):
    """Read a file once in each worker."""
    return correctionlib.CorrectionSet.from_file(str(Path(__file__).parent / "corrections" / name))


def with_met(events, name, x, y):
    """Return the events with another missing transverse momentum."""
    events = ak.with_field(events, np.hypot(x, y), (name, "pt"))
    return ak.with_field(events, np.arctan2(y, x), (name, "phi"))


def met_xy_2018(events):
    """Remove the MET's dependence on its azimuth, and vary its unclustered energy."""
    met, kind = events.MET, "data" if events.metadata["is_data"] else "mc"
    inputs = np.minimum(met.pt, 6499), met.phi, 1.0 * events.PV.npvs, 1.0 * events.run
    file = corrections("JME_2018_UL_met.json.gz")
    pt, phi = (file[f"{x}_metphicorr_pfmet_{kind}"].evaluate(*inputs) for x in ("pt", "phi"))
    x, y = pt * np.cos(phi), pt * np.sin(phi)
    dx, dy = met.MetUnclustEnUpDeltaX, met.MetUnclustEnUpDeltaY
    sides = [with_met(events, "MET", x + sign * dx, y + sign * dy) for sign in (1, -1)]
    return hwwbell.Calibrated(with_met(events, "MET", x, y), shifts={"met_unclustered": sides})


def with_pt(events, name, pt):
    """Return the events with another pT for their electrons or muons, and the MET that follows."""
    met, gain, phi = events.PuppiMET, pt - events[name].pt, events[name].phi
    x = met.pt * np.cos(met.phi) - ak.sum(gain * np.cos(phi), axis=1)
    y = met.pt * np.sin(met.phi) - ak.sum(gain * np.sin(phi), axis=1)
    return with_met(ak.with_field(events, pt, (name, "pt")), "PuppiMET", x, y)


def lepton_scales_2022(events):
    """Correct the scales of muons and electrons, and vary them in simulation."""
    muons, electrons, is_data = events.Muon, events.Electron, events.metadata["is_data"]

    def of_muons(name, variation):
        entry = corrections("muon_scalesmearing_2022.json.gz")[name]
        return entry.evaluate(muons.eta, muons.phi, variation)

    def of_electrons(value):
        entry, run = corrections("EGM_2022_Summer22_electronSS.json.gz")["Scale"], 1.0 * events.run
        eta = electrons.eta + electrons.deltaEtaSC
        return entry.evaluate(value, electrons.seedGain, run, eta, electrons.r9, electrons.pt)

    # A muon's curvature 1 / pT gets a factor m, and a term a that depends on its charge.
    kind = "data" if is_data else "mc"
    pt = 1 / (of_muons(f"m_{kind}", "nom") / muons.pt + muons.charge * of_muons(f"a_{kind}", "nom"))
    events = with_pt(events, "Muon", pt)
    if is_data:
        corrected = electrons.pt * of_electrons("total_correction")
        return hwwbell.Calibrated(with_pt(events, "Electron", corrected))

    m, a, correlation = (
        of_muons("m_mc", "stat"),
        of_muons("a_mc", "stat"),
        of_muons("m_mc", "rho_stat"),
    )
    muon_error = pt * np.sqrt(m**2 + (a * pt) ** 2 + 2 * muons.charge * correlation * m * a * pt)
    electron_error = electrons.pt * of_electrons("total_uncertainty")
    shifts = {
        "muon_scale": [with_pt(events, "Muon", pt + x * muon_error) for x in (1, -1)],
        "electron_scale": [
            with_pt(events, "Electron", electrons.pt + x * electron_error) for x in (1, -1)
        ],
    }
    return hwwbell.Calibrated(events, shifts=shifts)
