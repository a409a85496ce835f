import os
from pathlib import Path

import pytest

# Set before JAX starts, and inherited by the processes that tests launch. No test may look for a
# cloud's metadata server.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.update(TPU_SKIP_MDS_QUERY="1", NO_GCE_CHECK="true")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["FILIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("FILIT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FILIT_DATA does not name a folder of real photos")
    return Path(folder)
