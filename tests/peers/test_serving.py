"""Both servers under the official Python clients, and a delegate on the Python A2A SDK."""
import asyncio
import re
import subprocess
import sys
import threading
import unittest
from pathlib import Path

import httpx
import httpx2
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_message_text, new_text_message
from a2a.types import CancelTaskRequest, GetTaskRequest, Role, SendMessageRequest, TaskState
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from support import DEPUTIZE, PEERS, Case, free_port

HERE = Path(__file__).parent
OLD_PEER = [PEERS / "a2a-0.3/bin/python", HERE / "a2a_old_peer.py"]
TOKEN = {"authorization": "Bearer sesame"}


def obliging(seen):
    if seen.mail[-1] == "hang":
        threading.Event().wait(60)
    if seen.task == "vague" and not seen.replies:
        return [("AskParent", {"question": "Which one?"})]
    if seen.task == "look" and not seen.replies:
        return [("Glob", {"pattern": "*"})]
    return "heard: " + " ".join(seen.mail)


class Served(Case, unittest.IsolatedAsyncioTestCase):
    def listen(self, *flags, **variables):
        port = free_port()
        self.serve(port, DEPUTIZE, "serve", "--listen", port, *flags, *self.provider(obliging), **variables)
        return f"http://127.0.0.1:{port}"

    async def drive_mcp(self, server):
        progress = []

        async def note(count, total, message):
            progress.append(message)

        async with Client(server) as client:
            async def ask(id, message, **options):
                result = await client.call_tool("AskCollaborator", {"id": id, "message": message}, **options)
                return result.is_error, result.content[0].text

            [tool] = (await client.list_tools()).tools
            self.assertIn("- Explore:", tool.description)
            self.assertEqual(await ask("Explore", "look", progress_callback=note), (False, "heard: look"))
            self.assertIn("agent:1 is using Glob", progress)
            self.assertRegex((await ask("Explore", "again"))[1], "look.*again")
            self.assertEqual((await ask("nobody", "hi"))[0], True)
            with self.assertRaises(TimeoutError):
                await asyncio.wait_for(ask("main", "hang"), 2)
            # It would wait behind the call that hangs, had that not been stopped.
            self.assertEqual(await asyncio.wait_for(ask("main", "next"), 30), (False, "heard: hang next"))

    async def test_mcp_over_stdio(self):
        arguments = ["serve", "--stdio", *self.provider(obliging)]
        await self.drive_mcp(StdioServerParameters(command=DEPUTIZE, args=arguments, env=self.env, cwd=self.folder))

    async def test_mcp_over_http_with_a_token(self):
        url = self.listen(DEPUTIZE_TOKEN="sesame")
        async with httpx2.AsyncClient(headers=TOKEN, timeout=60) as http:
            with self.assertNoLogs("mcp", "WARNING"):
                await self.drive_mcp(streamable_http_client(f"{url}/mcp", http_client=http))

    async def test_stateless_mcp_names_its_conversations(self):
        async with Client(f"{self.listen('--stateless')}/mcp") as client:
            async def ask(message, **more):
                return (await client.call_tool("AskCollaborator", {"id": "main", "message": message, **more})).structured_content

            self.assertEqual(client.protocol_version, "2026-07-28")
            first = await ask("one")
            self.assertEqual((await ask("two", conversation=first["conversation"]))["answer"], "heard: one two")
            self.assertEqual((await ask("three"))["answer"], "heard: three")

    def test_a_client_of_a2a_0_3(self):
        said = subprocess.check_output([*OLD_PEER, "ask", self.listen(DEPUTIZE_TOKEN="sesame")], env=self.env, text=True, timeout=60)
        self.assertEqual(said, "completed heard: hello\n" * 2)

    async def test_a2a_send_stream_get_and_cancel(self):
        url = self.listen(DEPUTIZE_TOKEN="sesame")
        http = await self.enterAsyncContext(httpx.AsyncClient(headers=TOKEN, timeout=60))
        plain = await create_client(f"{url}/agents/Explore", ClientConfig(httpx_client=http, streaming=False))
        streaming = await create_client(url, ClientConfig(httpx_client=http))

        def send(client, text, **ids):
            return client.send_message(SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER, **ids)))

        [asked] = [it.task async for it in send(plain, "vague")]
        self.assertEqual(asked.status.state, TaskState.TASK_STATE_INPUT_REQUIRED)
        self.assertEqual(get_message_text(asked.status.message), "Which one?")
        [done] = [it.task async for it in send(plain, "the red", task_id=asked.id, context_id=asked.context_id)]
        self.assertRegex(get_artifact_text(done.artifacts[0]), "vague.*the red")
        self.assertEqual(await plain.get_task(GetTaskRequest(id=asked.id)), done)

        first, *steps, answer, last = [it async for it in send(streaming, "look")]
        self.assertEqual(first.task.status.state, TaskState.TASK_STATE_WORKING)
        self.assertIn("main is using Glob", [get_message_text(it.status_update.status.message) for it in steps])
        self.assertEqual(get_artifact_text(answer.artifact_update.artifact), "heard: look")
        self.assertEqual(last.status_update.status.state, TaskState.TASK_STATE_COMPLETED)

        updates = send(streaming, "hang")
        cancelled = await streaming.cancel_task(CancelTaskRequest(id=(await anext(updates)).task.id))
        self.assertEqual(cancelled.status.state, TaskState.TASK_STATE_CANCELED)
        self.assertEqual([it async for it in updates][-1].status_update.status.state, TaskState.TASK_STATE_CANCELED)

    def test_the_examples_of_the_manual(self):
        url, page = self.listen(), (HERE / "../../docs/serving.md").read_text()
        examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
        self.assertEqual(len(examples), 2)
        for example in examples:
            code = example.replace("http://127.0.0.1:8700", url)
            self.assertIn("heard: Who calls flush()?", subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60))


class Delegating(Case):
    def setUp(self):
        super().setUp()
        port = free_port()
        self.serve(port, sys.executable, HERE / "a2a_agent.py", port)
        (self.folder / "pizzeria.md").write_text("---\ndescription: Makes pizza\nremote: shop\n---\n")
        self.flags = ["--agents", "pizzeria.md", "--remote", f"shop=http://127.0.0.1:{port}"]

    def test_a_coordinator_answers_a_python_agents_question(self):
        def script(seen):
            if not seen.replies:
                return [("Agent", {"subagent_type": "pizzeria", "name": "p", "prompt": "A pizza"})]
            if "Which size?" in seen.mail[-1] and len(seen.results) == 1:
                return [("SendMessage", {"to": "p", "message": "large"})]
            return seen.mail[-1]

        answer = self.deputize("run", "go", *self.flags, *self.provider(script))
        self.assertRegex(answer, "(?s)<status>completed.*One pizza, for .*large")

    def test_an_agent_of_a2a_0_3_streams_its_answer(self):
        def script(seen):
            return seen.mail[-1] if seen.replies else [("Agent", {"subagent_type": "pizzeria", "prompt": "A poem"})]

        port = free_port()
        self.serve(port, *OLD_PEER, "serve", port)
        answer = self.deputize("run", "go", *self.flags[:-1], f"shop=http://127.0.0.1:{port}", *self.provider(script))
        self.assertRegex(answer, "(?s)<status>completed.*Roses are red")

    def test_a_timeout_cancels_the_python_agents_task(self):
        def script(seen):
            return seen.mail[-1] if seen.replies else [("Agent", {"subagent_type": "pizzeria", "prompt": "wait"})]

        answer = self.deputize("run", "go", "--set", "run_timeout=3s", *self.flags, *self.provider(script))
        self.assertIn("<status>timed_out", answer)
        self.assertTrue((self.folder / "cancelled").exists())
