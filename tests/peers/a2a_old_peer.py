"""The Python A2A SDK at 0.3. Usage: a2a_old_peer.py serve PORT | ask URL"""

import asyncio
import sys

import httpx
import uvicorn
from a2a import types
from a2a.client import ClientConfig, ClientFactory, create_text_message_object
from a2a.server.agent_execution import AgentExecutor
from a2a.server.apps import A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.utils import new_task


class Poet(AgentExecutor):
    """Streams its answer in two pieces."""

    async def execute(self, context, queue):
        task = new_task(context.message)
        await queue.enqueue_event(task)
        updater = TaskUpdater(queue, task.id, task.context_id)
        for text, append in ("Roses ", False), ("are red", True):
            await updater.add_artifact([types.Part(root=types.TextPart(text=text))], artifact_id="poem", append=append)
        await updater.complete()

    async def cancel(self, context, queue):
        pass


async def ask(url):
    async with httpx.AsyncClient(timeout=60, headers={"authorization": "Bearer sesame"}) as http:
        for streaming in False, True:
            client = await ClientFactory.connect(
                url,
                ClientConfig(httpx_client=http, streaming=streaming),
                resolver_http_kwargs={"headers": http.headers},
            )
            task, _ = [it async for it in client.send_message(create_text_message_object(content="hello"))][-1]
            task = await client.get_task(types.TaskQueryParams(id=task.id))
            print(task.status.state.value, task.artifacts[0].parts[0].root.text)


if sys.argv[1] == "ask":
    asyncio.run(ask(sys.argv[2]))
else:
    card = types.AgentCard(
        name="poet",
        description="Writes",
        version="1",
        url=f"http://127.0.0.1:{sys.argv[2]}/",
        skills=[],
        capabilities=types.AgentCapabilities(streaming=True),
        default_input_modes=[],
        default_output_modes=[],
    )
    uvicorn.run(
        A2AStarletteApplication(card, DefaultRequestHandler(Poet(), InMemoryTaskStore())).build(), port=int(sys.argv[2])
    )
