# The recipes of the bundled events: e-mu final states at 13 TeV. `hwwbell simulate` runs them.
#
# Cross sections are in pb and include the branching ratio to an electron and a muon:
# 2 x 0.1086^2 for a W pair, and 2 x 0.1782 x 0.1739 for a tau pair.
# Thinning is never a cut: every region of phase space keeps events, with weights to match.
datasets:
  hww:
    seed: 1
    shards: 16
    shard_size: 40000
    cross_section: 0.2449  # 48.58 pb (gluon fusion, N3LO) x 0.2137 (H -> WW)
    decays: isotropic
    pythia:
      - Higgs:useBSM = on
      - HiggsBSM:gg2H1 = on
      - HiggsH1:parity = 0
      - 25:m0 = 125
      - 25:onMode = off
      - 25:onIfMatch = 24 -24
      - 24:mMin = 5
    hard_thinning: &signal_thinning
      - {when: {subleading_pt: [0, 10]}, one_in: 2}
      - {when: {max_abs_eta: [2.7, .inf]}, one_in: 3}
      - {when: {max_abs_eta: [3.5, .inf]}, one_in: 2}
      - {when: {mll: [60, .inf]}, one_in: 2}

  ww:
    seed: 2
    shards: 9
    shard_size: 80000
    cross_section: 2.800  # 118.7 pb (NNLO)
    pythia:
      - WeakDoubleBoson:ffbar2WW = on
    hard_thinning:
      - &soft {when: {subleading_pt: [0, 11]}, one_in: 3}
      - &softer {when: {subleading_pt: [0, 6]}, one_in: 2}
      - &forward {when: {max_abs_eta: [2.7, .inf]}, one_in: 4}
      - &more_forward {when: {max_abs_eta: [3.2, .inf]}, one_in: 2}
      - &heavy {when: {mll: [60, .inf]}, one_in: 2}
      - &heavier {when: {mll: [85, .inf]}, one_in: 2}
      - &heaviest {when: {mll: [120, .inf]}, one_in: 2}
      - &high_mt {when: {mt: [150, .inf]}, one_in: 2}

  ttbar:
    seed: 3
    shards: 6
    shard_size: 240000
    cross_section: 19.62  # 831.76 pb (NNLO + NNLL)
    pythia:
      - Top:gg2ttbar = on
      - Top:qqbar2ttbar = on
      - 6:m0 = 172.5
    hard_thinning:
      - *soft
      - *softer
      - *forward
      - *more_forward
      - *heavy
      - *heavier
      - *heaviest
      - *high_mt
      # Soft b quarks give the events without tags or jets, which look most like the signal.
      - {when: {leading_b_pt: [50, .inf]}, one_in: 2}
      - {when: {subleading_b_pt: [35, .inf]}, one_in: 2}
      - {when: {subleading_b_pt: [60, .inf]}, one_in: 2}
    skim_thinning:  # never of events without a b-tag
      - {when: {n_btags: [1, .inf], mll: [58, .inf]}, one_in: 2}

  # Only a boosted Z reaches the signal region, so Z -> tau tau comes in two slices of its pT.
  ztautau:
    seed: 4
    shards: 2
    shard_size: 200000
    cross_section: 125.5  # 2025.7 pb (NNLO, mass above 50 GeV)
    lepton_parent: 15
    true_pt: [0, 50]
    pythia:
      - WeakSingleBoson:ffbar2gmZ = on
      - 23:onMode = off
      - 23:onIfAny = 15
      - 23:mMin = 50
      # V-A decays of unpolarised taus: with spin correlations each trial takes 1000 times as long.
      - TauDecays:mode = 0
      - 15:oneChannel = 1 0.5 22 -12 11 16
      - 15:addChannel = 1 0.5 22 -14 13 16
    hard_thinning:
      - {when: {subleading_pt: [0, 13]}, one_in: 3}
      - {when: {subleading_pt: [0, 10]}, one_in: 4}
      - {when: {subleading_pt: [0, 7]}, one_in: 8}
      - {when: {leading_pt: [0, 17]}, one_in: 3}
      - *forward
      - *more_forward

  ztautau_boosted:
    seed: 5
    shards: 3
    shard_size: 150000
    cross_section: 26.08  # Pythia's 313.4 pb, with the inclusive sample's K factor of 1.343
    lepton_parent: 15
    true_pt: [50, .inf]
    pythia:
      - WeakBosonAndParton:qqbar2gmZg = on
      - WeakBosonAndParton:qg2gmZq = on
      - PhaseSpace:pTHatMin = 25
      - 23:onMode = off
      - 23:onIfAny = 15
      - 23:mMin = 50
      - TauDecays:mode = 0
      - 15:oneChannel = 1 0.5 22 -12 11 16
      - 15:addChannel = 1 0.5 22 -14 13 16
    hard_thinning:
      - {when: {subleading_pt: [0, 13]}, one_in: 3}
      - {when: {subleading_pt: [0, 10]}, one_in: 4}
      - {when: {ptll: [0, 25]}, one_in: 3}
      - *forward

  # For validation: Pythia's own Standard Model decays, preselected and uncut.
  hww_sm:
    seed: 6
    shards: 2
    shard_size: 26000
    cross_section: 0.2449
    decays: sm
    pythia: &standard_model_higgs
      - HiggsSM:gg2H = on
      - 25:m0 = 125
      - 25:onMode = off
      - 25:onIfMatch = 24 -24
      - 24:mMin = 5
    hard_thinning: *signal_thinning

  hww_sm_truth:
    seed: 7
    shards: 1
    shard_size: 20000
    cross_section: 0.2449
    decays: sm
    pythia: *standard_model_higgs
    keep: truth

  # For the couplings study. Pythia changes the decay angles only, and keeps the W masses.
  hww_cp_odd_truth:
    seed: 8
    shards: 1
    shard_size: 20000
    cross_section: 0.2449
    pythia:
      - Higgs:useBSM = on
      - HiggsBSM:gg2H1 = on
      - HiggsH1:parity = 2
      - 25:m0 = 125
      - 25:onMode = off
      - 25:onIfMatch = 24 -24
      - 24:mMin = 5
    shower: &bare [PartonLevel:MPI = off, PartonLevel:FSR = off, HadronLevel:all = off]
    keep: truth

  hww_cp_mixed_truth:
    seed: 9
    shards: 1
    shard_size: 20000
    cross_section: 0.2449
    pythia:
      - Higgs:useBSM = on
      - HiggsBSM:gg2H1 = on
      - HiggsH1:parity = 3
      - HiggsH1:etaParity = 2
      - 25:m0 = 125
      - 25:onMode = off
      - 25:onIfMatch = 24 -24
      - 24:mMin = 5
    shower: *bare
    keep: truth

  # Pseudo-data for OmniFold: another tune, and a softer shower that starts at the Higgs mass.
  hww_other_shower:
    seed: 10
    shards: 2
    shard_size: 26000
    cross_section: 0.2449
    decays: sm
    pythia: *standard_model_higgs
    shower:
      - Tune:pp = 21
      - SpaceShower:pTmaxMatch = 1
      - SpaceShower:alphaSvalue = 0.118
      - SpaceShower:alphaSorder = 2
    hard_thinning: *signal_thinning
