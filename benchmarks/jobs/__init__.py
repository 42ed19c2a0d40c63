"""The jobs. Each function is one side of one row, and runs in a process of its own."""

from benchmarks.jobs import (
    anisotropy,
    approximate,
    choice,
    classes,
    counts,
    eigenpairs,
    euclidean,
    flows,
    honesty,
    maps,
    ordering,
    roads,
    sensors,
    small,
    sweep,
    whole,
)

__all__ = [
    "anisotropy",
    "approximate",
    "choice",
    "classes",
    "counts",
    "eigenpairs",
    "euclidean",
    "flows",
    "honesty",
    "maps",
    "ordering",
    "roads",
    "sensors",
    "small",
    "sweep",
    "whole",
]
