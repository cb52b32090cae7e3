# The fit model of the configurations `default` and `open_data`: that of default.yaml, which says
# how hwwbell completes a model, with priors on the rates of the smaller backgrounds.
General:
  Measurement: realistic
  POI: alpha
  InputPath: ""
  HistogramFolder: ""

Regions:
  - Name: wide

Samples:
  - Name: hww
  - Name: data
    Data: true

NormFactors:  # the WW, top-pair and Z → ττ rates are free too, since no entry names them
  - {Name: alpha, Samples: hww, Nominal: 1, Bounds: [-15, 17]}
  - {Name: signal_rate, Samples: hww, Nominal: 1, Bounds: [0, 10]}

Systematics:
  - Name: luminosity
    Type: Normalization
    Up: {Normalization: 0.017}
    Down: {Normalization: -0.017}
  - Name: lepton_efficiency  # with the part at low pT, CMS's 4% (arXiv:2206.09466)
    Type: Normalization
    Up: {Normalization: 0.034}
    Down: {Normalization: -0.034}
  - Name: vbf_normalisation  # beside gluon fusion; ATLAS measures 0.79 +- 0.17 pb (arXiv:2504.07686)
    Type: Normalization
    Samples: hww_vbf
    Up: {Normalization: 0.22}
    Down: {Normalization: -0.22}
  - Name: wt_normalisation  # CMS measures 79.2 +- 8 pb (arXiv:2208.00924)
    Type: Normalization
    Samples: wt
    Up: {Normalization: 0.1}
    Down: {Normalization: -0.1}
  - Name: wjets_normalisation  # CMS's
    Type: Normalization
    Samples: wjets
    Up: {Normalization: 0.3}
    Down: {Normalization: -0.3}
  - Name: wgamma_normalisation  # the error of its rate from ATLAS's open data
    Type: Normalization
    Samples: wgamma
    Up: {Normalization: 0.4}
    Down: {Normalization: -0.4}
  - Name: dibosons_normalisation  # CMS's for Wγ*, which is larger than that for WZ
    Type: Normalization
    Samples: dibosons
    Up: {Normalization: 0.25}
    Down: {Normalization: -0.25}
  - Name: hww_tau_normalisation  # assumed
    Type: Normalization
    Samples: hww_tau
    Up: {Normalization: 0.2}
    Down: {Normalization: -0.2}
