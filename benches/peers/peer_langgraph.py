"""LangGraph: langchain's create_agent, with one delegate invoked from a tool ("subagents")."""
import tempfile
from typing import Any, NoReturn, Self
from uuid import uuid4

import common
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver


class Scripted(BaseChatModel):
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools: object, **kwargs: Any) -> Self:
        return self

    def _generate(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError

    async def _agenerate(self, messages: list[Any], stop: object = None, **kwargs: Any) -> ChatResult:
        reply = await common.turn(messages[1].content, [m.content for m in messages if m.type == "tool"])
        if isinstance(reply, str):
            message = AIMessage(reply)
        else:
            message = AIMessage("", tool_calls=[dict(name=n, args={"task": t}, id=f"{n}-{t}") for n, t in reply])
        return ChatResult(generations=[ChatGeneration(message=message)])


async def ask(agent: Any, prompt: str, **options: Any) -> str:
    state = await agent.ainvoke({"messages": [("user", prompt)]}, **options)
    return str(state["messages"][-1].content)


def team(model: BaseChatModel, tool: common.Ask, saver: AsyncSqliteSaver | None = None) -> common.Ask:
    async def delegate(task: str) -> str:
        """Delegate a task."""
        return await ask(worker, task)

    # The worker inherits its caller's checkpointer and durability.
    worker = create_agent(model, [tool], system_prompt=common.DELEGATE)
    coordinator = create_agent(model, [delegate], system_prompt=common.COORDINATOR, checkpointer=saver)
    if saver is None:
        return lambda prompt: ask(coordinator, prompt)
    return lambda prompt: ask(
        coordinator, prompt, config={"configurable": {"thread_id": str(uuid4())}}, durability="sync"
    )


def connect(url: str) -> common.Ask:
    return team(ChatOpenAI(model="scripted", base_url=url, api_key="unused", streaming=True), common.read_file)


async def durable() -> None:
    with tempfile.TemporaryDirectory() as folder:  # TMPDIR must be on a real disk
        async with AsyncSqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver:
            await common.fanout("langgraph", team(Scripted(), common.echo, saver), "durable")


common.main("langgraph", team(Scripted(), common.echo), connect, durable=durable)
