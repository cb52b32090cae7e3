# The printed symbol and the unit of each observable and feature. A plot shows `range`, which holds
# most events, unless it is given edges. A feature that is `counted` is a whole number.
met: {symbol: "MET", unit: GeV, range: [0, 200]}
mll: {symbol: "mℓℓ", unit: GeV, range: [0, 200]}
ptll: {symbol: "pT(ℓℓ)", unit: GeV, range: [0, 200]}
pt_total: {symbol: "pT(ℓℓ + MET)", unit: GeV, range: [0, 200]}
mt: {symbol: "mT", unit: GeV, range: [0, 300]}
ht: {symbol: "HT", unit: GeV, range: [0, 400]}
leading_pt: {symbol: "Leading lepton pT", unit: GeV, range: [20, 170]}
subleading_pt: {symbol: "Subleading lepton pT", unit: GeV, range: [10, 100]}
leading_mt: {symbol: "mT(leading lepton, MET)", unit: GeV, range: [0, 200]}
subleading_mt: {symbol: "mT(subleading lepton, MET)", unit: GeV, range: [0, 200]}
dphi_ll: {symbol: "Δφℓℓ", unit: rad, range: [0, 3.141592653589793]}
dphi_ll_met: {symbol: "Δφ(ℓℓ, MET)", unit: rad, range: [0, 3.141592653589793]}
signed_dphi_ll: {symbol: "Signed Δφℓℓ", unit: rad, range: [-3.141592653589793, 3.141592653589793]}
leading_dphi_met: {symbol: "Δφ(leading lepton, MET)", unit: rad, range: [0, 3.141592653589793]}
subleading_dphi_met: {symbol: "Δφ(subleading lepton, MET)", unit: rad, range: [0, 3.141592653589793]}
score: {symbol: "Learned score"}
count: {symbol: "All events"}
i3: {symbol: "I₃", range: [-25, 30]}
o_hw: {symbol: "O(HW)"}
o_cp: {symbol: "O(CP)"}
o_odd: {symbol: "O(odd)"}
deta_ll: {symbol: "Δηℓℓ", range: [0, 4]}
dr_ll: {symbol: "ΔRℓℓ", range: [0, 4]}
leading_eta: {symbol: "Leading lepton η", range: [-2.5, 2.5]}
subleading_eta: {symbol: "Subleading lepton η", range: [-2.5, 2.5]}
pt_ratio: {symbol: "Lepton pT ratio", range: [0, 1]}
pt_asymmetry: {symbol: "Lepton pT asymmetry", range: [0, 1]}
centrality: {symbol: "Centrality", range: [0, 1]}
mll_over_mt: {symbol: "mℓℓ / mT", range: [0, 1]}
n_electrons: {symbol: "Electrons", range: [0, 3], counted: true}
leading_is_electron: {symbol: "Harder lepton is an electron", range: [0, 2], counted: true}
same_sign: {symbol: "Same sign", range: [0, 2], counted: true}
n_loose: {symbol: "Loose leptons", range: [0, 3], counted: true}
n_jets: {symbol: "Jets", range: [0, 6], counted: true}
n_central_jets: {symbol: "Central jets", range: [0, 6], counted: true}
n_btags: {symbol: "b-tags", range: [0, 6], counted: true}
