"""Grammars that would crash or stall an engine, tried with real xgrammar behind the router."""

import asyncio
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

from callgate_deployments.engines.grammar_guard import GrammarTrials, MaskTime
from callgate_router.core.engine import Generation, Grammar, Sampling
from callgate_router.core.ids import pack_ids
from tests.support.engines import engine_with_trials
from tests.support.models import GRANITE
from tests.support.samples import TIME, hermes, strict, tool, user, write_script
from tests.support.servers import router
from tests.support.tenants import access

WORDS = r"^(\S+\s*){1,200}$"
DEEP = "(" * 50_000 + "a" + ")" * 50_000
DIGITS = {"type": "string", "pattern": "^[0-9]{4}$"}


def tag(element):
    return {"response_format": {"type": "structural_tag", "format": element}}


def after_free_text(pattern):
    """A random reply never gets past the trigger, so a trial of the whole would not find this."""
    content = {"type": "json_schema", "json_schema": {"type": "string", "pattern": pattern}}
    inner = {"type": "tag", "begin": "<call>", "content": content, "end": "</call>"}
    return tag({"type": "triggered_tags", "triggers": ["<call>"], "tags": [inner]})


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """A client of the tenant "a", with the `tags` that its engine has generated with."""
    script = write_script(tmp_path_factory.mktemp("replay") / "script", {"": hermes("f")})
    model = {"name": "m", "model": GRANITE, "engine": "replay", "replay": script}
    tags = []

    def make_engine(loaded):
        engine = engine_with_trials(loaded)
        generate = engine.generate

        def keep_tag(generation, emit):
            tags.append(generation.sampling.grammar.tag)
            return generate(generation, emit)

        engine.generate = keep_tag
        return engine

    keys = access(a={}, b={})
    with router(model | {"replay_step_ms": 0}, make_engine=make_engine, **keys) as server:
        client = server.with_key("a")
        client.tags = tags
        yield client


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"structured_outputs": {"regex": "((.?){100}){100}x"}}, "regex", "((.?){100}){100}x"),
        ({"structured_outputs": {"regex": WORDS}}, "regex", "{1,200}"),
        ({"structured_outputs": {"regex": "(0 ){200}" + WORDS[1:-1]}}, "regex", "{1,200}"),
        ({"structured_outputs": {"grammar": "root ::= root"}}, "grammar", "no text can fit it"),
        ({"structured_outputs": {"grammar": "root ::= gone"}}, "grammar", "gone"),
        (tag({"type": "regex", "pattern": DEEP}), "response_format", "((((("),
        (tag({"type": "nonsense"}), "response_format", "nonsense"),
        (after_free_text(DEEP), "response_format", "((((("),
        (after_free_text(WORDS), "response_format", "{1,200}"),
        (
            {"tools": [TIME, strict(tool("f", a=DIGITS, b={"type": "string", "pattern": WORDS}))]},
            "tools[1].function.parameters",
            "{1,200}",
        ),
        (
            {"tools": [strict(TIME), strict(tool("f", a={"minLength": 5, "maxLength": 2}))]},
            "tools[1].function.parameters",
            "minLength",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_strict_part_that_costs_too_much_gets_a_400_that_names_it(rig, fields, param, words):
    rig.tags.clear()
    response = rig.chat(user("Hi"), **fields)
    error = response.json()["error"]
    assert (response.status_code, error["code"], rig.tags) == (400, "invalid_schema", [])
    assert error["param"].endswith(param)
    assert words in error["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("costly", "lost"),
    [
        ({"type": "string", "pattern": WORDS}, "{1,200}"),
        ({"minLength": 5, "maxLength": 2}, "minLength"),
    ],
)
def test_any_other_part_loses_only_that_constraint(rig, costly, lost):
    rig.choice(user("Hi"), tools=[tool("f", a=DIGITS, b=costly)], tool_choice="required")
    assert (DIGITS["pattern"] in rig.tags[-1], lost in rig.tags[-1]) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "pattern": r"^[\w.+-]+@[\w-]+\.[\w.]+$"},
        {"type": "string", "maxLength": 5000},
        {"type": "string", "format": "date-time"},
        {"type": "array", "maxItems": 1000, "items": {"type": "object"}},
    ],
)
def test_an_ordinary_strict_schema_passes(rig, schema):
    assert rig.chat(user("Hi"), tools=[strict(tool("f", a=schema))]).status_code == 200


@pytest.mark.slow
def test_a_verdict_is_remembered_for_its_tenant_alone(rig, monkeypatch):
    trials = []
    try_once = GrammarTrials._try
    monkeypatch.setattr(GrammarTrials, "_try", lambda *both: trials.append(1) or try_once(*both))
    counts = []
    for key in "aab":
        fields = {"structured_outputs": {"regex": "(.?){999}y"}}
        assert rig.with_key(key).chat(user("Hi"), **fields).status_code == 400
        counts.append(len(trials))
    assert counts == [1, 1, 2]


def test_a_tenants_costly_grammars_take_turns_and_hold_up_no_other():
    mask_time = MaskTime(SimpleNamespace(max_grammar_step_ms=50))

    def reserve(tenant, mask_s):
        sampling = Sampling(grammar=Grammar("", mask_s))
        return mask_time.reserved_for(Generation("", pack_ids([]), sampling, tenant=tenant))

    async def main():
        async with AsyncExitStack() as running:
            for tenant, mask_s in [("a", 0.02), ("a", 0.02), ("a", 0.0005), ("b", 0.04)]:
                await asyncio.wait_for(running.enter_async_context(reserve(tenant, mask_s)), 5)
            third = asyncio.create_task(reserve("a", 0.02).__aenter__())
            await asyncio.sleep(0.01)
            assert not third.done()
        await asyncio.wait_for(third, 5)

    asyncio.run(main())
