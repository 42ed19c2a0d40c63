"""Other people's files: each has the right size and parts, and gives a valid kernel."""

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import connected_components

import geokern as gk
from geokern.io import kind_of

_KINDS = {"mesh": gk.Mesh, "graph": gk.Graph, "points": gk.PointCloud}
_LARGE = 1500

# The number of vertices or nodes, and of connected parts once seams are welded.
FILES = {
    "meshes/teddy.obj": (1598, 1),
    "meshes/bunny.obj": (2503, 1),
    "meshes/spot_triangulated.obj": (2930, 1),
    "meshes/spot_quadrangulated.obj": (2930, 1),
    "meshes/mountain.obj": (25600, 1),
    "meshes/beetle.obj": (1148, 2),
    "meshes/fandisk.obj": (6475, 1),
    "meshes/bun_zipper.ply": (35947, 1),
    "meshes/ADIS16480.STL": (3672, 1),
    "meshes/featuretype.STL": (1722, 1),
    "meshes/dragon1.xyz": (100000, 1),
    "meshes/LA_geometry.obj": (3298, 1),
    "meshes/fsaverage5_pial_left.ply": (10242, 1),
    "meshes/fsaverage5_pial_left.gii": (10242, 1),
    "meshes/S1_pial_lh.ply": (152893, 1),
    "graphs/pems_edges.csv": (1016, 1),
    "graphs/cora_edges.csv": (2485, 1),
    "graphs/cora_raw.cites": (2708, 78),
    "graphs/minnesota_edges.csv": (2642, 2),
    "graphs/molene_edges.csv": (32, 1),
    "graphs/nc_sids_edges.csv": (100, 1),
    "graphs/musae_facebook_edges.csv": (22470, 1),
    "formats/negative_indices.obj": (8, 1),
    "formats/cube.OBJ": (8, 1),
    "formats/two_objects.obj": (12, 2),
    "formats/wallhole.obj": (92, 1),
    "formats/comments.off": (8, 1),
    "formats/whitespace.off": (8, 1),
    "formats/cube_blender_uv.ply": (24, 1),
    "formats/fuze.ply": (502, 1),
    "formats/points_emptyface.ply": (1024, 1),
    "formats/points_agisoft.xyz": (100, 1),
    "formats/multibody.stl": (20, 2),
    "formats/Duck.glb": (2399, 1),
    "formats/pins.glb": (1698, 7),
    "formats/no_indices_3storybuilding.glb": (216, 1),
    "formats/vertcube.off": (8, 1),
    "formats/platonic_shelf_big_endian.ply": (50, 5),
    "formats/extra_vertex.obj": (10, 3),
    "formats/igraph_test.graphml": (6, 1),
    "formats/karate.mtx": (34, 1),
    "formats/netscience.mtx": (1589, 396),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_has_its_size_its_parts_and_a_valid_kernel(real_data, name):
    space = _KINDS[kind_of(real_data / name)].load(real_data / name)
    count, parts = connected_components(space.laplacian()[0], directed=False)
    assert (len(space), count) == FILES[name]

    chosen = np.random.default_rng(0).permutation(np.flatnonzero(space.point_of_vertex >= 0))[:150]
    points = [space.nodes[i] for i in chosen] if isinstance(space, gk.Graph) else chosen
    kernel = gk.Matern(space, modes=count + 19 if len(space) > _LARGE else None)
    with torch.no_grad():
        gram = kernel(points).numpy()
    assert np.isfinite(gram).all() and gram.diagonal().min() > 0
    assert np.linalg.eigvalsh(gram).min() > -1e-10 * gram.max()
    part = parts[space.point_of_vertex[chosen]]
    assert np.abs(gram[part[:, None] != part]).max(initial=0) < 1e-8 * gram.max()


def test_an_asymmetric_matrix_is_refused_with_the_cause(real_data):
    with pytest.raises(ValueError, match="symmetric"):
        gk.Graph.load(real_data / "formats/wmat.mtx")
