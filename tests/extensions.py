"""The kernels and the space that docs/extending.md teaches, taken from the page itself."""

from itertools import permutations
from pathlib import Path

import numpy as np
from markdown_it import MarkdownIt

PAGE = Path(__file__).parents[1] / "docs" / "extending.md"
_BLOCKS = [t.content for t in MarkdownIt().parse(PAGE.read_text("utf-8")) if t.info == "python"]
SOURCES = [block for block in _BLOCKS if "\nclass " in block]

_defined = {"__name__": __name__}
exec("\n".join(SOURCES), _defined)
Poisson, Mixed, Volume = (_defined[name] for name in ("Poisson", "Mixed", "Volume"))


def box(*counts, step=0.1):
    """A `Volume` of `counts` vertices along its axes, with six tetrahedra in each cell."""
    numbers = np.arange(np.prod(counts)).reshape(counts)
    strides = np.array(numbers.strides) // numbers.itemsize
    walks = np.array([np.cumsum([0, *order]) for order in permutations(strides)])
    tetrahedra = (numbers[:-1, :-1, :-1].reshape(-1, 1, 1) + walks).reshape(-1, 4)
    return Volume(step * np.argwhere(numbers >= 0), tetrahedra)
