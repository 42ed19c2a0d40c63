import numpy as np
from scipy import sparse
from scipy.sparse import csgraph


class Spectrum:
    def __init__(self, stiffness, mass, null, cells):
        self.root_mass = np.sqrt(mass)
        d = sparse.diags_array(1 / self.root_mass)
        self.matrix = d @ stiffness @ d
        self.parts = csgraph.connected_components(stiffness)[1]
