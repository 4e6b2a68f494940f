"""An agent on the Python A2A SDK, which orders pizza. Usage: a2a_agent.py PORT"""
import asyncio
import sys
from pathlib import Path

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from starlette.applications import Starlette


class Pizzeria(AgentExecutor):
    async def execute(self, context, queue):
        task = context.current_task or new_task_from_user_message(context.message)
        if not context.current_task:
            await queue.enqueue_event(task)
        updater, order = TaskUpdater(queue, task.id, task.context_id), context.get_user_input()
        await updater.start_work()
        if order == "wait":
            await asyncio.Event().wait()
        elif context.current_task:
            await updater.add_artifact([new_text_part(f"One pizza, for {order}")])
            await updater.complete()
        else:
            await updater.requires_input(updater.new_agent_message([new_text_part("Which size?")]))

    async def cancel(self, context, queue):
        Path("cancelled").touch()
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


port = int(sys.argv[1])
interface = AgentInterface(url=f"http://127.0.0.1:{port}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
card = AgentCard(name="pizzeria", version="1", supported_interfaces=[interface], capabilities=AgentCapabilities())
handler = DefaultRequestHandler(Pizzeria(), InMemoryTaskStore(), card)
uvicorn.run(Starlette(routes=create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/rpc")), port=port)
