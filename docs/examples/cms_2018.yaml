# The calibration of CMS's 2018 data (ultra-legacy NanoAOD v9). Extend this file, and add `samples`
# and `models`. The folder `corrections` beside it holds the files of CMS's jsonpog-integration.
extends: clean
luminosity: 59.8
calibrate: cms_calibrations.py:met_xy_2018
reading:
  jets: Jet_jetId >= 2 and (Jet_pt > 50 or Jet_puId >= 4)
  btag: {column: Jet_btagDeepFlavB, threshold: 0.049}
corrections:
  veto:
    kind: veto
    per: jet
    file: corrections/JME_2018_UL_jetvetomaps.json.gz
    name: Summer19UL18_V1
    inputs: {type: jetvetomap, eta: eta, phi: "max(min(phi, 3.14), -3.14)"}
    where: pt > 15 and abs(eta) < 5 and Jet_chEmEF + Jet_neEmEF < 0.9
  jec: &jec
    kind: jet_energy
    file: &jets corrections/JME_2018_UL_jet_jerc.json.gz
    name: Summer19UL18_V5_MC_L1L2L3Res_AK4PFchs
    raw_pt: pt * (1 - Jet_rawFactor)
    inputs: {JetA: Jet_area, JetEta: eta, JetPt: pt, Rho: fixedGridRhoFastjetAll}
  jer:
    kind: jet_resolution
    file: *jets
    name: Summer19UL18_JRV2_MC_PtResolution_AK4PFchs
    scale_factor: Summer19UL18_JRV2_MC_ScaleFactor_AK4PFchs
    inputs: {JetEta: eta, JetPt: pt, Rho: fixedGridRhoFastjetAll}
  # Write the other eras of data and the other sources of uncertainty in the same way.
  jec_a:
    <<: *jec
    name: Summer19UL18_RunA_V5_DATA_L1L2L3Res_AK4PFchs
    events: data
    where: 315252 <= run <= 316995
  jes_scale: &source
    kind: jet_uncertainty
    file: *jets
    name: Summer19UL18_V5_MC_AbsoluteScale_AK4PFchs
    inputs: {JetEta: eta, JetPt: pt}
  jes_flavour: {<<: *source, name: Summer19UL18_V5_MC_FlavorQCD_AK4PFchs}
  # The efficiencies of b-tagging are measured in each dataset.
  btag_heavy: &btag
    kind: scale_factor
    per: jet
    file: corrections/BTV_2018_UL_btagging.json.gz
    name: deepJet_comb
    inputs: {systematic: central, working_point: L, flavor: flavour, abseta: abs(eta), pt: pt}
    where: pt > 20 and abs(eta) < 2.5 and flavour > 0
  btag_light: {<<: *btag, name: deepJet_incl, where: pt > 20 and abs(eta) < 2.5 and flavour == 0}
  pileup:
    kind: scale_factor
    per: event
    file: corrections/LUM_2018_UL_puWeights.json.gz
    name: Collisions18_UltraLegacy_goldenJSON
    inputs: {NumTrueInteractions: Pileup_nTrueInt, weights: nominal}
  electron_id:
    kind: scale_factor
    per: electron
    file: corrections/EGM_2018_UL_electron.json.gz
    name: UL-Electron-ID-SF
    inputs:
      {year: "2018", ValType: sf, WorkingPoint: Medium, eta: eta + Electron_deltaEtaSC, pt: pt}
  muon_id:
    kind: scale_factor
    per: muon
    file: corrections/MUO_2018_UL_muon_Z.json.gz
    name: NUM_TightID_DEN_TrackerMuons
    inputs: {year: 2018_UL, abseta: "min(abs(eta), 2.39)", pt: pt, ValType: sf}
variations:
  jer: {kind: jet_resolution, correction: jer}
  jes_scale: {kind: jet_uncertainty, correction: jes_scale}
  jes_flavour: {kind: jet_uncertainty, correction: jes_flavour}
  btag_heavy:
    {kind: scale_factor, correction: btag_heavy, up: {systematic: up}, down: {systematic: down}}
  btag_light:
    {kind: scale_factor, correction: btag_light, up: {systematic: up}, down: {systematic: down}}
  pileup: {kind: scale_factor, correction: pileup, up: {weights: up}, down: {weights: down}}
  electron_id:
    {kind: scale_factor, correction: electron_id, up: {ValType: sfup}, down: {ValType: sfdown}}
  muon_id:
    {kind: scale_factor, correction: muon_id, up: {ValType: systup}, down: {ValType: systdown}}
