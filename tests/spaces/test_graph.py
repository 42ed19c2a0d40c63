import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from geokern.spaces import Graph

WEIGHTS = np.array([[9, 200, 100, 0], [200, 0, 0, 0], [100, 0, 0, 0], [0, 0, 0, 5]], dtype=np.uint8)
LAPLACIAN = [[300, -200, -100, 0], [-200, 200, 0, 0], [-100, 0, 100, 0], [0, 0, 0, 0]]


def with_nodes(nodes):
    return Graph(np.ones((len(nodes), len(nodes))), nodes=nodes)


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.ndarray.tolist,
        pd.DataFrame,
        sparse.csr_matrix,
        sparse.lil_array,
        nx.from_numpy_array,
        lambda a: torch.tensor(a, dtype=torch.float32, requires_grad=True),
        lambda a: torch.tensor(a).to_sparse(),
    ],
)
def test_every_kind_of_adjacency_gives_the_same_laplacian(convert):
    graph = Graph(convert(WEIGHTS))
    stiffness, mass = graph.laplacian()
    assert stiffness.toarray().tolist() == LAPLACIAN and stiffness.nnz == 7
    assert mass.tolist() == [1] * 4 and graph.nodes == [0, 1, 2, 3]
    assert repr(graph) == "Graph(4 nodes, 2 edges)"


def test_narrow_types_do_not_wrap():
    repeated = sparse.coo_array((np.full(4, 200, dtype=np.uint8), ([0, 0, 1, 1], [1, 1, 0, 0])))
    assert Graph(repeated).adjacency[0, 1] == 400
    assert Graph(WEIGHTS > 0).laplacian()[0][0, 0] == 2


def test_the_normalized_laplacian_matches_networkx():
    network = nx.karate_club_graph()
    network.add_node(34)
    graph = Graph(network, normalized=True)
    stiffness = graph.laplacian()[0]
    expected = nx.normalized_laplacian_matrix(network).toarray()
    np.testing.assert_allclose(stiffness.toarray(), expected, atol=1e-14)
    assert (stiffness != stiffness.T).nnz == 0
    np.testing.assert_allclose(stiffness @ graph.null_vector(), 0, atol=1e-13)
    assert graph.null_vector().min() == 1


def test_integer_labels_are_sorted_with_their_rows_and_positions():
    graph = Graph(WEIGHTS, nodes=np.array([40, -3, 7, 1]), positions=np.arange(8).reshape(4, 2))
    assert graph.nodes == [-3, 1, 7, 40]
    assert graph.adjacency[3, 0] == 200 and graph.adjacency[3, 2] == 100
    assert graph.positions[:, 0].tolist() == [2, 6, 4, 0]
    assert graph.encode([40, -3]).tolist() == [40, -3]
    for x in (
        [40, 1],
        [[40], [1]],
        torch.tensor([[40.0], [1.0]]),
        pd.Series([40, 1], dtype=object),
    ):
        assert graph.vertex_numbers(x).tolist() == [3, 1]


@pytest.mark.parametrize(
    "nodes",
    [
        ["b", "a", "10"],
        [(0, 1), (1, 0), (0, 0)],
        ["a", 1, (2, 3)],
        [1, 2**60, 2**60 + 1],
        [2, 4, 6],
    ],
)
def test_labels_survive_encoding_as_floats(nodes):
    graph = with_nodes(nodes)
    asked = [nodes[2], nodes[0], nodes[2]]
    for x in (asked, pd.Series(asked), pd.DataFrame({"node": asked}), [[n] for n in asked]):
        assert graph.vertex_numbers(x).tolist() == [2, 0, 2]
    assert graph.vertex_numbers(nodes[1]).tolist() == [1]
    encoded = torch.tensor(graph.encode(asked), dtype=torch.float64)[:, None]
    assert graph.locate(encoded, encoded=True).tolist() == [[2], [0], [2]]
    assert graph.locate([]).shape == (0, 1)


def test_rows_of_an_array_are_tuple_labels():
    network = nx.grid_2d_graph(3, 4)
    graph = Graph(network, positions={node: node for node in network})
    found = graph.vertex_numbers(np.array([[2, 1], [0, 3]]))
    assert graph.positions[found].tolist() == [[2, 1], [0, 3]]


def test_a_labelled_table_keeps_its_labels():
    table = pd.DataFrame(WEIGHTS, index=list("wxyz"), columns=list("wxyz"))
    graph = Graph(table[list("zyxw")])
    assert graph.nodes == list("wxyz") and graph.laplacian()[0].toarray().tolist() == LAPLACIAN


@pytest.mark.parametrize(
    ("nodes", "x", "message"),
    [
        ([2, 4, 6], [2, 3], r"x\[1\] is 3, an unknown node"),
        ([0, 1, 2], [-1], "-1, an unknown"),
        ([0, 1, 2], [0.5], "0.5, an unknown"),
        ([0, 1, 2], [np.nan], "NaN"),
        ([0, 1, 2], [0, "1"], r"x\[1\] is '1'"),
        ([0, 1, 2], np.array([True, False, True]), "boolean mask"),
        ([0, 1, "a"], [True, False, True], "boolean mask"),
        ([0, 1, 2**24], torch.tensor([2.0**24 + 1]), "float32 rounds"),
        (["a", "b"], [0], "0, an unknown"),
        (["a", "b"], "ab", "'ab', an unknown"),
    ],
)
def test_unknown_nodes_are_named(nodes, x, message):
    with pytest.raises(ValueError, match=message):
        with_nodes(nodes).locate(x)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": [[0, -1], [-1, 0]]}, r"\[0, 1\] is -1.*negative"),
        ({"data": [[0, np.nan], [1, 0]], "nodes": ["a", "b"]}, r"\['a', 'b'\] is NaN"),
        ({"data": [[0, 1e-20], [0, 0]]}, r"asymmetric.*\[0, 1\] is 1e-20.*\[1, 0\] is 0"),
        ({"data": np.ones((2, 3))}, r"shape \(2, 3\)"),
        ({"data": np.ones((0, 0))}, "at least one row"),
        ({"data": "roads.csv"}, "Graph.load"),
        ({"nodes": ["a"]}, "1 labels for 2 rows"),
        ({"nodes": ["a", "a"]}, "'a' twice"),
        ({"positions": {0: (0, 0)}}, "lacks the node 1"),
        ({"positions": np.ones((3, 2))}, r"positions has shape \(3, 2\)"),
    ],
)
def test_bad_graphs_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Graph(**{"data": np.ones((2, 2))} | change)


def test_a_file_gives_labels_and_weights(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target,weight\n30,10,2\n10,20,5\n")
    graph = Graph.load(tmp_path / "edges.csv")
    assert graph.nodes == [10, 20, 30]
    assert graph.adjacency.toarray().tolist() == [[0, 5, 2], [5, 0, 0], [2, 0, 0]]


def test_a_dataframe_keeps_its_labels_however_it_was_read():
    path = [[0, 1, 0], [1, 0, 2], [0, 2, 0]]
    from_csv = pd.DataFrame(path, index=[1, 2, 3], columns=["1", "2", "3"])[["3", "1", "2"]]
    assert Graph(from_csv).nodes == [1, 2, 3]
    assert Graph(from_csv).adjacency.toarray().tolist() == path
    assert Graph(pd.DataFrame(path, columns=list("abc"))).nodes == list("abc")
    assert Graph(pd.DataFrame(path, index=list("abc"))).nodes == list("abc")
    with pytest.raises(ValueError, match="not the same labels"):
        Graph(pd.DataFrame(path, index=list("abc"), columns=list("abd")))


def test_a_table_of_nodes_gives_its_coordinates_and_not_its_labels():
    table = pd.DataFrame({"Node": [1, 0], "y": [5.0, 6.0], "x": [7.0, 8.0], "size": [3, 4]})
    assert Graph([[0, 1], [1, 0]], positions=table).positions.tolist() == [[8, 6], [7, 5]]


def test_dates_stay_dates_as_labels():
    days = np.array(["2020-01-02", "2020-01-01"], dtype="datetime64[ns]")
    graph = Graph([[0, 1], [1, 0]], nodes=days)
    assert [node.day for node in graph.nodes] == [2, 1]
    assert graph.encode(days[::-1]).tolist() == [1, 0]
