"""Scripts without a model. Each imports only what it needs, as imports are part of its time."""

import sys

import numpy as np


def _laplacian(path: str) -> tuple:
    import potpourri3d
    import robust_laplacian

    return robust_laplacian.mesh_laplacian(*potpourri3d.read_mesh(path))


def eigen_scipy(path: str, count: str) -> None:
    from scipy import sparse
    from scipy.sparse import linalg

    stiffness, mass = _laplacian(path)
    scales = sparse.diags_array(mass.diagonal() ** -0.5)
    matrix = (scales @ stiffness @ scales).tocsc()
    shift = -1 / mass.sum()
    values = linalg.eigsh(matrix, int(count), sigma=shift, return_eigenvectors=False)
    print(*np.sort(values), sep="\n")


def eigen_lapy(path: str, count: str) -> None:
    import lapy
    import potpourri3d

    mesh = lapy.TriaMesh(*potpourri3d.read_mesh(path))
    print(*lapy.Solver(mesh, lump=True).eigs(int(count))[0], sep="\n")


def info_trimesh(path: str) -> None:
    import trimesh

    mesh = trimesh.load_mesh(path)
    uses = np.bincount(mesh.edges_unique_inverse)
    print("vertices", len(mesh.vertices), "triangles", len(mesh.faces), "parts", mesh.body_count)
    print("boundary edges", (uses == 1).sum(), "non-manifold edges", (uses > 2).sum())
    print("size", mesh.extents, "median edge", np.median(mesh.edges_unique_length))
    print("thin faces", (mesh.face_angles.min(axis=1) < np.radians(1)).sum())
    print("consistent winding", mesh.is_winding_consistent)
    print("area", mesh.area)


def sample_scipy(path: str, lengthscale: str, count: str, out: str) -> None:
    """Matérn paths with ν = 1 solve `(κ² M + L) u = √M w`; the scale is the plane's."""
    from scipy.sparse import csgraph, linalg

    (stiffness, mass), rate = _laplacian(path), 2 / float(lengthscale) ** 2
    white = np.random.default_rng(0).standard_normal((mass.shape[0], int(count)))
    matrix = (stiffness + rate * mass).tocsr()
    # SuperLU's minimum degree is many times quicker after a banded ordering.
    order = csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True)
    factor = linalg.splu(
        matrix[order][:, order].tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}
    )
    forcing = np.sqrt(4 * np.pi * rate * mass.diagonal())[:, None] * white
    paths = factor.solve(forcing[order])[np.argsort(order)]
    np.savetxt(out, np.column_stack([np.arange(len(paths)), paths]), "%.17g", ",")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
