import pytest

import geokern as gk
from tests.shapes import icosphere


@pytest.fixture(scope="session")
def sphere():
    """642 vertices."""
    return gk.Mesh(*icosphere(3))
