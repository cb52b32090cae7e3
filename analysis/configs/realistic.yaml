# The default analysis with pile-up, and with the backgrounds that `default` lacks.
#
# The bundled networks were trained without either, and the new samples are small. So the projected
# Z is lower than it could be, and MC statistics cost much of it.
extends: default
models: bundled
fit_model: realistic
tomography: bundled:hww_sm_truth
other_signal: bundled:hww_other_shower
detector: {pile_up: 23}

# The files of one process go into one dataset, which pools them.
samples:
  hww:
    role: signal
    label: H → WW*
    datasets:
      - files: ["bundled:hww", "bundled:hww_more"]
      - files: "bundled:hww_vbf"
  hww_tau:  # these events cannot be reweighted to another spin state
    label: H → WW* with τ
    datasets: [{files: "bundled:hww_tau"}]
  ww:
    label: WW
    datasets:
      - files: ["bundled:ww", "bundled:ww_more"]
      - files: "bundled:ww_tau"
  ttbar:
    label: Top pairs
    datasets:
      - files: ["bundled:ttbar", "bundled:ttbar_more"]
      - files: "bundled:ttbar_tau"
  wt:
    label: Wt
    datasets: [{files: "bundled:wt"}, {files: "bundled:wt_tau"}]
  wjets:
    label: W + jets
    datasets: [{files: "bundled:wjets"}]
  dibosons:
    label: Other dibosons
    datasets: [{files: "bundled:wz"}, {files: "bundled:zz"}, {files: "bundled:wgamma_star"}]
  ztautau:
    label: Z → ττ
    datasets:
      - files: ["bundled:ztautau", "bundled:ztautau_more"]
      - files: ["bundled:ztautau_boosted", "bundled:ztautau_boosted_more"]

tests:
  - {observable: score, against: separable, regions: [wide, ww_control, top_control, ztautau_control]}
state: null
