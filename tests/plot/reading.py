"""Getting what a figure shows back out of it."""

import numpy as np


def traces(figure, kind):
    return [trace for trace in figure.data if trace.type == kind]


def headings(figure):
    return [note.text for note in figure.layout.annotations]


def positions(trace):
    return np.column_stack([trace[axis] for axis in "xyz" if axis in trace])


def limits(figure, axis="coloraxis"):
    return figure.layout[axis].cmin, figure.layout[axis].cmax
