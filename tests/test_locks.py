import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from filit_jax import locks
from filit_jax.errors import FilitError


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 0.05)


def leave_lock(folder, **holder):
    (folder / ".lock").write_text(json.dumps({"job": "other", **holder}))


def test_a_running_job_keeps_others_out_from_any_host(tmp_path, monkeypatch):
    with locks.lock_folder(tmp_path):
        for host in (socket.gethostname(), "elsewhere"):
            monkeypatch.setattr(socket, "gethostname", lambda host=host: host)
            with pytest.raises(FilitError, match="another job"), locks.lock_folder(tmp_path):
                pass
        locks.require_locks()
    assert (tmp_path / ".lock").read_bytes() == b""


@pytest.mark.parametrize("host", ["elsewhere", socket.gethostname()], ids=["other", "same"])
def test_a_lock_that_is_no_longer_renewed_expires(host, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "EXPIRY_SECONDS", 0.3)
    leave_lock(tmp_path, host=host, pid=os.getppid())
    with locks.lock_folder(tmp_path):
        assert json.loads((tmp_path / ".lock").read_text())["pid"] == os.getpid()


def test_a_dead_job_of_this_host_is_not_waited_for(tmp_path, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        leave_lock(tmp_path, host=socket.gethostname(), pid=ended.pid)
    monkeypatch.setattr(locks, "time", None)
    with locks.lock_folder(tmp_path):
        locks.require_locks()


@pytest.mark.parametrize("content", ["", "[1]", "{"])
def test_a_file_that_names_no_job_is_no_lock(content, tmp_path):
    (tmp_path / ".lock").write_text(content)
    with locks.lock_folder(tmp_path):
        locks.require_locks()


def test_a_job_that_was_replaced_stops_and_leaves_the_lock_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 60)
    with locks.lock_folder(tmp_path):
        leave_lock(tmp_path, host="elsewhere", pid=1)
        with pytest.raises(FilitError, match="has taken over"):
            locks.require_locks()
    assert "elsewhere" in (tmp_path / ".lock").read_text()


def test_jobs_that_wait_take_turns(tmp_path):
    events = []

    def job(_):
        with locks.lock_folder(tmp_path, wait=True):
            events.append("in")
            time.sleep(0.02)
            events.append("out")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(job, range(4)))
    assert events == ["in", "out"] * 4


def test_a_waiting_job_never_removes_the_lock_of_one_that_came_between(tmp_path, monkeypatch):
    waiting, other = locks._Lock(tmp_path), locks._Lock(tmp_path)
    create, unlink = waiting._create, Path.unlink
    # The holder lets go just after the first try, and another job comes at the worst moment.
    tries = iter([lambda: False, create])
    monkeypatch.setattr(waiting, "_create", lambda: next(tries)())
    taken = []

    def unlink_late(path, **options):
        taken.append(other._create())
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", unlink_late)
    assert [waiting.acquire(), *taken].count(True) == 1
