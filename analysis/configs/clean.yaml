# The analysis on a clean simulation: no pile-up, and the paper's three backgrounds. `default` has
# the same regions, tests and variations, with other samples.
luminosity: 139
fit_model: default

samples:
  hww:
    role: signal
    label: H → WW*
    datasets: [{files: "bundled:hww"}]
    defaults:
      models: bundled
      tomography: bundled:hww_sm_truth
      other_signal: bundled:hww_other_shower
  ww:
    label: WW
    datasets: [{files: "bundled:ww"}]
  ttbar:
    label: Top pairs
    datasets: [{files: "bundled:ttbar"}]
  ztautau:
    label: Z → ττ
    datasets: [{files: "bundled:ztautau"}, {files: "bundled:ztautau_boosted"}]

regions:
  wide:
    label: Signal region
    cuts: {n_btags: [0, 1], met: [20, .inf], mll: [10, 110], mt: [60, .inf]}
  # I3 cannot tell signal from background, so it gets the paper's cuts and a jet veto.
  narrow:
    label: Signal region for I₃
    cuts:
      {n_btags: [0, 1], met: [20, .inf], mll: [10, 55], dphi_ll: [0, 1.8], mt: [60, 130], n_jets: [0, 1]}
  paper_signal:  # not fitted: the report gives its yields, and paper_yields.yaml scales to them
    label: The paper's signal region
    cuts: {met: [20, .inf], mll: [0, 55], dphi_ll: [0, 1.8], mt: [60, 130]}
  # Only one control region has bins, since each such region adds up to 400 files of templates.
  ww_control:
    label: WW control region
    role: control
    cuts: {n_btags: [0, 1], met: [20, .inf], mll: [110, .inf], ptll: [30, .inf], n_jets: [0, 1]}
    feature: mll
    bins: [110, 120, 130, 145, 165, 300]
  top_control:
    label: Top control region
    role: control
    cuts:
      {n_btags: [1, .inf], met: [20, .inf], mll: [10, 70], mt: [60, 150], ptll: [30, .inf], n_jets: [0, 2]}
  ztautau_control:
    label: Z → ττ control region
    role: control
    cuts: {n_btags: [0, 1], mll: [30, 80], mt: [0, 60], ptll: [20, .inf], n_jets: [0, 2]}

observables:
  i3:
    bins: [-26, -15, -10, -7, -5, -3.5, -2, 2, 3.5, 5, 7, 10, 14, 18, 22, 26, 30]

reconstruction: {method: cddpm, tag: hww}  # one tag for all events

tests:
  - {observable: score, against: separable, regions: &wide [wide, ww_control, top_control, ztautau_control]}
  - {observable: score, against: dephased, regions: *wide}
  - {observable: score, against: longitudinal, regions: *wide}
  - {observable: score, against: product, regions: *wide}
  - {observable: i3, against: separable, regions: &narrow [narrow, ww_control, top_control, ztautau_control]}
  - {observable: i3, against: dephased, regions: *narrow}
  - {observable: i3, against: longitudinal, regions: *narrow}
  - {observable: i3, against: product, regions: *narrow}
state: *wide

# docs/statistics.md gives the reason for each size. Pure normalisations are in the fit model.
variations:
  lepton_scale: {label: Lepton momentum scale, kind: lepton_scale, size: 0.005}
  met_scale: {label: MET scale, kind: met_scale, size: 0.02}
  met_resolution:
    {label: MET resolution, kind: met_resolution, size: 0.10, n_jets: [0, 1, 2], axes: [along, across]}
  jet_scale: {label: Jet energy scale, kind: jet_scale, size: 0.03}
  lepton_efficiency_low_pt: {label: Lepton efficiency at low pT, kind: lepton_efficiency, size: 0.02}
  underlying_event: {label: Underlying event, kind: rate, size: 0.015, group: theory}
  b_tagging: {label: b-tagging, kind: b_tagging, size: 0.05}
  mistagging: {label: Mistagging, kind: mistagging, size: 0.30}
  higgs_pt: {label: Higgs pT, kind: pt_slope, size: 0.25, pivot: 60, samples: [hww]}
  ww_pt: {label: WW pT, kind: pt_slope, size: 0.25, pivot: 30, samples: [ww]}
  ww_mll: {label: WW mℓℓ, kind: mll_slope, size: 0.10, pivot: 80, samples: [ww]}
  top_pt: {label: Top pT, kind: pt_slope, size: 0.05, pivot: 120, samples: [ttbar]}
  top_mll: {label: Top mℓℓ, kind: mll_slope, size: 0.05, pivot: 80, samples: [ttbar]}
  z_pt: {label: Z pT, kind: pt_slope, size: 0.25, pivot: 20, samples: [ztautau]}
