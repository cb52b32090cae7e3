# Figures that arXiv:2605.19754 prints. They are only ever shown beside ours.
# A null is a row that the paper has no number for.
truth:
  Mean I3:
    singlet: null
    singlet with its coefficient: null
    Standard Model: null
    Standard Model with its coefficient: 2.85
  Share beyond ±10: {signal in its region: null}

selection:
  Preselected events: {hww: 4000, ww: 95000, ttbar: 150000, ztautau: 185000}
  Signal region: {hww: 768, ww: 8265, ttbar: 7800, ztautau: 1110}
  Signal region over preselection: {hww: 0.192, ww: 0.087, ttbar: 0.052, ztautau: 0.006}
  Kept by the BDT: {hww: 0.685, ww: 0.403, ttbar: 0.007, ztautau: 0.359}

features:
  leading_pt: {hww: 36, ww: 40, ttbar: 43, ztautau: 34}
  subleading_pt: {hww: 22, ww: 24, ttbar: 25, ztautau: 22}
  met: {hww: 44, ww: 41, ttbar: 45, ztautau: 35}
  mll: {hww: 26, ww: 30, ttbar: 33, ztautau: 29}
  ptll: {hww: 30, ww: 27, ttbar: 29, ztautau: 24}
  mt: {hww: 95, ww: 90, ttbar: 95, ztautau: 82}
  pt_ratio: {hww: 0.63, ww: 0.62, ttbar: 0.60, ztautau: 0.66}
  ht: {hww: 102, ww: 105, ttbar: 113, ztautau: 91}
  centrality: {hww: 0.53, ww: 0.48, ttbar: 0.46, ztautau: 0.48}

reconstruction:
  Analytic method: {solved: 0.82, correlation with true I3: 0.08}
  KS of entangled against product:
    {truth: 0.037, "analytic, one response for both": 0.002}
  Closure rms with true tags: {hww: 0.02, ww: 0.10, ttbar: 0.15, ztautau: 0.15}
  Signal's closure: {KS: 0.006, relative bias: 0.033}
  Relative bias of the signal by variant: {v1: 0.78, v2: 0.40, v3: 0.14}

omnifold:
  Events: {simulation: 100000, pseudo-data: 50000}
  Iterations: {run: 5, until the KS distance levels off: 4}  # the paper says 3 to 4
  KS of the harder lepton's pT:
    {before: null, signal alone: null, with backgrounds: null, statistical noise: null}

bdt:
  AUC: {ww: 0.742, ttbar: 0.989, ztautau: 0.734, single combined: 0.832, with angles: 0.836}
  S/√B:
    no BDT: 5.9
    single combined: 9.4
    split, one cut: 9.4
    split, two largest backgrounds: 9.3
    split, a cut each: 9.4
    split, tuned features: 9.2
    multiclass: 9.3
  KS of a cut at the median:
    leading_mt: 0.20
    subleading_mt: 0.20
    pt_asymmetry: 0.09
    mll_over_mt: 0.21
    dphi_ll: 0.13
    deta_ll: 0.20
    dr_ll: 0.17
    pt_total: 0.005

fit:
  Z with one source:
    {statistics only: 5.97, normalisations: 1.33, unfolding: 2.94, bootstrap modes: 5.97, all: 1.13}
  Z by binning:
    5 bins: 1.07
    7 bins: 1.20
    9 bins: 1.17
    12 bins: 1.18
    15 bins: 1.18
    20 bins: 1.21
    30 bins: 1.24
    9 bins in ±5: 0.96
    9 bins in ±8: 1.04
    9 bins in ±15: 2.02
    9 bins in ±20: 2.78
    narrow centre: 1.16
    wide centre: 1.03
    fine tails: 1.16
    asymmetric: 1.16
  Z by prior:
    ww 0.05: 1.40
    ww 0.1: 1.27
    ww 0.15: 1.18
    ww 0.2: 1.13
    ttbar 0.05: 1.13
    ttbar 0.2: 1.13
    ztautau 0.05: 1.14
    ztautau 0.2: 1.13
    all together 0.1: 1.30
    all together 0.3: 1.07
    all together 0.4: 1.03
  Z gained by knowing:
    {ww_normalisation: 0.354, ztautau_normalisation: 0.008, ttbar_normalisation: 0.002, unfolding: 0.199}
  Z by template errors:
    per bin: 0.819
    modes for 99% of the variance: 1.135
    leading mode: 1.135
    three modes: 1.135
    modes for 99.9%: 1.135
    both, counted twice: 0.818

luminosity:
  i3_product: {139: 1.6, 500: 2.0, 1000: 2.6, 2000: 3.4, 3000: 4.0}
  i3_product_bdt: {139: 2.3, 500: 2.9, 1000: 4.0, 2000: 5.5, 3000: 6.7}

crossings:  # the luminosities for 3 and 5 sigma, per fb
  i3_product: [null, null]
  i3_product_bdt: [550, 1600]  # the abstract has 555
