"""The weekly work of a platform team, done under steady streams: a model replaces another."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.models import SMALL
from tests.support.samples import user
from tests.support.servers import text_of, wait_for

_CONNECTIONS_THAT_REACH_EVERY_ROUTER = 16
_PROBE = "Which template is this?"


def fresh(server, method, path, **options):
    """A request on a connection of its own, which may lead to any router."""
    headers = {"x-api-key": "admin" if path.startswith("/admin") else server.sdk.api_key}
    return httpx.request(
        method, server.url + path, headers=headers, timeout=300, verify=False, **options
    )


def wait_on_every_router(condition, seconds=120):
    tries = range(_CONNECTIONS_THAT_REACH_EVERY_ROUTER)
    wait_for(lambda: all(condition() for _ in tries), seconds)


def listed(server):
    return {model["id"] for model in fresh(server, "GET", "/v1/models").json()["data"]}


def status(server):
    return fresh(server, "GET", "/admin/status").json()


def replicas_of(server, model):
    return {load["name"] for load in status(server)["models"][model]["loads"]}


def probe_length(server, model):
    body = {"model": model, "messages": user(_PROBE)}
    return fresh(server, "POST", "/tokenize", json=body).json()["count"]


def marked_template():
    """The small model's template, with more words for the prompt of `probe_length` alone."""
    mark = "{% if messages[0].content == '" + _PROBE + "' %}The second one.{% endif %}"
    return mark + Path(SMALL, "chat_template.jinja").read_text()


def ask(server, model, conversation=0, max_tokens=12):
    """Stream a reply, and give the model that served it and its text."""
    body = {"model": model, "messages": user(f"Count {conversation}."), "stream": True}
    body |= {"max_tokens": max_tokens, "temperature": 0}
    response = fresh(server, "POST", "/v1/chat/completions", json=body)
    assert response.status_code == 200, response.text
    return response.headers.get("x-callgate-model"), text_of(response.text.splitlines())


@contextmanager
def steady_streams(server, model, clients, conversations=40):
    """Run streams during the block. None may fail, and a conversation's reply may never differ."""
    replies, enough = {}, threading.Event()

    def stream(number):
        while number <= conversations or not enough.is_set():
            conversation = number % conversations
            _, text = ask(server, model, conversation)
            assert replies.setdefault(conversation, text) == text != ""
            number += clients

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(stream, first) for first in range(clients)]
        try:
            yield
        finally:
            enough.set()
        for each in running:
            each.result()


def prod(**weights):
    targets = [{"model": name, "weight": weight} for name, weight in weights.items()]
    return [{"name": "prod", "targets": targets}]


def roll_out(server, apply, old, broken, cause, clients):
    """Replace the model `old`, which is served behind the route `prod`.

    `apply` takes the models and the routes. `broken` are keys with which an engine fails to start,
    for this `cause`.
    """
    new = old | {"name": "new"}

    def conversations_on_new():
        served_by = [ask(server, "prod", number, max_tokens=1)[0] for number in range(40)]
        return {number for number, model in enumerate(served_by) if model == "new"}

    def shift(models, **weights):
        apply(models, prod(**weights))
        wait_on_every_router(lambda: status(server)["routes"]["prod"]["weights"] == weights)

    with steady_streams(server, "prod", clients):
        old_replicas = replicas_of(server, "old")
        shift([old, new], old=100, new=0)
        wait_on_every_router(lambda: "new" in listed(server), 400)
        new_replicas = replicas_of(server, "new")

        shift([old, new], old=90, new=10)
        canaries = conversations_on_new()
        assert 0 < len(canaries) < 12
        assert conversations_on_new() == canaries
        shift([old, new], old=0, new=100)
        assert {ask(server, "prod", number)[0] for number in range(8)} == {"new"}

        length = probe_length(server, "new")
        new |= {"chat_template": marked_template(), "aliases": ["newer"]}
        apply([old, new], prod(old=0, new=100))
        wait_on_every_router(lambda: probe_length(server, "new") > length)
        assert probe_length(server, "old") == length < probe_length(server, "newer")

        apply([old, new | broken], prod(old=0, new=100))
        wait_for(lambda: cause in (status(server)["models"]["new"]["problem"] or ""), 400)
        assert server.healthy()
        assert replicas_of(server, "old") == old_replicas

        shift([new], new=100)
        wait_on_every_router(lambda: listed(server) == {"new", "newer", "prod"})
        wait_on_every_router(lambda: not status(server)["models"]["new"]["problem"])
        assert replicas_of(server, "new") == new_replicas
