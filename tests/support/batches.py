"""Batches through the official SDK."""

import json

from tests.support.samples import user
from tests.support.servers import wait_for

CHAT = "/v1/chat/completions"


def batch_line(custom_id, text="#hello", **fields):
    body = {"model": "m", "messages": user(text), **fields}
    return json.dumps({"custom_id": str(custom_id), "method": "POST", "url": CHAT, "body": body})


def submit(client, lines, endpoint=CHAT, completion_window="24h", **fields):
    content = lines if isinstance(lines, bytes) else "\n".join(lines).encode()
    file = client.sdk.files.create(file=("in.jsonl", content), purpose="batch")
    return client.sdk.batches.create(
        input_file_id=file.id, endpoint=endpoint, completion_window=completion_window, **fields
    )


def wait_until(client, batch, condition, seconds=120):
    return wait_for(
        lambda: condition(now := client.sdk.batches.retrieve(batch.id)) and now, seconds
    )


def ended(client, batch, seconds=120):
    endings = ("completed", "failed", "expired", "cancelled")
    return wait_until(client, batch, lambda now: now.status in endings, seconds)


def results(client, file_id):
    lines = client.sdk.files.content(file_id).content.splitlines() if file_id else []
    return [json.loads(line) for line in lines]
