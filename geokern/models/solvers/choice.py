"""Choosing the cheapest computation that meets the tolerance and fits in memory."""

from geokern.models.solvers.contract import Problem, Solver
from geokern.models.solvers.dense import DenseSolver
from geokern.models.solvers.features import FeatureSolver
from geokern.models.solvers.kronecker import KroneckerSolver

METHODS = ("auto", "modes", "precision", "filter", "kronecker", "dense")


def choose_solver(problem: Problem, method: str, failed: dict[str, str]) -> Solver:
    offers = [DenseSolver.offer(problem), *KroneckerSolver.offers(problem)]
    if problem.kernel.rank:
        offers.append(FeatureSolver.offer(problem))
    offers = [o for o in offers if o.name not in failed]
    if not offers:
        raise ValueError(str(failed))
    return min(offers, key=lambda offer: offer.seconds).build()
