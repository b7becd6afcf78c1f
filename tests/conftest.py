"""Settings and fixtures for every test."""

import importlib.metadata
import os
from pathlib import Path

import pytest

# JAX reads this once, when it is first imported.
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_force_host_platform_device_count=4"
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # Most of the tests' time goes to compiling.
if importlib.metadata.version("jaxlib").startswith("0.10."):  # This halves it, and later releases refuse the flag.
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Commands that the tests start keep their compiled models out of the user's cache. Downloads stay there."""
    users = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(users / "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _compile_once(tmp_path_factory):
    """Tests that train or load the same model share its programs."""
    import jax

    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("programs")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder of real frames and motion capture beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "real").is_dir():
        pytest.skip(f"needs the real frames in {folder}, which are not part of the repository")
    return folder
