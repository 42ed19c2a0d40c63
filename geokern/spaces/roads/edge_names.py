"""What users call the edges of a network: row numbers, or networkx's pairs of nodes and keys."""

from collections.abc import Sized
from functools import cached_property
from typing import Any

import numpy as np

from geokern.frames import is_pandas
from geokern.spaces.labels import Labels
from geokern.spaces.numbers import real_array, refuse, whole
from geokern.spaces.roads.network import Network


class EdgeNames:
    """Numbers the `count` edges of a network, whose nodes have these labels."""

    def __init__(self, network: Network, labels: Labels) -> None:
        self.count, self._keys, self._labels = len(network.starts) - 1, network.keys, labels

    def numbers(self, edges: Any) -> tuple[np.ndarray, np.ndarray]:
        """The edges' numbers, and whether each was named from its target to its source."""
        if self._keys is not None and isinstance(edges, Sized):
            listed: Any = np.asarray(edges, object) if is_pandas(edges) else edges
            listed = [edges] if isinstance(edges, tuple) and self._is_edge(edges) else list(listed)
            if listed and np.iterable(listed[0]):
                found = np.array([self._named(tuple(edge)) for edge in listed])
                return np.where(found < 0, ~found, found), found < 0
        numbers = np.atleast_1d(real_array(edges, "edges"))
        if numbers.ndim > 1:
            raise ValueError(f"edges has shape {numbers.shape}; give row numbers of the table")
        return self.checked(numbers, "edges"), np.zeros(len(numbers), dtype=bool)

    def checked(self, numbers: np.ndarray, name: str) -> np.ndarray:
        bad = ~whole(numbers, name) | (numbers < 0) | (numbers >= self.count)
        remedy = f"edges are numbered 0 to {self.count - 1}; for coordinates, give graph.snap(xy)"
        refuse(bad, numbers, name, remedy)
        return numbers.astype(np.int64)

    @cached_property
    def _between(self) -> dict[tuple, dict[Any, int]]:
        found: dict[tuple, dict[Any, int]] = {}
        nodes = self._labels.nodes
        for number, (u, v, key) in enumerate(self._keys.tolist()):  # type: ignore[union-attr]
            found.setdefault((nodes[u], nodes[v]), {})[key] = number
        return found

    def _is_edge(self, edge: tuple) -> bool:
        return len(edge) in (2, 3) and all(map(self._labels.has, edge[:2]))

    def _named(self, edge: tuple) -> int:
        """Its number, or `~number` if the graph lists it the other way round."""
        for ends in (edge[:2], edge[1::-1]):
            keyed = self._between.get(ends, {})
            if len(edge) == 2 and len(keyed) > 1:
                raise ValueError(f"the edge {edge} has the keys {list(keyed)}; give (u, v, key)")
            for key, number in keyed.items():
                if edge[2:] in ((), (key,)):
                    return number if ends == edge[:2] else ~number
        raise ValueError(f"edges has {edge}, which is no edge of the graph; give (u, v) of one")
