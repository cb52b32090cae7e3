# The selection for CMS Open Data 2016. `hwwbell init` adds the samples (docs/open_data.md).
extends: default

# The working points are those of CMS's H → WW analysis for the late part of 2016.
reading:
  electrons: Electron_mvaFall17V2Iso_WP90
  muons: Muon_tightId and Muon_pfRelIso04_all < 0.15
  jets: Jet_jetId >= 2 and abs(Jet_eta) < 4.7 and (Jet_pt > 50 or Jet_puId >= 4)
  btag: {column: Jet_btagDeepFlavB, threshold: 0.2489}  # DeepJet, medium
  triggers:
    - HLT_Mu23_TrkIsoVVL_Ele12_CaloIdL_TrackIdL_IsoVL_DZ
    - HLT_Mu12_TrkIsoVVL_Ele23_CaloIdL_TrackIdL_IsoVL_DZ
preselection: {leading_pt: 25}

# Each control region is one bin, since these data are a tenth of Run 2.
regions:
  wide:
    label: Signal region
    cuts: {n_btags: [0, 1], met: [20, .inf], mll: [12, 110], mt: [60, .inf], ptll: [30, .inf]}
  ww_control:
    label: WW control region
    role: control
    cuts: {n_btags: [0, 1], met: [20, .inf], mll: [110, 200], ptll: [30, .inf], n_jets: [0, 1]}
  top_control:
    label: Top control region
    role: control
    cuts: {n_btags: [1, .inf], met: [20, .inf], mll: [12, 55], mt: [60, 160], n_jets: [0, 2]}
  ztautau_control:
    label: Z → ττ control region
    role: control
    cuts: {n_btags: [0, 1], mll: [12, 80], mt: [0, 60], ptll: [30, .inf], n_jets: [0, 2]}

# The open data are too few to reject every separable state, so `longitudinal` is the headline.
tests:
  - {observable: score, against: longitudinal, regions: &all [wide, ww_control, top_control, ztautau_control]}
  - {observable: score, against: separable, regions: *all}
state: null
plots: {experiment: CMS, label: Open Data, energy: 13}
