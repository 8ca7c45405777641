"""Responses that are kept: in one router, and for several through Valkey."""

import time
from contextlib import ExitStack, contextmanager

import openai
import pytest

from callgate_router.apis.responses.items import Item
from callgate_router.apis.responses.record import decode_record
from callgate_router.core.errors import RequestError
from tests.support.engines import Watched
from tests.support.samples import RESPONSES_TOOLS, user
from tests.support.servers import router
from tests.support.tenants import access, needs_valkey, valkey

WAYS = [False, pytest.param(True, marks=needs_valkey)]


@contextmanager
def routers(model, shared, **limits):
    """Tenant a's `responses` on two routers, tenant b's, the last engine, and the store.

    Without a store, the two routers are one.
    """
    with ExitStack() as stack:
        store, engines = (
            stack.enter_context(valkey()) if shared else None,
            [Watched() for _ in range(1 + shared)],
        )
        keys = access(a={}, b={}) | {"store": store and store.url, "stored_responses": limits}
        servers = [
            stack.enter_context(router(model, make_engine=each.around, **keys)) for each in engines
        ]
        clients = [servers[0].with_key("a"), servers[-1].with_key("a"), servers[-1].with_key("b")]
        yield *(client.sdk.responses for client in clients), engines[-1], store


@pytest.fixture(scope="module", params=WAYS)
def rig(request, replayed):
    with routers(replayed, request.param, mb_per_tenant=0.05) as made:
        yield made


def is_kept(responses, response):
    try:
        return responses.retrieve(response.id).model_dump() == response.model_dump()
    except openai.NotFoundError:
        return False


def test_a_previous_response_brings_its_history_and_not_its_instructions(rig):
    first, second, _, engine, _ = rig
    *_, last = first.create(
        input="#call", instructions="Forget me.", tools=RESPONSES_TOOLS, stream=True
    )
    one = last.response
    result = {"type": "function_call_output", "call_id": one.output[0].call_id, "output": "#hello"}
    two = second.create(input=[result], previous_response_id=one.id, tools=RESPONSES_TOOLS)
    first.delete(one.id)
    by_hand = [
        *user("#call"),
        *one.output,
        result,
        {"type": "item_reference", "id": two.output[0].id},
    ]
    prompts = []
    for history, previous in [([], two.id), (by_hand, None)]:
        second.create(
            input=[*history, *user("More")], previous_response_id=previous, instructions="New."
        )
        prompts.append(engine.prompt)
    assert prompts[0] == prompts[1]
    assert [word in prompts[0] for word in ("Paris", "Hello there", "New.", "Forget")] == [
        True,
        True,
        True,
        False,
    ]


def test_a_response_is_its_tenants_until_it_is_deleted(rig):
    first, second, other, *_ = rig
    response = first.create(input="#hello", metadata={"a": "b"})
    assert not is_kept(other, response)
    with pytest.raises(openai.BadRequestError, match="No response with the id"):
        other.create(input="#hello", previous_response_id=response.id)
    with pytest.raises(openai.NotFoundError):
        other.delete(response.id)
    assert is_kept(second, response)
    second.delete(response.id)
    assert not is_kept(first, response)


def test_store_false_keeps_nothing(rig):
    assert not is_kept(rig[1], rig[0].create(input="#hello", store=False))


def test_a_tenants_new_responses_displace_only_its_own_oldest(rig):
    first, second, other, *_ = rig
    theirs = other.create(input="#hello")
    made = [first.create(input="word " * size + "#hello") for size in (4000, 4000, 4000, 12_000)]
    assert [is_kept(second, each) for each in made] == [False, True, True, False]
    assert is_kept(other, theirs)


@pytest.mark.parametrize("shared", WAYS)
def test_a_response_expires(replayed, shared):
    with routers(replayed, shared, ttl_s=0.05) as (first, second, *_):
        response = first.create(input="#hello")
        time.sleep(0.1)
        assert not is_kept(second, response)


@needs_valkey
def test_while_the_store_is_down_a_router_keeps_its_own_and_does_not_deny_the_others(replayed):
    with routers(replayed, True) as (first, second, _, _, store):
        store.kill()
        response = first.create(input="#hello")
        assert is_kept(first, response)
        with pytest.raises(
            openai.InternalServerError, match="The store of responses does not answer"
        ):
            second.create(input="#hello", previous_response_id=response.id)


def test_a_record_of_version_1_is_read_and_a_later_one_is_refused():
    record = (
        b'{"version":1,"input":[{"type":"message","text":"Hi","role":"user"}],"response":{"output":'
        b'[{"type":"function_call","status":"completed","call_id":"c","name":"f","arguments":"{}"}]}}'
    )
    call = Item("function_call", "{}", "assistant", "c", "f")
    assert decode_record(record).history == [Item("message", "Hi", "user"), call]
    with pytest.raises(RequestError, match="later release"):
        decode_record(b'{"version":2}')


@pytest.mark.parametrize("shared", WAYS)
def test_deleting_gives_the_room_back(replayed, shared):
    with routers(replayed, shared, mb_per_tenant=0.004) as (first, second, *_):
        lasting = first.create(input="#hello")
        for _ in range(10):
            first.delete(first.create(input="#hello").id)
        assert is_kept(second, lasting)
