"""AutoGen. An AssistantAgent holds its conversation, and AgentTool forbids parallel calls,
so agents come from a pool and are reset after each run."""
import asyncio
import json
from dataclasses import dataclass

import common
from autogen_agentchat.agents import AssistantAgent
from autogen_core import (
    AgentId, CancellationToken, FunctionCall, MessageContext, RoutedAgent, SingleThreadedAgentRuntime, message_handler,
)
from autogen_core.models import ChatCompletionClient, CreateResult, RequestUsage
from autogen_core.tools import FunctionTool


class Scripted(ChatCompletionClient):
    model_info = dict(function_calling=True, vision=False, json_output=False, structured_output=False, family="unknown")
    capabilities = create_stream = close = actual_usage = total_usage = count_tokens = remaining_tokens = None

    async def create(self, messages, **kwargs):
        results = [result.content for result in messages[-1].content] if len(messages) > 1 else []
        reply = await common.turn(messages[0].content, results)
        reason = "stop" if isinstance(reply, str) else "function_calls"
        if reason != "stop":
            reply = [FunctionCall(f"{tool}-{task}", json.dumps({"task": task}), tool) for tool, task in reply]
        return CreateResult(finish_reason=reason, content=reply, usage=RequestUsage(1, 1), cached=False)


def pooled(name, function):
    idle, model, tool = [], Scripted(), FunctionTool(function, function.__doc__)

    async def run(task):
        agent = idle.pop() if idle else AssistantAgent(name, model, tools=[tool], system_message=None, max_tool_iterations=2)
        result = await agent.run(task=task)
        await agent.on_reset(CancellationToken())
        idle.append(agent)
        return result.messages[-1].content

    return run


async def delegate(task: str) -> str:
    """Delegate a task."""
    return await worker(task)


worker, coordinator = pooled("worker", common.echo), pooled("coordinator", delegate)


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
        async def lane():
            for _ in range(message.count // message.in_flight):
                await self.send_message(Note(common.ANSWERS[0]), AgentId("peer", "bob"))

        await asyncio.gather(*(lane() for _ in range(message.in_flight)))


async def messages(_peer, _session):
    """alice sends bob 200-byte direct messages; each send also awaits its (empty) reply."""
    runtime = SingleThreadedAgentRuntime()
    await Peer.register(runtime, "peer", lambda: Peer("peer"))
    runtime.start()

    async def batch():
        common.calls.clear()
        await runtime.send_message(Burst(500, 25), AgentId("peer", "alice"))
        assert common.calls["note"] == 500

    await common.rate("autogen-core", "messages", batch, 500, "message")
    await runtime.stop()


common.main("autogen-agentchat", lambda: coordinator("go"), messages=messages)
