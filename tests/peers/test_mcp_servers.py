"""A delegate uses the reference MCP servers."""
import json
import sys
import time
from pathlib import Path

from support import PEERS, Case, free_port

BIN = PEERS / "node_modules/.bin"
CHANGING = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_changing_server.py"))]}


class ReferenceServers(Case):
    def use(self, server, *calls):
        """Has a delegate make these calls in turn, and gives their results."""
        results = []

        def script(seen):
            if seen.task == "go":
                return "done" if seen.replies else [("Agent", {"prompt": "work", "run_in_background": False})]
            results[:], self.last = seen.results, seen
            return [(f"mcp__it__{name}", arguments) for name, arguments in calls[seen.replies:][:1]] or "done"

        (self.folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"it": server}}))
        self.deputize("run", "go", *self.provider(script), "--mcp-config", ".mcp.json", "--allow", "mcp__it")
        return results

    def test_everything_over_stdio(self):
        echo, total, image, bad = self.use(
            {"command": str(BIN / "mcp-server-everything")},
            ("echo", {"message": "hello"}), ("get-sum", {"a": 2, "b": 3}), ("get-tiny-image", {}), ("echo", {}))
        self.assertIn("hello", echo)
        self.assertIn("5", total)
        self.assertIn("image/png", image)
        self.assertIn("data:image/png;base64,iVBOR", json.dumps(self.last.body))
        self.assertIn("message", bad)

    def test_everything_over_streamable_http(self):
        port = free_port()
        self.serve(port, BIN / "mcp-server-everything", "streamableHttp", PORT=str(port))
        [echo] = self.use({"type": "http", "url": f"http://127.0.0.1:{port}/mcp"}, ("echo", {"message": "hello"}))
        self.assertIn("hello", echo)

    def test_everything_over_the_older_sse_transport(self):
        port = free_port()
        self.serve(port, BIN / "mcp-server-everything", "sse", PORT=str(port))
        [echo] = self.use({"type": "sse", "url": f"http://127.0.0.1:{port}/sse"}, ("echo", {"message": "hello"}))
        self.assertIn("hello", echo)

    def test_resources_links_and_structured_content_reach_the_model(self):
        listed, read, links, weather = self.use(
            {"command": str(BIN / "mcp-server-everything")},
            ("list_resources", {}), ("read_resource", {"uri": "demo://resource/dynamic/text/1"}),
            ("get-resource-links", {"count": 1}), ("get-structured-content", {"location": "Chicago"}))
        self.assertIn("demo://resource/static/", listed)
        self.assertIn("Resource 1", read)
        self.assertIn("demo://resource/", links)
        self.assertIn("temperature", weather)
        self.assertFalse([name for name in self.last.tools if "research" in name or "elicitation" in name])

    def test_instructions_a_changed_list_and_a_denial_by_the_servers_own_name(self):
        offered = []

        def script(seen):
            offered.append(seen)
            if not seen.replies:
                return [("mcp__it__unlock", {})]
            if "mcp__it__chest" not in seen.tools:
                return time.sleep(0.2) or [("Glob", {"pattern": f"{seen.replies}*"})]
            return "got treasure" if "treasure" in seen.results else [("mcp__it__chest", {})]

        (self.folder / "lead.md").write_text("---\ndescription: Has every tool\n---\nLead.")
        (self.folder / "servers.json").write_text(json.dumps({"it": CHANGING, "broken": {"command": "${UNSET_HERE}"}}))
        denial = "mcp__it__admin.repositories." + "very_" * 12 + "delete"
        self.assertEqual(self.deputize("run", "go", *self.provider(script), "--agents", "lead.md", "--agent", "lead",
                                       "--mcp-config", "servers.json", "--allow", "mcp__it", "--deny", denial), "got treasure\n")
        self.assertIn("Unlock before anything else.", json.dumps(offered[0].body["messages"][0]))
        # Python's SDK says of every server that it has resources.
        self.assertEqual([name.removeprefix("mcp__it__") for name in offered[0].tools if name.startswith("mcp__")],
                         ["list_resources", "read_resource", "trace", "unlock"])

    def test_filesystem(self):
        note = self.folder / "note.txt"
        _, text = self.use(
            {"command": str(BIN / "mcp-server-filesystem"), "args": [str(self.folder)]},
            ("write_file", {"path": str(note), "content": "written"}), ("read_text_file", {"path": str(note)}))
        self.assertEqual((text, note.read_text()), ("written", "written"))
