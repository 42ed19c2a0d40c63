"""From options to a kernel."""

from argparse import Namespace

from geokern.cli.options import given, refuse_options
from geokern.kernels import Heat, Kernel, Matern
from geokern.spaces import DiscreteSpace

KERNEL_OPTIONS = ("nu", "learn_nu", "lengthscale", "variance", "modes")


def build_kernel(space: DiscreteSpace, options: Namespace) -> Kernel:
    if options.kernel == "heat":
        refuse_options(options, ["nu", "learn_nu"], "the heat kernel is infinitely smooth")
    return (Heat if options.kernel == "heat" else Matern)(space, **given(options, KERNEL_OPTIONS))
