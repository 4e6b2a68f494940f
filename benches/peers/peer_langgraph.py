"""LangGraph: langchain's create_agent, with one delegate invoked from a tool ("subagents")."""
import tempfile
from contextlib import asynccontextmanager
from uuid import uuid4

import common
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class Scripted(BaseChatModel):
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, *args, **kwargs):
        raise NotImplementedError

    async def _agenerate(self, messages, stop=None, run_manager=None, **kwargs):
        reply = await common.turn(messages[0].content, [m.content for m in messages if m.type == "tool"])
        if isinstance(reply, str):
            message = AIMessage(reply)
        else:
            message = AIMessage("", tool_calls=[dict(name=n, args={"task": t}, id=f"{n}-{t}") for n, t in reply])
        return ChatResult(generations=[ChatGeneration(message=message)])


async def ask(agent, prompt, **kwargs):
    state = await agent.ainvoke({"messages": [("user", prompt)]}, **kwargs)
    return state["messages"][-1].content


async def delegate(task: str) -> str:
    """Delegate a task."""
    return await ask(worker, task)


worker = create_agent(Scripted(), [common.echo])  # inherits its caller's checkpointer and durability
coordinator = create_agent(Scripted(), [delegate])


@asynccontextmanager
async def checkpointed(folder):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async with AsyncSqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver:
        agent = create_agent(Scripted(), [delegate], checkpointer=saver)
        yield lambda prompt, thread: ask(agent, prompt, config={"configurable": {"thread_id": thread}}, durability="sync")


async def durable(peer, _session):
    with tempfile.TemporaryDirectory() as folder:  # TMPDIR must be on a real disk
        async with checkpointed(folder) as run:
            await common.fanout(peer, lambda: run("go", str(uuid4())), "durable")


common.main("langgraph", lambda: ask(coordinator, "go"), durable=durable)
