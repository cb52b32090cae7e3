# The choices of arXiv:2605.19754, and the named networks that `training.NAME.preset` selects.

signal_region: {met: [20, .inf], mll: [0, 55], dphi_ll: [0, 1.8], mt: [60, 130]}
yields: {hww: 768.0, ww: 8265.0, ttbar: 7800.0, ztautau: 1110.0}  # in that region, at 139/fb

# The inputs of the boosted trees against each background, and XGBoost's parameters.
non_angular: [leading_pt, subleading_pt, met, mll, ptll, mt, pt_ratio, ht, centrality]
fewer_features:
  ttbar: [mll, mt, met, pt_ratio]
  ztautau: [met, mll, mt, ptll, ht]
xgboost:
  objective: binary:logistic
  eta: 0.05
  min_child_weight: 10
  gamma: 0.3
  subsample: 0.8
  colsample_bytree: 0.8
  lambda: 5.0
  nthread: 1

networks:
  default: {}
  paper_v1: &paper
    kind: ancestral
    encoding: v1
    width: 512
    depth: 4
    dropout: 0.1
    steps: 1000
    optimiser:
      rounds: 1000
      steps_per_round: 118  # one pass over the paper's 240,000 events
      batch_size: 2048
      learning_rate: 3e-4
      anneal: false
      weight_decay: 0
      patience: 80
  paper_v2: {<<: *paper, encoding: v2}
  paper_v3: {<<: *paper, encoding: v3}
  regression:
    kind: regression
    encoding: momenta
    depth: 3
    optimiser: {rounds: 20, steps_per_round: 500, patience: 20}

# The `detector` of each bundled model whose card names none, by the start of the card's checksum.
detectors:
  # trained/ and trained_variants/
  acb27a2b: null
  d2258502: null
  ec9ec268: null
  393ee4e3: null
  d7fe9e7c: null
  9824a6b5: null
  eec10494: null
  # trained_with_pile_up/ of releases 0.1 and 0.2, which users may have copied
  e9beb815: {pile_up: 23}
  bff3a4a7: {pile_up: 23}
  df252ead: {pile_up: 23}
  365a60c8: {pile_up: 23}
