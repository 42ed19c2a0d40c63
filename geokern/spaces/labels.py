"""Finding a graph's nodes by their labels."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from geokern.frames import is_pandas
from geokern.spaces.discrete import DiscreteSpace
from geokern.spaces.numbers import plain_array, vertex_numbers, whole

_EXACT_IN_FLOAT = 2**53


class FrozenList(list):
    """A list that cannot be changed in place. Its slices and copies are plain lists."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("a graph's nodes cannot be changed in place; copy them: list(graph.nodes)")

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple:
        return type(self), (list(self),)


class Labels:
    """Distinct labels in order, sorted if all are integers.

    Attributes:
        nodes: The labels.
        order: Where each of `nodes` was in the list that was given.
    """

    def __init__(self, nodes: Any):
        given = _items(nodes)
        if not (kinds := set(map(type, given))) <= {int, str}:
            given = [_key(node) for node in given]
            kinds = set(map(type, given))
        self.nodes, self.order = given, np.arange(len(given))
        self._integers: np.ndarray | None = None
        if kinds == {int}:
            self._sort()
        if self._integers is None or not np.diff(self._integers).all():
            self._check_each()
        self.nodes = FrozenList(self.nodes)

    def compact(self) -> list | np.ndarray:
        """The labels for a file: an array if they are integers that it can hold."""
        small = all(type(node) is int and abs(node) < 2**63 for node in self.nodes)
        return np.array(self.nodes, dtype=np.int64) if small else list(self.nodes)

    def _sort(self) -> None:
        try:
            integers = np.fromiter(self.nodes, np.int64, len(self.nodes))
        except OverflowError:
            integers = np.array(self.nodes, dtype=object)
        if (integers[1:] < integers[:-1]).any():
            self.order = np.argsort(integers)
            integers = integers[self.order]
            self.nodes = integers.tolist()
        # Adapters carry labels as floats, so larger integers are encoded as text is: by position.
        if max(-self.nodes[0], self.nodes[-1]) < _EXACT_IN_FLOAT:
            self._integers = integers

    def _check_each(self) -> None:
        for number, node in enumerate(self.nodes):
            if node is None or node != node:
                raise ValueError(f"nodes[{number}] is {node}; give every node a label")
            if self._number[node] != number:
                raise ValueError(f"nodes has the label {node!r} twice; give each node its own")

    @cached_property
    def _number(self) -> dict[Any, int]:
        return dict(zip(self.nodes, range(len(self.nodes)), strict=True))

    def find(self, x: Any) -> np.ndarray:
        """The positions `(n,)` in `nodes` of one label or of many."""
        if self._integers is not None:
            return self._find_integers(plain_array(x, "x"), self._integers)
        if isinstance(x, Hashable) and not hasattr(x, "__array__") and self.has(_key(x)):
            x = [x]
        elif getattr(x, "dtype", None) is not None:
            whole(plain_array(x, "x"), "x")
        return self._find_each(_items(x))

    def at(self, positions: np.ndarray) -> np.ndarray:
        """The labels at these positions in `nodes`, as integers or else as objects."""
        known = np.fromiter(self.nodes, object) if self._integers is None else self._integers
        return known[positions]

    def encode(self, x: Any) -> np.ndarray:
        """Numbers `(n,)` that stand for labels: integers themselves, otherwise positions."""
        numbers = self.find(x)
        return numbers if self._integers is None else self._integers[numbers]

    def decode(self, x: Any) -> np.ndarray:
        """The positions `(n,)` in `nodes` of encoded labels."""
        return vertex_numbers(x, len(self.nodes)) if self._integers is None else self.find(x)

    def _find_integers(self, array: np.ndarray, known: np.ndarray) -> np.ndarray:
        if array.shape[1:] not in ((), (1,)):
            raise ValueError(f"x has shape {array.shape}; give node labels shaped (n,) or (n, 1)")
        array = array.reshape(-1)
        if array.dtype.kind not in "iuf":
            return self._find_each(array.tolist())
        valid = whole(array, "x")
        wide = array.astype(np.float64)
        valid &= (wide >= known[0]) & (wide <= known[-1])
        labels = np.where(valid, wide, known[0]).astype(np.int64)
        consecutive = known[-1] - known[0] == len(known) - 1
        numbers = labels - known[0] if consecutive else np.searchsorted(known, labels)
        unknown = np.flatnonzero(~valid | (known[numbers] != labels))
        if len(unknown):
            self._refuse(unknown[0], array[unknown[0]].item())
        return numbers

    def _find_each(self, items: list) -> np.ndarray:
        numbers = np.empty(len(items), dtype=np.int64)
        for position, item in enumerate(items):
            label = _key(item)
            if isinstance(label, tuple) and len(label) == 1 and not self.has(label):
                label = label[0]
            if not self.has(label):
                self._refuse(position, label)
            numbers[position] = self._number[label]
        return numbers

    def has(self, label: Any) -> bool:
        if not isinstance(label, Hashable) or label not in self._number:
            return False
        # True equals 1, but a mask is not a list of the nodes 0 and 1.
        return not isinstance(label, bool) or self.nodes[self._number[label]] is label

    def _refuse(self, position: int, label: Any) -> NoReturn:
        if isinstance(label, bool):
            raise ValueError("x is a boolean mask; give the labels of the nodes that it selects")
        shown = "NaN" if isinstance(label, float) and np.isnan(label) else repr(label)
        raise ValueError(
            f"x[{position}] is {shown}, an unknown node; give labels from graph.nodes, "
            f"such as {', '.join(map(repr, self.nodes[:3]))}"
        )


class LabelledSpace(DiscreteSpace):
    """A space whose vertices are nodes, which users know by their labels."""

    noun = "node"
    _labels: Labels

    @property
    def nodes(self) -> list:
        """The labels in the order of whole-graph arrays, sorted if all are integers. Read-only."""
        return self._labels.nodes

    @property
    def vertex_labels(self) -> list:
        return self.nodes

    def encode(self, labels: Any) -> np.ndarray:
        """Numbers `(n,)` for the adapters: integer labels as they are, others by position.

        Integers from 2⁵³ up, which a float cannot hold, also go by position.
        """
        return self._labels.encode(labels)

    def vertex_numbers(self, x: Any, encoded: bool = False) -> np.ndarray:
        return self._labels.decode(x) if encoded else self._labels.find(x)

    def outside(self, x: Any) -> np.ndarray:
        return np.zeros(len(self.locate(x)), dtype=bool)  # a tuple may be one label or many

    def _label_numbers(self, labels: list) -> np.ndarray:
        return self.vertex_numbers(labels)

    def labels_at(self, positions: np.ndarray) -> np.ndarray:
        """The labels at an array of positions in `nodes`."""
        return self._labels.at(positions)

    def as_given(self, points: np.ndarray) -> np.ndarray:
        return self.labels_at(super().as_given(points))

    def point_columns(self, x: Any = None) -> dict[str, Any]:
        nodes = self.nodes
        return {"node": list(nodes) if x is None else [nodes[i] for i in self.vertex_numbers(x)]}


def _items(x: Any) -> list:
    if is_pandas(x):
        return x.to_numpy(dtype=object).tolist()
    if hasattr(x, "__array__"):
        array = np.atleast_1d(plain_array(x, "x"))
        return list(array) if array.dtype.kind == "M" else array.tolist()
    return list(x) if isinstance(x, Iterable) and not isinstance(x, str | bytes) else [x]


def _key(label: Any) -> Any:
    """A label in plain Python types, with a row of an array as a tuple."""
    if type(label) in (int, str):
        return label
    if isinstance(label, np.datetime64):  # nanoseconds would come out as a bare integer
        return label.astype("datetime64[us]").item()
    if hasattr(label, "tolist"):
        label = label.tolist()
    return tuple(map(_key, label)) if type(label) in (list, tuple) else label
