# The fit model of arXiv:2605.19754 (appendix F), with the backgrounds' MC statistics added.
# default.yaml says how hwwbell completes a model.
General:
  Measurement: paper
  POI: alpha
  InputPath: ""
  HistogramFolder: ""

Regions:
  - Name: signal
  - Name: signal_bdt

Samples:
  - Name: hww
    DisableStaterror: true  # the bootstrap modes stand for it
  - Name: ww
  - Name: ttbar
  - Name: ztautau
  - Name: data
    Data: true

NormFactors:
  - {Name: alpha, Samples: hww, Nominal: 1, Bounds: [-9, 11]}

Systematics:
  - Name: ww_normalisation
    Type: Normalization
    Samples: ww
    Up: {Normalization: 0.20}
    Down: {Normalization: -0.20}
  - Name: ttbar_normalisation
    Type: Normalization
    Samples: ttbar
    Up: {Normalization: 0.10}
    Down: {Normalization: -0.10}
  - Name: ztautau_normalisation
    Type: Normalization
    Samples: ztautau
    Up: {Normalization: 0.15}
    Down: {Normalization: -0.15}
  # One parameter per process: T (1 +- |reconstructed / true - 1|) in each bin of I3.
  - Name: unfolding
    Type: NormPlusShape
    Up: {VariationPath: unfolding}
    Down: {VariationPath: unfolding}
  # One parameter per principal component of each hypothesis's bootstrap covariance.
  - Name: bootstrap
    Type: NormPlusShape
    Samples: hww
    Up: {VariationPath: bootstrap}
    Down: {VariationPath: bootstrap}
