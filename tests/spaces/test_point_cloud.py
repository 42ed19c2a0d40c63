import numpy as np
import pytest
import robust_laplacian

from geokern.spaces import PointCloud
from tests.shapes import grid_mesh, icosphere
from tests.spaces.test_mesh import UTM, assert_usable, spectrum


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e6, 0), (1, UTM)])
def test_a_sphere_has_its_spectrum_in_any_units(scale, offset):
    cloud = PointCloud(icosphere(3)[0] * scale + offset)
    assert_usable(cloud)
    expected = [0] + [2] * 3 + [6] * 5
    np.testing.assert_allclose(spectrum(cloud, 9) * scale**2, expected, rtol=0.01, atol=1e-8)


def test_points_in_the_plane_have_the_spectrum_of_their_square():
    values = spectrum(PointCloud(grid_mesh(20, 20)[0][:, :2]), 6) / np.pi**2
    np.testing.assert_allclose(values, [0, 1, 1, 2, 4, 4], rtol=0.02, atol=1e-8)


def test_a_lattice_has_the_laplacian_that_saved_models_rely_on():
    points = grid_mesh(20, 20)[0]
    unit = (points - points.mean(axis=0)) / np.sqrt(2)
    expected, expected_mass = robust_laplacian.point_cloud_laplacian(unit)
    stiffness, mass = PointCloud(points).laplacian()
    np.testing.assert_allclose(stiffness.toarray(), expected.toarray(), atol=1e-6)
    np.testing.assert_allclose(mass, 2 * expected_mass.diagonal(), rtol=1e-6)


def test_duplicates_share_a_row():
    points = icosphere(2)[0]
    cloud = PointCloud(np.vstack([points, points[:40], points[[5] * 40] + 1e-13]))
    assert cloud.point_of_vertex.tolist() == [*range(162), *range(40), *[5] * 40]
    np.testing.assert_allclose(spectrum(cloud, 9), spectrum(PointCloud(points), 9), atol=1e-9)


@pytest.mark.parametrize("count", [4, 5, 12, 31])
@pytest.mark.parametrize("columns", [2, 3])
def test_tiny_clouds_are_usable(count, columns):
    assert_usable(PointCloud(np.random.default_rng(count).random((count, columns))))


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.ones((50, 3)), "1 distinct"),
        (np.empty((0, 3)), "is empty"),
        (np.arange(50)[:, None] * [1, 2, 3], "one line"),
        (grid_mesh(2, 200)[0], "raise neighbors"),
        ([[0, 0, np.nan]], r"points\[0, 2\] is NaN"),
    ],
)
def test_what_is_not_a_surface_is_refused(points, message):
    with pytest.raises(ValueError, match=message):
        PointCloud(points).laplacian()


def test_a_survey_file_is_usable(real_data):
    assert_usable(PointCloud.load(real_data / "formats/points_agisoft.xyz"))
