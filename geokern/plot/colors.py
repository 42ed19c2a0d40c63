"""Colour scales that suit a quantity."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from plotly.colors import qualitative, sample_colorscale

from geokern.plot.figure import plain

INK = "#23303d"
MISSING = "#c9ced4"
LINES = ["#2166ac", "#e0701a", "#1b9e77", "#c2308a", "#7560b8", "#8c6d31", "#17a5c4", "#66757f"]
COVARIANCE = ["#e9edf1", "#fdd98a", "#fd9a44", "#e8432a", "#a50f3c", "#56083f"]

# A diverging scale's middle is light grey, so that a shape near zero stands out from the page.
_SIGNED = ["#0b3d78", "#2166ac", "#4f9bc9", "#a3cbe0", "#e9e7e4"]
_SIGNED += ["#f5b391", "#dc6e55", "#b2182b", "#750a22"]
_ERROR = ["#0b5a2c", "#3d9a52", "#a0d39d", "#e9e7e4", "#c2a5cf", "#8a55a0", "#4f1060"]
_AMOUNT = "Viridis"
# Magma's darkest end would hide the shading of a surface.
_UNCERTAINTY = sample_colorscale("Magma", np.linspace(0.18, 0.97, 12).tolist())


@dataclass(frozen=True, eq=False)
class Scale:
    """Colours for the values from `low` to `high`, or for the numbers of `classes`."""

    colors: Any
    low: float
    high: float
    classes: Sequence[str] = ()

    def axis(self) -> dict[str, Any]:
        """The scale as a plotly colour axis."""
        ticks = {"tickvals": list(range(len(self.classes))), "ticktext": list(self.classes)}
        bar = ticks if self.classes else {}
        return {"colorscale": self.colors, "cmin": self.low, "cmax": self.high, "colorbar": bar}


def span(*arrays: np.ndarray, trim: float = 0.0) -> tuple[float, float]:
    """The range of the finite values, less a share `trim` at each end. It is never a point."""
    values = np.concatenate([np.ravel(array) for array in arrays]).astype(np.float64)
    values = values[np.isfinite(values)]
    if not len(values):
        return 0.0, 1.0
    ends = np.quantile(values, [trim, 1 - trim]) if trim else (values.min(), values.max())
    low, high = map(float, ends)
    size = max(abs(low), abs(high))
    if high - low > 1e-12 * size:
        return low, high
    return span(values) if trim else (low - (size or 1) / 2, high + (size or 1) / 2)


def signed(*arrays: np.ndarray, colors: Any = _SIGNED, trim: float = 0.0) -> Scale:
    """A diverging scale with zero at its centre."""
    reach = max(map(abs, span(*arrays, trim=trim)))
    return Scale(colors, -reach, reach)


def signal(*arrays: np.ndarray) -> Scale:
    """A diverging scale if the values lie well to both sides of zero, else a sequential one."""
    low, high = span(*arrays)
    return signed(*arrays) if min(-low, high) > (high - low) / 5 else Scale(_AMOUNT, low, high)


def uncertainty(*arrays: np.ndarray) -> Scale:
    """From dark where the model is sure to light where it is not."""
    return Scale(_UNCERTAINTY, *span(*arrays))


def error(values: np.ndarray) -> Scale:
    """A diverging scale unlike a signal's, which a few outliers do not wash out."""
    return signed(values, colors=_ERROR, trim=0.001)


def categories(classes: Sequence[Any]) -> Scale:
    """A distinct colour for each class, where values are positions in `classes`."""
    count = len(classes)
    palette = LINES if count <= len(LINES) else qualitative.Dark24 + qualitative.Light24
    steps = [
        [(index + end) / count, palette[index % len(palette)]]
        for index in range(count)
        for end in (0, 1)
    ]
    return Scale(steps, -0.5, count - 0.5, [plain(label) for label in classes])


VERDICT = Scale(
    [[0, "#9dbcdc"], [0.5, "#9dbcdc"], [0.5, "#b2182b"], [1, "#b2182b"]],
    -0.5,
    1.5,
    ("right", "wrong"),
)
