"""The decay density of any spin state, which the closed forms in `states` are tested against."""

import numpy as np

from hwwbell.physics.states import decay_kets


def decay_density(rho, decay):
    """Return 9 <a,-b| rho |a,-b>, the weight that takes isotropic decays to the state `rho`.

    a and b are the leptons' helicity directions. `rho` is (9, 9) or (event, 9, 9).
    """
    ket = decay_kets(decay)
    return 9 * np.einsum("...a,...ab,...b->...", ket.conj(), rho, ket).real
