"""A delegate uses the reference MCP servers."""
import json

from support import PEERS, Case, free_port

BIN = PEERS / "node_modules/.bin"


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

    def test_filesystem(self):
        note = self.folder / "note.txt"
        _, text = self.use(
            {"command": str(BIN / "mcp-server-filesystem"), "args": [str(self.folder)]},
            ("write_file", {"path": str(note), "content": "written"}), ("read_text_file", {"path": str(note)}))
        self.assertEqual((text, note.read_text()), ("written", "written"))
