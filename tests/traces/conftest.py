import asyncio

import pytest

from hypertool.traces.replay import replayed


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def replay(path):
    """Replays the trace at `path`."""
    return lambda: asyncio.run(replayed(str(path)))
