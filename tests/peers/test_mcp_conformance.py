"""The MCP project's conformance suite. docs/mcp.md says which scenarios are left out, and why."""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import DEPUTIZE, PEERS, Case, free_port

OLD, NEW = "2025-11-25", "2026-07-28"
SUITE = [PEERS / "node/bin/node", PEERS / "node_modules/@modelcontextprotocol/conformance/dist/index.js"]
# The suite's servers listen on every interface, so they are given none but a loopback of their own.
ALONE = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
LOGINS = """metadata-default metadata-var1 metadata-var2 metadata-var3 scope-from-www-authenticate
    scope-from-scopes-supported
    scope-omitted-when-undefined scope-step-up scope-retry-limit token-endpoint-auth-basic token-endpoint-auth-post
    token-endpoint-auth-none pre-registration""".split()
NEW_LOGINS = """resource-mismatch offline-access-scope offline-access-not-supported authorization-server-migration
    iss-supported
    iss-not-advertised iss-supported-missing iss-wrong-issuer iss-unexpected iss-normalized
    metadata-issuer-mismatch""".split()
CLIENT = {
    "2025-03-26": ["auth/2025-03-26-oauth-metadata-backcompat", "auth/2025-03-26-oauth-endpoint-fallback"],
    OLD: [
        "initialize",
        "tools_call",
        "sse-retry",
        "elicitation-sep1034-client-defaults",
        "json-schema-2020-12-preservation",
        *(f"auth/{name}" for name in LOGINS),
    ],
    NEW: [
        "tools_call",
        "request-metadata",
        "sep-2322-client-request-state",
        "http-standard-headers",
        "http-custom-headers",
        "http-invalid-tool-headers",
        "json-schema-ref-no-deref",
        "json-schema-2020-12-preservation",
        *(f"auth/{name}" for name in LOGINS + NEW_LOGINS),
    ],
}
EVERY_SERVER = ["tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"]
SERVER = {
    OLD: ["server-initialize", "server-session-lifecycle", "ping", *EVERY_SERVER],
    NEW: ["server-stateless", "http-header-validation", "caching", *EVERY_SERVER],
}


def applies(check):
    """Some checks need the suite's own tools, or prompts and resources, which are not served."""
    said = str(check.get("errorMessage"))
    return not said.startswith("Not testable") and not (
        "-32601" in said and said.startswith(("prompts/", "resources/"))
    )


def faults(command, revision, scenario):
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(
            [*command, "--spec-version", revision, "--scenario", scenario, "-o", out], capture_output=True, timeout=120
        )
        checks = [check for file in Path(out).rglob("checks.json") for check in json.loads(file.read_text())]
    found = [
        f"{it['id']}: {it.get('errorMessage')}"
        for it in checks
        if it["status"] in ("FAILURE", "WARNING") and applies(it)
    ]
    return [
        f"{revision} {scenario}: {it}"
        for it in (found if any(it["status"] == "SUCCESS" for it in checks) else ["nothing passed"])
    ]


class Conformance(Case):
    maxDiff = None

    def test_the_client(self):
        command = [
            *ALONE,
            *SUITE,
            "client",
            "--command",
            f"{sys.executable} {Path(__file__).with_name('conformance_client.py')}",
        ]
        runs = [(revision, scenario) for revision, scenarios in CLIENT.items() for scenario in scenarios]
        with ThreadPoolExecutor(2) as pool:
            self.assertEqual(
                [fault for found in pool.map(lambda run: faults(command, *run), runs) for fault in found], []
            )

    def test_the_server(self):
        for revision, flags in (OLD, []), (NEW, ["--stateless"]):
            port = free_port()
            self.serve(port, DEPUTIZE, "serve", "--listen", port, *flags, *self.provider(lambda _: "hello"))
            command = [*SUITE, "server", "--url", f"http://127.0.0.1:{port}/mcp"]
            self.assertEqual(
                [fault for scenario in SERVER[revision] for fault in faults(command, revision, scenario)], []
            )
