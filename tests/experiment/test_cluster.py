"""The ADE20K config as a pod runs it: two processes, 8 devices, and everything in a bucket."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest

from filit_jax.data.paper_tasks import ADE20K_TASKS
from tests import tiny
from tests.readers.made_up import write_ade20k


@pytest.fixture
def launch(tmp_path):
    """Starts a process for each list of flags. Each has a cache of its own, as on its own host."""
    started = []

    def launch(*flag_lists, devices=1):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            cluster = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--num-processes=2"]
        for number, flags in enumerate(flag_lists):
            host = tmp_path / f"host{len(started)}"
            variables = {
                "JAX_NUM_CPU_DEVICES": str(devices),
                "FILIT_CACHE": str(host),
                "JAX_COMPILATION_CACHE_DIR": os.environ["FILIT_CACHE"] + "/compiled",
                "JAX_COMPILATION_CACHE_MAX_SIZE": str(2**31),
                "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
            }
            command = [sys.executable, "-m", "filit_jax.main", *flags, *cluster]
            log = host.with_suffix(".log")
            with log.open("w") as file:
                process = subprocess.Popen(
                    [*command, f"--process-id={number}"],
                    stdout=file,
                    stderr=file,
                    env=os.environ | variables,
                )
            process.output = log.read_text
            started.append(process)
        return started[-len(flag_lists) :]

    yield launch
    for process in started:
        process.kill()
        process.wait()


def flags_of(name, workdir, *settings):
    overrides = (f"--config.{setting}" for setting in (*tiny.SETTINGS, *settings))
    return [f"--config={name}", f"--workdir={workdir}", *overrides]


def wait_until(condition, processes):
    deadline = time.monotonic() + 600
    while not condition():
        for process in processes:
            assert process.poll() is None and time.monotonic() < deadline, process.output()
        time.sleep(0.02)


def test_ade20k_is_killed_and_resumed_on_other_hosts(bucket, launch, scored, tmp_path):
    tasks = ADE20K_TASKS[:3]
    data = write_ade20k(tmp_path / "ade", tasks, per_task=3, base=4)
    bucket.put_folder("data/ADEChallengeData2016", data)
    flags = flags_of(
        *(
            "ade20k",
            "gs://bucket/run",
            "data.root=gs://bucket/data",
            "data.tfds_dir=gs://bucket/tfds",
        ),
        *(*tiny.SCORES, f"evaluation.inception={scored.evaluation.inception}"),
        *("evaluation.segmenter.steps=2", "evaluation.every=3", "tasks.pictures=1"),
        *(
            "train.batch_size=16",
            "train.steps=12",
            "train.checkpoint_every=4",
            "runtime.micro_batch=1",
        ),
        *("learn.steps=1", "tasks.shots=2", "experiment.variants=filit"),
        f"tasks.classes={tuple(tasks)}",
    )

    first = launch(flags, flags, devices=4)

    def kill_in_the_second_save(method, name):
        if is_due := name.startswith("run/base/checkpoints/8/default/d/"):
            for process in first:
                process.kill()
        return is_due

    bucket.refuses = kill_in_the_second_save
    assert [process.wait(600) for process in first] == [-signal.SIGKILL] * 2, first[0].output()
    assert "run/.lock" in bucket.objects
    bucket.refuses = lambda method, name: False
    bucket.log.clear()

    second = launch(flags, flags, devices=4)
    assert [process.wait(900) for process in second] == [0, 0], [p.output() for p in second]
    assert "Resuming from step 4" in second[0].output()
    assert "Forgetting: 0 of 3 earlier pictures changed" in second[0].output()
    assert not [name for _, name in bucket.log if not name.startswith("run/")]
    assert "run/models/task03.safetensors" in bucket.objects
    report = json.loads(bucket.objects["run/report.json"])
    points = report["variants"]["filit"]["runs"][0]["points"]
    assert len(points) == 4
    assert points[-1]["forgetting"]["new"]["changed_pictures"] == 0


@pytest.fixture
def streets(tmp_path):
    tiny.write(tiny.blocks(), tmp_path / "data/streets")
    tiny.write(tiny.blocks("snow"), tmp_path / "data/facades")
    return lambda workdir: flags_of("streets", tmp_path / workdir, f"data.root={tmp_path}/data")


def test_sigterm_ends_a_job_early_on_and_a_moved_process_0_does_not_begin_again(
    launch, streets, tmp_path
):
    # A dead job's lock from another host holds the writer up, before any training loop.
    (tmp_path / "a").mkdir()
    (tmp_path / "a/.lock").write_text('{"job": "old", "host": "elsewhere", "pid": 1}')
    processes = launch(streets("a"), streets("b"))
    wait_until(lambda: "is locked by a job on elsewhere" in processes[0].output(), processes)
    processes[0].terminate()
    assert processes[0].wait(60) == -signal.SIGTERM
    processes[1].kill()

    begun = dict.fromkeys(["scale.size", "generator.widths", "tasks.shots"])
    (tmp_path / "a/settings.json").write_text(json.dumps(begun))
    processes = launch(streets("b"), streets("a"))
    assert all(process.wait(120) for process in processes)
    assert "the run lies on the host of process 1" in "".join(p.output() for p in processes)
    assert not (tmp_path / "b").exists()
