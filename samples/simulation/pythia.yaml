# What hwwbell knows about the settings of Pythia 8.

# Settings that a recipe may not give. `names` matches the beginning of a name in lower case.
refused:
  own:
    names: 'random:|main:|beams:lhef'
    cause: is set by hwwbell, from 'seed', 'shard_size' and 'lhe'
  matching:
    names: 'jetmatching:(merge|doveto)|merging:do|powheg:veto'
    cause: vetoes events, which hwwbell cannot count; shower them yourself, and give 'hepmc'
  shower:
    names: "partonlevel:|hadronlevel:|partonshowers:|spaceshower:|timeshower:|vincia|dire\
      |multipartoninteractions:|beamremnants:|colourreconnection:|string"
    cause: would have no effect; move it to 'shower'
  forced_decays:  # PARENT stands for the PDG id of the recipe's `lepton_parent`
    names: 'PARENT:(\d+:)?(on(?!echannel)|off)'
    cause: "would be replaced by the decays to e and mu; set 'final_state: free' to keep it"
  hard_process:
    names: "beams:(e|id|p[xyz]|frametype)|phasespace:|sigmaprocess:|processlevel:all|hardqcd:\
      |softqcd:|promptphoton:|weak\\w*boson|top:|higgssm:(?!nlowidths)|higgsbsm:"
    cause: &too_late belongs to the hard process, which is made before the shower
  resonance_decays:
    names: '(6|23|24|25):|higgs'
    cause: *too_late

# The settings of every shower, before those of its recipe.
every_shower:
  - Check:event = off
  - Print:quiet = on
  - JetMatching:setMad = off

# How a Les Houches file at next-to-leading order is showered. A recipe may not change what is
# `needed`, and may change what is `suggested`.
next_to_leading_order:
  # POWHEG has made the hardest emission already, so the shower must stay below it. How it does so
  # is a choice, which users vary as an uncertainty.
  powheg:
    needed: []
    suggested:
      - SpaceShower:pTmaxMatch = 1
      - SpaceShower:pTmaxFudge = 1
      - TimeShower:pTmaxMatch = 1
      - TimeShower:pTmaxFudge = 1
  # MC@NLO's subtraction terms assume this shower (Pythia's manual, "aMC@NLO Matching"). The manual
  # leaves the strategy for the recoil to the user; here the first emission recoils globally.
  mc_at_nlo:
    needed:
      - SpaceShower:pTmaxMatch = 1
      - SpaceShower:pTmaxFudge = 1
      - TimeShower:pTmaxMatch = 1
      - TimeShower:pTmaxFudge = 1
      - SpaceShower:MEcorrections = off
      - TimeShower:MEcorrections = off
      - TimeShower:globalRecoil = on
      - TimeShower:weightGluonToQuark = 1
    suggested:
      - TimeShower:globalRecoilMode = 2
      - TimeShower:nMaxGlobalRecoil = 1
      - TimeShower:nMaxGlobalBranch = 1
      - TimeShower:limitPTmaxGlobal = on
