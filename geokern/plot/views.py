"""Axes and cameras that show a shape whole and in its true proportions."""

from typing import Any

import numpy as np

_HALF_ANGLE = np.tan(np.pi / 8)  # of plotly's camera, from top to bottom
_MARGIN = 1.06


def flat_view(positions: np.ndarray) -> tuple[dict[str, Any], float]:
    """Hidden, equal axes around `positions` `(n, 2)`, and the picture's height over its width."""
    low, high = positions.min(axis=0), positions.max(axis=0)
    pad = 0.04 * (high - low).max() or 1.0
    x, y = (
        {"visible": False, "range": [start - pad, end + pad], "constrain": "domain"}
        for start, end in zip(low.tolist(), high.tolist(), strict=True)
    )
    width, height = high - low + 2 * pad
    return {"xaxis": x, "yaxis": y | {"scaleanchor": "x"}}, float(np.clip(height / width, 0.3, 2))


def solid_view(positions: np.ndarray) -> tuple[dict[str, Any], float]:
    """A scene that faces the broad side of `positions` `(n, 3)`, and its height over its width."""
    low, high = positions.min(axis=0), positions.max(axis=0)
    size = float((high - low).max()) or 1.0
    centre, sides = (low + high) / 2, (high - low) / size + 0.02
    toward, up = _direction(sides, centre)
    right = np.cross(up, toward)
    right /= np.linalg.norm(right)
    frame = np.array([right, np.cross(toward, right), toward])
    across, upward, depth = frame @ ((positions - centre) / size).T
    shape = float(np.clip((abs(upward).max() + 0.01) / (abs(across).max() + 0.01), 0.6, 1.6))
    reach = _MARGIN * np.maximum(abs(upward), abs(across) * shape)
    eye = toward * max((depth + reach / _HALF_ANGLE).max(), 0.5)
    axes = {
        f"{name}axis": {"visible": False, "showspikes": False, "range": [at - half, at + half]}
        for name, at, half in zip("xyz", centre.tolist(), (sides * size / 2).tolist(), strict=True)
    }
    camera = {"eye": _vector(eye), "up": _vector(up), "center": _vector(np.zeros(3))}
    scene = {"aspectmode": "manual", "aspectratio": _vector(sides), "camera": camera}
    # A turntable would force z to point up.
    return {"scene": scene | axes | {"dragmode": "turntable" if up[2] else "orbit"}}, shape


def _direction(sides: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unit vector toward the eye, a little off the thinnest axis, and the one that is up."""
    thinnest = 2 - int(sides[::-1].argmin())
    up = np.array([0.0, 0.0, 1.0])
    if thinnest == 0:  # half of a symmetric body, such as a hemisphere, is seen from outside
        toward = np.array([np.copysign(1, centre[0]), 0.1, 0.15])
    elif thinnest == 1:
        toward = np.array([0.25, -1, 0.15])
    elif sides[2] < 0.021:  # a flat sheet
        toward, up = up, np.array([0.0, 1.0, 0.0])
    elif sides[2] < 0.35 * sides[:2].min():  # terrain
        toward = np.array([0.15, -0.8, 1])
    else:
        toward, up = np.array([0.2, 0.15, 1]), np.array([0.0, 1.0, 0.0])
    return toward / np.linalg.norm(toward), up


def _vector(values: np.ndarray) -> dict[str, float]:
    return dict(zip("xyz", values.tolist(), strict=True))
