"""HyperTool in a LangChain agent, which runs on LangGraph. Needs the `langchain` extra."""

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, ToolMessage
from script import ANSWER, BLOCKS, TASK

from hypertool import HyperTool
from hypertool.embed.langchain import execute_tool


class Scripted(FakeMessagesListChatModel):
    def bind_tools(self, tools, **_):
        return self


calls = [{"name": "execute", "args": {"code": code}, "id": f"call{n}"} for n, code in enumerate(BLOCKS)]
model = Scripted(responses=[*(AIMessage("", tool_calls=[call]) for call in calls), AIMessage(ANSWER)])  # Or yours.

with HyperTool(demo=True) as hypertool, hypertool.session() as session:
    agent = create_agent(model, tools=[execute_tool(session)])
    messages = agent.invoke({"messages": [("user", TASK)]})["messages"]

for message in messages:
    if isinstance(message, ToolMessage):
        print("tool:", message.content)
print("answer:", messages[-1].content)
