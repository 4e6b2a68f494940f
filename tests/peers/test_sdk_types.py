"""The bodies that we send, checked against the types of the makers' own SDKs."""

import base64
import collections.abc
import functools
import itertools
import json
import threading
import types
import typing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import typing_extensions as extensions
from anthropic.types import message_create_params as anthropic
from anthropic.types.beta import message_create_params as anthropic_beta
from google.genai import types as gemini
from openai.types.chat import completion_create_params as chat
from openai.types.responses import response_create_params as responses
from support import Case

MODELS = {
    "anthropic": ["claude-opus-5-5", "claude-haiku-4-5"],
    "openai": ["gpt-5.4"],
    "openai-chat": ["gpt-5.6-sol"],
    "gemini": ["gemini-3.8-flash"],
}
DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
PDF = base64.b64encode(b"%PDF-1.4\n<</Type /Page>>\n%%EOF\n").decode()
NUMBERS = itertools.count()


@functools.cache
def fields_of(kind):
    return extensions.get_type_hints(kind, include_extras=True)


def faults(value, kind, path="body"):
    """Each way in which a JSON value is not of a type. Unknown keys count, which pydantic would ignore."""
    origin, parts = extensions.get_origin(kind), extensions.get_args(kind)
    if isinstance(kind, extensions.TypeAliasType):
        yield from faults(value, kind.__value__, path)
    elif origin in (extensions.Annotated, extensions.Required, extensions.NotRequired):
        yield from faults(value, parts[0], path)
    elif origin in (typing.Union, types.UnionType):
        # The deepest faults are those of the branch that was meant.
        branches = [list(faults(value, part, path)) for part in parts]
        if all(branches):
            yield from max(branches, key=lambda found: min(len(it.split()[0]) for it in found))
    elif origin in (typing.Literal, extensions.Literal):
        if value not in parts:
            yield f"{path} is {value!r}, not one of {parts}"
    elif extensions.is_typeddict(kind) and isinstance(value, dict):
        fields = fields_of(kind)
        required = {name for name, it in fields.items() if extensions.get_origin(it) is extensions.Required}
        yield from (f"{path} lacks {name}" for name in required - value.keys())
        for name, item in value.items():
            if name in fields:
                yield from faults(item, fields[name], f"{path}.{name}")
            elif getattr(kind, "__extra_items__", None) is not object:
                yield f"{path} has the unknown key {name}"
    elif origin in (dict, collections.abc.Mapping) and isinstance(value, dict):
        for name, item in value.items():
            yield from faults(item, parts[1], f"{path}.{name}")
    elif origin not in (None, dict, collections.abc.Mapping) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from faults(item, parts[0], f"{path}[{index}]")
    elif kind is not typing.Any and (
        origin or extensions.is_typeddict(kind) or not isinstance(value, (int, float) if kind is float else kind)
    ):
        yield f"{path} is no {kind}"


def faults_of_request(protocol, headers, body):
    if protocol == "gemini":
        # These types validate themselves, and forbid unknown keys.
        parts = {
            "contents": gemini.Content,
            "tools": gemini.Tool,
            "systemInstruction": gemini.Content,
            "generationConfig": gemini.GenerationConfig,
            "toolConfig": gemini.ToolConfig,
            "safetySettings": gemini.SafetySetting,
        }
        for name, value in body.items():
            for item in value if isinstance(value, list) else filter(None, [value]):
                parts[name].model_validate_json(json.dumps(item))
        return []
    kind = {
        "anthropic": (anthropic_beta if "anthropic-beta" in headers else anthropic).MessageCreateParamsStreaming,
        "openai": responses.ResponseCreateParamsStreaming,
        "openai-chat": chat.CompletionCreateParamsStreaming,
    }[protocol]
    return list(faults(body, kind))


def events(protocol, call, tokens, text="Words"):
    """A reply that reasons, says something and perhaps calls a tool."""
    number = next(NUMBERS)
    name, arguments = call or (None, None)
    if protocol == "anthropic":
        blocks = [
            ({"type": "thinking", "thinking": ""}, {"type": "signature_delta", "signature": "c2ln"}),
            ({"type": "text", "text": ""}, {"type": "text_delta", "text": text}),
        ]
        if call:
            blocks.append(
                (
                    {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}},
                    {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
                )
            )
        usage = {"input_tokens": tokens, "output_tokens": 1}
        yield {"type": "message_start", "message": {"id": "m", "role": "assistant", "content": [], "usage": usage}}
        for index, (block, delta) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
        yield {"type": "message_stop"}
    elif protocol == "openai":
        items = [
            {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "sealed"},
            {
                "type": "message",
                "id": f"msg_{number}",
                "role": "assistant",
                "status": "completed",
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            },
        ]
        if call:
            items.append(
                {
                    "type": "function_call",
                    "id": f"fc_{number}",
                    "call_id": f"call_{number}",
                    "name": name,
                    "arguments": json.dumps(arguments),
                    "status": "completed",
                }
            )
        for index, item in enumerate(items):
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
        yield {
            "type": "response.completed",
            "response": {"id": "r", "status": "completed", "output": items, "usage": usage},
        }
    elif protocol == "gemini":
        parts = [{"text": text}] + ([{"functionCall": {"name": name, "args": arguments}}] if call else [])
        parts[-1]["thoughtSignature"] = "c2ln"
        yield {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": 1},
        }
    else:
        function = {"name": name, "arguments": json.dumps(arguments)}
        calls = (
            {"tool_calls": [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]}
            if call
            else {}
        )
        choice = {"index": 0, "delta": {"content": text, **calls}, "finish_reason": "tool_calls" if call else "stop"}
        yield {"id": "c", "choices": [choice], "usage": {"prompt_tokens": tokens, "completion_tokens": 1}}


class SdkTypes(Case):
    def play(self, steps):
        """Serves every protocol. Each step is a call or none with its input tokens, or an HTTP status."""
        seen, steps = [], iter(steps)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                endings = {"messages": "anthropic", "responses": "openai", "completions": "openai-chat"}
                protocol = endings.get(self.path.rsplit("/")[-1], "gemini")
                seen.append((protocol, self.headers, json.loads(self.rfile.read(int(self.headers["content-length"])))))
                step = next(steps)
                self.send_response(step if isinstance(step, int) else 200)
                self.send_header("content-type", "text/event-stream")
                self.end_headers()
                for event in [] if isinstance(step, int) else events(protocol, *step):
                    self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}", seen

    def test_tools_forks_compactions_and_fallbacks(self):
        models = [f"{protocol}:{name}" for protocol, names in MODELS.items() for name in names]
        (self.folder / "lead.md").write_text("---\nname: lead\ndescription: Leads\neffort: high\n---\nLead.")
        fork = ("Agent", {"prompt": "Branch off", "subagent_type": "fork", "run_in_background": False})
        look, fail = ("Glob", {"pattern": "*"}), ("Read", {"file_path": "missing"})
        # A tool, a fork, a summary in place, a summary after an overflow, and then a spent account.
        steps = [
            (look, 9),
            (fork, 9),
            (None, 9),
            (fail, 85_000),
            (None, 9),
            (look, 9),
            413,
            (None, 9),
            (look, 9),
            402,
            (look, 9),
            (None, 9),
        ]
        for first, second in itertools.permutations(models, 2):
            with self.subTest(first=first, second=second):
                url, seen = self.play(steps)
                config = "".join(f'[providers.{protocol}]\nbase_url = "{url}"\n' for protocol in MODELS)
                config += f'[models."{first}"]\ncontext_window = 100000\nfallback = ["{second}"]\ntemperature = 0.5\n'
                (self.folder / "c.toml").write_text(config)

                log = self.deputize(
                    "run",
                    "Go",
                    "--json",
                    "--model",
                    first,
                    "--config",
                    "c.toml",
                    "--agents",
                    "lead.md",
                    "--agent",
                    "lead",
                )

                self.assertEqual(
                    (len(seen), log.count('"thread.compacted"'), log.count('"model.rerouted"')), (len(steps), 2, 1)
                )
                self.assertEqual([fault for request in seen for fault in faults_of_request(*request)], [])

    def test_images_pdfs_and_a_schema(self):
        (self.folder / "dot.png").write_bytes(base64.b64decode(DOT))
        (self.folder / "page.pdf").write_bytes(base64.b64decode(PDF))
        (self.folder / "s.json").write_text('{"type": "object", "properties": {"n": {"type": "integer"}}}')
        reads = [(("Read", {"file_path": name}), 9) for name in ("dot.png", "page.pdf")]
        for model in (f"{protocol}:{name}" for protocol, names in MODELS.items() for name in names):
            with self.subTest(model=model):
                url, seen = self.play([*reads, (None, 9, '{"n": 1}')])
                flags = ["--file", "dot.png", "--file", "page.pdf", "--schema", "s.json"]

                self.assertEqual(self.deputize("run", "Go", "--model", model, "--base-url", url, *flags), '{"n": 1}\n')

                last = json.dumps(seen[-1][2])
                self.assertEqual((last.count(DOT), last.count(PDF)), (2, 2))
                self.assertEqual([fault for request in seen for fault in faults_of_request(*request)], [])

    def test_the_check_can_fail(self):
        body = {
            "model": "m",
            "stream": True,
            "messages": [{"role": "user", "content": [{"type": "text", "txt": "Hi"}]}],
        }
        found = " ".join(faults_of_request("anthropic", {}, body))
        self.assertIn("lacks max_tokens", found)
        self.assertIn("body.messages[0].content[0]", found)
