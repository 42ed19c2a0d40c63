"""Choosing the cheapest solver that meets the tolerance and fits in memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from geokern import memory
from geokern.kernels import Linear, Matern, Product, SpectralKernel, White
from geokern.kernels.algebra import terms
from geokern.solvers.contract import Offer, Problem, Solver, UnstableError
from geokern.solvers.low_rank import LowRankSolver
from geokern.solvers.offers import offers_for, without
from geokern.solvers.tolerance import untruncated

_NEEDS = {
    "modes": "a spectral kernel without anisotropy or scale on a mesh, graph or point cloud, or a "
    "kernel of finite rank",
    "precision": "sums and products of White and of Matérn kernels without modes=, with a fixed "
    "nu + d/2 of 1, 2 or 3, on meshes or graphs with small separators, plus terms of low rank",
    "filter": "a spectral kernel without modes=, anisotropy or scale on a mesh, graph or cloud",
    "kronecker": "a product kernel, or products of space and time whose spatial matrices commute, "
    "with equal noise and at most one observation per cell of a grid",
    "state-space": "a Periodic or White kernel, or a Matérn kernel with nu 0.5, 1.5, 2.5 or 3.5, "
    "on gk.Time or gk.Euclidean(1), in any sums and products",
    "iterative": "spectral kernels without modes= on one mesh, graph or point cloud, or their "
    "products with kernels that read up to 1,000 distinct points, and enough noise to converge",
    "dense": "a kernel",
}
METHODS = ("auto", *_NEEDS)

_DOUBT = 1.3  # the ratio of prices that is worth building another solver for
_FEWEST = 100  # observations that a refusal would recommend


class NoSolverError(ValueError):
    """Every solver that applies has failed."""


def choose_solver(problem: Problem, method: str, failed: dict[str, str]) -> Solver:
    """Build the best solver of `method` that has not `failed`, which maps names to the causes."""
    distant = _distant_trends(problem)
    if any(distant) and not all(distant):
        base = choose_solver(without(problem, distant), method, failed)
        return LowRankSolver(problem, base, distant)
    if not (offers := offers_for(problem, method)):
        raise ValueError(
            f"method={method!r} needs {_NEEDS[method]}; use method='auto' for {problem.kernel!r}"
        )
    if (solver := _cheapest(offers, failed)) is not None:
        return solver
    causes = [f"{name}: {cause}" for name, cause in failed.items()]
    if method != "auto" and _is_feasible(problem, failed):
        remedies = "use method='auto'"
    elif (remedies := ", or ".join(_remedies(problem, failed))) and method != "auto":
        remedies = f"with method='auto', {remedies}"
    advice = "; ".join(filter(None, [*causes, remedies])) or "use a machine with more memory"
    job = f"an exact fit of {len(problem.points):,} observations"
    if sizes := [offer.memory for offer in offers if offer.name not in failed]:
        memory.require(min(sizes), job, advice)
    raise NoSolverError(f"no solver gives {job} ({advice})")


def _price(offer: Offer, surcharge: float = 0.0) -> float:
    """An exact result is worth some waiting."""
    seconds = offer.seconds + surcharge
    return seconds if offer.exact else 1.5 * seconds + 0.5


def _feasible(offers: list[Offer], failed: dict[str, str]) -> list[Offer]:
    room = max(memory.available(), memory.NEGLIGIBLE)
    return [offer for offer in offers if offer.name not in failed and offer.memory <= room]


def _cheapest(offers: list[Offer], failed: dict[str, str]) -> Solver | None:
    """Build solvers in the order of their offers, until one keeps its price below the next offer.

    Planning a filter or ordering a factor can show that a job takes many times its estimate.
    """
    best, lowest, causes = None, np.inf, {}
    for offer in sorted(_feasible(offers, failed), key=_price):
        if best is not None and lowest <= _DOUBT * _price(offer):
            break
        try:
            solver = offer.build()
        except (UnstableError, memory.TooLargeError) as error:
            causes[offer.name] = str(error)
            continue
        solver.name, price = offer.name, _price(offer, solver.surcharge)
        if best is None or price < lowest:
            best, lowest = solver, price
    failed |= {name: cause for name, cause in causes.items() if not best or name != best.name}
    return best


def _is_feasible(problem: Problem, failed: dict[str, str]) -> bool:
    return bool(_feasible(offers_for(problem, "auto"), failed))


def _remedies(problem: Problem, failed: dict[str, str]) -> Iterator[str]:
    """Each change of the job for which some solver has the memory."""
    works = partial(_is_feasible, failed=failed)
    rows = np.random.default_rng(0).permutation(len(problem.points))
    while len(rows := rows[: len(rows) // 2]) >= _FEWEST:
        if works(replace(problem, points=problem.points[rows], noise=problem.noise[rows])):
            yield f"use fewer observations, such as {len(rows):,}"
            break
    spectral = [leaf for leaf in problem.kernel.leaves() if isinstance(leaf, SpectralKernel)]
    in_time = [leaf for leaf in spectral if leaf.movable and leaf.width == 1]
    for text, replaced, nu in (
        ("gk.Matern with nu=0.5 in time", in_time, 0.5),
        ("gk.Matern with its default nu in space", untruncated(problem.kernel), None),
    ):
        twins = {
            leaf: Matern(leaf.space, nu, leaf.lengthscale, leaf.variance, part=leaf.part)
            for leaf in replaced
        }
        twin = replace(problem, kernel=problem.kernel.replace(lambda own: twins.get(own, own)))  # noqa: B023
        if any(getattr(leaf, "nu", None) != own.nu for leaf, own in twins.items()) and works(twin):
            yield f"use {text}"
    # A product with a mesh has its own limits, and some hundreds of inducing points cannot follow
    # each sensor through time.
    leaves = [term[0] for term, _ in terms(problem.kernel)]
    if not any(isinstance(leaf, Product) for leaf in leaves):
        dense = [leaf for leaf in leaves if not (leaf.rank or isinstance(leaf, White))]
        if dense and all(leaf in spectral and leaf.movable and leaf.width == 2 for leaf in dense):
            yield "use gk.Matern(gk.Mesh.around(xy)), which stands in for the plane at any size"
        if len(rows) >= _FEWEST:  # otherwise the space itself is too large
            model = "VariationalGP" if problem.reweighted else "SparseGP"
            yield f"use gk.{model}, which approximates the model"


def _distant_trends(problem: Problem) -> list[bool]:
    """Linear terms so far from their origin that they would eat the Gram matrix's digits."""
    return [
        isinstance(term[0], Linear)
        and term.typical_variance(problem.points[:, own]) > 100 * problem.variance
        for term, own in terms(problem.kernel)
    ]
