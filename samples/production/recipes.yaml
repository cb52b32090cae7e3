# The recipes that are to replace bundled ones of the same name, with leptons from 9 GeV.
# docs/simulation.md gives the command that resumes their production into this folder. A recipe
# cannot change once it has shards, except for their number.
#
# Cross sections are in pb and include the branching ratio to an electron and a muon:
# 2 x 0.1086^2 for a W pair, and 2 x 0.1782 x 0.1739 for a tau pair.
#
# The thinning gives a background event a weight of about 1 / |u|, where u is its weight in the test
# against `separable`, averaged over the detector's response at pile-ups of 34 and 50. Each line of
# a formula is a smooth step from 1 to 1 + a: "1 + a / (1 + exp((edge - x) / width))" thins above
# the edge, and "(x - edge)" thins below it. The steps are bounded, so every region keeps events.
# The last rule, "K / weight", makes the product the event's final weight, whatever it had before.
#
# The datasets that carry most of the variance come first.
datasets:
  # Only a boosted Z reaches the signal region, so Z -> tau tau comes in two slices of its pT.
  ztautau:
    seed: 32
    shards: 47
    shard_size: 290000
    subleading_pt: 10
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
    truth_shards: 4
    hard_thinning:
      - one_in: >-
          min(80,
          (1 + 20 / (1 + exp((leading_pt - 13) / 1.5)))
          * (1 + 40 / (1 + exp((mll - 17) / 4.7)))
          * (1 + 0.4 / (1 + exp((mt - 60) / 4)))
          * (1 + 30 / (1 + exp((3 - max_abs_eta) / 0.1))))
    skim_thinning:
      - one_in: >-
          (1 + 0.7 / (1 + exp((2.75 - dphi_ll) / 0.11)))
          * (1 + 3.5 / (1 + exp((2.9 - dr_ll) / 0.26)))
          * (1 + 0.4 / (1 + exp((mll - 44) / 3)))
          * (1 + 1.2 / (1 + exp((mt - 82) / 10)))
          * (1 + 8 / (1 + exp((leading_pt - 23.5) / 1.5)))
      - one_in: 0.33 / weight

  ztautau_boosted:
    seed: 33
    shards: 17
    shard_size: 510000
    subleading_pt: 10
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
    truth_shards: 2
    hard_thinning:
      - one_in: >-
          min(80,
          (1 + 18 / (1 + exp((pt_total - 17) / 7.5)))
          * (1 + 14 / (1 + exp((leading_pt - 15) / 4)))
          * (1 + 30 / (1 + exp((subleading_pt - 3.5) / 1.3)))
          * (1 + 1.2 / (1 + exp((mll - 37) / 4)))
          * (1 + 2.3 / (1 + exp((2.9 - dr_ll) / 0.4)))
          * (1 + 10 / (1 + exp((3.2 - max_abs_eta) / 0.2))))
    skim_thinning:
      - one_in: >-
          (1 + 7 / (1 + exp((68 - mll) / 5)))
          * (1 + 0.7 / (1 + exp((mll - 47) / 4)))
          * (1 + 2.4 / (1 + exp((mt - 68) / 8)))
          * (1 + 2.4 / (1 + exp((subleading_pt - 19) / 7)))
          * (1 + 4 / (1 + exp((leading_pt - 22) / 5)))
      - one_in: 0.39 / weight

  ww:
    seed: 34
    shards: 14
    shard_size: 120000
    subleading_pt: 10
    cross_section: 2.800  # 118.7 pb (NNLO)
    pythia:
      - WeakDoubleBoson:ffbar2WW = on
    truth_shards: 2
    hard_thinning:
      - one_in: &w_pair_hard >-
          min(40,
          (1 + 4.5 / (1 + exp((97 - mll) / 13)))
          * (1 + 0.9 / (1 + exp((158 - mt) / 10)))
          * (1 + 1 / (1 + exp((ptll - 22) / 7)))
          * (1 + 4 / (1 + exp((subleading_pt - 4.5) / 1)))
          * (1 + 5 / (1 + exp((3.3 - max_abs_eta) / 0.25))))
    skim_thinning:
      - one_in: &w_pair_skim >-
          (1 + 2 / (1 + exp((74 - mll) / 10)))
          * (1 + 1.3 / (1 + exp((150 - mt) / 12)))
          * (1 + 0.9 / (1 + exp((2.6 - dr_ll) / 0.15)))
          * (1 + 0.6 / (1 + exp((0.7 - mll_over_mt) / 0.05)))
          * (1 + 4 / (1 + exp((leading_pt - 22) / 5)))
      - one_in: 1.2 / weight

  ttbar:
    seed: 35
    shards: 16
    shard_size: 450000
    subleading_pt: 10
    cross_section: 19.62  # 831.76 pb (NNLO + NNLL)
    pythia:
      - Top:gg2ttbar = on
      - Top:qqbar2ttbar = on
      - 6:m0 = 172.5
    truth_shards: 2
    hard_thinning:
      - one_in: &top_hard >-
          min(200,
          (1 + 3 / (1 + exp((85 - mll) / 8)))
          * (1 + 1.1 / (1 + exp((152 - mt) / 14)))
          * (1 + 1 / (1 + exp((1.9 - dr_ll) / 0.3)))
          * (1 + 1.6 / (1 + exp((62 - leading_central_b_pt) / 8)))
          * (1 + 2.6 / (1 + exp((44 - subleading_central_b_pt) / 6)))
          * (1 + 4 / (1 + exp((subleading_pt - 4.5) / 1)))
          * (1 + 5 / (1 + exp((3.3 - max_abs_eta) / 0.25))))
    skim_thinning:
      - one_in: &top_skim >-
          min(500,
          (1 + 4 / (1 + exp((82 - mll) / 9)))
          * (1 + 1.9 / (1 + exp((155 - mt) / 13)))
          * (1 + 0.7 / (1 + exp((2 - dr_ll) / 0.6)))
          * (1 + 1.2 / (1 + exp((ptll - 110) / 20)))
          * (1 + 7 / (1 + exp((43 - leading_central_b_pt) / 7)))
          * (1 + 2.5 / (1 + exp((31 - subleading_central_b_pt) / 5)))
          * (1 + 4 / (1 + exp((leading_pt - 22) / 5))))
      - one_in: 0.42 / weight

  # The signal is thinned little, since it trains the networks and is reweighted to every state.
  hww:
    seed: 36
    shards: 11
    shard_size: 50000
    subleading_pt: 10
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
    hard_thinning: &signal
      - {when: {subleading_pt: [0, 7]}, one_in: 3}
      - {when: {max_abs_eta: [2.7, .inf]}, one_in: 3}
      - {when: {max_abs_eta: [3.5, .inf]}, one_in: 2}
      - {when: {mll: [60, .inf]}, one_in: 2}

  # A top quark with a W: 71.7 pb (LHC top working group, approximate NNLO). CMS measures
  # 79.2 +- 8 pb (arXiv:2208.00924). There is no interference with top pairs.
  wt:
    seed: 39
    shards: 6
    shard_size: 390000
    subleading_pt: 10
    cross_section: 1.691
    conversion: charged_higgs_to_w
    pythia: &single_top
      - Higgs:useBSM = on
      - HiggsBSM:bg2H+-t = on
      - HiggsHchg:tanBeta = 1
      - 6:m0 = 172.5
      - 6:mWidth = 1.35
      - 6:doForceWidth = on
      - 6:onMode = off
      - 6:onIfAny = 24
      - 37:m0 = 80.385
      - 37:mWidth = 2.085
      - 37:doForceWidth = on
      - 37:mMin = 50
      - 37:oneChannel = 1 0.333 100 -11 12
      - 37:addChannel = 1 0.333 100 -13 14
      - 37:addChannel = 1 0.333 100 -15 16
    truth_shards: 1
    hard_thinning:
      - one_in: *top_hard
    skim_thinning:
      - one_in: *top_skim
      - one_in: 0.66 / weight

  wt_tau:
    seed: 40
    shards: 3
    shard_size: 580000
    subleading_pt: 10
    cross_section: 0.6479
    final_state: e_mu_via_tau
    conversion: charged_higgs_to_w
    pythia: *single_top
    hard_thinning:
      - one_in: *top_hard
    skim_thinning:
      - one_in: *top_skim
      - one_in: 0.68 / weight

  # A W with a jet that is mistaken for a lepton: Pythia's 14,317 pb x the inclusive W's K factor,
  # 41,018 pb (NNLO) over Pythia's 30,578. The fake is parametric: its share of the jet's pT is
  # ASSUMED, and its probability is set to give the yield of ATLAS's full simulation.
  wjets:
    seed: 41
    shards: 7
    shard_size: 74000
    subleading_pt: 10
    cross_section: 19200
    final_state: free
    fake_lepton: {probability: 2.7e-5}
    pythia:
      - WeakBosonAndParton:qqbar2Wg = on
      - WeakBosonAndParton:qg2Wq = on
      - PhaseSpace:pTHatMin = 10
      - 24:onMode = off
      - 24:onIfAny = 11 13
    hard_thinning:
      - one_in: >-
          min(10,
          (1 + 2.2 / (1 + exp((leading_pt - 25) / 3)))
          * (1 + 1.4 / (1 + exp((subleading_pt - 12) / 1.5)))
          * (1 + 2 / (1 + exp((130 - mll) / 20)))
          * (1 + 2 / (1 + exp((3.4 - max_abs_eta) / 0.3))))
    skim_thinning:
      - one_in: *w_pair_skim
      - one_in: 5.8e-05 / weight

  # 51.11 pb (NNLO, arXiv:1604.08576) x 0.3258 x 0.1010, to leptons of all three flavours.
  # Any lepton of three may be lost, so the hardest two say little, and these are thinned gently.
  wz:
    seed: 42
    shards: 8
    shard_size: 58000
    subleading_pt: 10
    cross_section: 1.682
    final_state: free
    pythia:
      - WeakDoubleBoson:ffbar2ZW = on
      - 23:onMode = off
      - 23:onIfAny = 11 13 15
      - 24:onMode = off
      - 24:onIfAny = 11 13 15
    hard_thinning:
      - one_in: &lost_lepton_hard >-
          min(12,
          (1 + 1.5 / (1 + exp((100 - mll) / 15)))
          * (1 + 4 / (1 + exp((subleading_pt - 4.5) / 1)))
          * (1 + 5 / (1 + exp((3.3 - max_abs_eta) / 0.25))))
      - &third_lepton {when: {third_pt: [13, .inf]}, one_in: 2}
    skim_thinning:
      - {when: {third_pt: [0, 9]}, one_in: *w_pair_skim}
      - one_in: 0.61 / weight

  # 16.91 pb (NNLO, arXiv:1405.2219) x 0.1010^2, with both Z masses from 66 to 116 GeV.
  zz:
    seed: 43
    shards: 1
    shard_size: 40000
    subleading_pt: 10
    cross_section: 0.1725
    final_state: free
    pythia:
      - WeakDoubleBoson:ffbar2gmZgmZ = on
      - 23:mMin = 66
      - 23:mMax = 116
      - 23:onMode = off
      - 23:onIfAny = 11 13 15
    hard_thinning:
      - one_in: *lost_lepton_hard
      - *third_lepton
    skim_thinning:
      - {when: {third_pt: [0, 9]}, one_in: *w_pair_skim}
      - one_in: 0.71 / weight

  # A W with a virtual photon of up to 10 GeV, made from one with a real photon: Pythia's 31.11 pb
  # x 0.0198 for the lepton pair x an ASSUMED K factor of 1.341, that of the inclusive W (below).
  # Photons from the W's lepton are missing, and so are pairs from 10 GeV up to the Z peak.
  wgamma_star:
    seed: 44
    shards: 4
    shard_size: 64000
    subleading_pt: 10
    cross_section: 0.826
    final_state: free
    conversion: photon_to_leptons
    pythia:
      - WeakBosonAndParton:ffbar2Wgm = on
      - PhaseSpace:pTHatMin = 8
      - 24:onMode = off
      - 24:onIfAny = 11 13
    hard_thinning:
      - one_in: *lost_lepton_hard
      - *third_lepton
    skim_thinning:
      - {when: {third_pt: [0, 9]}, one_in: *w_pair_skim}
      - one_in: 0.64 / weight

  # Vector-boson fusion: 3.782 pb (LHC Higgs working group, Yellow Report 4) x 0.2137.
  hww_vbf:
    seed: 45
    shards: 1
    shard_size: 30000
    subleading_pt: 10
    cross_section: 0.01906
    decays: isotropic
    pythia:
      - Higgs:useBSM = on
      - HiggsBSM:ff2H1ff(t:WW) = on
      - HiggsBSM:ff2H1ff(t:ZZ) = on
      - HiggsH1:parity = 0
      - 25:m0 = 125
      - 25:onMode = off
      - 25:onIfMatch = 24 -24
      - 24:mMin = 5
    shower: [SpaceShower:dipoleRecoil = on]  # or the shower radiates too much between the jets
    hard_thinning: *signal

  # For validation: Pythia's own Standard Model decays.
  hww_sm:
    seed: 46
    shards: 2
    shard_size: 26000
    subleading_pt: 10
    cross_section: 0.2449
    decays: sm
    pythia: &standard_model_higgs
      - HiggsSM:gg2H = on
      - 25:m0 = 125
      - 25:onMode = off
      - 25:onIfMatch = 24 -24
      - 24:mMin = 5
    hard_thinning: *signal

  # Pseudo-data for OmniFold: another tune, and a softer shower that starts at the Higgs mass.
  hww_other_shower:
    seed: 47
    shards: 2
    shard_size: 26000
    subleading_pt: 10
    cross_section: 0.2449
    decays: sm
    pythia: *standard_model_higgs
    shower:
      - Tune:pp = 21
      - SpaceShower:pTmaxMatch = 1
      - SpaceShower:alphaSvalue = 0.118
      - SpaceShower:alphaSorder = 2
    hard_thinning: *signal
