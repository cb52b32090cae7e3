# The default fit model: free rates, and the uncertainties that only change normalisations.
#
# For each test, hwwbell fills in the paths, the regions and the samples, replaces the signal by the
# templates of the two hypotheses, and adds one systematic for each of the analysis's `variations`.
# An entry here with the name of a variation adjusts it (Smoothing, Regions, ModifierName).
General:
  Measurement: default
  POI: alpha
  InputPath: ""
  HistogramFolder: ""

Regions:
  - Name: wide
  - Name: narrow
  - Name: ww_control
  - Name: top_control
  - Name: ztautau_control

Samples:
  - Name: hww
  - Name: ww
  - Name: ttbar
  - Name: ztautau
  - Name: data
    Data: true

NormFactors:
  # 0 is the null and 1 the Standard Model. The bounds are wider so that errors, rankings and limits
  # are two-sided; they are narrowed where a yield would turn negative.
  - {Name: alpha, Samples: hww, Nominal: 1, Bounds: [-15, 17]}
  # With this rate free, a workspace has alpha x Standard Model + (signal_rate - alpha) x null.
  # Without it, the rate is 1. Against `separable` it is always free.
  - {Name: signal_rate, Samples: hww, Nominal: 1, Bounds: [0, 10]}
  # A background that no entry names gets such a rate too.
  - {Name: ww_rate, Samples: ww, Nominal: 1, Bounds: [0, 5]}
  - {Name: ttbar_rate, Samples: ttbar, Nominal: 1, Bounds: [0, 5]}
  - {Name: ztautau_rate, Samples: ztautau, Nominal: 1, Bounds: [0, 5]}

Systematics:
  - Name: luminosity
    Type: Normalization
    Up: {Normalization: 0.017}
    Down: {Normalization: -0.017}
  - Name: lepton_efficiency  # with the part at low pT, CMS's 4% (arXiv:2206.09466)
    Type: Normalization
    Up: {Normalization: 0.034}
    Down: {Normalization: -0.034}
