"""What a provider would charge for, counted from the requests that it got."""
import json
from collections import Counter
from collections.abc import Iterator
from os.path import commonprefix
from typing import Any


def parts(body: bytes) -> list[tuple[str, bytes]]:
    """A prompt in the order that a prefix cache reads it, and encoded alike for every client."""
    request = json.loads(body)
    named = [("tools", request["tools"]), *((message["role"], message) for message in request["messages"])]
    return [(name, json.dumps(part, separators=(",", ":"), ensure_ascii=False).encode()) for name, part in named]


def figures(requests: list[tuple[str, bytes]]) -> Iterator[dict[str, Any]]:
    """`requests` has each one's sender and body, in the order of their arrival."""
    earlier: list[bytes] = []
    totals: Counter[str] = Counter()
    by_part: Counter[str] = Counter()
    for sender, body in requests:
        named = parts(body)
        prompt = b"".join(part for _, part in named)
        cached = max((len(commonprefix([prompt, other])) for other in earlier), default=0)
        earlier.append(prompt)
        for unit, count in {"calls": 1, "bytes": len(body), "new_bytes": len(prompt) - cached}.items():
            totals[unit] += count
            if sender == "coordinator":
                totals[f"coordinator_{unit}"] += count
        for name, part in named:
            by_part[f"{sender}.{name}"] += len(part)
    for unit, total in totals.items():
        yield {"value": total, "unit": f"{unit}/job"} | ({"parts": by_part} if unit == "bytes" else {})
