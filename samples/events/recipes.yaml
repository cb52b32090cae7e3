# The recipes of the bundled events: e-mu final states at 13 TeV. `hwwbell simulate` runs them.
#
# Cross sections are in pb and include the branching ratio to an electron and a muon:
# 2 x 0.1086^2 for a W pair, and 2 x 0.1782 x 0.1739 for a tau pair.
# Thinning is never a cut: every region of phase space keeps events, with weights to match.
# samples/production/recipes.yaml explains the rules that are formulas.
datasets:
  hww:
    seed: 1
    shards: 16
    shard_size: 40000
    cross_section: 0.2449  # 48.58 pb (gluon fusion, N3LO) x 0.2137 (H -> WW)
    decays: isotropic
    pythia: &isotropic_higgs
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
    pythia: &inclusive_z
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
    pythia: &boosted_z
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

  # The datasets below keep leptons from 9 GeV, for analyses with a threshold down to 10 GeV.

  # Vector-boson fusion: 3.782 pb (LHC Higgs working group, Yellow Report 4) x 0.2137.
  hww_vbf:
    seed: 11
    shards: 2
    shard_size: 12000
    cross_section: 0.01906
    decays: isotropic
    subleading_pt: 10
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
    hard_thinning: &soft_signal_thinning
      - {when: {subleading_pt: [0, 7]}, one_in: 3}
      - {when: {max_abs_eta: [2.7, .inf]}, one_in: 3}
      - {when: {max_abs_eta: [3.5, .inf]}, one_in: 2}
      - {when: {mll: [60, .inf]}, one_in: 2}

  # A top quark with a W: 71.7 pb (LHC top working group, approximate NNLO). CMS measures
  # 79.2 +- 8 pb (arXiv:2208.00924). There is no interference with top pairs.
  wt:
    seed: 12
    shards: 5
    shard_size: 120000
    cross_section: 1.691
    subleading_pt: 10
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
    hard_thinning:
      - &unseen {when: {subleading_pt: [0, 7]}, one_in: 4}
      - *forward
      - *more_forward
      - &beyond_signal_mll {when: {mll: [65, .inf]}, one_in: 3}
      - *heavier
      - &beyond_signal_mt {when: {mt: [150, .inf]}, one_in: 2}
      - &hard_b {when: {leading_b_pt: [50, .inf]}, one_in: 2}

  # One W or both through a tau: 0.1782 + 0.1739 + 0.1782 x 0.1739 = 0.3831 times the direct rate.
  # The taus are polarised. With no direct leptons to reweight by, the Higgs decay is the SM's.
  hww_tau:
    seed: 48
    shards: 1
    shard_size: 110000
    subleading_pt: 10
    cross_section: 0.09382
    final_state: e_mu_via_tau
    pythia: *standard_model_higgs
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
      - one_in: 1 / weight

  ww_tau:
    seed: 37
    shards: 3
    shard_size: 180000
    subleading_pt: 10
    cross_section: 1.073
    final_state: e_mu_via_tau
    pythia: [WeakDoubleBoson:ffbar2WW = on]
    hard_thinning:
      - one_in: *w_pair_hard
    skim_thinning:
      - one_in: *w_pair_skim
      - one_in: 0.97 / weight

  ttbar_tau:
    seed: 38
    shards: 2
    shard_size: 610000
    subleading_pt: 10
    cross_section: 7.516
    final_state: e_mu_via_tau
    pythia: &top_pairs [Top:gg2ttbar = on, Top:qqbar2ttbar = on, 6:m0 = 172.5]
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

  wt_tau:
    seed: 16
    shards: 1
    shard_size: 60000
    cross_section: 0.6479
    final_state: e_mu_via_tau
    subleading_pt: 10
    conversion: charged_higgs_to_w
    pythia: *single_top
    hard_thinning:
      - *unseen
      - {when: {subleading_pt: [0, 4]}, one_in: 3}
      - *forward
      - *more_forward
      - *beyond_signal_mll
      - *beyond_signal_mt

  # 51.11 pb (NNLO, arXiv:1604.08576) x 0.3258 x 0.1010, to leptons of all three flavours.
  wz:
    seed: 17
    shards: 2
    shard_size: 50000
    cross_section: 1.682
    final_state: free
    subleading_pt: 10
    pythia:
      - WeakDoubleBoson:ffbar2ZW = on
      - 23:onMode = off
      - 23:onIfAny = 11 13 15
      - 24:onMode = off
      - 24:onIfAny = 11 13 15
    hard_thinning: &lost_lepton_thinning
      - *unseen
      - *forward
      - {when: {third_pt: [15, .inf]}, one_in: 2}
      - {when: {mll: [70, .inf]}, one_in: 3}

  # 16.91 pb (NNLO, arXiv:1405.2219) x 0.1010^2, with both Z masses from 66 to 116 GeV.
  zz:
    seed: 18
    shards: 1
    shard_size: 25000
    cross_section: 0.1725
    final_state: free
    subleading_pt: 10
    pythia:
      - WeakDoubleBoson:ffbar2gmZgmZ = on
      - 23:mMin = 66
      - 23:mMax = 116
      - 23:onMode = off
      - 23:onIfAny = 11 13 15
    hard_thinning: *lost_lepton_thinning

  # A W with a virtual photon of up to 10 GeV, made from one with a real photon: Pythia's 31.11 pb
  # x 0.0198 for the lepton pair x an ASSUMED K factor of 1.341, that of the inclusive W (below).
  # Photons from the W's lepton are missing, and so are pairs from 10 GeV up to the Z peak.
  wgamma_star:
    seed: 19
    shards: 2
    shard_size: 30000
    cross_section: 0.826
    final_state: free
    conversion: photon_to_leptons
    subleading_pt: 10
    pythia:
      - WeakBosonAndParton:ffbar2Wgm = on
      - PhaseSpace:pTHatMin = 8
      - 24:onMode = off
      - 24:onIfAny = 11 13
    hard_thinning:
      - {when: {subleading_pt: [0, 9]}, one_in: 6}
      - *forward
      - *more_forward
      - {when: {third_pt: [15, .inf]}, one_in: 2}
      - {when: {mll: [70, .inf]}, one_in: 3}

  # A W with a jet that is mistaken for a lepton: Pythia's 14,317 pb x the inclusive W's K factor,
  # 41,018 pb (NNLO) over Pythia's 30,578. The fake is parametric: its share of the jet's pT is
  # ASSUMED, and its probability is set to give the yield of ATLAS's full simulation.
  wjets:
    seed: 20
    shards: 4
    shard_size: 15000
    cross_section: 19200
    final_state: free
    fake_lepton: {probability: 2.7e-5}
    subleading_pt: 10
    pythia:
      - WeakBosonAndParton:qqbar2Wg = on
      - WeakBosonAndParton:qg2Wq = on
      - PhaseSpace:pTHatMin = 10
      - 24:onMode = off
      - 24:onIfAny = 11 13
    hard_thinning:
      - {when: {max_abs_eta: [2.7, .inf]}, one_in: 3}
      - {when: {subleading_pt: [0, 15]}, one_in: 2}
      - {when: {mll: [90, .inf]}, one_in: 2}

  # For the uncertainty of WW's shape: the same hard process under Vincia, an antenna shower.
  ww_other_shower:
    seed: 21
    shards: 2
    shard_size: 10000
    cross_section: 2.800
    subleading_pt: 10
    pythia: [WeakDoubleBoson:ffbar2WW = on]
    shower: [PartonShowers:model = 2]
    hard_thinning: &ww_thinning
      - *unseen
      - *forward
      - *more_forward
      - {when: {mll: [65, .inf]}, one_in: 4}
      - *heavier
      - {when: {mt: [140, .inf]}, one_in: 3}
      - {when: {ptll: [0, 20]}, one_in: 2}

  # More events of the first five datasets. Each is a whole sample of the same process, so
  # `files: [bundled:ww, bundled:ww_more]` in ONE dataset pools them with the right weights. As two
  # datasets they would count the process twice.
  #
  # The thinning favours the events whose number limits the test against separable states: a
  # dilepton mass below 65 GeV with mT from 60 to 130 GeV, and for Z -> tau tau hard leptons or a
  # hard Z. Z -> tau tau limits it most, then top pairs, then WW, and the signal hardly at all.
  ww_more:
    seed: 22
    shards: 5
    shard_size: 50000
    cross_section: 2.800
    subleading_pt: 10
    pythia: [WeakDoubleBoson:ffbar2WW = on]
    hard_thinning: *ww_thinning

  ttbar_more:
    seed: 23
    shards: 6
    shard_size: 125000
    cross_section: 19.62
    subleading_pt: 10
    pythia: *top_pairs
    hard_thinning:
      - *unseen
      - *forward
      - *more_forward
      - *beyond_signal_mll
      - {when: {mll: [85, .inf]}, one_in: 3}
      - {when: {mt: [150, .inf]}, one_in: 3}
      - *hard_b
      - {when: {subleading_b_pt: [35, .inf]}, one_in: 2}
      - {when: {subleading_b_pt: [60, .inf]}, one_in: 2}
    skim_thinning:
      - {when: {n_btags: [2, .inf]}, one_in: 2}

  ztautau_more:
    seed: 24
    shards: 9
    shard_size: 150000
    cross_section: 125.5
    lepton_parent: 15
    true_pt: [0, 50]
    subleading_pt: 10
    pythia: *inclusive_z
    hard_thinning:
      - {when: {subleading_pt: [0, 13]}, one_in: 2}
      - {when: {subleading_pt: [0, 10]}, one_in: 2}
      - {when: {subleading_pt: [0, 7]}, one_in: 4}
      - {when: {subleading_pt: [0, 5]}, one_in: 2}
      - {when: {leading_pt: [0, 27]}, one_in: 2}
      - {when: {leading_pt: [0, 22]}, one_in: 3}
      - {when: {leading_pt: [0, 17]}, one_in: 3}
      - {when: {max_abs_eta: [2.55, .inf]}, one_in: 4}
      - {when: {max_abs_eta: [2.8, .inf]}, one_in: 4}
      - {when: {mt: [0, 40]}, one_in: 3}

  ztautau_boosted_more:
    seed: 25
    shards: 5
    shard_size: 200000
    cross_section: 26.08
    lepton_parent: 15
    true_pt: [50, .inf]
    subleading_pt: 10
    pythia: *boosted_z
    hard_thinning:
      - {when: {subleading_pt: [0, 13]}, one_in: 2}
      - {when: {subleading_pt: [0, 10]}, one_in: 2}
      - {when: {subleading_pt: [0, 7]}, one_in: 4}
      - {when: {leading_pt: [0, 22]}, one_in: 4}
      - {when: {max_abs_eta: [2.55, .inf]}, one_in: 4}
      - {when: {max_abs_eta: [2.8, .inf]}, one_in: 4}
      - {when: {mt: [0, 60]}, one_in: 2}
      - {when: {ptll: [0, 25]}, one_in: 2}
      - {when: {pt_total: [0, 70]}, one_in: 2}
      - {when: {pt_total: [0, 50]}, one_in: 3}
      - {when: {pt_total: [0, 35]}, one_in: 3}

  hww_more:
    seed: 26
    shards: 1
    shard_size: 10000
    cross_section: 0.2449
    decays: isotropic
    subleading_pt: 10
    pythia: *isotropic_higgs
    hard_thinning: *soft_signal_thinning

  # A W whose muon radiates a photon, which converts and passes for an electron of the other charge:
  # 20,509 pb (NNLO, to a muon) x 0.01304 for the photon. That is every such photon, so a
  # configuration gives the chance of the mistake as the dataset's `scale`.
  wgamma:
    seed: 31
    shards: 3
    shard_size: 120000
    subleading_pt: 10
    cross_section: 267.4
    final_state: free
    conversion: radiated_electron
    pythia:
      - WeakSingleBoson:ffbar2W = on
      - 24:mMin = 50
      - 24:onMode = off
      - 24:onIfAny = 13
    hard_thinning:
      - one_in: >-
          min(12,
          (1 + 6 / (1 + exp((subleading_pt - 4.3) / 0.7)))
          * (1 + 3 / (1 + exp((leading_pt - 14) / 2.5)))
          * (1 + 1.5 / (1 + exp((ptll - 18) / 2)))
          * (1 + 5 / (1 + exp((3.3 - max_abs_eta) / 0.25))))
    skim_thinning:
      - one_in: *w_pair_skim
      - one_in: 2 / weight
