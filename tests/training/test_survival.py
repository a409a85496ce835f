"""What can happen to a long job, done to real processes."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import filit_jax
from tests import tiny

STEPS = 80
ONE_DEVICE = {"JAX_NUM_CPU_DEVICES": "1"}


class Job:
    def __init__(self, folder, data):
        self.folder, self.data = folder, data
        self.model, self.checkpoints = folder / "model.safetensors", folder / "work/checkpoints"

    def arguments(self, *settings, steps=STEPS):
        settings = ("train.checkpoint_every=20", "runtime.log_every=5", *settings)
        extra = [word for setting in settings for word in ("--set", setting)]
        work = self.checkpoints.parent
        return [
            "train",
            self.data,
            "--out",
            self.model,
            "--workdir",
            work,
            "--steps",
            steps,
            *tiny.SET,
            *extra,
        ]

    def run(self, *settings, steps=STEPS, **options):
        return tiny.filit(*self.arguments(*settings, steps=steps), **options)

    def spawn(self, *settings, steps=STEPS, **options):
        return tiny.spawn(*self.arguments(*settings, steps=steps), **options)

    def is_saving(self):
        return any(not (p / "commit_success.txt").exists() for p in self.checkpoints.glob("*"))

    def saved_steps(self):
        return sorted(int(p.parent.name) for p in self.checkpoints.glob("*/commit_success.txt"))


@pytest.fixture
def start():
    """Starts commands, each in a process group of its own, and ends any that a test leaves."""
    started = []

    def start(*arguments, **variables):
        options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | variables}
        command = tiny.command(*arguments)
        started.append(subprocess.Popen(command, start_new_session=True, **options))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


def wait_for_training(process):
    seen = ""
    for line in process.stderr:
        if line.startswith("train "):
            return seen
        seen += line
    pytest.fail(seen)


def finish(process, status=0):
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == status, errors
    assert "Traceback" not in errors
    return errors


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    job = Job(folder, tiny.write(tiny.blocks(), folder / "data"))
    job.run()
    return job


@pytest.fixture
def job(tmp_path, unbroken):
    return Job(tmp_path, unbroken.data)


@pytest.fixture
def finished_job(job, unbroken):
    shutil.copytree(unbroken.checkpoints, job.checkpoints)
    shutil.copy(unbroken.model, job.model)
    return job


def assert_goes_on_as_if_unbroken(job):
    steps, whole = job.saved_steps()[-1] + 3, Job(job.folder / "whole", job.data)
    assert "Resuming" in job.run(steps=steps).stderr
    whole.run(steps=steps)
    assert job.model.read_bytes() == whole.model.read_bytes()


def test_a_job_keeps_others_out_and_saves_on_sigterm_and_ctrl_c(job, start):
    for number, workers in ((signal.SIGTERM, 0), (signal.SIGINT, 1)):
        process = start(
            *job.arguments(f"runtime.workers={workers}", "train.checkpoint_every=0", steps=10**6)
        )
        wait_for_training(process)
        assert "another job is using this work directory" in job.run(status=1).stderr
        os.killpg(process.pid, number)
        errors = finish(process, 128 + number)
        assert f"Stopped and saved at step {job.saved_steps()[-1]}." in errors
    assert_goes_on_as_if_unbroken(job)


def test_kill_9_in_a_save_or_between_two_changes_nothing(job, start):
    for in_a_save in (True, False):
        process = start(*job.arguments("train.checkpoint_every=4", steps=10**6))
        wait_for_training(process)
        time.sleep(0.3)
        while process.poll() is None and job.is_saving() != in_a_save:
            time.sleep(0.002)
        process.kill()
        finish(process, -signal.SIGKILL)
    assert_goes_on_as_if_unbroken(job)
    assert len(list(job.checkpoints.iterdir())) == 2


@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(damage, finished_job, unbroken):
    files = [path for path in (finished_job.checkpoints / "80").rglob("d/*") if path.is_file()]
    for path in files:
        content = np.fromfile(path, np.uint8)
        content[len(content) // 2 :: 97] ^= 1
        content[: len(content) // 2 if damage == "cut" else None].tofile(path)
    assert "step 80 is damaged. Going back to step 60" in finished_job.run().stderr
    assert finished_job.model.read_bytes() == unbroken.model.read_bytes()


def test_a_full_disk_leaves_the_checkpoints_and_the_model_whole(finished_job, unbroken):
    # Writing past this size fails as it does on a full disk, and needs no mount to arrange.
    limit = "import os, resource as r, sys; r.setrlimit(r.RLIMIT_FSIZE, (12_000,) * 2); "
    options = {
        "status": 1,
        "launcher": [sys.executable, "-c", limit + "os.execv(sys.argv[1], sys.argv[1:])"],
    }
    assert "81: cannot be written" in finished_job.spawn(steps=81, **options).stderr
    assert "model.safetensors: cannot be written" in finished_job.spawn(**options).stderr
    assert finished_job.model.read_bytes() == unbroken.model.read_bytes()
    assert sorted(path.name for path in finished_job.folder.iterdir()) == [
        "model.safetensors",
        "work",
    ]
    assert "Resuming from step 80" in finished_job.run().stderr
    assert sorted(path.name for path in finished_job.checkpoints.iterdir()) == ["60", "80"]


def test_a_loss_that_is_not_finite_stops_the_run_before_it_saves(job):
    errors = job.run(
        "train.g_rate=2e9", "train.d_rate=2e9", "train.checkpoint_every=1", status=1
    ).stderr
    step = int(errors.partition("not finite at step ")[2].partition(",")[0])
    assert job.saved_steps()[-1] == step - 1
    assert not job.model.exists()


def cluster(start, *commands):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = ("--coordinator", address, "--num-processes", len(commands), "--process-id")
    return [start(*words, *flags, number, **ONE_DEVICE) for number, words in enumerate(commands)]


def assert_same_training(path, other):
    """In a few weights, Adam turns the rounding of a gradient that should be 0 into a step."""
    ours, theirs = (filit_jax.load(p) for p in (path, other))
    a, b = (
        np.concatenate([x.ravel() for x in jax.tree.leaves(m.tensors())]) for m in (ours, theirs)
    )
    assert np.mean(np.abs(a - b) < 1e-4) > 0.95
    labels = tiny.blocks().pairs[0].labels()
    assert np.abs(ours.generate(labels).astype(int) - theirs.generate(labels)).max() <= 2


def test_two_processes_equal_one_stop_together_and_resume_as_one(job, start, tmp_path):
    # Each has a folder of its own, as on hosts that share no disk.
    second, alone = (Job(tmp_path / name, job.data) for name in ("second", "alone"))
    for process in cluster(start, job.arguments(steps=4), second.arguments(steps=4)):
        finish(process)
    assert not second.folder.exists()
    alone.run(steps=4)
    assert_same_training(job.model, alone.model)

    assert "Resuming from step 4" in job.spawn(steps=6, env=os.environ | ONE_DEVICE).stderr
    alone.run(steps=6)
    assert_same_training(job.model, alone.model)

    endless = (j.arguments("train.checkpoint_every=0", steps=10**6) for j in (job, second))
    writer, other = cluster(start, *endless)
    assert "Resuming from step 6" in wait_for_training(writer)
    other.terminate()
    messages = [finish(process, 128 + signal.SIGTERM) for process in (writer, other)]
    assert all(f"saved at step {job.saved_steps()[-1]}." in message for message in messages)
