# The generators that `hwwbell simulate` runs.
name: hwwbell-generators
channels:
  - conda-forge
  - nodefaults
dependencies:
  - delphes=3.5.1
  - pythia8=8.312
  - root_base=6.38
