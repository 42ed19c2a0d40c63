"""What a saved file holds of each space, kernel and parameter, and how each is made again.

These names and fields are the file format. Saved files outlive releases, so a field is never
renamed or given another meaning, whatever becomes of the classes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from geokern import kernels
from geokern.kernels import Leaf, SpectralKernel
from geokern.saving.encoding import Record
from geokern.saving.space_records import build_space, describe_space, is_space
from geokern.spaces import Space

_SPECTRAL = ("space", "modes", "ard")
_TYPES: dict[str, tuple[Any, tuple[str, ...]]] = {
    # The class, and the attributes that are also its constructor's keywords.
    "SpectralKernel": (kernels.SpectralKernel, _SPECTRAL),
    "Matern": (kernels.Matern, (*_SPECTRAL, "nu", "learn_nu")),
    "Heat": (kernels.Heat, _SPECTRAL),
    "Harmonic": (kernels.Harmonic, ("space",)),
    "Periodic": (kernels.Periodic, ("space", "period")),
    "Linear": (kernels.Linear, ("space", "offset")),
    "Constant": (kernels.Constant, ()),
    "White": (kernels.White, ("space",)),
    "Sum": (kernels.Sum, ()),
    "Product": (kernels.Product, ()),
    "View": (kernels.View, ("columns", "factor")),
    "Parameter": (torch.nn.Parameter, ()),
}
_OPTIONAL = {"anisotropy": False, "scale": None, "part": None}  # recorded unless they are these
_NAMES = {kind: name for name, (kind, _) in _TYPES.items()}
_PROBES = (0.0, 0.1, 1.0, 10.0, 100.0)  # eigenvalues, times the squared lengthscale


def describe(item: Any) -> Record:
    """The record of a space, kernel or parameter. Its fields are not yet encoded."""
    if isinstance(item, Space):
        return describe_space(item)
    name = _type_name(item)
    kind, keywords = _TYPES[name]
    record = {"type": name} | {keyword: getattr(item, keyword) for keyword in keywords}
    if isinstance(item, torch.nn.Parameter):
        record |= {"value": item.tolist(), "frozen": not item.requires_grad}
    elif isinstance(item, Leaf):
        if isinstance(item, kernels.Heat) and item.nu < np.inf:
            raise ValueError(f"{item!r} cannot be saved with a finite nu; use Matern")
        record |= {"logs": {key: item.raw(key) for key in item.names}, "defaults": item.defaults}
        if isinstance(item, kernels.Matern):
            options = {keyword: getattr(item, keyword) for keyword in _OPTIONAL}
            record |= {key: value for key, value in options.items() if value is not _OPTIONAL[key]}
        if getattr(item, "chooses_nu", False):
            record["chooses_nu"] = True
        if getattr(item, "halvings", 0):
            record["halvings"] = item.halvings  # type: ignore[attr-defined]
        if type(item) is not kind:
            record["subclass"] = _subclass_fields(item, record)
    elif isinstance(item, kernels.Kernel):
        record["parts"] = item.parts
    return record


def build(record: Record, classes: Mapping[str, type]) -> Any:
    """The object of a decoded record. `classes` are the user's own, by name."""
    if is_space(record):
        return build_space(record, classes)
    if record["type"] not in _TYPES:
        raise ValueError(f"holds a {record['type']!r}, which needs a newer geokern; upgrade it")
    kind, keywords = _TYPES[record["type"]]
    if kind is torch.nn.Parameter:
        return kind(torch.tensor(record["value"], dtype=torch.float64), not record["frozen"])
    if issubclass(kind, Leaf):
        return _leaf(record, classes)
    return kind(*record.get("parts", []), **{keyword: record[keyword] for keyword in keywords})


def _type_name(item: Any) -> str:
    if isinstance(item, SpectralKernel):
        return next(_NAMES[kind] for kind in type(item).__mro__ if kind in _NAMES)
    if type(item) in _NAMES:
        return _NAMES[type(item)]
    if isinstance(item, kernels.Kernel):
        remedy = "use geokern's kernels, or a subclass of SpectralKernel"
    else:
        remedy = "labels, column names and attributes must be text, numbers or tuples of them"
    raise ValueError(f"a {type(item).__name__} cannot be saved ({item!r:.80}); {remedy}")


def _blank(cls: Any, record: Record) -> Any:
    """An instance of `cls` on which only the built-in constructor has run."""
    kind, keywords = _TYPES[record["type"]]
    leaf = cls.__new__(cls)
    given = *keywords, *(keyword for keyword in _OPTIONAL if keyword in record)
    kind.__init__(leaf, **{keyword: record[keyword] for keyword in given})
    return leaf


def _leaf(record: Record, classes: Mapping[str, type]) -> Leaf:
    kind, own = _TYPES[record["type"]][0], record.get("subclass")
    if own and not issubclass(classes.get(own["name"], object), kind):
        raise ValueError(
            f"uses {own['name']}, a subclass of {kind.__name__} that is not part of geokern; "
            f"pass the class in Python: gk.load(path, classes=[{own['name']}])"
        )
    leaf = _blank(classes[own["name"]] if own else kind, record)
    for name, parameter in record["logs"].items():
        leaf.register_parameter(leaf.raw_name(name), parameter)
    leaf.names, leaf.defaults = list(record["logs"]), record["defaults"]
    if record.get("chooses_nu"):
        leaf.chooses_nu = True
    if isinstance(leaf, SpectralKernel):
        leaf.halvings = record.get("halvings", 0)
    if own:
        vars(leaf).update(own["attributes"])
        if not np.allclose(_probe(leaf), own["probe"], rtol=1e-9, equal_nan=True):
            raise ValueError(
                f"was saved with a {own['name']} whose log_spectrum gives other values; "
                "pass the class as it was, or fit again"
            )
    return leaf


def _subclass_fields(leaf: Any, record: Record) -> Record:
    """What a user's spectral kernel adds to its base. Its code is not saved, only recognised."""
    name = type(leaf).__name__
    for key in set(leaf.state_dict()) - set(map(leaf.raw_name, leaf.names)):
        raise ValueError(
            f"{name}.{key} cannot be saved; make it a hyperparameter with self.declare, "
            "or a plain attribute"
        )
    inherited = vars(_blank(type(leaf), record))
    attributes = {key: value for key, value in vars(leaf).items() if key not in inherited}
    return {"name": name, "attributes": attributes, "probe": _probe(leaf)}


@torch.no_grad()
def _probe(leaf: SpectralKernel) -> list[float]:
    lengthscale = leaf.raw("lengthscale").mean().exp()
    return leaf.log_spectrum(lengthscale.new_tensor(_PROBES) / lengthscale**2, lengthscale).tolist()
