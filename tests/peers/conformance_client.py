"""What MCP's conformance suite runs as the client: `deputize`, with a scripted model and a person who takes every default.

Usage: conformance_client.py URL
"""
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from support import DEPUTIZE, Provider

SCENARIO, GIVEN = os.environ["MCP_CONFORMANCE_SCENARIO"], json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT") or "{}")
SAMPLES = {"string": "text", "number": 3, "integer": 3, "boolean": True, "array": [], "object": {}}


def model(seen):
    """Makes the calls that the scenario names, or else calls each tool once."""
    schemas = {it["function"]["name"]: it["function"]["parameters"] for it in seen.body["tools"] if it["function"]["name"].startswith("mcp__")}
    if "toolCalls" in GIVEN:
        calls = [(f"mcp__it__{it['name']}", it.get("arguments", {})) for it in GIVEN["toolCalls"]]
    elif "mcp__it__json_schema_echo" in schemas:
        calls = [("mcp__it__json_schema_echo", {"schema": schemas["mcp__it__json_schema_2020_12_tool"]})]
    else:
        calls = [(name, {field: SAMPLES.get(str(schema["properties"][field].get("type")), "text") for field in schema.get("required", [])})
                 for name, schema in schemas.items()]
    return calls[seen.replies:][:1] or "\n".join(["done", *seen.results])


def deputize(*arguments, **options):
    return subprocess.Popen([DEPUTIZE, *arguments], stdin=subprocess.DEVNULL, text=True, **options)


def log_in():
    client = ["--client-id", GIVEN["client_id"]] if "client_id" in GIVEN else []
    secret = {"MCP_CLIENT_SECRET": GIVEN["client_secret"]} if "client_secret" in GIVEN else {}
    login = deputize("mcp", "login", "it", "--mcp-config", "servers.json", *client, stdout=subprocess.PIPE, env={**os.environ, **secret})
    if address := login.stdout.readline().strip():
        urllib.request.urlopen(address).read()
    return login.wait()


def run():
    asks = "elicitation" in SCENARIO
    turn = deputize("run", "go", "--session", "s", "--agents", "lead.md", "--agent", "lead", "--mcp-config", "servers.json", "--allow", "mcp__it",
                    *Provider(model).flags, *(["--ask", "AskUserQuestion"] if asks else []))
    while asks and turn.poll() is None:
        listed = deputize("approvals", "s", "--json", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).communicate()[0]
        for question in json.loads(listed or "[]"):
            deputize("answer", "s", question["id"], "skip").wait()
    return turn.wait()


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ.update(XDG_DATA_HOME=f"{folder}/data", NO_PROXY="*", no_proxy="*")
    Path("lead.md").write_text("---\ndescription: Has every tool\n---\nLead.")
    Path("servers.json").write_text(json.dumps({"it": {"type": "http", "url": sys.argv[-1]}}))
    sys.exit(SCENARIO.startswith("auth/") and log_in() or run())
