"""Reads a run's events, and checks the coordination rather than the prose. Usage: check.py LABEL"""
import json
import sys

events = map(json.loads, sys.stdin)


def then(kind, agent, test=lambda event: True):
    """The next such event. Each search starts where the last ended, so the order is checked too."""
    for event in events:
        if (event["type"], event["agent"]) == (kind, agent) and test(event):
            return event
    sys.exit(f"{sys.argv[1]}: FAILED, with no {kind} of {agent} in its place")


then("tool.started", "main", lambda event: event["name"] == "Agent")
task = then("agent.spawned", "agent:1")["task"]
outcome = then("run.finished", "agent:1", lambda event: event["outcome"]["status"] == "completed")["outcome"]
then("mail.read", "main", lambda event: "<task-id>agent:1</task-id>" in event["text"])
then("model.requested", "main")
reply = then("model.replied", "main")
turn = then("turn.finished", None)

print(f"{sys.argv[1]}: ok in {turn['duration_ms'] / 1000:.0f}s, and the coordinator {turn['coordinator']['status']}")
print(f"  task: {task!r}\n  answer: {outcome['text']!r}")
print(f"  after the notification: {reply['text'] or [call['name'] for call in reply['calls']]!r}")
