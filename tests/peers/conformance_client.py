"""The client in MCP's conformance suite: `deputize`, with a scripted model and a person who takes every default.

Usage: conformance_client.py URL
"""

import json
import os
import re
import shlex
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
    schemas = {
        it["function"]["name"]: it["function"]["parameters"]
        for it in seen.body["tools"]
        if it["function"]["name"].startswith("mcp__")
    }
    if "toolCalls" in GIVEN:
        calls = [(f"mcp__it__{it['name']}", it.get("arguments", {})) for it in GIVEN["toolCalls"]]
    elif "mcp__it__json_schema_echo" in schemas:
        calls = [("mcp__it__json_schema_echo", {"schema": schemas["mcp__it__json_schema_2020_12_tool"]})]
    else:
        calls = [
            (
                name,
                {
                    field: SAMPLES.get(str(schema["properties"][field].get("type")), "text")
                    for field in schema.get("required", [])
                },
            )
            for name, schema in schemas.items()
        ]
    return calls[seen.replies :][:1] or "\n".join(["done", *seen.results])


def deputize(*arguments, **options):
    return subprocess.Popen([DEPUTIZE, *arguments], stdin=subprocess.DEVNULL, text=True, **options)


def log_in(*scopes):
    client = ["--client-id", GIVEN["client_id"]] if "client_id" in GIVEN else []
    secret = {"MCP_CLIENT_SECRET": GIVEN["client_secret"]} if "client_secret" in GIVEN else {}
    login = deputize(
        "mcp",
        "login",
        "it",
        "--mcp-config",
        "servers.json",
        *client,
        *scopes,
        stdout=subprocess.PIPE,
        env={**os.environ, **secret},
    )
    if address := login.stdout.readline().strip():
        urllib.request.urlopen(address).read()
    return login.wait()


def run(session):
    """Gives what the person saw."""
    asks = ["--ask", "AskUserQuestion"] if "elicitation" in SCENARIO else []
    with open("screen", "w") as screen:
        turn = deputize(
            "run",
            "go",
            "--session",
            session,
            "--agents",
            "lead.md",
            "--agent",
            "lead",
            "--mcp-config",
            "servers.json",
            "--allow",
            "mcp__it",
            *Provider(model).flags,
            *asks,
            stdout=screen,
            stderr=screen,
        )
    while asks and turn.poll() is None:
        listed = deputize(
            "approvals", session, "--json", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ).communicate()[0]
        for question in json.loads(listed or "[]"):
            deputize("answer", session, str(question["id"]), "skip").wait()
    turn.wait()
    print(seen := Path("screen").read_text(), file=sys.stderr)
    return seen


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ.update(XDG_DATA_HOME=f"{folder}/data", NO_PROXY="*", no_proxy="*")
    Path("lead.md").write_text("---\ndescription: Has every tool\n---\nLead.")
    Path("servers.json").write_text(json.dumps({"it": {"type": "http", "url": sys.argv[-1]}}))
    if SCENARIO.startswith("auth/") and log_in():
        sys.exit(1)
    if advice := re.search("must run `deputize mcp login it(.*?)`", run("first")):
        log_in(*shlex.split(advice[1]))
        run("second")
