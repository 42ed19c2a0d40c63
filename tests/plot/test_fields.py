import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import geokern as gk
from tests.plot.reading import headings, limits, positions, traces


def test_mesh_keeps_vertex_numbers_and_leaves_out_unused_vertices(sheet):
    values = np.r_[np.nan, np.arange(60.0) ** 2]
    [mesh] = gk.plot.field(sheet, values).data
    assert_array_equal(mesh.customdata[np.column_stack([mesh.i, mesh.j, mesh.k])], sheet.faces)
    assert_allclose(positions(mesh), sheet.vertices[mesh.customdata], atol=1e-6)
    assert_allclose(mesh.intensity, values[mesh.customdata])


@pytest.mark.parametrize("seed", range(6))
def test_shapes_are_whole_and_in_true_proportion(seed):
    random = np.random.default_rng(seed)
    points = (random.normal(size=(50, 3)) * random.uniform(0.1, 5, 3) + 7) * 10.0 ** (seed - 3)
    scene = gk.plot.field(gk.PointCloud(points), np.arange(50)).layout.scene
    low, high = np.array([scene[f"{axis}axis"].range for axis in "xyz"]).T
    sides, eye, centre, up = (
        np.array([vector[axis] for axis in "xyz"])
        for vector in (scene.aspectratio, scene.camera.eye, scene.camera.center, scene.camera.up)
    )
    assert_allclose(sides / (high - low), sides[0] / (high - low)[0])
    rays = (points - (low + high) / 2) * sides / (high - low) - eye
    ahead = (centre - eye) / np.linalg.norm(centre - eye)
    up = up - (up @ ahead) * ahead
    assert (abs(rays @ up) / np.linalg.norm(up) < np.tan(np.pi / 8) * (rays @ ahead)).all()


def test_large_offsets_lose_no_detail(sheet):
    far = gk.Mesh(sheet.vertices + np.array([665187.5, 5648349.9, 0]), sheet.faces)
    values = 1e9 + np.arange(61) / 100
    [mesh] = gk.plot.field(far, values).data
    steps = np.diff(positions(mesh).astype(np.float32), axis=0)
    assert_allclose(steps, np.diff(sheet.vertices[1:], axis=0), atol=1e-6)
    assert_array_equal(mesh.intensity, values[1:])


def test_missing_values_are_grey_and_lone_ones_still_show(sheet):
    values = dict.fromkeys(range(1, 13), 1.0) | {40: 5.0}
    colored, grey, lone = gk.plot.field(sheet, values).data
    assert (len(colored.i), len(grey.i), grey.intensity) == (10, 80, None)
    assert set(zip(lone.customdata, lone.marker.color, strict=True)) == {(40, 5.0)}


def test_a_graph_takes_values_by_label_and_draws_each_edge_once(ring):
    values = pd.Series(np.arange(12.0), index=sorted(ring.nodes), name="flow")
    figure = gk.plot.field(ring, values)
    edges, nodes = figure.data
    assert dict(zip(nodes.customdata, nodes.marker.color, strict=True)) == values.to_dict()
    number = {tuple(at): index for index, at in enumerate(positions(nodes))}
    ends = positions(edges).reshape(-1, 3, 2)[:, :2]
    drawn = sorted(sorted(number[tuple(end)] for end in edge) for edge in ends)
    assert drawn == sorted(sorted([index, (index + 1) % 12]) for index in range(12))
    assert headings(figure) == ["flow"]
    assert figure.layout.yaxis.scaleanchor == "x"


@pytest.mark.parametrize("dim", [2, 3])
def test_given_positions_are_used(ring, dim):
    given = np.random.default_rng(0).normal(size=(12, dim))
    figure = gk.plot.field(gk.Graph(ring.adjacency, positions=given), np.arange(12))
    assert_allclose(positions(figure.data[1]), given, atol=1e-6)


def test_a_graph_of_100_000_edges_is_all_webgl():
    path = sparse.diags_array([np.ones(224)] * 2, offsets=[-1, 1])
    graph = gk.Graph(sparse.kronsum(path, path))
    edges, nodes = gk.plot.field(graph, {0: 1.0, 7: 2.0}).data[::2]
    assert len(edges.x) == 3 * 100_800
    assert edges.type == nodes.type == "scattergl"  # or the edges would cover the nodes


def test_scales_suit_the_values(ring):
    assert limits(gk.plot.field(ring, np.linspace(-2, 3, 12))) == (-3, 3)
    assert limits(gk.plot.field(ring, np.linspace(-0.1, 3, 12))) == (-0.1, 3)
    assert limits(gk.plot.field(ring, np.full(12, 4))) == (2, 6)
    assert limits(gk.plot.field(ring, np.arange(12), limits=(0, 100))) == (0, 100)


def test_classes_are_never_blended_on_a_mesh(sheet):
    labels = np.array(["oak", "ash", "yew"])[np.arange(61) // 21]
    figure = gk.plot.field(sheet, labels)
    [mesh], names = figure.data, figure.layout.coloraxis.colorbar.ticktext
    assert mesh.intensitymode == "cell"
    assert_array_equal(np.array(names)[mesh.intensity.astype(int)], labels[mesh.customdata])
    assert (sheet.faces == mesh.customdata[:, None]).any(axis=1).all()


def test_columns_get_a_panel_each(ring):
    table = pd.DataFrame({"May": np.arange(12), "June": np.arange(12) + 5}, index=ring.nodes)
    figure = gk.plot.field(ring, table)
    assert (headings(figure), limits(figure)) == (["May", "June"], (0, 16))
    assert figure.layout.xaxis2.matches == "x"


def test_euclidean_fields():
    [curve] = gk.plot.field(gk.Euclidean(1), [9, 1, 4], x=[3, 1, 2]).data
    assert_array_equal(positions(curve), [[1, 1], [2, 4], [3, 9]])
    plane = gk.Euclidean(2, bounds=[(0, 1), (0, 2)])
    [contour] = traces(gk.plot.field(plane, lambda x: x[:, 0] + 10 * x[:, 1]), "contour")
    assert_allclose(contour.z, contour.x + 10 * contour.y[:, None], rtol=1e-6)


def test_frames_hold_the_values_and_not_the_geometry(sheet):
    values = np.random.default_rng(0).normal(size=(61, 4))
    figure = gk.plot.animate(sheet, values, times=[0.5, 1.0, 1.5, "<b>"])
    assert [step.label for step in figure.layout.sliders[0].steps][2:] == ["1.5", "&lt;b&gt;"]
    for frame, column in zip(figure.frames, values.T, strict=True):
        assert_allclose(frame.data[0].intensity, column[1:], atol=1e-6)
        assert frame.data[0].x is None and frame.data[0].i is None


def test_values_may_go_missing_between_frames(ring):
    values = np.arange(24.0).reshape(12, 2)
    values[3, 1] = np.nan
    blank, colored = gk.plot.animate(ring, values).frames[1].data
    assert list(blank.customdata) == [ring.nodes[3]]
    assert_array_equal(colored.marker.color, np.delete(values[:, 1], 3))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ring: gk.plot.field(ring, np.ones(5)), "values has shape"),
        (lambda ring: gk.plot.field(ring, np.full(12, np.nan)), "0 numbers"),
        (lambda ring: gk.plot.field(ring, np.ones((12, 17))), "use animate"),
        (lambda ring: gk.plot.field(ring, np.ones(12), limits=(2, 1)), "limits"),
        (lambda ring: gk.plot.field(ring, np.ones(12), dim=4), "dim is 4"),
        (lambda ring: gk.plot.field(ring, np.ones(12), x=[1]), "for Euclidean"),
        (lambda ring: gk.plot.field("ring.csv", np.ones(12)), "space is a str"),
        (lambda ring: gk.plot.field(gk.Euclidean(1), np.sin), "no bounds"),
        (lambda ring: gk.plot.field(gk.Euclidean(3), np.sin), "cannot be drawn"),
        (lambda ring: gk.plot.animate(ring, np.ones((12, 3)), [1, 2]), "times has 2"),
    ],
)
def test_bad_input_is_named(ring, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(ring)


def test_values_on_a_grid_fill_a_map():
    x = np.random.default_rng(0).permutation(np.argwhere(np.ones((7, 5)))[1:] * [0.5, 2])
    [image] = gk.plot.field(gk.Euclidean(2), x @ [1, 10], x=x).data
    expected = image.x + 10 * image.y[:, None]
    expected[0, 0] = np.nan
    assert image.type == "heatmap" and image.z.shape == (5, 7)
    assert_allclose(image.z, expected)
