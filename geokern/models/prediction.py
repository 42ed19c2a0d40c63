"""What a model says at some points."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from geokern.inference.data.alignment import in_order_of
from geokern.inference.likelihoods import Likelihood
from geokern.inference.links import Link
from geokern.inference.posteriors.marginals import Marginals
from geokern.kernels.points.columns import select
from geokern.kernels.points.tensors import to_numpy
from geokern.spaces import Space
from geokern.spaces.coordinates import coordinate_table
from geokern.spaces.numbers import real_array, refuse

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Arrays in the data's units, shaped `(n,)`, or `(n, m)` for `m` signals or classes.

    Attributes:
        mean: The posterior mean.
        std: The standard deviation of the signal itself, without noise.
        noise_variance: What a new measurement adds to `std²`, if that is known.
        points: The columns that say where each row is.
        labels: A classifier's most probable class.
        probabilities: A classifier's probability `(n, classes)` of each of `classes`.
        link: Under a likelihood with a link function, the mean of the linear predictor.
        link_std: Its standard deviation.
        likelihood: That likelihood, with its fitted values.
        sizes: The exposure or the trials `(n,)` that the signal is multiplied by.
        marginals: The linear predictor's distributions, with their skew.
    """

    mean: np.ndarray
    std: np.ndarray
    noise_variance: Any = None
    points: dict[str, Any] = field(default_factory=dict)
    labels: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    classes: np.ndarray | None = None
    link: np.ndarray | None = None
    link_std: np.ndarray | None = None
    likelihood: Likelihood | None = None
    sizes: Any = 1.0
    marginals: Marginals | None = None

    @classmethod
    def of(cls, mean: Tensor, variance: Tensor, noise: Any, points: dict[str, Any]) -> Prediction:
        """For a signal that is observed with additive noise."""
        noise = np.reshape(noise, (-1, 1)) if np.ndim(noise) and mean.ndim > 1 else noise
        return cls(
            to_numpy(mean.contiguous()), to_numpy(variance.clamp(min=0).sqrt()), noise, points
        )

    @classmethod
    def through(
        cls,
        family: Likelihood,
        marginals: Marginals,
        sizes: np.ndarray,
        classes: np.ndarray | None,
        points: dict[str, Any],
    ) -> Prediction:
        """From the distributions of the linear predictor."""
        mean, variance = marginals.mean, marginals.variance.clamp(min=0)
        amounts = mean.new_tensor(sizes).reshape(-1, *[1] * (mean.ndim - 1))
        signal, spread = marginals.moments(family.link)
        noise = family.noise_variance(signal, spread, amounts)
        found = replace(
            cls.of(signal * amounts, spread * amounts**2, None, points),
            noise_variance=None if noise is None else to_numpy(noise),
            link=to_numpy(mean.contiguous()),
            link_std=to_numpy(variance.sqrt()),
            likelihood=family,
            sizes=to_numpy(amounts),
            marginals=marginals.arranged(Tensor.cpu),
        )
        if classes is None:
            return found
        chances = to_numpy(family.probabilities(mean, variance))
        labels = classes[chances.argmax(axis=1)]
        if (unknown := np.isnan(chances[:, 0])).any():
            labels = np.where(unknown, None, labels.astype(object))  # type: ignore[call-overload]
        return replace(found, labels=labels, probabilities=chances, classes=classes.copy())

    @property
    def _latent(self) -> tuple[Marginals, Link]:
        """The variable that the signal is a function of, and its link."""
        if self.likelihood is None or self.marginals is None:
            return Marginals(torch.tensor(self.mean), torch.tensor(self.std) ** 2), Link()
        return self.marginals, self.likelihood.link

    def quantile(self, q: Any) -> np.ndarray:
        """The value that the signal is below with probability `q`; a row for each of several."""
        shares = real_array(q, "q")
        refuse((shares <= 0) | (shares >= 1), shares, "q", "give a probability between 0 and 1")
        return np.reshape(self._quantiles(shares.ravel()), shares.shape + self.mean.shape)

    def _quantiles(self, shares: np.ndarray) -> np.ndarray:
        own, link = self._latent
        normal = own.mean[..., None] + torch.tensor(special.ndtri(shares)) * own.std[..., None]
        return to_numpy(link.inverse(own.from_normal(normal)).movedim(-1, 0)) * self.sizes

    def exceeds(self, level: Any) -> np.ndarray:
        """The probability that the signal is above `level`: a number, or one for each point."""
        if len(self.points) == 1:
            level = in_order_of(list(*self.points.values()), level, "level")
        mean, levels = self.mean, real_array(level, "level", missing=True)
        if levels.shape not in ((), mean.shape[:1], mean.shape):
            raise ValueError(
                f"level has shape {levels.shape}; give a number, or one for each point"
            )
        levels = levels[:, None] if 0 < levels.ndim < mean.ndim else levels
        return self._exceeds(np.broadcast_to(levels, mean.shape))

    def _exceeds(self, levels: np.ndarray) -> np.ndarray:
        chances = special.ndtr(-self.normal_scores(levels))
        is_zero = np.equal(self.sizes, 0) & ~np.isnan(chances)  # without exposure or trials
        return np.where(is_zero, levels < 0, chances)

    def normal_scores(self, values: np.ndarray) -> np.ndarray:
        """`Φ⁻¹` of the probability that the signal is below `values`, in the shape of `mean`."""
        own, link = self._latent
        latent = link(torch.tensor(values / np.maximum(self.sizes, 1e-300)))
        normal = own.to_normal(latent[..., None])[..., 0]
        return to_numpy((normal - own.mean) / own.std.clamp(min=1e-300))

    @property
    def total_std(self) -> np.ndarray:
        """The standard deviation of a new measurement: the signal's and the noise together."""
        if self.noise_variance is None:
            raise ValueError(
                "total_std needs the noise at the new points, which this model does not know; "
                "with known noise per observation, call predict(x, noise_variance=...)"
            )
        return np.sqrt(self.std**2 + self.noise_variance)

    def columns(self) -> dict[str, Any]:
        """The table of `to_frame`, as a dict of columns."""
        results = {"mean": self.mean, "std": self.std}
        if self.noise_variance is not None:
            results["total_std"] = self.total_std
        table = dict(self.points)
        for name, values in results.items():
            numbered = (
                {f"{name}_{index}": column for index, column in enumerate(values.T)}
                if values.ndim > 1
                else {name: values}
            )
            table |= numbered
        if self.probabilities is not None and self.classes is not None:
            table["label"] = self.labels
            for label, column in zip(self.classes, self.probabilities.T, strict=True):
                table[f"probability_{label}"] = column
        return table

    def to_frame(self) -> pd.DataFrame:
        """A row per point: where it is, then `mean`, `std` and `total_std`."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def __len__(self) -> int:
        return len(self.mean)

    def __repr__(self) -> str:
        if not len(self):
            return "Prediction(0 points)"
        spans = (f"{np.nanmin(v):.4g} to {np.nanmax(v):.4g}" for v in (self.mean, self.std))
        return "Prediction({:,} points, mean {}, std {})".format(len(self), *spans)


def point_columns(space: Space | None, x: Any) -> dict[str, Any]:
    """Users' points, which a kernel on `space` has accepted, as named columns."""
    if space is not None:
        return space.point_columns(x)
    if hasattr(x, "keys") and getattr(x, "ndim", 2) == 2:
        named = {name: np.array(select(x, [name]), dtype=object).tolist() for name in x}
        return {name: column for name, column in named.items() if name not in ("mean", "std")}
    return coordinate_table(x)
