"""Matérn fields on a mesh whose lengthscale depends on the direction or on the place."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from geokern import memory
from geokern.frames import is_pandas
from geokern.kernels.points.tensors import to_numpy
from geokern.kernels.spde.barriers import Inflation
from geokern.kernels.spde.whittle import Aligned, WhittleMaternField, aligned
from geokern.kernels.structure.markov import Precision
from geokern.spaces import Mesh
from geokern.spaces.coordinates import east_and_north
from geokern.spaces.geometry.diffusion import Elements
from geokern.spaces.numbers import align, indices, read_only, real_array, refuse

if TYPE_CHECKING:
    from geokern.linalg.cholesky.factor import Entries


def stretch(ratio: Tensor, angle: Tensor) -> Tensor:
    """The matrix `T` for which `TᵀT = H⁻¹`, from the logarithm of the ratio and the radians."""
    cos, sin = angle.cos(), angle.sin()
    along, across = torch.stack([cos, sin]), torch.stack([-sin, cos])
    return torch.stack([along * (-ratio / 2).exp(), across * (ratio / 2).exp()])


def _width(kernel: Any) -> Tensor:
    """`1/κ²`."""
    return (2 * kernel.raw("lengthscale").cpu()).exp() / (2 * kernel.nu)


class Diffusion:
    """The operator `−∇·(s² H ∇)` on a mesh, as a weighted sum of at most three fixed matrices.

    `H` has the eigenvalues `ratio` along the direction and `1 / ratio` across it. Copies of a
    kernel share one.

    Attributes:
        anisotropy: False, True for one fitted direction on a map, or the given directions.
        scale: The factors `s`, or None.
    """

    def __init__(self, mesh: Mesh, anisotropy: Any, scale: Any) -> None:
        self.mesh, self.anisotropy, self.scale = mesh, anisotropy, None
        if anisotropy is True and not (mesh.is_planar or mesh.radius):
            raise ValueError(
                "anisotropy=True fits one direction, which needs a planar mesh or the globe, and "
                f"{mesh!r} is neither; give a vector for each face or vertex: anisotropy=directions"
            )
        if not isinstance(anisotropy, bool):
            shapes = [(3,), (2,)] if mesh.is_planar else [(3,)]
            self.anisotropy = self._checked(anisotropy, "anisotropy", shapes, "a vector")
        if scale is not None:
            self.scale = self._checked(scale, "scale", [()], "a factor")
            refuse(
                self.scale <= 0, self.scale, "scale", "give a positive factor; 0.05 is a barrier"
            )
        self._polynomials: dict[int, tuple[Tensor, Aligned]] = {}
        self._last: tuple[list, float, np.ndarray | None] = [], 0.0, None

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def __reduce__(self) -> tuple:
        return type(self), (self.mesh, self.anisotropy, self.scale)

    def _checked(self, given: Any, name: str, shapes: list[tuple], what: str) -> np.ndarray:
        mesh = self.mesh
        values = np.array(real_array(given, name, missing=True))
        if values.shape not in [(n, *own) for n in (len(mesh), len(mesh.faces)) for own in shapes]:
            raise ValueError(
                f"{name} has shape {values.shape}; give {what} for each of the {len(mesh):,} "
                f"vertices or of the {len(mesh.faces):,} faces"
            )
        if is_pandas(given):
            count = len(values)
            values = align(given, count, lambda labels: indices(labels, count, f"{name}.index"))
        if len(values) == len(mesh):
            values[mesh.point_of_vertex < 0] = 1
        return read_only(real_array(values, name))

    def _by_face(self, values: np.ndarray) -> np.ndarray:
        """Values `(faces, k, ...)`: each face's own, or its corners'."""
        return values[self.mesh.faces] if len(values) == len(self.mesh) else values[:, None]

    def _elements(self) -> tuple[Elements, np.ndarray]:
        """The faces, and `s²` on each."""
        mesh, ones = self.mesh, np.ones(len(self.mesh.faces))
        rows = mesh.point_of_vertex[mesh.faces]
        rows[(rows < 0).any(axis=1)] = 0  # a collapsed face may have a corner that is in no other
        elements = Elements(mesh.vertices[mesh.first_vertex], rows)
        # Resistances add, so with the harmonic mean a line of single vertices is a barrier.
        squares = ones if self.scale is None else 1 / (self._by_face(self.scale) ** -2).mean(axis=1)
        return elements, squares

    def _scaled(self, stiffness: sparse.csr_array) -> sparse.csr_array:
        unit = sparse.diags_array(1 / self.mesh.spectrum.root_mass)
        return sparse.csr_array(unit @ stiffness @ unit)

    @cached_property
    def _operator(self) -> tuple[list[sparse.csr_array], np.ndarray]:
        """The identity and the matrices `M^-½ Lₖ M^-½`, and the mean `s²` around each row."""
        elements, squares = self._elements()
        if self.anisotropy is True:
            x, y = np.eye(3)[:2] if self.mesh.is_planar else east_and_north(elements.centres)
            terms = [elements.stiffness(squares, *own) for own in ((x, x), (x, y), (y, y))]
        elif self.anisotropy is False:
            terms = [elements.stiffness(squares)]
        else:
            vectors = np.pad(self.anisotropy, [(0, 0), (0, 3 - self.anisotropy.shape[1])])
            along = elements.axes(self._by_face(vectors))
            if not along.any():
                raise ValueError("anisotropy has no vector along the surface; give tangent vectors")
            terms = [
                elements.stiffness(squares, v) for v in (along, np.cross(elements.normals, along))
            ]
            terms.append(elements.stiffness(squares * ~along.any(axis=1)))
        matrices = [self.mesh.spectrum.identity, *map(self._scaled, terms)]
        return matrices, elements.mean_around(squares)

    @cached_property
    def _inflation(self) -> Inflation:
        elements, squares = self._elements()
        operators = (self._scaled(elements.stiffness(own)) for own in (squares, squares**0))
        return Inflation(self.mesh.spectrum, *operators)

    def log_inflation(self, kernel: Any, exponent: int) -> Tensor | float:
        """How much the factors `s` raise the logarithm of the variance at each row."""
        if self.scale is None:
            return 0.0
        return self._inflation.logs(_width(kernel), exponent, 1 / self.between(exponent))

    def weights(self, kernel: Any) -> Tensor:
        """Those of the matrices in `A = I + M^-½ L M^-½ / κ²`."""
        width = _width(kernel)
        one = width.new_ones(())
        if self.anisotropy is False:
            return torch.stack([one, width])
        ratio = kernel.raw("ratio").cpu()
        if self.anisotropy is True:
            root = stretch(-ratio, kernel.raw("angle").cpu())
            tensor = root.T @ root
            own = [tensor[0, 0], 2 * tensor[0, 1], tensor[1, 1]]
        else:
            own = [ratio.exp(), (-ratio).exp(), one]
        return torch.stack([one, *(width * entry for entry in own)])

    def between(self, exponent: int) -> np.ndarray:
        """The diagonal `D` of `Q = A D A` or `A D A D A`, for noise of the variance `s²`."""
        return self._operator[1] ** (-1 / (exponent - 1))

    def polynomial(self, exponent: int) -> tuple[Tensor, Aligned]:
        """`Q` as a polynomial in the `weights`: each term's factors, and its matrix."""
        if exponent not in self._polynomials:
            matrices, between = self._operator[0], sparse.diags_array(self.between(exponent))
            size = 100 * exponent ** (len(matrices) + 1) * self.mesh.mode_count
            memory.require(
                size, f"a stretched field on {self.mesh!r}", "use nu=1 or a coarser mesh"
            )
            terms: dict[tuple, Any] = {(k,): matrix for k, matrix in enumerate(matrices)}
            for _ in range(exponent - 1):
                lower, terms = terms, {}
                for key, product in lower.items():
                    for k, matrix in enumerate(matrices):
                        own, more = tuple(sorted((*key, k))), product @ (between @ matrix)
                        terms[own] = terms[own] + more if own in terms else more
            self._polynomials[exponent] = torch.tensor(list(terms)), aligned(list(terms.values()))
        return self._polynomials[exponent]

    def matrix(self, weights: np.ndarray) -> sparse.csr_array:
        return sum(own * weight for own, weight in zip(self._operator[0], weights, strict=True))

    @cached_property
    def _entries(self) -> tuple[list[Entries], np.ndarray, np.ndarray]:
        """The matrices in the Laplacian's factor; and their entries as in a trace, with places."""
        from geokern.linalg.cholesky.factor import Entries

        rows, columns, values = aligned(self._operator[0])
        pattern: Any = self.mesh.spectrum.pattern
        places = pattern.places(sparse.coo_array((np.ones(len(rows)), (rows, columns))))
        plain = values.numpy()
        return [Entries(places, own) for own in plain], plain * (2 - (rows == columns)), places

    def log_determinant(self, weights: Tensor) -> Tensor:
        """`log |A|` from a sparse factor, and its gradient `tr A⁻¹ dA` by selected inversion."""
        key, (known, value, traces) = weights.tolist(), self._last
        if known != key or (weights.requires_grad and traces is None):
            from geokern.linalg.cholesky.factor import Factor

            entries, doubled, places = self._entries
            pattern: Any = self.mesh.spectrum.pattern
            factor = Factor(pattern, zip(key, entries, strict=True))
            traces = doubled @ factor.inverse_at(places) if weights.requires_grad else None
            self._last = key, (value := factor.log_determinant), traces
        if traces is None:
            return weights.new_tensor(value)
        return value + (weights - weights.detach()) @ weights.new_tensor(traces)


class StretchedField(WhittleMaternField):
    """`(1 − ∇·(s² H ∇)/κ²)^(α/2) u = s W` for white noise `W` (Fuglstad et al.; Bakka et al.).

    `H` has the determinant 1 and the noise grows with `s`, so in the plane neither changes the
    variance. The field therefore takes the normaliser of the isotropic kernel. Where `s` varies it
    does, and the field is divided by the root of that `Inflation`.
    """

    def __init__(self, kernel: Any, exponent: int, diffusion: Diffusion) -> None:
        super().__init__(kernel, exponent)
        self._diffusion = diffusion

    @property
    def lower(self) -> tuple[np.ndarray, np.ndarray]:
        return self._diffusion.polynomial(self._exponent)[1][:2]

    def precision(self, fitting: bool) -> Precision:
        diffusion, exponent = self._diffusion, self._exponent
        factors, (rows, columns, matrices) = diffusion.polynomial(exponent)
        weights, between = diffusion.weights(self._kernel), diffusion.between(exponent)
        normalisers = self._kernel.log_normalisers().cpu()[self._spectrum.parts]
        logs = diffusion.log_inflation(self._kernel, exponent) - normalisers
        roots = (logs / 2).exp()
        values = (weights[factors].prod(dim=1) @ matrices) * roots[rows] * roots[columns]
        operator, by_row = diffusion.matrix(to_numpy(weights)), to_numpy(roots)[:, None]

        def times(vectors: np.ndarray) -> np.ndarray:
            vectors = by_row * vectors
            for _ in range(exponent - 1):
                vectors = between[:, None] * (operator @ vectors)
            return by_row * (operator @ vectors)

        others = logs.sum() + (exponent - 1) * float(np.log(between).sum())
        return Precision(values, exponent * diffusion.log_determinant(weights) + others, times)
