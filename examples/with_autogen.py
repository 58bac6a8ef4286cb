"""HyperTool in an AutoGen agent. Needs the `autogen` extra, and autogen-ext for the scripted model."""

import asyncio
import json

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import ToolCallExecutionEvent
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient
from script import ANSWER, BLOCKS, TASK

from hypertool import HyperTool
from hypertool.embed.autogen import execute_tool

calls = [FunctionCall(f"call{n}", json.dumps({"code": code}), "execute") for n, code in enumerate(BLOCKS)]
usage = RequestUsage(0, 0)
turns = [CreateResult(finish_reason="function_calls", content=[call], usage=usage, cached=False) for call in calls]
info = {
    "function_calling": True,
    "vision": False,
    "json_output": False,
    "structured_output": False,
    "family": "unknown",
}
model = ReplayChatCompletionClient([*turns, ANSWER], model_info=info)  # Or yours.


async def main():
    async with HyperTool(demo=True) as hypertool, hypertool.session() as session:
        agent = AssistantAgent("analyst", model, tools=[execute_tool(session)], max_tool_iterations=10)
        run = await agent.run(task=TASK)

    for message in run.messages:
        if isinstance(message, ToolCallExecutionEvent):
            print("tool:", message.content[0].content)
    print("answer:", run.messages[-1].content)


asyncio.run(main())
