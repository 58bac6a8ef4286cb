"""HyperTool in a Pydantic AI agent. Needs the `pydantic-ai` extra."""

import asyncio

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from script import ANSWER, BLOCKS, TASK

from hypertool import HyperTool
from hypertool.embed.pydantic_ai import execute_tool

parts = [*(ToolCallPart("execute", {"code": code}) for code in BLOCKS), TextPart(ANSWER)]
model = FunctionModel(lambda messages, info: ModelResponse([parts.pop(0)]))  # Or yours.


async def main():
    async with HyperTool(demo=True) as hypertool, hypertool.session() as session:
        run = await Agent(model, tools=[execute_tool(session)]).run(TASK)

    for part in (part for message in run.all_messages() for part in message.parts):
        if isinstance(part, ToolReturnPart):
            print("tool:", part.content)
    print("answer:", run.output)


asyncio.run(main())
