# The H → WW selection of ATLAS Open Data 2020. `hwwbell study open_data open_data` compares its
# yields and shapes with ATLAS's full simulation and data.
extends: default
luminosity: 10.06
preselection: {leading_pt: 25}
detector: {pile_up: 23}  # that of 2016
# The bundled networks were trained at a pile-up of 34. That costs a little sensitivity, and biases nothing.
reconstruction: {method: cddpm, tag: hww, allow_other_detector: true}

regions:
  zero_jet:
    label: No jet
    cuts: &cuts
      mll: [10, 55]
      ptll: [30, .inf]
      met: [20, .inf]
      dphi_ll: [0, 1.8]
      dphi_ll_met: [1.5708, .inf]
      n_btags: [0, 1]
      n_central_jets: [0, 1]
  one_jet:
    label: One jet
    cuts: {<<: *cuts, n_central_jets: [1, 2]}

observables:
  mt: {bins: [60, 80, 95, 110, 125, 140, 160, 190, 250]}

tests:
  - {observable: mt, against: longitudinal, regions: [zero_jet, one_jet]}
state: null
