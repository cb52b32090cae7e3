# The calibration of CMS's 2022 data, eras C and D. Extend this file, and add `samples` and `models`.
# The folder `corrections` beside it holds the files of CMS's jsonpog-integration. The jet
# identification, PUPPI MET, MET filters and triggers are the defaults of Run 3.
extends: clean
luminosity: 7.98
calibrate: cms_calibrations.py:lepton_scales_2022
reading:
  btag: {column: Jet_btagPNetB, threshold: 0.047}
corrections:
  # This is the map of eras E to G, which stands in here for that of eras C and D.
  veto:
    kind: veto
    per: jet
    file: corrections/JME_2022_Summer22EE_jetvetomaps.json.gz
    name: Summer22EE_23Sep2023_RunEFG_V1
    inputs: {type: jetvetomap, eta: eta, phi: "max(min(phi, 3.14), -3.14)"}
    where: pt > 15 and abs(eta) < 5 and Jet_chEmEF + Jet_neEmEF < 0.9
  jec: &jec
    kind: jet_energy
    file: &jets corrections/jet_jerc_Summer22_V3.json.gz
    name: Summer22_22Sep2023_V3_MC_L1L2L3Res_AK4PFPuppi
    raw_pt: pt * (1 - Jet_rawFactor)
    inputs: {JetA: Jet_area, JetEta: eta, JetPt: pt, Rho: Rho_fixedGridRhoFastjetAll}
  jec_data: {<<: *jec, name: Summer22_22Sep2023_RunCD_V3_DATA_L1L2L3Res_AK4PFPuppi, events: data}
  jer:
    kind: jet_resolution
    file: *jets
    name: Summer22_22Sep2023_JRV1_MC_PtResolution_AK4PFPuppi
    scale_factor: Summer22_22Sep2023_JRV1_MC_ScaleFactor_AK4PFPuppi
    inputs: {JetEta: eta, JetPt: pt, Rho: Rho_fixedGridRhoFastjetAll}
  jes:
    kind: jet_uncertainty
    file: *jets
    name: Summer22_22Sep2023_V3_MC_Total_AK4PFPuppi
    inputs: {JetEta: eta, JetPt: pt}
  # Charm jets have other sources of uncertainty than the rest, so they are a correction apart.
  btag: &btag
    kind: scale_factor
    per: jet
    file: corrections/BTV_2022_Summer22_btagging.json.gz
    name: particleNet_shape
    inputs:
      systematic: central
      flavor: flavour
      abseta: abs(eta)
      pt: pt
      discriminant: max(Jet_btagPNetB, 0)
    where: pt > 20 and abs(eta) < 2.5 and flavour != 4
    keeps_yield: true
  btag_charm: {<<: *btag, where: pt > 20 and abs(eta) < 2.5 and flavour == 4}
  electron_id:
    kind: scale_factor
    per: electron
    file: corrections/EGM_2022_Summer22_electron.json.gz
    name: Electron-ID-SF
    inputs:
      year: 2022Re-recoBCD
      ValType: sf
      WorkingPoint: Medium
      eta: eta + Electron_deltaEtaSC
      pt: pt
  muon_id:
    kind: scale_factor
    per: muon
    file: corrections/MUO_2022_Summer22_muon_Z.json.gz
    name: NUM_TightID_DEN_TrackerMuons
    inputs: {eta: "max(min(eta, 2.39), -2.39)", pt: pt, scale_factors: nominal}
variations:
  jer: {kind: jet_resolution, correction: jer}
  jes:
    kind: jet_uncertainty
    correction: [jes, btag]
    up: {systematic: up_jes}
    down: {systematic: down_jes}
  btag_hf:
    {kind: scale_factor, correction: btag, up: {systematic: up_hf}, down: {systematic: down_hf}}
  btag_cferr1:
    kind: scale_factor
    correction: btag_charm
    up: {systematic: up_cferr1}
    down: {systematic: down_cferr1}
  electron_id:
    {kind: scale_factor, correction: electron_id, up: {ValType: sfup}, down: {ValType: sfdown}}
  muon_id:
    kind: scale_factor
    correction: muon_id
    up: {scale_factors: systup}
    down: {scale_factors: systdown}
