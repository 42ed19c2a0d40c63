"""Fitting a smooth, noisy signal on default settings, then the mean and deviation everywhere."""

import numpy as np

import geokern as gk
from benchmarks import subjects
from benchmarks.harness import clock
from benchmarks.jobs.whole import stock_regression
from benchmarks.races import Race
from benchmarks.subjects import Subject


def _survey(subject: Subject, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """A value everywhere, the observed and the other vertices, and the signal's lengthscale."""
    space, random = subject.space(), np.random.default_rng(0)
    lengthscale = max(space.extent / 8, 5 * space.spacing)
    white = random.standard_normal(len(space))
    signal = space.filter(lambda eigenvalues: 1 / (2 / lengthscale**2 + eigenvalues), white)
    y = signal / signal.std() + 0.1 * random.standard_normal(len(space))
    return y, *np.split(random.permutation(len(space)), [count]), lengthscale


def ours(subject: Subject, count: int) -> dict:
    (y, seen, _, _), space = _survey(subject, count), subject.space()
    with clock(figures := {}):
        gk.ExactGP(gk.Matern(space)).fit(seen, y[seen]).predict()
    return figures


def theirs(subject: Subject, count: int) -> dict:
    return stock_regression(subject.their_space(), *_survey(subject, count))


RACES = [
    Race(
        f"fit {count:,} values, and predict",
        subject.title,
        ours,
        {"geometric_kernels": theirs},
        (subject, count),
    )
    for subject, count in (
        (subjects.SMALL_SCAN, 200),
        (subjects.SMALL_PART, 200),
        (subjects.SMALL_ROADS, 200),
        (subjects.SMALL_SOCIAL, 200),
        (subjects.SCAN, 1000),
        (subjects.TERRAIN, 1000),
        (subjects.PART, 1000),
        (subjects.ROADS, 1000),
    )
]
