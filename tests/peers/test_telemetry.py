"""Spans and metrics, decoded with OpenTelemetry's own protobufs."""

import json
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import test_mcp_servers
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)
from support import DEPUTIZE, Case, free_port, wait_until


def plain(attributes):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in attributes}


class Telemetry(Case):
    def setUp(self):
        super().setUp()
        self.spans, self.metrics = spans, metrics = [], {}

        class Collector(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                if self.path == "/v1/traces":
                    groups = ExportTraceServiceRequest.FromString(body).resource_spans
                    spans.extend(
                        (plain(group.resource.attributes), it)
                        for group in groups
                        for scope in group.scope_spans
                        for it in scope.spans
                    )
                else:
                    groups = ExportMetricsServiceRequest.FromString(body).resource_metrics
                    metrics.update(
                        (it.name, it) for group in groups for scope in group.scope_metrics for it in scope.metrics
                    )
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        collector = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Collector))
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        self.addCleanup(collector.shutdown)
        self.env.update(
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{collector.server_port}", OTEL_BSP_SCHEDULE_DELAY="50"
        )

    def test_metrics_count_tokens_calls_and_the_queue(self):
        calls = []

        def script(seen):
            calls.append(seen)
            return (
                [("Agent", {"prompt": f"part {number}"}) for number in range(3)]
                if (seen.task, seen.replies) == ("go", 0)
                else "done"
            )

        self.env.update(OTEL_METRICS_EXPORTER="otlp", OTEL_RESOURCE_ATTRIBUTES="team=blue")
        self.deputize("run", "go", "--max-concurrent", 1, *self.provider(script))

        usage = self.metrics["gen_ai.client.token.usage"]
        tokens = {plain(it.attributes)["gen_ai.token.type"]: it.sum for it in usage.histogram.data_points}
        self.assertEqual((usage.unit, tokens), ("{token}", {"input": 100 * len(calls), "output": 10 * len(calls)}))
        for name, count in ("gen_ai.client.operation.duration", len(calls)), ("deputize.queue.duration", 3):
            self.assertEqual(sum(it.count for it in self.metrics[name].histogram.data_points), count)
        self.assertEqual([it.as_int for it in self.metrics["deputize.delegates.queued"].sum.data_points], [0])
        self.assertEqual(
            {(resource["team"], resource["service.name"]) for resource, _ in self.spans}, {("blue", "deputize")}
        )

    def test_a_callers_trace_goes_through_a_remote_and_on_to_its_mcp_server(self):
        def far(seen):
            return seen.results[0] if seen.replies else [("mcp__it__trace", {})]

        def near(seen):
            return seen.mail[-1] if seen.replies else [("Agent", {"subagent_type": "far", "prompt": "look"})]

        (self.folder / "servers.json").write_text(json.dumps({"it": test_mcp_servers.CHANGING}))
        (self.folder / "far.md").write_text("---\ndescription: Is far\nremote: there\n---\n")
        here, there, trace = free_port(), free_port(), "4bf92f3577b34da6a3ce929d0e0e4736"
        self.serve(
            there,
            DEPUTIZE,
            "serve",
            "--listen",
            there,
            *self.provider(far),
            "--mcp-config",
            "servers.json",
            "--allow",
            "mcp__it",
        )
        self.serve(
            here,
            DEPUTIZE,
            "serve",
            "--listen",
            here,
            *self.provider(near),
            "--agents",
            "far.md",
            "--remote",
            f"there=http://127.0.0.1:{there}/agents/general-purpose",
        )
        message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "go"}]}
        call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}})
        headers = {
            "content-type": "application/json",
            "a2a-version": "1.0",
            "traceparent": f"00-{trace}-00f067aa0ba902b7-01",
        }
        answer = (
            urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{here}", call.encode(), headers))
            .read()
            .decode()
        )

        self.assertIn(f"00-{trace}-", answer)
        wait_until(lambda: any(it.name == "execute_tool mcp__it__trace" for _, it in self.spans))
        self.assertEqual({it.trace_id.hex() for _, it in self.spans}, {trace})
        self.assertEqual(self.metrics, {})
