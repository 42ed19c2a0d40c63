import numpy as np

from geokern.linalg.clusters import canonicalise


def lowest_eigenpairs(s, k):
    w, v = np.linalg.eigh(s.matrix.toarray())
    w[: s.parts.max() + 1] = 0
    canonicalise(w, v.T)
    return w, v / s.root_mass[:, None]
