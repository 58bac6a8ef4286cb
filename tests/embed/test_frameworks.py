"""Each example, through its real framework's own agent loop."""

import json
import os
import subprocess

import pytest

from hypertool import HyperTool
from support.extras import ROOT, extra

pytestmark = pytest.mark.slow
QUIET = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


def output_of(script, home):
    done = subprocess.run(
        [extra("frameworks/bin/python", "frameworks.sh"), script],
        env=os.environ | QUIET | {"HOME": str(home)},
        cwd=home,
        input="",
        capture_output=True,
        encoding="utf-8",
        timeout=110,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def companies():
    with HyperTool(demo=True) as hypertool:
        return hypertool.execute_sync("markets.list_companies(sector='energy', per_page=50)['items']").value


@pytest.mark.parametrize("framework", ["langchain", "pydantic_ai", "openai_agents", "autogen", "crewai"])
def test_variables_last_and_errors_reach_the_model(framework, companies, home):
    lines = output_of(ROOT / "examples" / f"with_{framework}.py", home).splitlines()
    count, mistake, name = (line.removeprefix("tool: ") for line in lines if line.startswith("tool: "))
    assert count == str(len(companies))
    assert "KeyError: 'staff'" in mistake
    assert name == max(companies, key=lambda company: company["employees"])["name"]
    assert any(line.startswith("answer: The tool results") for line in lines)


def test_images_reuse_and_wrong_arguments(home):
    report = json.loads(output_of(ROOT / "tests/embed/adapter_probe.py", home))
    assert {name: each["sent"] for name, each in report.items()} == dict.fromkeys(report, 2)
    assert all("Field required" in each["wrong"] for each in report.values())
    assert "'base64': 'iVBORw0KGgo='" in report["langchain"]["image"]
    assert "BinaryContent" in report["pydantic_ai"]["image"]
    assert "data:image/png;base64,iVBORw0KGgo=" in report["openai_agents"]["image"]
    assert "image/png" in report["autogen"]["image"]
