"""What every space provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


class Space(ABC):
    """A domain for kernels. Spaces never change, so a copy of a kernel or model shares its space.

    Attributes:
        dimension: The `d` of the Matérn exponent `ν + d/2`.
        width: The number of columns of located points.
        default_nu: The smoothness of a Matérn kernel that is given none.
    """

    dimension: int
    width: int
    default_nu: float

    @abstractmethod
    def locate(self, x: Any, encoded: bool = False) -> np.ndarray:
        """Check users' points and return them as a float64 array `(n, width)` for kernels.

        `encoded` says that `x` comes from an adapter, where labels have become numbers.
        """

    @abstractmethod
    def eigenpairs(self, k: int) -> "Eigenpairs":
        """The `k` lowest eigenpairs of the Laplacian."""

    def __deepcopy__(self, memo: dict) -> Self:
        return self


@dataclass(frozen=True)
class Eigenpairs(ABC):
    """Ascending eigenvalues `(k,)` of a Laplacian; call it on points for the functions `(n, k)`."""

    space: Space
    values: np.ndarray

    @abstractmethod
    def at(self, points: np.ndarray) -> np.ndarray:
        """The eigenfunctions at located points."""

    def __call__(self, x: Any) -> np.ndarray:
        return self.at(self.space.locate(x))

    def __len__(self) -> int:
        return len(self.values)
