# The releases of open data that `hwwbell init` knows. releases.py describes each key.
# Cross sections are in pb, and luminosities per fb.

cms2016:
  title: CMS Open Data 2016
  extends: cms_2016
  column: luminosityBlock
  signature: Run2016[GH]|Summer20UL16NanoAODv9
  eras: ["2016"]
  # Samples with another tune, mass or slice have more words before "13TeV", and stay unknown.
  form: /(?:{})(_TuneCP5_(minloHJJ_)?13TeV[^/]*)?(/|\.root$)
  dataset_name: "[^/]+(?=/NANOAOD)"
  # Recorded in certified blocks: opendata.cern.ch/record/1059. The error is from arXiv:2104.01927.
  luminosity: 16.393
  luminosity_error: 0.012
  data_files: 48
  # The priors are those of CMS's H → WW configuration, latinos/PlotsConfigurations@0c72ab8.
  samples:
    hww: {role: signal, label: H → WW*, decays: sm}
    hww_vbf: {role: signal, label: "H → WW*, VBF", decays: sm, priors: {vbf_normalisation: 0.22}}  # arXiv:2504.07686
    ww: {label: WW}
    ggww: {label: gg → WW, priors: {ggww_normalisation: 0.15}}
    ttbar: {label: Top pairs}
    single_top: {label: Single top, priors: {single_top_normalisation: 0.082}}
    ztautau: {label: Drell-Yan}
    fakes: {label: Fake leptons, priors: {fakes_normalisation: 0.3}}
    vgamma: {label: Wγ and Zγ, priors: {vgamma_normalisation: 0.25}}
    dibosons: {label: WZ and ZZ, priors: {dibosons_normalisation: 0.16}}
    data: {role: data}
  measured_pt: [hww, hww_vbf, ww, ztautau]
  # Each cross section has been compared between two sources:
  #   [A] anujraghav252/H-to-WW-NanoAOD-analysis@49e9289, and
  #   [L] the table for the UL campaigns in latinos/LatinoAnalysis, or the product that is shown.
  # A W decays to e, mu or tau with the probability B = 0.3258. Without a remark, the two agree.
  datasets:
    Run2016G: {sample: data, luminosity: 7.653, matches: "Run2016G.MuonEG|MuonEG.Run2016G[^/]*"}
    Run2016H: {sample: data, luminosity: 8.740, matches: "Run2016H.MuonEG|MuonEG.Run2016H[^/]*"}
    # 48.58 x 0.2137 x B^2 and 3.782 x 0.2137 x B^2 (arXiv:1610.07922). [A] has 1.0315, and no VBF.
    GluGluHToWWTo2L2Nu: {sample: hww, cross_section: 1.102, matches: GluGluHToWWTo2L2Nu_M-?125}
    GluGluHToWWTo2L2N_M-125: {sample: hww, cross_section: 1.102, instead_of: GluGluHToWWTo2L2Nu}
    VBFHToWWTo2L2Nu: {sample: hww_vbf, cross_section: 0.0858, matches: VBFHToWWTo2L2Nu_M-?125}
    Higgs0:
      matches: "(VBF)?Higgs0(M|PH|L1)[^/]*"
      left_out: its Higgs boson has anomalous couplings, so it is not the Standard Model's signal
    WWTo2L2Nu: {sample: ww, cross_section: 12.178}
    # 3.974 x 1.4 x (B / 3)^2 is 0.0656, and [L] has 0.0515.
    GluGluToWWToENEN: &ggww {sample: ggww, cross_section: 0.06387}
    GluGluToWWToENMN: *ggww
    GluGluToWWToENTN: *ggww
    GluGluToWWToMNEN: *ggww
    GluGluToWWToMNMN: *ggww
    GluGluToWWToMNTN: *ggww
    GluGluToWWToTNEN: *ggww
    GluGluToWWToTNMN: *ggww
    GluGluToWWToTNTN: *ggww
    TTTo2L2Nu: {sample: ttbar, cross_section: 87.31}
    # [A] has 35.6.
    ST_tW_top: {sample: single_top, cross_section: 35.85, matches: ST_tW_top(_5f_inclusiveDecays)?}
    ST_tW_antitop: {sample: single_top, cross_section: 35.85, matches: ST_tW_antitop(_5f_inclusiveDecays)?}
    # The files have all decays. [A] has these figures times B, which is for leptonic decays alone.
    ST_t-channel_top: {sample: single_top, cross_section: 136.02, matches: "ST_t-channel_top(_[45]f_InclusiveDecays)?"}
    ST_t-channel_antitop: {sample: single_top, cross_section: 80.95, matches: "ST_t-channel_antitop(_[45]f_InclusiveDecays)?"}
    ST_s-channel: {sample: single_top, cross_section: 3.36, matches: ST_s-channel(_4f_leptonDecays)?}  # [L] has 3.34
    DYJetsToLL_M-50: {sample: ztautau, cross_section: 6077.22}  # [A] has 6189.39
    WJetsToLNu: {sample: fakes, cross_section: 61526.7}
    TTToSemiLeptonic: {sample: fakes, cross_section: 364.35}
    WGToLNuG: {sample: vgamma, cross_section: 405.271}  # [L] has 412.7
    ZGToLLG_01J_5f: {sample: vgamma, cross_section: 51.1}  # [A] has 58.83, from no public source
    WZTo3LNu: {sample: dibosons, cross_section: 4.43, matches: WZTo3LNu(_mllmin4p0)?}  # [L] has 4.666
    WZTo2Q2L: {sample: dibosons, cross_section: 5.595, matches: WZTo2Q2L(_mllmin4p0)?}
    ZZ: {sample: dibosons, cross_section: 16.523}

# ATLAS's files store their cross sections. The numbers of the datasets, and the choice of generator,
# are those of HWWAnalysis in atlas-outreach-data-tools/atlas-outreach-cpp-framework-13tev.
atlas2020: &atlas
  title: ATLAS Open Data 2020
  extends: atlas_open_data
  column: XSection
  signature: (mc_\d{6}|data_[A-D])\.
  form: "[/_](?:{})[._][^/]*$"
  dataset_name: mc_\d+\.[^./]+
  collections: [2lep]
  is_beside_bundled: true
  luminosity: 10.06
  luminosity_error: 0.037  # ATL-OREACH-PUB-2020-001
  samples:  # with the priors of default.yaml
    hww: {}
    ww: {label: "ℓℓνν, mostly WW"}
    ttbar: {label: Top pairs}
    wt: {label: Single top, priors: {wt_normalisation: 0.1}}
    wjets:
      label: W + jets
      priors: {wjets_normalisation: 0.3}
      variations: {wjets_mll: {label: W + jets mℓℓ, kind: mll_slope, size: 0.5, pivot: 50}}
    dibosons: {label: Other dibosons, priors: {dibosons_normalisation: 0.25}}
    ztautau: {label: Z}
    data: {role: data}
  measured_pt: [ww, ztautau]
  datasets:
    # ATLAS's notebooks give 0.5, 1.9, 2.9 and 4.7, which are scaled here to the sum of 10.06.
    data_A: {sample: data, luminosity: 0.503}
    data_B: {sample: data, luminosity: 1.911}
    data_C: {sample: data, luminosity: 2.918}
    data_D: {sample: data, luminosity: 4.728}
    ggH125_WW: {sample: hww, matches: "345324"}
    VBFH125_WW: &vbf {matches: 345323|345948, left_out: "the bundled VBF sample, which has true neutrinos, stands for it"}
    other_Higgs:
      matches: 341122|341155|341947|341964|344235|345060|34532[57]|34533[67]|345445
      left_out: other Higgs processes add few events
    llvv: {sample: ww, matches: "363492"}
    ttbar_lep: {sample: ttbar, matches: "410000"}
    ttV: {matches: "410155|41021[89]", left_out: top pairs with a W or Z add few events}
    Wt_top: {sample: wt, matches: "410013"}
    Wt_antitop: {sample: wt, matches: "410014"}
    single_top: {sample: wt, matches: "41001[12]|41002[56]"}
    W_Powheg: {sample: wjets, matches: "36110[0-5]"}
    W_Sherpa: {sample: wjets, matches: '3641(5[6-9]|[678]\d|9[0-7])', instead_of: W_Powheg}
    Z_Powheg: {sample: ztautau, matches: "36110[6-8]"}
    Z_Sherpa: {sample: ztautau, matches: '3641([0-3]\d|4[01])', instead_of: Z_Powheg}
    dibosons: {sample: dibosons, matches: "36335[689]|363360|363489|36349[013]"}
    new_physics:
      matches: '\d+\.(ZPrime|RS_G|dmV|GG_|TT_direct|C1N2|C1C1|SlepSlep)\w*'
      left_out: it is no process of the Standard Model

atlas2025:
  <<: *atlas
  title: ATLAS Open Data 2025
  column: filteff
  signature: mc_\d{6}\.|data1[56]_period
  collections: [2to4lep, noskim]
  luminosity: 36.1  # arXiv:1905.04242, with its error. No source was found for single periods.
  luminosity_error: 0.021
  datasets:
    data15_periodD: &data {sample: data}
    data15_periodE: *data
    data15_periodF: *data
    data15_periodG: *data
    data15_periodH: *data
    data15_periodJ: *data
    data16_periodA: *data
    data16_periodB: *data
    data16_periodC: *data
    data16_periodD: *data
    data16_periodE: *data
    data16_periodF: *data
    data16_periodG: *data
    data16_periodI: *data
    data16_periodK: *data
    data16_periodL: *data
    ggH125_WW: {sample: hww, matches: "345324"}
    VBFH125_WW: *vbf
    llvv_os: {sample: ww, matches: "700602"}
    ttbar_nonallhad: {sample: ttbar, matches: "410470"}
    ttbar_dil: {sample: ttbar, matches: "410472", instead_of: ttbar_nonallhad}
    ttbar_allhad: {matches: "410471", left_out: it has no prompt lepton}
    Wt_top: {sample: wt, matches: "601355"}
    Wt_antitop: {sample: wt, matches: "601352"}
    single_top: {sample: wt, matches: "41065[89]|41064[45]"}
    W_Sherpa: {sample: wjets, matches: '7003(3[89]|4\d)'}
    Ztautau: {sample: ztautau, matches: "70079[2-4]"}
    Zee_Zmumu: {sample: ztautau, matches: "70032[0-5]"}
    dibosons: {sample: dibosons, matches: "70060[01345]|70048[89]|70049[03-6]"}

# The events of 2020 that pass ATLAS's H → WW selection, as tables of text:
# ruberivel/Advanced-Computational-Topics on GitHub.
atlas_skim:
  title: the H → WW skim of ATLAS Open Data 2020
  extends: atlas_skim
  column: dPhiLLmet
  signature: data[A-D]\.csv
  form: /(?:{})\.csv$
  dataset_name: "[^/]+$"
  is_beside_bundled: true
  luminosity: 10.06
  luminosity_error: 0.037
  samples: {data: {role: data}}
  datasets:
    dataA: {sample: data, luminosity: 0.503}
    dataB: {sample: data, luminosity: 1.911}
    dataC: {sample: data, luminosity: 2.918}
    dataD: {sample: data, luminosity: 4.728}
