import contextlib
import threading
import urllib.parse

import pytest
from playwright.sync_api import expect

from filit_jax.studio.server import serving
from filit_jax.studio.session import Session
from tests import tiny

expect.set_options(timeout=90_000)  # As the `page` fixture's, for a busy machine.


class Studio:
    """A server with its teaching thread, which can be stopped and started again on one port."""

    def __init__(self, model, config, keep):
        self.model = model
        self.config = config
        self.keep = keep
        self.address = "http://127.0.0.1:0/"
        self._running = contextlib.ExitStack()

    def start(self):
        self.session = Session(self.model, self.config, self.keep)
        teacher = threading.Thread(target=self.session.teach_forever)
        teacher.start()
        self._running.callback(teacher.join)
        self._running.callback(self.session.close)
        port = urllib.parse.urlsplit(self.address).port
        self.address = self._running.enter_context(serving(self.session, port))

    def stop(self):
        self._running.close()

    def restart(self):
        self.stop()
        self.start()


def running(*arguments):
    studio = Studio(*arguments)
    studio.start()
    yield studio
    studio.stop()


@pytest.fixture
def studio(base, tmp_path):
    yield from running(base, tiny.config(), tmp_path / "kept")


@pytest.fixture
def styled_studio(styled, tmp_path):
    yield from running(styled, tiny.styled_config(), tmp_path / "kept")
