# The `reading` with which each format is read, for the keys that a configuration leaves unset.
# Of NanoAOD's `events` and `jets`, a file is asked for those whose columns it has.

# CMS's recommendations for all years of Run 2. Medium electrons include an isolation.
cms_run2:
  electrons: &cms_electrons {Electron_cutBased: [3, .inf]}
  muons: &cms_muons {Muon_tightId: &set [1, .inf], Muon_pfRelIso04_all: [0, 0.15]}
  events:
    Flag_goodVertices: *set
    Flag_globalSuperTightHalo2016Filter: *set
    Flag_HBHENoiseFilter: *set
    Flag_HBHENoiseIsoFilter: *set
    Flag_EcalDeadCellTriggerPrimitiveFilter: *set
    Flag_BadPFMuonFilter: *set
    Flag_BadPFMuonDzFilter: *set
    Flag_eeBadScFilter: *set
  triggers:
    - HLT_Mu*_TrkIsoVVL_Ele*_CaloIdL_TrackIdL_IsoVL
    - HLT_Mu*_TrkIsoVVL_Ele*_CaloIdL_TrackIdL_IsoVL_DZ
    - HLT_IsoMu24
    - HLT_IsoMu27
    - HLT_Ele32_WPTight_Gsf

# CMS's recommendations for Run 3, whose single-electron trigger starts at 30 GeV.
cms_run3:
  electrons: *cms_electrons
  muons: *cms_muons
  events:
    Flag_goodVertices: *set
    Flag_globalSuperTightHalo2016Filter: *set
    Flag_EcalDeadCellTriggerPrimitiveFilter: *set
    Flag_BadPFMuonFilter: *set
    Flag_BadPFMuonDzFilter: *set
    Flag_hfNoisyHitsFilter: *set
    Flag_eeBadScFilter: *set
    Flag_ecalBadCalibFilter: *set
  triggers:
    - HLT_Mu23_TrkIsoVVL_Ele12_CaloIdL_TrackIdL_IsoVL
    - HLT_Mu*_TrkIsoVVL_Ele*_CaloIdL_TrackIdL_IsoVL_DZ
    - HLT_IsoMu24
    - HLT_Ele30_WPTight_Gsf

# The tight identification of jets with charged-hadron subtraction, which Run 2 used.
cms_chs_jets:
  jets: {Jet_jetId: [2, .inf]}

# The tight identification of PUPPI jets. Up to version 12, `Jet_jetId` lacks the requirements beyond
# |eta| = 2.7. Version 15 has no `Jet_jetId`, and stores the multiplicities that it is made from.
cms_puppi_jets:
  jets:
    Jet_jetId: [2, .inf]
    ? abs(Jet_eta) <= 2.7 or where(abs(Jet_eta) <= 3, Jet_neHEF < 0.99, Jet_neEmEF < 0.4)
    : *set
    ? abs(Jet_eta) > 2.6 or (Jet_neHEF < 0.99 and Jet_neEmEF < 0.9 and Jet_chHEF > 0.01
      and Jet_chMultiplicity > 0 and Jet_chMultiplicity + Jet_neMultiplicity > 1)
    : *set
    ? not 2.6 < abs(Jet_eta) <= 2.7 or (Jet_neHEF < 0.9 and Jet_neEmEF < 0.99)
    : *set
    ? abs(Jet_eta) <= 3 or Jet_neMultiplicity >= 2
    : *set

# The selection of ATLAS's own H -> WW example. Momenta are in MeV.
atlas2020:
  electrons: &atlas2020_leptons
    lep_isTightID: *set
    lep_ptcone30/lep_pt: [-.inf, 0.15]
    lep_etcone20/lep_pt: [-.inf, 0.15]
  muons: *atlas2020_leptons
  jets: jet_pt >= 60000 or abs(jet_eta) >= 2.4 or jet_jvt >= 0.59
  triggers: [trigE, trigM]
  scale_factors:
    [scaleFactor_ELE, scaleFactor_MUON, scaleFactor_LepTRIGGER, scaleFactor_PILEUP, scaleFactor_BTAG]
  luminosity_mask: none

atlas2025:
  electrons: &atlas2025_leptons {lep_isMediumID: *set, lep_isLooseIso: *set}
  muons: *atlas2025_leptons
  jets: {jet_jvt: *set}
  triggers: [trigE, trigM]
  scale_factors:
    - ScaleFactor_ELE
    - ScaleFactor_MUON
    - ScaleFactor_LepTRIGGER
    - ScaleFactor_PILEUP
    - ScaleFactor_FTAG
    - ScaleFactor_JVT
  luminosity_mask: none
