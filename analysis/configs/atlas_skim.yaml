# For the events of ATLAS Open Data 2020 that pass ATLAS's H → WW selection, as the text tables
# dataA.csv to dataD.csv hold them. `hwwbell init` adds the data (docs/open_data.md).
extends: open_data

# The tables lack the momenta of the jets, and the side of the lepton pair on which the MET lies.
# What stands in for those below gives the right n_central_jets and mt. The score, I3 and the angle
# between one lepton and the MET come out wrong, so test and plot none of them.
reading:
  delimiter: " "
  jet_lepton_distance: 0
  columns:
    units: GeV
    leptons:
      - {pt: Lepton1_Pt, eta: Lepton1_Eta, phi: Lepton1_Phi, charge: Lepton1_charge, flavour: Lepton1_type}
      - {pt: Lepton2_Pt, eta: Lepton2_Eta, phi: Lepton2_Phi, charge: Lepton2_charge, flavour: Lepton2_type}
    jets: {pt: 40 * goodjet_n, eta: "0", phi: "0", btag: {column: goodbjet_n, threshold: 1}}
    met:
      pt: MET
      phi: >
        delta_phi(arctan2(Lepton1_Pt * sin(Lepton1_Phi) + Lepton2_Pt * sin(Lepton2_Phi),
        Lepton1_Pt * cos(Lepton1_Phi) + Lepton2_Pt * cos(Lepton2_Phi)), dPhiLLmet)

change_samples:
  ztautau:  # the skim has no control region for it
    label: Z → ττ
    datasets:
      - {files: ["bundled:ztautau", "bundled:ztautau_more"]}
      - {files: ["bundled:ztautau_boosted", "bundled:ztautau_boosted_more"]}
    priors: {ztautau_normalisation: 0.5}  # assumed

# mll tells the spin state, and mt the signal from the backgrounds. These bins were chosen for the
# expected error of alpha in simulation, before any data were fitted.
regions:
  zero_jet_low:
    label: No jet, low mT
    cuts: &zero_jet
      mll: [10, 55]
      ptll: [30, .inf]
      met: [20, .inf]
      dphi_ll: [0, 1.8]
      dphi_ll_met: [1.5708, .inf]
      n_btags: [0, 1]
      n_central_jets: [0, 1]
      mt: [0, 95]
  zero_jet_peak: {label: "No jet, mT of the signal", cuts: {<<: *zero_jet, mt: [95, 130]}}
  zero_jet_high: {label: "No jet, high mT", cuts: {<<: *zero_jet, mt: [130, .inf]}}
  one_jet_low: {label: "One jet, low mT", cuts: &one_jet {<<: *zero_jet, n_central_jets: [1, 2]}}
  one_jet_peak: {label: "One jet, mT of the signal", cuts: {<<: *one_jet, mt: [95, 130]}}
  one_jet_high: {label: "One jet, high mT", cuts: {<<: *one_jet, mt: [130, .inf]}}
observables:
  mll: {bins: [10, 20, 28, 35, 42, 48, 55]}
tests:
  - observable: mll
    against: longitudinal
    regions: [zero_jet_low, zero_jet_peak, zero_jet_high, one_jet_low, one_jet_peak, one_jet_high]
plots: {experiment: ATLAS, label: Open Data, energy: 13}
