"""AutoGen. An AssistantAgent holds its conversation, and AgentTool forbids parallel calls,
so agents come from a pool and are reset after each run."""
import asyncio
import json
from dataclasses import dataclass
from typing import Any

import common
from autogen_agentchat.agents import AssistantAgent
from autogen_core import (
    AgentId,
    CancellationToken,
    FunctionCall,
    MessageContext,
    RoutedAgent,
    SingleThreadedAgentRuntime,
    message_handler,
)
from autogen_core.models import ChatCompletionClient, CreateResult, RequestUsage
from autogen_core.tools import FunctionTool
from autogen_ext.models.openai import OpenAIChatCompletionClient

INFO = dict(function_calling=True, vision=False, json_output=False, structured_output=False, family="unknown")


class Scripted(ChatCompletionClient):
    model_info = INFO
    capabilities = create_stream = close = actual_usage = total_usage = count_tokens = remaining_tokens = None

    async def create(self, messages: list[Any], **kwargs: Any) -> CreateResult:
        results = [result.content for result in messages[-1].content] if len(messages) > 2 else []
        reply = await common.turn(messages[1].content, results)
        if isinstance(reply, str):
            return CreateResult(finish_reason="stop", content=reply, usage=RequestUsage(1, 1), cached=False)
        calls = [FunctionCall(f"{tool}-{task}", json.dumps({"task": task}), tool) for tool, task in reply]
        return CreateResult(finish_reason="function_calls", content=calls, usage=RequestUsage(1, 1), cached=False)


def team(model: ChatCompletionClient, tool: common.Ask, **options: Any) -> common.Ask:
    def pooled(name: str, system: str, function: common.Ask) -> common.Ask:
        idle: list[AssistantAgent] = []
        settings = dict(tools=[FunctionTool(function, function.__doc__)], system_message=system, max_tool_iterations=10)

        async def ask(task: str) -> str:
            agent = idle.pop() if idle else AssistantAgent(name, model, **settings, **options)
            result = await agent.run(task=task)
            await agent.on_reset(CancellationToken())
            idle.append(agent)
            return str(result.messages[-1].content)

        return ask

    async def delegate(task: str) -> str:
        """Delegate a task."""
        return await worker(task)

    worker = pooled("worker", common.DELEGATE, tool)
    return pooled("coordinator", common.COORDINATOR, delegate)


def connect(url: str) -> common.Ask:
    model = OpenAIChatCompletionClient(model="scripted", base_url=url, api_key="unused", model_info=INFO)
    return team(model, common.read_file, model_client_stream=True)


@dataclass
class Note:
    text: str


@dataclass
class Burst:
    count: int
    in_flight: int


class Peer(RoutedAgent):
    @message_handler
    async def note(self, message: Note, ctx: MessageContext) -> None:
        common.calls["note"] += 1

    @message_handler
    async def burst(self, message: Burst, ctx: MessageContext) -> None:
        async def lane() -> None:
            for _ in range(message.count // message.in_flight):
                await self.send_message(Note(common.ANSWERS[0]), AgentId("peer", "bob"))

        await asyncio.gather(*(lane() for _ in range(message.in_flight)))


async def messages() -> None:
    """alice sends bob 200-byte direct messages; each send also awaits its (empty) reply."""
    runtime = SingleThreadedAgentRuntime()
    await Peer.register(runtime, "peer", lambda: Peer("peer"))
    runtime.start()

    async def batch() -> None:
        common.calls.clear()
        await runtime.send_message(Burst(500, 25), AgentId("peer", "alice"))
        assert common.calls["note"] == 500

    await common.rate("autogen-core", "messages", batch, 500, "message")
    await runtime.stop()


common.main("autogen-agentchat", team(Scripted(), common.echo), connect, messages=messages)
