"""HyperTool in the OpenAI Agents SDK. Needs the `openai-agents` extra."""

import asyncio

from agents import Agent, Runner, ToolCallOutputItem, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call
from script import ANSWER, BLOCKS, TASK

from hypertool import HyperTool
from hypertool.embed.openai_agents import execute_tool

set_tracing_disabled(True)
calls = [[function_call("execute", {"code": code}, call_id=f"call{n}")] for n, code in enumerate(BLOCKS)]
model = ScriptedModel([*calls, [assistant_message(ANSWER)]])  # Or yours.


async def main():
    async with HyperTool(demo=True) as hypertool, hypertool.session() as session:
        run = await Runner.run(Agent("analyst", model=model, tools=[execute_tool(session)]), TASK)

    for item in run.new_items:
        if isinstance(item, ToolCallOutputItem):
            print("tool:", item.output)
    print("answer:", run.final_output)


asyncio.run(main())
