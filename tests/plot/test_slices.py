import numpy as np
import pytest

import geokern as gk
from tests.plot.reading import traces
from tests.shapes import grid_mesh

LINE = gk.Euclidean(1)


def named(figure, word):
    return next(trace for trace in figure.data if word in (trace.hovertemplate or ""))


@pytest.fixture
def traffic(ring):
    kernel = gk.Matern(ring).on("stop") * gk.Matern(LINE).on("hour")
    x = {"stop": list("abdfgk"), "hour": [7, 8, 8, 8, 9, 9]}
    return gk.ExactGP(kernel).fit(x, [1.0, 2.0, 0.5, -1.0, 0.0, 3.0], optimize=False)


@pytest.mark.parametrize(
    ("at", "hour", "seen"), [(None, 8, "bdf"), ({"hour": 9}, 9, "gk"), ({"hour": 8.5}, 8.5, "")]
)
def test_a_graph_in_time_is_drawn_at_one_time(traffic, ring, at, hour, seen):
    figure = gk.plot.posterior(traffic, at=at)
    expected = traffic.predict({"stop": ring.nodes, "hour": [hour] * len(ring)})
    np.testing.assert_allclose(named(figure, "mean").marker.color, expected.mean, atol=1e-5)
    np.testing.assert_allclose(named(figure, "deviation").marker.color, expected.std, atol=1e-5)
    assert "".join(named(figure, "observed").customdata) == seen
    assert figure.layout.title.text == f"hour = {hour}"


@pytest.mark.parametrize(("stop", "seen"), [("b", [8]), ("c", [])])
def test_fixing_the_node_draws_its_course_in_time(traffic, stop, seen):
    figure = gk.plot.posterior(traffic, at={"stop": stop})
    mean = named(figure, "mean")
    expected = traffic.predict({"stop": [stop] * len(mean.x), "hour": mean.x}).mean
    np.testing.assert_allclose(mean.y, expected, atol=1e-4)
    assert list(figure.data[-1].x) == seen


def test_a_slice_without_observations_keeps_its_own_scale():
    kernel = gk.Matern(gk.Euclidean(2)).on(["a", "b"]) * gk.Matern(gk.Euclidean(1)).on("t")
    x = dict(zip("abt", np.random.default_rng(0).random((3, 30)), strict=True))
    layout = gk.plot.posterior(gk.ExactGP(kernel).fit(x, 1000 + x["a"]), at={"t": 0.5}).layout
    assert 999 < layout.coloraxis.cmin < layout.coloraxis.cmax < 1002


def test_unused_vertices_are_left_out_of_a_slice():
    vertices, faces = grid_mesh(4, 4)
    mesh = gk.Mesh(np.vstack([[[5, 5, 5]], vertices]), faces + 1)
    gp = gk.ExactGP(gk.Matern(LINE).on(1) * gk.Matern(mesh).on(0))
    gp.fit([[1, 0], [7, 1], [12, 1]], [0.0, 1.0, 3.0], optimize=False)
    mean = traces(gk.plot.posterior(gp, at={1: 0.5}, surface=mesh), "mesh3d")[0]
    expected = gp.predict([[vertex, 0.5] for vertex in mean.customdata]).mean
    np.testing.assert_allclose(mean.intensity, expected, atol=1e-5)


@pytest.mark.parametrize("at", [8, {"day": 1}, {"hour": 8, "stop": "a"}])
def test_a_slice_must_name_columns_and_leave_a_space(traffic, at):
    with pytest.raises(ValueError, match="at is"):
        gk.plot.posterior(traffic, at=at)


@pytest.mark.parametrize("columns", ["place", ["east", "north"]])
def test_a_plane_in_named_columns_is_drawn_like_a_plain_one(columns):
    x = np.random.default_rng(0).random((9, 2))
    kernel, table = gk.Matern(gk.Euclidean(2)), {"place": x, "east": x[:, 0], "north": x[:, 1]}
    plain = gk.ExactGP(kernel).fit(x, x[:, 0], optimize=False)
    by_name = gk.ExactGP(kernel.on(columns)).fit(table, x[:, 0], optimize=False)
    first, second = (traces(gk.plot.posterior(gp), "contour")[0].z for gp in (plain, by_name))
    np.testing.assert_allclose(first, second, atol=1e-6)


def test_a_series_marks_the_observations_at_its_place_within_its_bounds():
    mesh, random = gk.Mesh.sphere(edge=0.5), np.random.default_rng(0)
    lon, lat = random.uniform(-60, 60, (2, 8))
    x = {"lon": np.tile(lon, 4), "lat": np.tile(lat, 4), "hour": np.arange(4.0).repeat(8)}
    kernel = gk.Matern(mesh).on(["lon", "lat"]) * gk.Matern(gk.Euclidean(1)).on("hour")
    gp = gk.ExactGP(kernel).fit(x, np.arange(32.0), optimize=False)
    figure = gk.plot.posterior(gp, series={"lon": lon[5], "lat": lat[5]}, bounds=(0, 2))
    assert figure.data[-1].y.tolist() == [5, 13, 21]
    with pytest.raises(ValueError, match="give a place"):
        gk.plot.posterior(gp, series={"hour": 1})
