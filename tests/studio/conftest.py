import threading
import types

import pytest

from filit_jax.studio.server import serving
from filit_jax.studio.session import Session
from tests import tiny


@pytest.fixture
def studio(base, tmp_path):
    config = tiny.config()
    session = Session(base, config, tmp_path / "kept")
    teacher = threading.Thread(target=session.teach_forever)
    with serving(session, 0) as address:
        teacher.start()
        yield types.SimpleNamespace(
            address=address, session=session, config=config, keep=tmp_path / "kept"
        )
    teacher.join()
