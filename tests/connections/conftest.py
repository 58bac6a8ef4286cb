import pytest

from hypertool.calls import pacing
from support.odd import Odd


@pytest.fixture
def odd(tmp_path):
    yield (servers := Odd(tmp_path))
    servers.stop()


@pytest.fixture
def short_backoff(monkeypatch):
    monkeypatch.setattr(pacing, "FIRST_BACKOFF_SECONDS", 0.01)
