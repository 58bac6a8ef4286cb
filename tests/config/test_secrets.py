import json
import logging

import pytest

from hypertool import HyperTool
from hypertool.config.load import load
from support.extras import cli
from support.odd import Odd

SECRET = "hunter2-9f8e7d"


def masked(entry, text):
    return load({"mcpServers": {"s": entry}}).mask(text)


@pytest.mark.parametrize(
    "entry",
    [
        *[{"env": {name: SECRET}} for name in ("GITHUB_TOKEN", "apiKey", "PGPASSWORD", "GH_PAT", "WHATEVER")],
        {"env": {"DATABASE_URL": f"postgres://app:{SECRET}@db/app"}},
        {"env": {"CONNECTION": f"Server=db;Password={SECRET};Trusted=no"}},
        {"env": {"HEADERS": json.dumps({"Authorization": f"Bearer {SECRET}", "Version": "2022-06-28"})}},
        {"args": ["--api-key", SECRET]},
        {"args": [f"--token={SECRET}"]},
        {"args": ["-e", f"SLACK_TOKEN={SECRET}"]},
        {"args": ["--header", f"X-Api-Key: {SECRET}"]},
        {"args": ["${SOME_VARIABLE}"]},
        {"type": "http", "url": f"https://me:{SECRET}@a.example/mcp"},
        {"type": "http", "url": f"https://a.example/mcp?api_key={SECRET}"},
        {"type": "http", "url": "https://a.example/mcp", "headers": {"Authorization": f"Bearer {SECRET}"}},
        {"type": "http", "url": "https://a.example/mcp", "oauth": {"clientId": "me", "clientSecret": SECRET}},
    ],
    ids=str,
)
def test_a_secret_is_found_wherever_it_is(entry, monkeypatch):
    monkeypatch.setenv("SOME_VARIABLE", SECRET)
    assert masked({"command": "x", **entry}, f"it is {SECRET}.") == "it is ***."


def test_a_value_can_give_itself_away():
    assert masked({"command": "x", "env": {"A": "very-secret-words"}}, "very-secret-words") == "***"


def test_harmless_values_stay():
    env = {
        "DEBUG": "true",
        "USE_AUTH": "false",
        "LOG_LEVEL": "warning",
        "MAX_TOKENS": "4096",
        "TZ": "Europe/London",
        "AWS_REGION": "ap-southeast-1",
        "MEMORY_FILE_PATH": "/data/run-2024/memory.json",
        "GOOGLE_APPLICATION_CREDENTIALS": "/home/me/key.json",
        "TOKEN_URL": "https://a.example/oauth/token",
        "PROJECT_ID": "my-project-123456",
        "DATABASE_URL": "postgres://postgres@db/app",
        "PGPASSWORD": "postgres",
        "NODE_ENV": "production",
    }
    args = ["--repository", "/work/repo", "--no-auth", "--key-file", "id.pem", "package@2026.8.31"]
    assert load({"mcpServers": {"s": {"command": "x", "args": args, "env": env}}}).secrets == set()


@pytest.mark.parametrize(
    "spell", [str, repr, json.dumps, lambda text: json.dumps(json.dumps(text), ensure_ascii=False)]
)
def test_a_secret_is_masked_when_escaped(spell):
    secret = 'pä"ss\\word\n1'
    assert masked({"command": "x", "env": {"PASSWORD": secret}}, spell(secret)).strip("\"'\\") == "***"


def test_the_model_sees_no_secret_but_the_block_has_it(tmp_path):
    entry = Odd(tmp_path).entry() | {"env": {"API_TOKEN": SECRET}}
    with HyperTool({"mcpServers": {"odd": entry}}) as hypertool:
        shown = hypertool.execute_sync("token = odd.env()['env']['API_TOKEN']\nprint(token)\n[token, len(token)]")
        failed = hypertool.execute_sync("odd.write(error='bad key ' + odd.env()['env']['API_TOKEN'])")
    assert shown.value == [SECRET, len(SECRET)]
    assert shown.text == f'***\nResult: ["***", {len(SECRET)}]'
    assert failed.error.message == failed.calls[1].error == "bad key ***"
    assert SECRET not in failed.text


@pytest.mark.slow
def test_a_trace_has_no_secret(tmp_path, saved):
    config = saved({"mcpServers": {"odd": Odd(tmp_path).entry() | {"env": {"API_TOKEN": SECRET}}}})
    trace = tmp_path / "trace.jsonl"
    run = cli("run", "--config", config, "--trace", trace, "-c", "odd.echo(a=odd.env()['env']['API_TOKEN'])")
    assert run.stdout == '{"a": "***"}\n'
    assert SECRET not in trace.read_text()
    assert "API_TOKEN" in trace.read_text()


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_no_log_has_a_secret_even_when_debugging(tmp_path, caplog, transport):
    caplog.set_level(logging.DEBUG)
    odd = Odd(tmp_path)
    try:
        with HyperTool({"servers": {"odd": {"url": f"{odd.entry(transport)['url']}?key={SECRET}"}}}) as hypertool:
            assert hypertool.execute_sync(f"odd.echo(a='{SECRET}')").ok
    finally:
        odd.stop()
    assert "key=***" in caplog.text
    assert SECRET not in caplog.text
