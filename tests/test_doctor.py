import dataclasses
import sys

import numpy as np

from filit_jax.config import override
from filit_jax.doctor import checks, samples
from filit_jax.doctor.examination import FAILED, PASSED, SKIPPED
from filit_jax.nets import Ops
from tests import tiny


def test_the_command_checks_both_generators_and_ends_with_a_block_to_paste(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    output = tiny.filit("doctor").stdout
    block = output.partition("```text\n")[2]
    assert "Devices: 2 x cpu" in block
    assert "jaxlib " in block
    assert block.count("0 of 24,576 bytes changed") == 2
    assert block.endswith("All is well: 7 passed, 1 skipped.\n```\n")


def test_a_process_that_crashes_fails_the_verdict(monkeypatch, tmp_path):
    crash = tmp_path / "python"
    crash.write_text("#!/bin/sh\necho no driver in $HOME/cuda >&2\nexit 134\n")
    crash.chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(crash))
    output = tiny.filit("doctor", status=1).stdout
    assert "ended with 134: no driver in ~/cuda" in output
    assert "Do not trust results from this machine: 2 failed." in output


def test_a_wrong_operation_is_found():
    @dataclasses.dataclass(frozen=True)
    class Wrong(Ops):
        def box_sum(self, x):
            return 1.05 * super().box_sum(x)

    assert checks._against_plain_form("FILIT", Wrong(), 1)[0] == FAILED


def test_the_checks_of_the_second_process_pass(tmp_path):
    checks.draw_then_learn("styled", tmp_path)
    assert checks.zero_forgetting("styled", tmp_path)[0] == PASSED
    pictures = np.load(tmp_path / "styled.npy")
    pictures[0, 0, 0, 0] ^= 1
    np.save(tmp_path / "styled.npy", pictures)
    assert checks.zero_forgetting("styled", tmp_path) == (FAILED, "1 of 24,576 bytes changed")


def test_a_step_is_timed_where_it_fits(monkeypatch):
    config = override(
        samples.small_config("FILIT"), ["perceptual.network=vgg19", "runtime.micro_batch=4"]
    )
    status, found = checks.speed_and_memory(config)
    assert (status, "photos a second" in found) == (PASSED, True)
    monkeypatch.setattr("filit_jax.training.devices.memory", lambda: 1000)
    assert checks.speed_and_memory(config)[0] == SKIPPED
