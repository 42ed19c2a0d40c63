import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from shapely import LineString

import geokern as gk

COLUMNS = ["source", "target", "length"]


def table(*edges):
    return pd.DataFrame(edges, columns=COLUMNS)


def covariance(space, x, nu=1.5, lengthscale=1.0):
    return gk.Matern(space, nu=nu, lengthscale=lengthscale)(x).detach().numpy()


class Lines(pd.DataFrame):
    """As much of a GeoDataFrame as is read."""

    crs = "EPSG:4326"


@pytest.mark.parametrize("nu", [0.5, 1.5])
@pytest.mark.parametrize("is_circle", [False, True])
def test_matern_on_an_interval_and_a_circle_is_the_sum_of_its_images(nu, is_circle):
    space = gk.MetricGraph(table((0, 1, 1.0), (1, 2 * (not is_circle), 3.0)))
    along = np.linspace(0, 4, 201)

    def images(offsets, period):
        scaled = (2 * nu) ** 0.5 * np.abs(offsets[..., None] + period * np.arange(-9, 10))
        return ((1 + scaled * (nu > 1)) * np.exp(-scaled)).sum(axis=-1)

    expected = images(along[:, None] - along, 4 if is_circle else 8)
    if not is_circle:
        expected += images(along[:, None] + along, 8)
    expected /= np.trapezoid(expected.diagonal(), along) / 4
    x = space.at((along > 1).astype(int), np.where(along > 1, (along - 1) / 3, along))
    np.testing.assert_allclose(covariance(space, x, nu), expected, atol=0.004)


def line_matern(first, second, nu=1.5):
    scaled = (2 * nu) ** 0.5 * np.abs(first[:, None] - second)
    return (1 + scaled * (nu > 1)) * np.exp(-scaled)


@pytest.mark.parametrize("nu", [0.5, 1.5])
def test_a_short_lengthscale_on_a_long_road_has_the_closed_form(nu):
    road, along = gk.MetricGraph(table((0, 1, 300.0))), np.linspace(150, 153, 12)
    found = covariance(road, road.at(0, along / 300), nu)
    mean_variance = 1 + (1 if nu < 1 else 2 / 3**0.5) / 300  # it doubles at the two ends
    np.testing.assert_allclose(found, line_matern(along, along, nu) / mean_variance, atol=0.004)


def test_a_fit_finds_a_short_lengthscale_on_a_long_road_and_saves_it(tmp_path):
    random, road = np.random.default_rng(0), gk.MetricGraph(table((0, 1, 1000.0)))
    along, asked = random.uniform(400, 600, 400), random.uniform(400, 600, 100)
    root = np.linalg.cholesky(line_matern(along, along) + 0.01 * np.eye(400))
    white = random.standard_normal(400)
    gp = gk.ExactGP(gk.Matern(road, 1.5)).fit(road.at(0, along / 1000), root @ white)
    half = np.linalg.solve(root, line_matern(along, asked))
    found, std = gp.predict(x := road.at(0, asked / 1000)), np.sqrt(1 - (half**2).sum(axis=0))
    assert gp.kernel.lengthscale == pytest.approx(1, rel=0.2)
    assert np.mean(((found.mean - white @ half) / std) ** 2) < 0.15**2
    gp.save(tmp_path / "road.gk")
    loaded = gk.load(tmp_path / "road.gk")
    np.testing.assert_allclose(loaded.predict(x).mean, found.mean, atol=1e-9)
    loaded.kernel.lengthscale = 0.1
    assert loaded.kernel.domain.piece < 0.01


@pytest.mark.parametrize("seed", range(4))
def test_splitting_reversing_and_zero_lengths_change_nothing(seed):
    random = np.random.default_rng(seed)
    edges = [(*random.integers(6, size=2).tolist(), random.uniform(0.2, 2)) for _ in range(9)]
    edges += [(node, 6, 1.0) for node in range(6)]
    cuts, fractions = random.random((2, len(edges)))
    split = []
    for number, ((source, target, length), cut) in enumerate(zip(edges, cuts, strict=True)):
        one, other = -1 - number, 100 + number
        split += [(source, one, cut * length), (one, other, 0), (target, other, (1 - cut) * length)]
    before, after = (
        gk.MetricGraph(table(*edges), piece=0.3),
        gk.MetricGraph(table(*split), piece=0.3),
    )
    assert gk.MetricGraph(table(*split)).piece == pytest.approx(gk.MetricGraph(table(*edges)).piece)
    late = fractions > cuts
    shares = np.where(late, (1 - fractions) / (1 - cuts), fractions / cuts)
    x, same = (
        before.at(range(len(edges)), fractions),
        after.at(3 * np.arange(15) + 2 * late, shares),
    )
    np.testing.assert_allclose(covariance(after, same), covariance(before, x), atol=1e-9)
    middles = covariance(before, before.at(range(15), cuts))
    np.testing.assert_allclose(covariance(after, range(100, 115)), middles, atol=1e-9)
    np.testing.assert_allclose(after.as_given(after.locate(same)), same, atol=1e-12)


def streets():
    """As OSMnx gives them: a two-way street with a bend, a parallel one, and a one-way street."""
    graph = nx.MultiDiGraph(crs="epsg:4326")
    for node, (x, y) in {7: (10.0, 60.0), 3: (10.002, 60.0), 5: (10.002, 60.002)}.items():
        graph.add_node(node, x=x, y=y)
    bend = LineString([(10, 60), (10.001, 59.9995), (10.002, 60)])
    graph.add_edge(7, 3, length=157.0, geometry=bend)
    graph.add_edge(3, 7, length=157.0, geometry=bend.reverse())
    graph.add_edge(7, 3, length=111.0)
    graph.add_edge(3, 5, length=222.0)
    return graph


def test_a_two_way_street_is_one_road_and_parallel_ones_are_two():
    space = gk.MetricGraph(streets(), piece=10)
    plain = gk.MetricGraph(table((7, 3, 157.0), (7, 3, 111.0), (3, 5, 222.0)), piece=10)
    x = space.at([(7, 3, 0), (3, 7, 0), (7, 3, 1), (5, 3)], [0.25, 0.75, 0.5, 0.1])
    same = plain.at([0, 0, 1, 2], [0.25, 0.25, 0.5, 0.9])
    found, expected = (covariance(*pair, lengthscale=90) for pair in ((space, x), (plain, same)))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    with pytest.raises(ValueError, match=r"give \(u, v, key\)"):
        space.at([(7, 3)], 0.5)
    with pytest.raises(ValueError, match="no edge"):
        space.at([(7, 5)], 0.5)


def test_snapping_follows_bends_and_true_distances():
    space = gk.MetricGraph(streets())
    # The second is 28 m from one street and 44 m from another, which is nearer in degrees.
    xy = pd.DataFrame({"lat": [59.9994, 60.0004], "lon": [10.001, 10.0015]})
    np.testing.assert_allclose(space.snap(xy), space.at([(7, 3, 0), (3, 5)], [0.5, 0.2]), atol=1e-3)
    with pytest.raises(ValueError, match="too far"):
        space.snap([[60.0, 10.0]])
    with pytest.raises(ValueError, match=r"graph\.snap"):
        space.locate([[10.001, 60.0]])


def test_the_columns_of_positions_go_by_name():
    nodes = pd.DataFrame({"lat": [60, 60, 60.002], "lon": [10, 10.002, 10.002], "height": 5.0})
    space = gk.MetricGraph(table((0, 1, 111.0), (1, 2, 222.0)), positions=nodes)
    np.testing.assert_allclose(space.snap([[10.0015, 60.0004]]), [[1, 0.2]], atol=1e-3)


def test_snapping_is_to_the_closest_point():
    graph = nx.random_geometric_graph(30, 0.3, seed=0)
    places = np.array([graph.nodes[node]["pos"] for node in graph])
    nx.set_edge_attributes(graph, 1.0, "length")
    tails, heads = places[np.array(graph.edges).T]
    xy = np.random.default_rng(0).random((50, 2))
    edge, fraction = gk.MetricGraph(graph).snap(xy).T
    feet = tails[edge.astype(int)] + fraction[:, None] * (heads - tails)[edge.astype(int)]
    least = cdist(xy, np.linspace(tails, heads, 300).reshape(-1, 2)).min(axis=1)
    np.testing.assert_allclose(np.linalg.norm(feet - xy, axis=1), least, atol=6e-4)


def test_lines_meet_where_they_share_a_corner_and_degrees_are_not_lengths():
    main = LineString([(10, 60), (10, 60.5), (10, 61)])
    lines = {"geometry": [main, LineString([(10, 60.5), (11, 60.5)]), main.reverse()]}
    space = gk.MetricGraph(Lines(lines))
    assert space.volume == pytest.approx(111_195 * (1 + np.cos(np.radians(60.5))), rel=1e-4)
    assert len(space) == 4
    points = space.locate(space.at([0, 1, 2, 0, 2], [0.5, 0, 0.5, 0.2, 0.8]))
    weights = space.interpolation(points).toarray()
    np.testing.assert_allclose(weights, weights[[0, 0, 0, 3, 3]], atol=1e-6)
    assert gk.MetricGraph(pd.DataFrame(lines), length=None).volume == pytest.approx(2)
    with pytest.raises(ValueError, match="may be longitudes"):
        gk.MetricGraph(pd.DataFrame(lines))
    with pytest.raises(ValueError, match="measured in degrees"):
        gk.MetricGraph(Lines(lines | {"length": [1.0, 1.0, 1.0]}))


def test_tuples_as_labels_and_nodes_on_no_edge():
    graph = nx.grid_2d_graph(2, 3)
    nx.set_edge_attributes(graph, 2.0, "length")
    graph.add_node((9, 9))
    space = gk.MetricGraph(graph, piece=0.5)
    assert np.array_equal(space.locate([(0, 1)]), space.locate(space.at(((0, 0), (0, 1)), 1)))
    assert np.isnan(space.eigenpairs(2).vectors[:, 1]).tolist() == [False] * 6 + [True]
    with pytest.raises(ValueError, match="on no edge"):
        space.locate([(9, 9)])


def test_a_filter_takes_values_as_linear_between_the_nodes():
    space = gk.MetricGraph(table((0, 1, 1.0), (1, 2, 3.0)), piece=0.05)
    mean = space.filter(lambda eigenvalues: np.exp(-40 * eigenvalues), [0, 4, 0])
    np.testing.assert_allclose(mean, 2, atol=1e-6)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (table((0, 1, -1.0)), "negative"),
        (table((0, 1, np.nan)), "NaN"),
        (table((0, 1, 0.0)), "length 0"),
        (table(), "no edges"),
        (table((0, 1, 1.0)).rename(columns={"length": "km"}), "name the column"),
        (table((0, 1, 1.0)).drop(columns="source"), "source and target"),
        (nx.path_graph(3), "has no 'length'"),
        ("roads.csv", "read_csv"),
    ],
)
def test_bad_graphs_are_refused(graph, message):
    with pytest.raises(ValueError, match=message):
        gk.MetricGraph(graph)


@pytest.mark.parametrize("nu", [0.5, 1.5])
def test_traffic_speeds_match_the_exact_fit_of_the_r_package(real_data, nu):
    names = "metric_edges", "metric_observations", "metricgraph_fits"
    edges, speeds, fits = (pd.read_csv(real_data / "anchors" / f"pems_{n}.csv") for n in names)
    exact = fits[fits["alpha"] == nu + 0.5].set_index("term")["value"]
    roads = gk.MetricGraph(edges)
    x, y = roads.at(speeds["edge"], speeds["position"]), speeds["speed"].to_numpy()
    gp = gk.ExactGP(gk.Matern(roads, nu=nu), priors=None).fit(x, y)
    assert gp.log_marginal_likelihood() == pytest.approx(exact["log_likelihood"], abs=0.3)
    assert np.sqrt(np.mean((gp.leave_one_out().mean - y) ** 2)) < exact["rmse"] + 0.014


def test_snapping_needs_a_limit_and_positions_that_make_sense():
    road = gk.MetricGraph(table((0, 1, 1.0)), positions=[[0, 0], [1, 0]])
    with pytest.raises(ValueError, match="max_distance is nan"):
        road.snap([[0.5, 5]], max_distance=np.nan)
    with pytest.raises(ValueError, match="at one position"):
        gk.MetricGraph(table((0, 1, 1.0)), positions=np.zeros((2, 2))).snap([[0, 0]])


@pytest.mark.parametrize("piece, is_coarse", [(1, True), (0.25, False)])
def test_the_summary_says_when_the_pieces_are_too_long(piece, is_coarse):
    kernel = gk.Matern(gk.MetricGraph(table((0, 1, 9.0)), piece=piece), lengthscale=1)
    gp = gk.ExactGP(kernel, noise_variance=0.1).fit([0, 1], [0.0, 1.0], optimize=False)
    assert ("give piece=0.25" in str(gp.summary())) == is_coarse
