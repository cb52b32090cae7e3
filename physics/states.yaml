# The hypotheses for the spin state of the W pair. states.py has the formulas.

# The parts of the density matrix that each event has a weight for.
components:
  # The populations |+,->, |0,0> and |-,+>, each with its Standard Model share at the event's masses.
  - plus
  - zero
  - minus
  - single_flip  # the Standard Model's coherences between |0,0> and the other two
  - double_flip  # its coherence between |+,-> and |-,+>
  - product  # the whole state with uncorrelated spins
  - longitudinal  # the whole state |0,0>
  - unknown  # an event without four decay leptons, as with W -> tau: no hypothesis changes it

# The components whose weights add up to each template.
templates:
  entangled: [plus, zero, minus, single_flip, double_flip, unknown]
  dephased: [plus, zero, minus, unknown]
  partly_dephased: [plus, zero, minus, double_flip, unknown]
  product: [product, unknown]
  longitudinal: [longitudinal, unknown]
  unknown: [unknown]
  transverse_part: [plus, minus]
  longitudinal_part: [zero]

# The components of a sample that was generated as one hypothesis. They add up to the weight 1 in
# that hypothesis's template, and to 0 in the other three.
generated_as:
  entangled: {single_flip: 1.0}
  dephased: {zero: 1.0, single_flip: -1.0}
  longitudinal: {longitudinal: 1.0}
  product: {product: 1.0}

# The hypotheses that decay_check.py compares a sample with, and how its error describes each.
checked:
  isotropic: "isotropic decays ('decays: isotropic')"
  sm: "the Standard Model's decays ('decays: sm')"
  dephased: the separable state 'dephased'
  longitudinal: the separable state 'longitudinal'
  product: the separable state 'product'
  odd: the decays of a CP-odd boson
  mixed_up: the decays of a CP-mixed boson
  mixed_down: the decays of a CP-mixed boson
