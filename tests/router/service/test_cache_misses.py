"""Why a turn missed the cache: in its record, the metrics and the official SDKs' fields."""

from itertools import count

import pytest
import valkey as valkey_client

from callgate.cli import main
from tests.support.databases import inspect
from tests.support.samples import ANTHROPIC_TOOLS, RESPONSES_TOOLS, TOOLS, user
from tests.support.servers import router
from tests.support.tenants import access, needs_valkey, valkey

LONG = "Some words to fill the prompt. " * 80
SERIAL_NUMBERS = count(100)


@pytest.fixture(scope="module")
def server(replayed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("misses")
    model = replayed | {"replay_cache_tokens": 8192}
    forgetful = (
        "{% for m in messages %}{{ m.role }}: {% if m.role != 'assistant' or loop.revindex < 3 %}"
        "{{ m.content }}{% endif %}<|end_of_text|>{% endfor %}assistant: "
    )
    models = [
        model,
        model | {"name": "forgetful", "chat_template": forgetful},
        replayed | {"name": "no-cache"},
    ]
    database = {"database": f"sqlite:///{folder}/db", "state_dir": str(folder)}
    with router(*models, **database, **access(a={}, b={})) as server:
        yield server.with_key("a")


def conversation():
    """Five messages that no other test has."""
    opening = f"{next(SERIAL_NUMBERS)}. {LONG}"
    return [
        {"role": "system", "content": opening},
        *user(opening),
        {"role": "assistant", "content": LONG},
        *user("Go on." + LONG),
        *user("#hello"),
    ]


def grown(messages):
    return [*messages, {"role": "assistant", "content": "Hello."}, *user("Again #hello")]


def edited(messages, index):
    return [*messages[:index], messages[index] | {"content": "New." + LONG}, *messages[index + 1 :]]


def record_of(server, messages, **fields):
    return inspect(server, server.chat(messages, **fields).raise_for_status().json()["id"])


@pytest.mark.parametrize(
    ("index", "fields", "expected"),
    [
        (None, {}, (None, None)),
        (None, {"tools": TOOLS[:1]}, ("tools_changed", None)),
        (0, {}, ("system_changed", None)),
        (2, {}, ("message_changed", 2)),
        (3, {}, ("message_changed", 3)),
        (None, {"cache_salt": "new"}, ("settings_changed", None)),
    ],
)
def test_a_record_says_what_changed(server, index, fields, expected):
    first = conversation()
    before = record_of(server, first, tools=TOOLS)
    second = grown(first if index is None else edited(first, index))
    record = record_of(server, second, **{"tools": TOOLS} | fields)
    assert (before["cache_miss"], (record["cache_miss"], record["changed_message"])) == (
        None,
        expected,
    )
    if record["cache_miss"]:
        reusable = min(before["prompt_tokens"], record["prompt_tokens"])
        assert record["missed_tokens"] == reusable - record["cached_tokens"]


def test_an_eviction_shows_in_inspect_and_the_metrics(server, capsys):
    first = conversation()
    server.chat(first)
    server.chat(user("Something else. " * 2800 + "#hello"))
    record = record_of(server, grown(first))
    assert server.metric("callgate_cache_misses_total", tenant="a", reason="evicted") == 1
    missed = server.metric("callgate_cache_missed_tokens_total", tenant="a", reason="evicted")
    assert main(["inspect", record["id"], server.url, "--key", "admin"]) == 0
    assert f"evicted, so {missed:.0f} tokens were computed again" in capsys.readouterr().out


def test_a_template_that_drops_earlier_replies_is_blamed_and_not_the_cache(server):
    first = conversation()[:3] + user("#hello")
    server.chat(first, model="forgetful")
    second = [*first, {"role": "assistant", "content": LONG}, *user("#hello")]
    assert record_of(server, second, model="forgetful")["cache_miss"] == "template_rewrote"


def test_only_a_session_id_finds_a_conversation_whose_first_message_changed(server):
    for fields, expected in ({}, None), ({"prompt_cache_key": "k"}, "message_changed"):
        first = conversation()
        server.chat(first, **fields)
        assert record_of(server, grown(edited(first, 1)), **fields)["cache_miss"] == expected


def test_branches_of_one_task_are_not_taken_for_edits(server):
    opening = conversation()[:2]
    branches = [
        [*opening, {"role": "assistant", "content": it + LONG}, *user("#hello")] for it in "ab"
    ]
    for branch in branches:
        server.chat(branch)
    assert [record_of(server, grown(each))["cache_miss"] for each in branches] == [None, None]


def test_no_miss_is_found_in_another_tenants_turn_or_without_a_cache(server):
    first = conversation()
    server.chat(first)
    assert record_of(server.with_key("b"), grown(first))["cache_miss"] is None
    server.chat(first, model="no-cache")
    assert record_of(server, grown(first), model="no-cache")["cache_miss"] is None


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, None),
        ({"tools": ANTHROPIC_TOOLS[:1]}, "tools_changed"),
        ({"system": "Another."}, "system_changed"),
        ({"messages": user("Another. #hello")}, "messages_changed"),
        ({"model": "no-cache"}, "model_changed"),
        ({"diagnostics": {"previous_message_id": "msg_1"}}, "previous_message_not_found"),
    ],
)
def test_anthropics_sdk_reads_the_reason(server, change, expected, streaming):
    system, *messages = conversation()
    fields = {"model": "m", "max_tokens": 20, "system": system["content"], "tools": ANTHROPIC_TOOLS}
    sdk = server.anthropic.messages
    first = sdk.create(**fields, messages=messages, diagnostics={"previous_message_id": None})
    fields |= {
        "messages": grown(messages),
        "diagnostics": {"previous_message_id": first.id},
    } | change
    if streaming:
        with sdk.stream(**fields) as stream:
            second = stream.get_final_message()
    else:
        second = sdk.create(**fields)
    reason = second.diagnostics and second.diagnostics.cache_miss_reason
    assert (first.diagnostics, reason and reason.type) == (None, expected)
    if expected == "tools_changed":
        missed = first.usage.input_tokens - second.usage.cache_read_input_tokens
        assert 0 < reason.cache_missed_input_tokens <= missed


@pytest.mark.parametrize(
    ("change", "key", "expected"),
    [
        ({}, "a", ("cache_hit", None)),
        ({"tools": RESPONSES_TOOLS[:1]}, "a", ("cache_miss", "tools_changed")),
        ({"instructions": "Another."}, "a", ("cache_miss", "input_changed")),
        ({}, "b", ("comparison_response_not_found", None)),
    ],
)
def test_openais_sdk_reads_the_reason(server, change, key, expected):
    fields = {"model": "m", "input": conversation(), "tools": RESPONSES_TOOLS, "store": False}
    first = server.sdk.responses.create(**fields)
    fields |= {"input": grown(fields["input"])} | change
    options = {"comparison_response_id": first.id}
    second = server.with_key(key).sdk.responses.create(**fields, prompt_cache_options=options)
    found = second.prompt_cache_diagnostics
    assert first.prompt_cache_diagnostics is None
    assert (found.type, getattr(found, "reason", None)) == expected


@needs_valkey
def test_routers_share_only_hashes(replayed, in_sqlite):
    model = replayed | {"replay_cache_tokens": 8192}
    first = conversation()
    with valkey() as store:
        with router(model, store=store.url) as one:
            one.chat(first)
        with router(model, store=store.url, **in_sqlite) as other:
            assert record_of(other, grown(edited(first, 3)))["changed_message"] == 3
        stored = valkey_client.from_url(store.url).hgetall("callgate:1:{default}:turns")
    assert stored
    assert max(map(len, stored.values())) < 100


def test_independent_requests_that_look_alike_have_missed_nothing(server):
    examples = conversation()[:3]
    questions = [[*examples, *user(it + LONG + "#hello")] for it in "ab"]
    documents = [[{"role": "system", "content": it + LONG}, *user("#hello")] for it in "ab"]
    assert [record_of(server, each)["cache_miss"] for each in questions + documents] == [None] * 4
