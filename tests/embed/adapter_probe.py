"""Runs in the frameworks' environment: each adapter with an image, wrong arguments and `reuse=False`."""

import asyncio
import json

from hypertool import HyperTool
from hypertool.embed import autogen, langchain, openai_agents, pydantic_ai

PIXELS = "iVBORw0KGgo="
sent = []


def picture() -> dict:
    return {"type": "image", "data": PIXELS, "mimeType": "image/png"}


def send() -> None:
    sent.append(1)


def callers(session):
    from autogen_core import CancellationToken

    chain, typed = langchain.execute_tool(session), pydantic_ai.execute_tool(session)
    agents, gen = openai_agents.execute_tool(session), autogen.execute_tool(session)
    return {
        "langchain": lambda given: chain.ainvoke({"type": "tool_call", "id": "1", "name": "execute", "args": given}),
        "pydantic_ai": lambda given: typed.function(**given),
        "openai_agents": lambda given: agents.on_invoke_tool(None, json.dumps(given)),
        "autogen": lambda given: gen.run_json(given, CancellationToken()),
    }


async def shown(call, **arguments):
    try:
        return repr(await call(arguments))
    except Exception as error:  # How two of these frameworks hear of a failure.
        return str(error)


async def main():
    report = {}
    async with HyperTool(tools=[picture, send]) as hypertool, hypertool.session() as session:
        for name, call in callers(session).items():
            await session.reset()
            sent.clear()
            for reuse in (True, None, False):
                await shown(call, code="send(); 1 / 0", reuse=reuse)
            report[name] = {"sent": len(sent), "image": await shown(call, code="picture()"), "wrong": await shown(call)}
    print(json.dumps(report))


asyncio.run(main())
