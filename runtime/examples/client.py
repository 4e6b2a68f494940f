"""Runs a team over HTTP and lists each delegate's items. Start `deputize serve --listen 8700 --api` first."""

import json
import os
import sys
from typing import Any
from urllib.request import Request, urlopen

URL = os.environ.get("DEPUTIZE_URL", "http://127.0.0.1:8700")
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('DEPUTIZE_TOKEN', '')}"}


def call(path: str, body: object = None) -> Any:
    with urlopen(Request(f"{URL}/v1{path}", None if body is None else json.dumps(body).encode(), HEADERS)) as answer:
        return json.load(answer)


session = f"/sessions/{call('/sessions', {})['id']}"
turn = call(f"{session}/messages", {"message": sys.argv[1], "wait": True})["turn"]
for agent in call(f"{session}/agents?limit=1000")["data"][1:]:  # the first is the coordinator
    for item in call(f"{session}/agents/{agent['id']}/items?limit=1000")["data"]:
        print(agent["name"] or agent["id"], item["role"], json.dumps(item["content"])[:100])
print(turn["coordinator"]["text"] if turn["coordinator"] else f"A person must decide: {turn['waiting']}")
