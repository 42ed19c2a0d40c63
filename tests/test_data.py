from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import trimesh

from data import make_data
from geokern.spaces import Mesh

DATA = Path(make_data.__file__).parent


def test_the_script_makes_the_committed_files(tmp_path):
    make_data.main(tmp_path)
    committed = {path.name for path in DATA.iterdir() if path.suffix in (".csv", ".ply", ".obj")}
    assert {path.name for path in tmp_path.iterdir()} == committed
    for name in committed:
        read = pd.read_csv if name.endswith(".csv") else lambda path: Mesh.load(path).vertices
        np.testing.assert_allclose(read(tmp_path / name), read(DATA / name), atol=2e-3)


def test_the_figure_is_closed_and_its_hands_are_near_only_through_the_air():
    mesh = Mesh.load(DATA / "figure.ply")
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    assert solid.is_volume and solid.euler_number == 2
    tips = [
        np.linalg.norm(mesh.vertices - [x, -0.04, 1.875], axis=1).argmin() for x in (0.01, -0.01)
    ]
    assert np.linalg.norm(np.subtract(*mesh.vertices[tips])) < 0.04
    assert mesh.distance(tips[0])[tips[1]] > 1.5
    assert np.subtract(*pd.read_csv(DATA / "figure_truth.csv").value[tips]) > 3.5


def test_the_spheres_areas_vary_twentyfold():
    mass = Mesh.load(DATA / "sphere.ply").laplacian()[1]
    assert len(mass) == 2562 and mass.max() / mass.min() == pytest.approx(20, rel=0.05)
