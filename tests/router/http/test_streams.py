"""What happens to a reply in flight when its client leaves or waits, or its engine fails."""

import httpx
import openai
import pytest

from callgate_router.http import reply_response
from tests.support.engines import Dying
from tests.support.samples import user
from tests.support.servers import router, wait_for

ONE_SLOT = {"replay_step_ms": 50, "max_running_requests": 1}


@pytest.fixture
def one_slot(replayed):
    """A server whose engine runs one request at a time. The queue gives up before #long ends."""
    with router(replayed | ONE_SLOT | {"queue_timeout_s": 30}) as server:
        yield server


def test_a_client_that_leaves_a_stream_frees_the_engine(one_slot):
    with one_slot.stream(user("#long")) as stream:
        next(stream.iter_lines())
    assert one_slot.choice(user("#hello"))["finish_reason"] == "stop"
    assert one_slot.metric("callgate_requests_total", outcome="cancelled") == 1


def test_a_client_that_stops_waiting_for_a_whole_reply_frees_the_engine(one_slot):
    with pytest.raises(httpx.ReadTimeout):
        one_slot.http.post("/v1/chat/completions", json={"messages": user("#long")}, timeout=0.3)
    assert one_slot.choice(user("#hello"))["finish_reason"] == "stop"
    wait_for(lambda: one_slot.metric("callgate_open_requests") == 0)


def test_a_stop_string_frees_the_engine(one_slot):
    assert one_slot.choice(user("#long"), stop=" word")["message"]["content"] == "word"
    assert one_slot.choice(user("#hello"))["finish_reason"] == "stop"


def test_a_queued_stream_gets_comments_and_then_an_error(replayed, monkeypatch):
    monkeypatch.setattr(reply_response, "SILENCE_CHECK_S", 0.2)
    model = replayed | ONE_SLOT | {"queue_timeout_s": 2}
    with router(model) as server, server.stream(user("#long")):
        events = server.chat(user("#hello"), stream=True).text.split("\n\n")
    assert events[1] == ": waiting"
    assert events[-3].startswith('data: {"error":{"message":"The request waited 2 s')


def test_a_failure_after_the_first_token_is_never_a_normal_finish(replayed):
    with router(replayed, make_engine=Dying) as server:
        *chunks, last = server.chunks(user("Hi"))
        choices = [chunk["choices"][0] for chunk in chunks]
        assert [choice["delta"]["content"] for choice in choices] == ["", "Hello"]
        assert [choice["finish_reason"] for choice in choices] == [None, None]
        assert last["error"]["type"] == "server_error"
        with pytest.raises(openai.APIError, match="The engine died"):
            list(server.sdk.chat.completions.create(model="m", messages=user("Hi"), stream=True))
        whole = server.chat(user("Hi"))
        assert (whole.status_code, whole.headers["retry-after"]) == (503, "1")
        wait_for(lambda: server.metric("callgate_requests_total", outcome="failed") == 3)
