"""A field on a space, from its values to a self-contained page."""

import numpy as np
import plotly.graph_objects as go
from scipy import sparse

import geokern as gk
from benchmarks import subjects
from benchmarks.harness import clock
from benchmarks.races import Race
from benchmarks.races.files import scratch
from benchmarks.subjects import Subject


def _inputs(subject: Subject) -> tuple[tuple, np.ndarray, np.ndarray]:
    """The subject's arrays, a position for each point, and a value."""
    arrays, random = subject.arrays(), np.random.default_rng(0)
    count = arrays[0].shape[0]
    positions = random.random((count, 2)) if subject.kind == "Graph" else arrays[0]
    return arrays, positions, random.standard_normal(count)


def ours(subject: Subject) -> dict:
    arrays, positions, values = _inputs(subject)
    placed = {"positions": positions} if subject.kind == "Graph" else {}
    space, field = getattr(gk, subject.kind)(*arrays, **placed), gk.plot.field
    with scratch("page.html") as path, clock(figures := {}):
        field(space, values).write_html(path)
    return figures


def plotly(subject: Subject) -> dict:
    arrays, positions, values = _inputs(subject)
    with scratch("page.html") as path, clock(figures := {}):
        axes = dict(zip("xyz", positions.T, strict=False))
        dots = {"mode": "markers", "marker": {"color": values, "size": 3}} | axes
        if subject.kind == "Mesh":
            corners = dict(zip("ijk", arrays[1].T, strict=True))
            traces = [go.Mesh3d(intensity=values, **axes, **corners)]
        elif subject.kind == "Graph":
            edges = sparse.triu(arrays[0], format="coo")
            ends = np.full((edges.nnz, 3, 2), np.nan)
            ends[:, 0], ends[:, 1] = positions[edges.row], positions[edges.col]
            x, y = ends.reshape(-1, 2).T
            traces = [go.Scattergl(x=x, y=y, mode="lines"), go.Scattergl(**dots)]
        else:
            traces = [go.Scatter3d(**dots)]
        go.Figure(traces).write_html(path)
    return figures


RACES = [
    Race("plot to HTML", each.title, ours, {"plotly": plotly}, (each,))
    for each in (
        subjects.SMALL_SCAN,
        subjects.PART,
        subjects.SMALL_ROADS,
        subjects.ROADS,
        subjects.CLOUD,
    )
]
