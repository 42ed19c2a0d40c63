import numpy as np
import pytest
from numpy.testing import assert_allclose

import geokern as gk
from tests.plot.reading import headings, positions


def test_training_draws_every_column_of_the_history(ard):
    figure = gk.plot.training(ard)
    assert headings(figure) == ["log likelihood", "variance", "lengthscale", "noise variance"]
    assert_allclose(np.column_stack([trace.y for trace in figure.data]), ard.history, rtol=1e-6)


def test_pairs_draw_the_path(ard):
    names = ["variance", "lengthscale[1]", "noise_variance"]
    paths = gk.plot.pairs(ard, names).data[::2]
    for path, pair in zip(paths, ([0, 1], [0, 2], [1, 2]), strict=True):
        assert_allclose(positions(path), ard.history[names].iloc[:, pair], rtol=1e-6)
    assert len(gk.plot.pairs(ard).data) == 2 * 10
    with pytest.raises(ValueError, match="two or more of"):
        gk.plot.pairs(ard, ["variance", "width"])


def test_relevance_ranks_inputs_whatever_their_units(ard):
    figure = gk.plot.relevance(ard, names=["slope", "wave", "dummy"])
    assert figure.layout.yaxis.ticktext == ("dummy", "slope", "wave")
    ratios = ard.points.numpy().std(axis=0) / ard.kernel.lengthscale
    assert_allclose(figure.data[0].x, ratios[[2, 0, 1]])


def test_relevance_names_the_columns_that_kernels_read():
    flat = gk.Heat(gk.Euclidean(2), lengthscale=[4, 1]).on(["b", "c"])
    gp = gk.ExactGP(flat * gk.Heat(gk.Euclidean(1), lengthscale=2).on("a"))
    gp.fit({name: [-1, 1] for name in "abc"}, [0, 1], optimize=False)
    figure = gk.plot.relevance(gp)
    assert figure.layout.yaxis.ticktext == ("b", "a", "c")
    assert_allclose(figure.data[0].x, [0.25, 0.5, 1])


def test_models_with_nothing_to_show_say_so(ring):
    gp = gk.ExactGP(gk.Matern(ring)).fit(["a", "c"], [0, 1], optimize=False)
    with pytest.raises(ValueError, match="optimize=True"):
        gk.plot.training(gp)
    with pytest.raises(ValueError, match="ard=True"):
        gk.plot.relevance(gp)


def test_the_entries_of_ard_are_named_by_their_columns():
    east, north = np.random.default_rng(0).random((2, 30))
    kernel = gk.Matern(gk.Euclidean(2), ard=True).on(["east", "<north>"])
    gp = gk.ExactGP(kernel).fit({"east": east, "<north>": north}, np.sin(5 * east) + north)
    curves = {trace.name: trace.y for trace in gk.plot.training(gp).data}
    np.testing.assert_allclose(curves["lengthscale[east]"], gp.history["lengthscale[0]"], 1e-6)
    walk = gk.plot.pairs(gp, ["lengthscale[0]", "lengthscale[1]"])
    assert walk.layout.yaxis.title.text == "lengthscale[&lt;north&gt;]"
