"""HyperTool in a CrewAI crew. Needs the `crewai` extra."""

import json
import os

os.environ.update(CREWAI_DISABLE_TELEMETRY="true", CREWAI_TRACING_ENABLED="false", OTEL_SDK_DISABLED="true")

from crewai import Agent, BaseLLM, Crew, Task
from script import ANSWER, BLOCKS, TASK

from hypertool import HyperTool
from hypertool.embed.crewai import execute_tool

turns = [f"Thought: A block.\nAction: execute\nAction Input: {json.dumps({'code': code})}" for code in BLOCKS]
turns.append(f"Final Answer: {ANSWER}")


class Scripted(BaseLLM):
    def call(self, messages, *args, **options):
        if len(turns) <= len(BLOCKS):
            said = [message["content"] for message in messages if message["role"] == "assistant"]
            print("tool:", said[-1].partition("Observation:")[2].strip().partition("\n\n")[0])
        return turns.pop(0)

    def supports_function_calling(self):
        return False


model = Scripted(model="scripted")  # Or yours.

with HyperTool(demo=True) as hypertool, hypertool.session() as session:
    agent = Agent(role="analyst", goal="Answer.", backstory="Exact.", llm=model, tools=[execute_tool(session)])
    crew = Crew(agents=[agent], tasks=[Task(description=TASK, expected_output="A sentence.", agent=agent)])
    print("answer:", crew.kickoff())
