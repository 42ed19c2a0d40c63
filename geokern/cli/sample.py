"""`geokern sample`: posterior paths of a saved model, or prior paths on a space."""

from argparse import Namespace
from typing import TYPE_CHECKING

import numpy as np

from geokern import memory
from geokern.cli.info import is_archive
from geokern.cli.outputs import check_format, check_outputs, write_result
from geokern.cli.predict import load_fitted
from geokern.cli.spaces import SPACE_OPTIONS, load_space, refuse_options
from geokern.cli.tables import points_at
from geokern.spaces import DiscreteSpace, Space

if TYPE_CHECKING:
    from geokern.kernels import Kernel
    from geokern.models import Model

_BYTES_PER_VALUE = 40  # the draws, the paths, and their copies on the way to a file


def run(options: Namespace) -> None:
    import torch

    from geokern.models.prediction import point_columns

    check_outputs(options)
    source, space = _source(options)
    check_format(options, space)
    points = points_at(options.at, space)
    count = max(len(space) if isinstance(space, DiscreteSpace) else 0, *np.shape(points)[:1], 1)
    job = f"drawing {options.num:,} samples at {count:,} points"
    memory.require(_BYTES_PER_VALUE * options.num * count, job, "lower --num")
    with torch.no_grad():
        paths = np.moveaxis(np.asarray(source.sample(options.num, options.seed)(points)), 1, -1)
    fields = {"_".join(map(str, ["sample", *at])): paths[at] for at in np.ndindex(paths.shape[:-1])}
    write_result(options.out, space, point_columns(space, points), fields)


def _source(options: Namespace) -> "tuple[Model | Kernel, Space | None]":
    from geokern.cli.kernels import KERNEL_OPTIONS, build_kernel

    if not is_archive(options.source):
        space = load_space(options.source, options)
        return build_kernel(space, options), space
    names = ["kernel", "kind", *KERNEL_OPTIONS, *SPACE_OPTIONS]
    refuse_options(options, names, f"{options.source} is a model, with its own kernel and space")
    model = load_fitted(options.source)
    return model, model.kernel.space
