import numpy as np
import pytest
from numpy.testing import assert_allclose

import geokern as gk
from tests.plot.reading import headings, traces


def test_samples_are_the_kernels_paths(sheet):
    kernel = gk.Matern(sheet)
    shown = [mesh.intensity for mesh in gk.plot.samples(kernel, 2, seed=3).data]
    assert_allclose(shown, kernel.sample(2, seed=3)()[:, 1:].detach(), atol=1e-5)
    with pytest.raises(ValueError, match="17 3D panels"):
        gk.plot.samples(kernel, 17)


def test_named_kernels_stand_side_by_side():
    line = gk.Euclidean(1)
    kernels = {"a < b": gk.Heat(line, variance=9), "sum": gk.Periodic(line, 24) + gk.Linear(line)}
    figure = gk.plot.samples(kernels, 1)
    assert headings(figure) == ["a &lt; b", "sum"]
    assert_allclose(abs(figure.data[0].y), 6)
    assert np.ptp(figure.data[-1].x) > 48
    assert len(traces(gk.plot.samples(gk.Heat(gk.Euclidean(2))), "contour")) == 3


def test_a_kernel_from_one_point(sheet, ring):
    [curve] = gk.plot.kernel(gk.Heat(gk.Euclidean(1), lengthscale=2), 50.0).data
    assert_allclose(curve.y, np.exp(-((curve.x - 50) ** 2) / 8), atol=1e-5)
    kernel = gk.Matern(sheet)
    for point in (20, sheet.vertices[20]):
        shown = gk.plot.kernel(kernel, point).data[0].intensity
        assert_allclose(shown, kernel([20], range(1, 61))[0].detach(), atol=1e-5)
    _, nodes, mark = gk.plot.kernel(gk.Heat(ring), "c").data
    assert nodes.customdata[nodes.marker.color.argmax()] == mark.customdata[0] == "c"
    assert gk.plot.kernel(kernel).data[1].customdata[0] == 1


def test_eigenfunctions_with_their_eigenvalues(ring):
    figure = gk.plot.eigenfunctions(gk.Euclidean(1, bounds=(0, np.pi)), [2])
    assert headings(figure)[0].endswith("λ = 9")
    assert_allclose(figure.data[0].y, (2 / np.pi) ** 0.5 * np.sin(3 * figure.data[0].x), atol=1e-5)
    figure = gk.plot.eigenfunctions(ring)
    wave, value = figure.data[1].marker.color, 2 - 2 * np.cos(np.pi / 6)
    assert len(headings(figure)) == 6 and headings(figure)[0].endswith(f"{value:.4g}")
    assert_allclose(ring.laplacian()[0] @ wave, value * wave, atol=1e-6)
    assert np.linalg.norm(wave) == pytest.approx(1, rel=1e-5)
