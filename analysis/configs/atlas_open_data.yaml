# The selection for ATLAS Open Data 2020 and 2025. `hwwbell init` adds the data, and puts ATLAS's
# backgrounds in the place of the bundled ones (docs/open_data.md).
extends: cms_2016  # for its regions and tests
reading: {}  # each release's own defaults
preselection: {leading_pt: 27}  # above the threshold of the single-lepton triggers

# The files hold no jets beyond the tracker, so the bundled events lose theirs. The bundled networks
# saw such jets and more pile-up in training, which costs a little sensitivity and biases nothing.
detector: {pile_up: 23, jets: {max_abs_eta: 2.5}}
reconstruction: {method: cddpm, tag: hww, allow_other_detector: true}
plots: {experiment: ATLAS, label: Open Data, energy: 13}
