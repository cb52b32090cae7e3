# Changes to Delphes' ATLAS card. None alters the detector response: they lower the jet
# threshold, and leave out the modules and branches that the event record does not use.

set modules $ExecutionPath
set ExecutionPath {}
foreach name $modules {
  if {$name != "GenJetFinder" && $name != "TauTagging" && $name != "ScalarHT" && $name != "TreeWriter"} {
    add ExecutionPath $name
  }
}
add ExecutionPath HardParticles RecordWriter

# Calibration raises a 10 GeV jet to below the 15 GeV from which jets are stored.
namespace eval FastJetFinder { set JetPTMin 10.0 }

module PdgCodeFilter HardParticles {
  set InputArray Delphes/allParticles
  set OutputArray particles
  set Invert true
  add PdgCode 6 -6 11 -11 12 -12 13 -13 14 -14 16 -16 25
}

module TreeWriter RecordWriter {
  add Branch HardParticles/particles Particle GenParticle
  add Branch GenMissingET/momentum GenMissingET MissingET
  add Branch UniqueObjectFinder/jets Jet Jet
  add Branch UniqueObjectFinder/electrons Electron Electron
  add Branch UniqueObjectFinder/muons Muon Muon
  add Branch MissingET/momentum MissingET MissingET
}
