import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of third-party meshes, graphs and tables; tests that need it skip without it."""
    folder = os.environ.get("GEOKERN_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("GEOKERN_TEST_DATA is not set to a folder")
    return Path(folder)
