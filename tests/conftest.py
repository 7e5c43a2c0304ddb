import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("KERAS_BACKEND", "jax")
settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    # Keras's own conversions set this off, thousands of times.
    config.addinivalue_line("filterwarnings", "ignore:__array__ implementation:DeprecationWarning")
    # Two virtual devices, for the tests of distribution. Everything else uses the first.
    if os.environ["KERAS_BACKEND"] == "jax":
        import jax

        jax.config.update("jax_num_cpu_devices", 2)
    elif os.environ["KERAS_BACKEND"] == "tensorflow":
        import tensorflow as tf

        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(
            cpu, 2 * [tf.config.LogicalDeviceConfiguration()]
        )


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import keras

        # With no argument it lists the devices of the best kind that there is.
        if not any(name.startswith(("gpu", "cuda")) for name in keras.distribution.list_devices()):
            pytest.skip("there is no GPU")


@pytest.fixture
def quick_compile():
    """For tests that compile much and compute little."""
    if os.environ["KERAS_BACKEND"] != "jax":
        yield
        return
    import jax

    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="session", autouse=True)
def compile_cache(tmp_path_factory):
    """Spares JAX compiling one step again for each new model of a kind."""
    if os.environ["KERAS_BACKEND"] == "jax" and "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        import jax

        jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("xla")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


@pytest.fixture
def real_data():
    if "POND_KERAS_DATA" not in os.environ:
        pytest.skip("POND_KERAS_DATA is not set")
    return Path(os.environ["POND_KERAS_DATA"])


@pytest.fixture(scope="module")
def browser():
    """The Chromium on PATH. Playwright runs an event loop, so it stays for one module only."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A new, offline tab. The test fails on a script error, a dialog or a request to a host."""
    faults = []
    with browser.new_context(offline=True, viewport={"width": 1100, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith("http") and faults.append(sent.url))
        yield page
    assert not faults
