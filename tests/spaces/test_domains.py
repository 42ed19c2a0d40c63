"""Meshes of the plane, of polygons and of the sphere, and meshes made of other meshes."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import special

import geokern as gk
from tests import reference
from tests.shapes import grid_mesh, icosphere

LAKE = shapely.box(0, 0, 4, 3).difference(shapely.Point(2, 1.5).buffer(0.6))


def test_a_mesh_around_points_gives_the_posterior_of_the_plane():
    random = np.random.default_rng(0)
    xy = np.vstack([random.random((60, 2)), random.normal(0.5, 0.02, (60, 2))]) + 5e5
    hull = shapely.get_coordinates(shapely.MultiPoint(xy).convex_hull)
    at = np.vstack([hull, xy[::4], random.uniform(0.2, 0.8, (30, 2)) + 5e5])

    def matern(a, b):
        return reference.plane_matern(a, b, 0.2)

    covariance = matern(xy, xy) + 0.01 * np.eye(120)
    y = np.linalg.cholesky(covariance) @ random.normal(size=120)
    gains = np.linalg.solve(covariance, matern(xy, at)).T
    mean, std = gains @ y, np.sqrt(1 - (gains * matern(at, xy)).sum(axis=1))

    mesh = gk.Mesh.around(xy)
    kernel = gk.Matern(mesh, lengthscale=0.2, variance=1)
    found = (
        gk.ExactGP(kernel, noise_variance=0.01, mean="zero").fit(xy, y, optimize=False).predict(at)
    )
    assert np.abs((found.mean - mean) / std).max() < 0.1
    assert np.abs(found.std / std - 1).max() < 0.05
    eigenvalues, weights = mesh.variance_quadrature
    assert weights @ (50 + eigenvalues) ** -2.0 == pytest.approx(1 / (4 * np.pi * 50))
    assert mesh.extent == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("far, count", [(1e6, 1), (300, 40)])
def test_an_outlier_or_a_distant_cluster_leaves_the_posterior_of_the_plane(far, count, tmp_path):
    random = np.random.default_rng(0)
    xy, at = random.random((80, 2)), random.uniform(0.2, 0.8, (30, 2))
    xy[:count] += far
    at = np.vstack([at, xy[:1]])
    root = np.linalg.cholesky(reference.plane_matern(xy, xy, 0.2) + 0.01 * np.eye(80))
    white, half = random.normal(size=80), np.linalg.solve(root, reference.plane_matern(xy, at, 0.2))
    std = np.sqrt(1 - (half**2).sum(axis=0))
    mesh = gk.Mesh.around(xy)
    kernel = gk.Matern(mesh, lengthscale=0.2, variance=1)
    gp = gk.ExactGP(kernel, noise_variance=0.01, mean="zero", method="precision")
    found = gp.fit(xy, root @ white, optimize=False).predict(at)
    assert np.abs((found.mean - white @ half) / std).max() < 0.1
    assert np.sqrt(np.mean((found.std / std - 1) ** 2)) < 0.03
    gp.save(tmp_path / "map.gk")
    low, high = gk.load(tmp_path / "map.gk").kernel.plausible_range("lengthscale", gp.points)
    assert low < 0.05 and 0.15 < high < 50


@pytest.mark.parametrize("stray", [(0, 0), (58, -37)])
def test_a_stray_longitude_and_latitude_leaves_the_edges_at_the_others_short(stray):
    places = np.random.default_rng(0).uniform(0, 0.1, (30, 2)) + np.array([-122, 37])
    mesh = gk.Mesh.around(pd.DataFrame([*places, stray], columns=["lon", "lat"]))
    corners = mesh.vertices[mesh.locate(places)[:, :2].astype(int)]
    assert np.linalg.norm(corners[:, 0] - corners[:, 1], axis=1).max() < 0.25  # kilometres


def test_a_mesh_around_points_takes_a_line_and_names_what_it_cannot():
    line = np.linspace([0, 0], [3, 1], 7)
    mesh = gk.Mesh.around(line, edge=0.2)
    np.testing.assert_allclose(mesh.as_given(mesh.locate(line))[:, :2], line, atol=1e-9)
    inner = mesh.vertices[mesh.faces[mesh.core[mesh.faces].all(axis=1)]]
    np.testing.assert_allclose(np.linalg.norm(inner[:, 0] - inner[:, 1], axis=1), 0.2)
    for xy, edge, message in [
        (np.ones((5, 2)), None, "1 distinct"),
        (np.eye(3), None, r"\(n, 2\)"),
        (line, 1e-7, "longer edge"),
        (line, 0, "edge is 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            gk.Mesh.around(xy, edge)


class Points(pd.DataFrame):
    """As much of a GeoDataFrame as is read."""

    crs = "EPSG:4326"

    @property
    def geometry(self):
        return SimpleNamespace(x=self["a"], y=self["b"], geom_type=["Point"] * len(self))


@pytest.mark.parametrize("centre", [(10, 60), (180, -70), (0, 89.5)])
def test_longitudes_and_latitudes_are_laid_on_the_globe(centre):
    degrees = np.random.default_rng(0).uniform(-1, 1, (15, 2)) * [1, 0.5] + centre
    degrees[:, 0] = (degrees[:, 0] * (1 if centre[1] < 80 else 180) + 180) % 360 - 180
    east, north = np.radians(degrees).T
    chords = np.sin((north[:, None] - north) / 2) ** 2
    chords += np.outer(np.cos(north), np.cos(north)) * np.sin((east[:, None] - east) / 2) ** 2
    scaled = np.maximum(2 * 6371 * np.arcsin(chords**0.5) * 2**0.5 / 30, 1e-12)

    table = pd.DataFrame({"depth": 1.0, "Latitude": degrees[:, 1], "longitude": degrees[:, 0]})
    mesh = gk.Mesh.around(table, edge=3)
    assert mesh.typical_edge == pytest.approx(3, rel=0.01)
    found = gk.Matern(mesh, 1, 30)(table.assign(x=0.0, y=0.0)).detach()
    np.testing.assert_allclose(found, scaled * special.k1(scaled), atol=0.02)
    points = Points(degrees, columns=["a", "b"])
    assert np.array_equal(gk.Mesh.around(points, edge=3).locate(points), mesh.locate(degrees))


def test_other_coordinates_are_planar_and_a_wide_spread_gets_the_whole_globe():
    degrees = np.array([[0, 0], [100, 10], [-120, 40]])
    projected = Points(degrees, columns=["a", "b"]).assign(lon=0.0, lat=0.0)
    projected = type("Projected", (Points,), {"crs": "EPSG:32610"})(projected)
    for xy in (degrees, pd.DataFrame(degrees, columns=["x", "y"]), projected):
        assert gk.Mesh.around(xy, edge=30).is_planar
    whole = gk.Mesh.around(pd.DataFrame(degrees, columns=["lon", "lat"]), edge=1000)
    assert whole.volume == pytest.approx(4 * np.pi * 6371**2, rel=0.01)
    with pytest.raises(ValueError, match="longitude, then latitude"):
        gk.Mesh.around(pd.DataFrame(degrees, columns=["lat", "lon"]))


def test_a_polygon_keeps_its_area_its_holes_and_its_edge():
    mesh = gk.Mesh.from_polygon(LAKE.union(shapely.box(5, 0, 7, 0.02)), edge=0.1)
    assert mesh.volume == pytest.approx(LAKE.area + 0.04, rel=1e-4)
    sides = np.linalg.norm(
        mesh.vertices[mesh.faces] - mesh.vertices[mesh.faces[:, [1, 2, 0]]], axis=2
    )
    assert np.median(sides) == pytest.approx(0.1) and sides.max() < 0.22
    box = gk.Mesh.from_polygon([[0, 0], [2, 0], [2, 1], [0, 1]], edge=0.05)
    np.testing.assert_allclose(
        box.eigenpairs(5).values / np.pi**2, [0, 0.25, 1, 1, 1.25], atol=0.01
    )
    with pytest.raises(ValueError, match="Self-intersection"):
        gk.Mesh.from_polygon([[0, 0], [1, 1], [1, 0], [0, 1]])
    with pytest.raises(ValueError, match="holds a LineString"):
        gk.Mesh.from_polygon(shapely.LineString([[0, 0], [1, 1]]))


def test_a_position_on_land_is_not_moved_to_the_shore(monkeypatch):
    mesh = gk.Mesh.from_polygon(LAKE, edge=0.3)
    xy = np.random.default_rng(0).uniform(-0.2, 4.2, (500, 2))
    xy[0] = 4, 1.234  # on the shore
    land = ~shapely.intersects_xy(LAKE, xy)
    for x in (xy, np.c_[xy, np.zeros(500)]):
        with pytest.raises(ValueError, match=f"is outside.*{land.sum()} of 500"):
            mesh.locate(x)
        assert np.array_equal(mesh.outside(x), land)
    monkeypatch.setattr(mesh, "_search", None)  # what `outside` found is not searched for again
    np.testing.assert_allclose(mesh.as_given(mesh.locate(x[~land])), x[~land], atol=1e-9)
    assert mesh.outside([3, 4]).tolist() == [False, False]
    assert not gk.Mesh(mesh.vertices, mesh.faces, max_distance=2).outside(xy).any()


def test_named_columns_go_by_name():
    ball, sheet = gk.Mesh(*icosphere(1)), gk.Mesh(*grid_mesh(4, 5))
    table = pd.DataFrame(0.99 * ball.vertices, columns=["X", "y", "Z"]).assign(value=1.0)
    expected = ball.locate(0.99 * ball.vertices)
    assert np.array_equal(ball.locate(table[["Z", "value", "X", "y"]]), expected)
    assert np.array_equal(ball.locate(table[["Z", "y", "X"]].rename(columns={"Z": "up"})), expected)
    assert np.array_equal(ball.point_columns(table[["Z", "y", "X"]])["x"], table["X"])
    flat = pd.DataFrame({"Y": [0.1], "value": [7.0], "X": [0.9]})
    assert np.array_equal(sheet.locate(flat), sheet.locate([[0.9, 0.1]]))


def test_the_sphere_has_the_legendre_series_across_the_date_line_and_at_the_poles():
    globe = gk.Mesh.sphere(edge=350, radius=6371)
    places = [[179, 10], [-179, 10], [181, 12], [0, 90], [120, 90], [30, 80], [77, -90], [5, -75]]
    expected = reference.sphere_matern(places, 2, 0.5)
    found = gk.Matern(globe, nu=2, lengthscale=0.5 * 6371)(places).detach().numpy()
    np.testing.assert_allclose(found, expected, atol=0.02)
    named = pd.DataFrame(np.fliplr(places), columns=["Latitude", "Longitude"])
    assert np.array_equal(globe.locate(named), globe.locate(places))
    assert list(globe.point_columns(named)) == ["lon", "lat"]
    with pytest.raises(ValueError, match="longitude, then latitude"):
        globe.locate([[10, 179]])
    north_half = globe.restrict(globe.vertices[:, 2] > 0)
    assert north_half.outside([[20, 30], [20, -3]]).tolist() == [False, True]


def test_a_restricted_mesh_keeps_its_numbers_and_a_joined_one_numbers_on():
    vertices, faces = grid_mesh(9, 5)
    sheet, keep = gk.Mesh(vertices, faces), vertices[:, 0] > 0.4
    half, expected = (
        sheet.restrict(keep),
        gk.Mesh(grid_mesh(5, 5)[0] * [0.5, 1, 1], grid_mesh(5, 5)[1]),
    )
    assert len(half) == 45 and np.array_equal(half.point_of_vertex >= 0, keep)
    np.testing.assert_allclose(half.eigenpairs(6).values, expected.eigenpairs(6).values, atol=1e-9)
    both = gk.Mesh.join(half, sheet)  # they lie on each other, and stay apart
    values = np.sort([*half.eigenpairs(6).values, *sheet.eigenpairs(6).values])[:6]
    np.testing.assert_allclose(both.eigenpairs(6).values, values, atol=1e-9)
    assert np.array_equal(both.vertices[45:], vertices) and both.mode_count == 70
    for mask, message in [(np.arange(45), "True or False"), (keep & False, "no face")]:
        with pytest.raises(ValueError, match=message):
            sheet.restrict(mask)


def globe(dtype, radius):
    east, north = np.meshgrid(np.arange(0, 361, 15), np.arange(-90, 91, 15), indexing="ij")
    east, north = (np.radians(angle.ravel(), dtype=dtype) for angle in (east, north))
    ring = np.cos(north)
    return radius * np.c_[ring * np.cos(east), ring * np.sin(east), np.sin(north)]


@pytest.mark.parametrize("radius", [1, 6371])
@pytest.mark.parametrize("written", [None, "%.17g", "%.9g", "%.6f"])
def test_a_seam_in_single_precision_is_welded(radius, written):
    vertices = globe(np.float32, radius)
    if written:
        vertices = np.char.mod(written, vertices.astype(float)).astype(float)
    assert gk.Mesh(vertices, grid_mesh(25, 13)[1]).mode_count == 24 * 11 + 2


def test_a_real_gap_stays_open():
    vertices, faces = grid_mesh(4, 4)
    faces = np.vstack([faces, faces + 16])
    exact = np.vstack([vertices, vertices + np.array([1 + 1e-7, 0, 0])])
    whole = (6 * np.vstack([vertices, vertices + np.array([7 / 6, 0, 0])])).round() + 5e6
    assert gk.Mesh(exact, faces).mode_count == gk.Mesh(whole, faces).mode_count == 32


def test_a_saved_mesh_keeps_the_rows_that_it_was_saved_with():
    vertices, faces = globe(np.float32, 6371).astype(float), grid_mesh(25, 13)[1]
    cut_open = gk.Mesh(vertices, faces, weld=False)
    again = gk.Mesh.from_record(cut_open.to_record() | {"weld": True})
    assert np.array_equal(again.everywhere(), cut_open.everywhere())
    assert not (again.laplacian()[0] != cut_open.laplacian()[0]).nnz


@pytest.mark.parametrize("columns", [("x", "y"), ("lon", "lat")])
def test_the_pixels_of_a_raster_with_gaps_are_vertices(columns):
    random = np.random.default_rng(0)
    pixels = np.mgrid[:60, :45].reshape(2, -1).T * [0.0093, 0.0121] + [-95.9, 34.3]
    xy = pd.DataFrame(pixels[random.random(len(pixels)) < 0.6].round(6), columns=columns)
    mesh = gk.Mesh.around(xy)
    assert mesh.interpolation(mesh.locate(xy)).max(axis=1).min() > 0.99
    inner = np.unique(mesh.interpolation(mesh.locate(xy)).indices)
    assert (np.bincount(mesh.faces.ravel())[inner] == 6).all()
    kernel = gk.Matern(mesh, 1, 5 if mesh.radius else 0.05)
    np.testing.assert_allclose(kernel.diag(xy[:3]).detach(), 1, atol=0.02)


def test_joined_meshes_keep_their_margins_and_their_globe():
    xy = np.eye(3, 2)
    first, second = (gk.Mesh.around(xy + shift, edge=0.1) for shift in (0, 10))
    alone, joined = (
        gk.Matern(mesh, 1, 0.5)(xy).detach() for mesh in (first, gk.Mesh.join(first, second))
    )
    np.testing.assert_allclose(joined, alone, atol=1e-4)
    globe = gk.Mesh.sphere(0.3)
    caps = gk.Mesh.join(*(globe.restrict(side * globe.vertices[:, 2] > 0.3) for side in (1, -1)))
    assert caps.outside([[0, 60], [0, 0], [90, -70]]).tolist() == [False, True, False]


@pytest.mark.parametrize("lon, lat", [([180, -180], [5, 5]), ([0, 50], [90, 90])])
def test_two_spellings_of_one_place_are_one_position(lon, lat):
    with pytest.raises(ValueError, match="1 distinct position"):
        gk.Mesh.around({"lon": lon, "lat": lat})


def test_tables_of_vertices_and_corners_go_by_name():
    table = pd.DataFrame({"z": [0, 0, 0, 3], "y": [0, 0, 2, 0], "x": [0, 1, 0, 0]})
    faces, expected = [[0, 1, 2], [0, 1, 3]], table[["x", "y", "z"]].to_numpy()
    assert np.array_equal(gk.Volume(table, [[0, 1, 2, 3]]).vertices, expected)
    assert np.array_equal(gk.PointCloud(table).points, expected)
    for given in (table, table.rename(columns={"z": "height"}), table.assign(number=range(4))):
        assert np.array_equal(gk.Mesh(given, faces).vertices, expected)
    corners = table[["y", "x"]][:3]
    assert gk.Mesh.from_polygon(corners, 0.5).vertices.max(axis=0).tolist() == [1, 2, 0]
    with pytest.raises(ValueError, match="in degrees"):
        gk.Mesh.from_polygon(corners.set_axis(["lat", "lon"], axis=1))
