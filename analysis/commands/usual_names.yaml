# What files and columns tend to be called, as regular expressions for names in lower case.
# `hwwbell init` guesses from these. In a file's name, each run of other signs has become one "_".

# The first pattern that a name contains tells its process. `higgs` leaves the decay open.
# {boson} stands for the Higgs boson with any way of making it.
boson: (higgs|(?<![a-z0-9])(gg|gg_?f|vbf|glu_?glu|qq|w|wplus|wminus|z|ggz|v|tt|bb)?_?h)(125)?_?
processes:
  other_higgs: '{boson}(to)?_?(2?(tau|zz|2z|zg|4l|(bb|2b|cc|2c|gg|2g|yy)(?![a-z])|mumu|2mu|gam|inv|nonbb)|(ww|2w)\w*?(tau(?!ola)|l(nu|v)(qq|2q)))'
  hww: (?<!h)(hww|h_?to_?(ww|2w))|{boson}ww|signal(?!_?region)
  higgs: higgs|{boson}(to|(?![a-z0-9]))|(?<![a-z])(ggf|vbf)
  ttbar: ttbar|(?<![a-z])(ttto|ttjets|(tt|(?<!single_)(?<!tw_)(?<!channel_)top)(?![a-z]))
  ztautau: tautau|(?<![a-z])dy
  ww: (?<![a-z])(qq|gg|glugluto)?ww(?!\w?z|w)
  data: (?<![a-z])data(?![a-z]|_driven)|run20\d\d[a-i]

# The periods that the names of CMS's and ATLAS's campaigns stand for. The first match holds.
eras:
  "2015_2016": mc(16|20)a|data1[56]
  "2016APV": run2016([b-e]|f.*hipm)|(ul|20)16.*(apv|pre_?vfp)
  "": run2016f(?!.*ul2016)  # both halves of 2016 have a part of this run
  "2022EE": run2022[e-g]|(summer|20)22_?(post_?)?ee
  "2023BPix": run2023d|(summer|20)23_?(post_?)?bpix
  "2017": mc(16|20)[cd]
  "2018": mc(16|20)e
  "2022": mc2[13]a
  "2023": mc23[cd]
  "2024": mc23e
# A campaign's year comes before a bare one, which may be the date on which a file was made.
years:
  - (?:run20|ul|data|summer|autumn|fall|winter)(1[5-8]|2[2-6])(?![0-9])
  - (?<![0-9a-f])20(1[5-8]|2[2-6])(?![0-9])
# The words that are left out of a sample's name.
era_word: (run(ii|3))?(ul|summer|autumn|fall|winter|mc)\d\d.*|(run)?20[12]\d.*|(pre|post)(vfp|ee|bpix)|apv|bpix

columns:
  # The objects, and for leptons the flavour that the name tells.
  leptons: {"(e|el|ele|electron)s?": 11, "(mu|muon)s?": 13, "(l|lep|lepton)s?": null}
  jets: (j|jet)s?
  met: met|missing_?et|et_?miss
  ordinal: (sub_?)*lead(ing)?|trail(ing)?|first|second|third|fourth
  # The parts of an object, and the keys of a column map for those that are spelt otherwise.
  parts: pt|eta|phi|px|py|pz|charge|q|pdg_?id|pdg|flavou?r|type
  keys: {q: charge, pdgid: pdg, pdg_id: pdg, flavor: flavour, type: flavour}
  tag: (is_?)?b?_?tag[a-z_]*?|deep(csv|jet|flav)[a-z]*|csv(v2)?|mv2c10|dl1[rd]?|gn2
  # The columns with one number for each event, by their keys in a column map.
  single:
    weight: (event|evt|mc|gen)?_?weight|w
    event: (event|evt)_?(number|id)?
    run: run_?(number)?
  # The columns that a map may well need: a momentum of some object, or a weight.
  telling: (?=.*(jet|lep|mu|ele|met|(?<![a-z])[jle]_?\d)).*(p[tx](?!on)|met$).*|.*(weight|wgt).*
