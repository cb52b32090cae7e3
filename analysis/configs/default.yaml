# The default analysis: that of clean.yaml, on a simulation of Run 2 with its mean pile-up of 34.
#
# Each sample carries what is true of it: its detector, the prior on its rate and its own
# variations. `change_samples` adds, replaces or drops one, and leaves the others as they are.
# docs/simulation.md gives the source of each correction, and docs/statistics.md that of each prior.
extends: clean

# The files of one process go into one dataset, which pools them.
samples:
  hww:
    role: signal
    label: H → WW*
    datasets:
      - files: ["bundled:hww", "bundled:hww_more"]
        detector: &detector {pile_up: 34}
        pt_weights: &higgs {true_pt: [5, 35, 90, 160, 260], factor: [1.27, 0.986, 0.832, 0.663, 0.341]}
    defaults:
      models: bundled_with_pile_up
      tomography: bundled:hww_sm_truth
      other_signal: bundled:hww_other_shower
      score: {max_bins: 60, max_bin_events: 1000}  # the rounding errors of many bins add up
      training:
        cddpm: {optimiser: {rounds: 40}}
        score:
          process: {width: 96, depth: 3, optimiser: {rounds: 24, weight_decay: 0.6}}
  hww_vbf:
    role: signal
    label: H → WW*, VBF
    datasets: [{files: "bundled:hww_vbf", detector: *detector}]
    # Beside gluon fusion. ATLAS measures 0.79 +- 0.17 pb (arXiv:2504.07686).
    priors: {vbf_normalisation: 0.22}
    variations:
      vbf_pt: {label: VBF Higgs pT, kind: pt_slope, size: 0.10, pivot: 100}
  hww_tau:  # these events cannot be reweighted to another spin state
    label: H → WW* with τ
    datasets:
      - {files: "bundled:hww_tau", detector: *detector, pt_weights: *higgs, true_pt: measured}
    priors: {hww_tau_normalisation: 0.2}  # assumed
  ww:
    label: WW
    datasets:
      - files: ["bundled:ww", "bundled:ww_more"]
        detector: *detector
        pt_weights: &ww {true_pt: [10, 60], factor: [0.95, 1.3]}
      - {files: "bundled:ww_tau", detector: *detector, pt_weights: *ww, true_pt: measured}
    variations:
      ww_shower:
        label: WW shower
        kind: pt_weights
        up: {true_pt: [5, 15, 30, 60, 120], factor: [1.2, 0.99, 0.95, 0.89, 0.79]}
  ttbar:
    label: Top pairs
    datasets:
      - {files: ["bundled:ttbar", "bundled:ttbar_more"], detector: *detector}
      - {files: "bundled:ttbar_tau", detector: *detector}
  wt:
    label: Wt
    datasets:
      - {files: "bundled:wt", detector: *detector}
      - {files: "bundled:wt_tau", detector: *detector}
    priors: {wt_normalisation: 0.1}  # CMS measures 79.2 +- 8 pb (arXiv:2208.00924)
  wjets:
    label: W + jets
    datasets: [{files: "bundled:wjets", detector: *detector}]
    priors: {wjets_normalisation: 0.3}  # CMS's
    variations:
      wjets_mll: {label: W + jets mℓℓ, kind: mll_slope, size: 0.50, pivot: 50}
  wgamma:
    label: Wγ
    # The scale is the chance of the photon to pass for an electron.
    datasets: [{files: "bundled:wgamma", detector: *detector, scale: 0.007}]
    priors: {wgamma_normalisation: 0.4}  # the error of its rate from ATLAS's open data
  dibosons:
    label: Other dibosons
    datasets:
      - {files: "bundled:wz", detector: *detector}
      - {files: "bundled:zz", detector: *detector}
      - {files: "bundled:wgamma_star", detector: *detector}
    priors: {dibosons_normalisation: 0.25}  # CMS's for Wγ*, which is larger than that for WZ
  ztautau:
    label: Z → ττ
    datasets:
      - {files: ["bundled:ztautau", "bundled:ztautau_more"], detector: *detector}
      - {files: ["bundled:ztautau_boosted", "bundled:ztautau_boosted_more"], detector: *detector}
