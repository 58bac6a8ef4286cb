import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from hypertool import HyperTool

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would every command that a test starts and then interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session", autouse=True)
def _nothing_from_the_users_own_setup(tmp_path_factory):
    os.environ["HYPERTOOL_HOME"] = str(tmp_path_factory.mktemp("home"))
    os.environ.pop("HYPERTOOL_CONFIG", None)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HYPERTOOL_HOME", str(folder))
    return folder


@pytest.fixture(scope="module")
def bare():
    """A HyperTool with no tools. Each `execute_sync` on it has a fresh, confined session."""
    with HyperTool() as hypertool:
        yield hypertool
