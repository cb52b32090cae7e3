# The cases that the studies compare. `Cases` in cases.py explains each key.

# The paper names these layouts and gives no edges.
i3_layouts:
  narrow centre: [-10, -6, -4, -2.5, -1, 1, 2.5, 4, 6, 10]
  wide centre: [-10, -8, -6, -4.5, -3, 3, 4.5, 6, 8, 10]
  fine tails: [-10, -9, -8, -6, -2, 2, 6, 8, 9, 10]
  asymmetric: [-10, -6, -3, 0, 2, 4, 5.5, 7, 8.5, 10]

categories:
  by jets: [n_jets, [0, 1, .inf]]
  by jets, with a category for VBF: [n_jets, [0, 1, 2, .inf]]
  by the softer lepton's flavour: [leading_is_electron, [0, 1, .inf]]

bdt_grid:
  trees: [100, 200, 300, 400, 500]
  max_depth: [3, 4, 5]
  eta: [0.03, 0.05, 0.1]
  min_child_weight: [5, 10, 15, 20]
  gamma: [0.1, 0.3, 0.5, 1.0]
  subsample: [0.7, 0.8]
  lambda: [1.0, 3.0, 5.0]

coupling_spectra:
  o_cp: &unit_steps [-9, -8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
  o_odd: *unit_steps
  o_hw: [-2, -1.75, -1.5, -1.25, -1, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1, 1.25]

coupling_bins:
  o_hw: [-2, -1.1, -0.8, -0.5, -0.25, 0, 0.2, 0.4, 6]
  mll: [10, 20, 30, 40, 50, 60, 75, 110]
  o_cp: &symmetric [-4, -2, -1, -0.4, 0, 0.4, 1, 2, 4]
  o_odd: *symmetric

# Pythia's etaParity is 2 b.
pythia_decays:
  Standard Model: [hww_sm_truth, [1, 0, 0]]
  CP-odd: [hww_cp_odd_truth, [0, 0, 1]]
  mixed, b = 1: [hww_cp_mixed_truth, [1, 0, 1]]

omnifold_spectra:
  Harder lepton's pT [GeV]: [20, 25, 30, 35, 40, 45, 50, 55, 60, 80, 100]
  Its neutrino's pT [GeV]: [0, 10, 20, 30, 40, 50, 60, 70, 100, 130]
  Higgs boson's pT [GeV]: [0, 10, 20, 30, 40, 50, 60, 80, 100, 150, 200]

omnifold_optimisers:
  quick: {rounds: 3, steps_per_round: 40, patience: 4, batch_size: 512, anneal: false}
  default: {rounds: 30, steps_per_round: 40, patience: 4, batch_size: 512, anneal: false}
  paper:
    rounds: 500
    steps_per_round: 200
    patience: 10
    batch_size: 512
    anneal: false
    learning_rate: 0.00005
    weight_decay: 0

direct_fits:
  What is tested:
    - [one tag, nine bins, no signal]
    - [true tags, nine bins, no signal]
    - [one tag, nine bins, product]
    - [true I3, nine bins, product]
    - [one tag, full range, separable]
  The process tag:
    - [one tag, full range, product]
    - [true tags, full range, product]
    - [true I3, full range, product]
  The window:
    - [one tag, nine bins, product]
    - [one tag, full range, product]

ablation_baselines:
  paper: {preset: paper_v3, events: 60000}
  default:
    preset: paper_v3
    events: 60000
    batch_size: 512
    learning_rate: 0.003
    anneal: true
    width: 64
    depth: 3
    rounds: 6
    steps_per_round: 500
  quick:
    preset: paper_v3
    events: 60000
    batch_size: 512
    learning_rate: 0.003
    anneal: true
    width: 16
    depth: 2
    steps: 20
    rounds: 1
    steps_per_round: 40

# Each entry stands for every combination of its values.
ablations:
  paper:
    - {preset: [paper_v1, paper_v2]}
    - {encoding: [relative], signal_examples: [0]}
    - {width: [128, 256, 512, 1024], depth: [2, 3, 4, 6]}
    - {schedule: [cosine]}
    - {steps: [100, 500, 2000]}
    - {warm_start: [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7]}
    - {samples: [2, 5, 10, 20, 50]}
    - {events: [15000, 30000, 120000]}
    - {learning_rate: [0.0001, 0.001]}
    - {dropout: [0.0, 0.05, 0.2]}
  default:
    - {preset: [paper_v1, paper_v2]}
    - {encoding: [relative], signal_examples: [0]}
    - {width: [32, 128], depth: [3]}
    - {width: [64], depth: [2, 5]}
    - {schedule: [cosine]}
    - {steps: [100, 500, 2000]}
    - {warm_start: [0.1, 0.3, 0.7]}
    - {samples: [4]}
    - {events: [2000, 15000]}
    - {learning_rate: [0.0003, 0.01]}
    - {dropout: [0.0, 0.2]}
  quick:
    - {preset: [paper_v1]}
    - {encoding: [relative], signal_examples: [0]}
    - {width: [32], depth: [3]}
    - {schedule: [cosine]}
    - {steps: [10]}
    - {warm_start: [0.1]}
    - {samples: [4]}
    - {events: [2000]}
    - {learning_rate: [0.0003]}
    - {dropout: [0.0]}
