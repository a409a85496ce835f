import gc
import importlib.metadata
import os
import shutil
from pathlib import Path

import filelock
import pytest

# Inherited by the processes that tests launch. No test may look for a cloud's metadata server.
os.environ.update(TPU_SKIP_MDS_QUERY="1", NO_GCE_CHECK="true")
# Nor may the bucket's client: it gets no credentials, no telemetry, no gRPC and no TensorFlow.
os.environ.update(
    FSSPEC_GCS='{"token": "anon"}',
    GCSFS_NO_TELEMETRY="1",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    EPATH_USE_TF="0",
)
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# The tests spend most of their time compiling tiny programs.
QUICK = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
if importlib.metadata.version("jaxlib").startswith("0.10."):  # XLA aborts on a flag that it lacks.
    QUICK += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", QUICK)
# So that every test is also one of several devices, and all processes share compiled programs.
os.environ.update(JAX_NUM_CPU_DEVICES="2", JAX_DEFAULT_MATMUL_PRECISION="highest")
# No command needs PyTorch, but tensorboardX spends seconds importing it wherever it is installed.
os.environ["PYTHONPATH"] = str(Path(__file__).with_name("without_torch"))
gc.set_threshold(100_000)  # As the commands do.


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One cache for all workers and their subprocesses, so that each program compiles once."""
    import jax  # Only now, since it reads the variables above when it is imported.

    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    os.environ["FILIT_CACHE"] = str(folder / "cache")
    jax.config.update("jax_compilation_cache_dir", str(folder / "cache/compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    # A size limit also makes the cache take a lock, which the workers need.
    jax.config.update("jax_compilation_cache_max_size", 2**31)


@pytest.fixture(scope="session", autouse=True)
def storage():
    """Every gs:// URL leads to this stand-in, in this process and in those that it starts."""
    from tests.stand_in_bucket import StandIn

    with StandIn() as server:
        os.environ["STORAGE_EMULATOR_HOST"] = server.address
        yield server


@pytest.fixture
def bucket(storage, tmp_path_factory, monkeypatch):
    """The stand-in, empty. gcsfs reads saved logins from the home folder, so that is empty too."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    storage.reset()
    return storage


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("FILIT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FILIT_DATA does not name a folder of real photos")
    return Path(folder)


def trained_once(name, config, steps, **data):
    """Returns a model that the first worker to ask for it trains."""
    import filit_jax
    from tests import tiny

    path = Path(os.environ["FILIT_CACHE"], f"{name}.safetensors")
    with filelock.FileLock(path.with_suffix(".lock")):
        if not path.exists():
            filit_jax.save(filit_jax.train(tiny.blocks(**data), config, steps=steps), path)
    return filit_jax.load(path)


@pytest.fixture(scope="session")
def base(private_cache):
    """A tiny base, trained for a few steps on `tiny.blocks`."""
    from tests import tiny

    return trained_once("base", tiny.config(), 12)


@pytest.fixture(scope="session")
def trained(private_cache):
    """The same, trained until it draws `tiny.blocks` well."""
    from tests import tiny

    return trained_once("trained", tiny.config(*tiny.CRITIC), 600)


@pytest.fixture(scope="session")
def styled(private_cache):
    """A tiny base with the styled generator, trained on `tiny.blocks` in many tints."""
    from tests import tiny

    # The blocks are flat, so the loss that compares place by place teaches them best.
    losses = ("train.texture_weight=1", "train.perceptual_weight=10")
    config = tiny.styled_config("train.g_rate=0.02", *losses)
    return trained_once("styled", config, 600, count=60, tint=45)


@pytest.fixture(scope="session")
def base_file(base, tmp_path_factory):
    import filit_jax

    path = tmp_path_factory.mktemp("base") / "base.safetensors"
    filit_jax.save(base, path)
    return path


def fetched(name):
    from filit_jax.errors import FilitError
    from filit_jax.weights import hub

    try:
        return hub.locate(name, "its setting")
    except FilitError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def real_inception():
    return fetched("timm/inception_v3.tv_in1k")


@pytest.fixture(scope="session")
def real_resnet():
    return fetched("timm/resnet18.tv_in1k")


@pytest.fixture(scope="session")
def real_vgg():
    return fetched("timm/vgg16.tv_in1k")


@pytest.fixture(scope="session")
def scored(tmp_path_factory):
    """The tiny config with scores, from an Inception of random weights."""
    from tests import tiny

    weights = tiny.write_inception(tmp_path_factory.mktemp("inception") / "random.safetensors")
    return tiny.config(*tiny.SCORES, f"evaluation.inception={weights}")


@pytest.fixture
def page():
    """A page in Chromium. An error in its scripts, or a request to another host, fails the test."""
    from playwright.sync_api import sync_playwright

    from tools.browser import launch

    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        page, faults = (
            launch(playwright).new_page(has_touch=True, viewport={"width": 1280, "height": 800}),
            [],
        )
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: faults.append(error))
        local = ("http://127.0.0.1:", "blob:", "data:", "file:")
        page.on("request", lambda r: r.url.startswith(local) or faults.append(r.url))
        yield page
    assert not faults
