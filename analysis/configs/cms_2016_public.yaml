# The cuts of a public H → WW analysis of CMS Open Data 2016, for checking counts against it:
# anujraghav252/H-to-WW-NanoAOD-analysis on GitHub, at 49e9289. docs/open_data.md has its counts.
extends: cms_2016

reading:
  electrons: Electron_mvaFall17V2Iso_WP90
  muons: Muon_tightId and Muon_pfRelIso04_all < 0.15
  jets: Jet_jetId >= 2 and abs(Jet_eta) < 4.7 and (Jet_pt > 50 or Jet_puId >= 4)
  btag: {column: Jet_btagDeepFlavB, threshold: 0.2489}
  met: {pt: PuppiMET_pt, phi: PuppiMET_phi}
  triggers: []  # it measures the efficiency of the two triggers of cms_2016, and requires neither
  events: {}  # it applies no MET filter

# A third identified lepton vetoes the event however soft it is, so all stored leptons are counted.
# The regions then ask for 13 GeV.
preselection: {leading_pt: 25, subleading_pt: 3}

features:
  muon_abs_eta: abs(where(leading_is_electron, subleading_eta, leading_eta))
  mjj: >
    sqrt(2 * leading_jet_pt * subleading_jet_pt
    * (cosh(leading_jet_eta - subleading_jet_eta) - cos(leading_jet_phi - subleading_jet_phi)))
  mjj_window: mjj < 65 or 105 < mjj < 120
  jet_count: n_jets_at_any_eta
  hard_btags: n_hard_btags

regions:
  pair:
    role: validation
    cuts: &pair {subleading_pt: [13, .inf], muon_abs_eta: [0, 2.4]}
  signal_0j:
    cuts: &signal
      <<: *pair
      met: [20, .inf]
      ptll: [30, .inf]
      mll: [12, .inf]
      subleading_mt: [30, .inf]
      mt: [60, .inf]
      n_btags: [0, 1]
      jet_count: [0, 1]
  signal_1j: {cuts: {<<: *signal, jet_count: [1, 2]}}
  signal_2j: {cuts: {<<: *signal, jet_count: [2, .inf], mjj_window: [1, 2]}}
  top_0j:  # without a jet above 30 GeV, its b-jet lies between 20 and 30 GeV
    role: control
    cuts: &top {<<: *signal, mll: [50, .inf], mt: [0, .inf], n_btags: [1, .inf]}
  top_1j: {role: control, cuts: {<<: *top, jet_count: [1, 2], hard_btags: [1, .inf]}}
  top_2j:
    role: control
    cuts: {<<: *top, jet_count: [2, .inf], hard_btags: [1, .inf], mjj_window: [1, 2]}
  tau_0j: {role: control, cuts: &tau {<<: *signal, mll: [40, 80], mt: [0, 60]}}
  tau_1j: {role: control, cuts: {<<: *tau, jet_count: [1, 2]}}
  tau_2j: {role: control, cuts: {<<: *tau, jet_count: [2, .inf], mjj_window: [1, 2]}}

observables:
  mll: {bins: [12, 25, 35, 45, 55, 70, 110]}
tests:
  - observable: mll
    against: longitudinal
    regions: [signal_0j, signal_1j, signal_2j, top_0j, top_1j, top_2j, tau_0j, tau_1j, tau_2j]
