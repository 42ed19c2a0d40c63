"""The offers of all the solvers that apply to a problem."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from geokern.kernels import Linear, Sum
from geokern.kernels.algebra import terms
from geokern.solvers import truncated
from geokern.solvers.contract import Offer, Problem, Solver, dense_seconds
from geokern.solvers.filter import FilterSolver
from geokern.solvers.iterative.near_markov import NearMarkovSolver
from geokern.solvers.iterative.scattered import ScatteredSolver
from geokern.solvers.low_rank import LowRankSolver, other_columns
from geokern.solvers.markov import MarkovSolver, summands_of
from geokern.solvers.space_time.decoupled import DecoupledSolver
from geokern.solvers.space_time.kronecker import KroneckerSolver
from geokern.solvers.space_time.state_space import StateSpaceSolver
from geokern.solvers.tolerance import untruncated

_MOST_LOW_RANK = 256
_QUICK_SECONDS = {True: 1.5, False: 0.5}  # of a fit and of a result, which no iteration beats
_LIKELY_FITS = 2  # on one space, which share its eigenpairs


def offers_for(problem: Problem, method: str) -> list[Offer]:
    """Those of `method`. Kinds that are slow to assess are left out if another is quick."""
    sums = untruncated(problem.kernel)
    large = any(leaf.needs_filters for leaf in sums)
    # The results of all but the sparse precision wait for the eigenpairs of a small space.
    sizes = {leaf.domain: leaf.domain.mode_count for leaf in sums if not leaf.needs_filters}
    eigenpairs = sum(map(dense_seconds, sizes.values())) / _LIKELY_FITS
    grams = sum(leaf.gram_seconds(len(problem.points)) for leaf in problem.kernel.leaves())
    wait = eigenpairs + problem.steps * grams
    offers = [
        replace(offer, seconds=offer.seconds + wait, exact=offer.exact and not large)
        for offer in _gram_offers(problem, method, large)
    ]
    is_quick = any(offer.exact and offer.seconds < MarkovSolver.least_seconds for offer in offers)
    if method == "precision" or (method == "auto" and not is_quick):
        offers += _markov_offers(problem, forced=method == "precision")
    is_slow = all(offer.seconds > eigenpairs + _QUICK_SECONDS[problem.fitting] for offer in offers)
    if method == "iterative" or (method == "auto" and is_slow):
        offers += ScatteredSolver.offers(problem)
        # On a small space it only searches, and the modes give the exact result.
        if method == "iterative" or large or problem.fitting:
            is_low = [bool(term.rank) and term[0] not in sums for term, _ in terms(problem.kernel)]
            for offer in _beside_low_rank(problem, is_low, NearMarkovSolver.offers):
                seconds = offer.seconds + eigenpairs / 2
                offers.append(replace(offer, seconds=_hedged(seconds, offers)))
    return [offer for offer in offers if method in ("auto", offer.name)]


def _hedged(seconds: float, offers: list[Offer]) -> float:
    """An iterative job's time, counted as a sparse precision's unless it wins even if it slows.

    Its iterations and samples are guesses, while the precision's offer holds wherever a fit goes.
    """
    steady = [offer.seconds for offer in offers if offer.name == MarkovSolver.name]
    return max(seconds, min(NearMarkovSolver.slowdown * seconds, *steady)) if steady else seconds


def _gram_offers(problem: Problem, method: str, large: bool) -> Iterator[Offer]:
    """Those that work with the kernel's matrices or its basis, on a `large` space by filters."""
    sums = untruncated(problem.kernel)
    yield from _space_time_offers(problem, method)
    # A linear term would put each distinct value that it reads into the state, or break the grid.
    ranks = [
        term.rank or 0 if any(isinstance(leaf, Linear) for leaf in term.leaves()) else 0
        for term, _ in terms(problem.kernel)
    ]
    if any(ranks):
        solving_more = partial(_space_time_offers, method=method, features=sum(ranks))
        yield from _beside_low_rank(problem, [*map(bool, ranks)], solving_more)
    if large or (sums and method == "filter"):
        offer = FilterSolver.filter_offer(problem, everything=method == "filter")
        yield replace(offer, name="dense") if method == "dense" else offer
        if large and method in ("auto", "modes"):
            yield truncated.offer(problem)
    else:
        yield from (finite := list(truncated.finite_offers(problem)))
        if method == "dense" or (method == "modes" and sums):
            yield replace(finite[0], name=method)


def _space_time_offers(problem: Problem, method: str, features: int = 0) -> Iterator[Offer]:
    """Each of the `features` beside the problem takes a solve, as a signal does."""
    problem = replace(problem, signals=problem.signals + features)
    if method in ("auto", "kronecker"):
        yield from KroneckerSolver.offers(problem)
        yield from DecoupledSolver.offers(problem)
    if method in ("auto", "state-space"):
        yield from StateSpaceSolver.offers(problem)


def without(problem: Problem, is_low: list[bool]) -> Problem:
    """The problem for the terms that are not `is_low`."""
    kept = [term for (term, _), low in zip(terms(problem.kernel), is_low, strict=True) if not low]
    points = problem.points[:, other_columns(problem, is_low)]
    return replace(problem, kernel=Sum(*kept), points=points)


def _markov_offers(problem: Problem, forced: bool) -> Iterator[Offer]:
    """For Markov fields, alone or added to terms of low rank."""
    found = summands_of(problem)
    is_low = [not own or all(summand.field.is_dense for summand in own) for own in found]

    def offers(rest: Problem) -> Iterator[Offer]:
        return MarkovSolver.offers(rest, [own or [] for own in summands_of(rest)], forced)

    return _beside_low_rank(problem, is_low, offers)


def _beside_low_rank(
    problem: Problem, is_low: list[bool], offers: Callable[[Problem], Iterator[Offer]]
) -> Iterator[Offer]:
    """The `offers` for the terms that are not `is_low`, with the others added by their features."""
    pairs = zip(terms(problem.kernel), is_low, strict=True)
    rank = sum(term.rank or _MOST_LOW_RANK + 1 for (term, _), low in pairs if low)
    if all(is_low) or rank > _MOST_LOW_RANK:
        return
    rest = without(problem, is_low) if rank else problem
    for offer in offers(rest):
        yield (
            replace(offer, build=partial(_with_low_rank, problem, offer, is_low)) if rank else offer
        )


def _with_low_rank(problem: Problem, offer: Offer, is_low: list[bool]) -> Solver:
    return LowRankSolver(problem, offer.build(), is_low)
