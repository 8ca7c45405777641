"""The messages of this version, as they are sent. To change a row, raise `PROTOCOL_VERSION`."""

import pytest
from msgspec import msgpack

from callgate_deployments.channel import protocol
from callgate_deployments.channel.protocol import (
    Abort,
    Beginning,
    Failed,
    Generate,
    Heartbeat,
    Hello,
    ReadImage,
    Step,
    TryGrammar,
)
from callgate_deployments.engines.interface import EngineInfo
from callgate_router.core.engine import (
    Adapter,
    Admitted,
    CacheHit,
    Finished,
    Generation,
    Grammar,
    GrammarVerdict,
    Logprob,
    Pooled,
    Prefilled,
    PromptScores,
    Sampling,
    Started,
    Tokens,
)
from callgate_router.core.ids import pack_ids
from callgate_router.core.images import Image, ImageQuery, ImageTokens
from callgate_router.routing.replica_view import News, Tier, TokenLoad

SAMPLING = Sampling(top_k=2, grammar=Grammar("{}", 0.5))
GENERATION = {
    "id": "a",
    "prompt": b"\x07\x00\x00\x00",
    "sampling": {"top_k": 2, "grammar": {"tag": "{}", "mask_s": 0.5}},
}
INFO = {"revision": "abc", "context_length": 9, "slots": 2, "cache_tokens": 0, "block_tokens": 0}
ADAPTER = {"name": "sql", "source": "acme/sql", "revision": "abc"}
IMAGE = {"id": "i", "data": b"file", "param": "input[0]"}
QUERY = {"image": IMAGE, "placeholder": [7], "max_pixels": 12, "tenant": "acme", "affinity": b""}
FAILURE = ["EngineLost", "No.", "prompt", 400, "code"]


def step(update, sent):
    return Step([("a", update)], 3), ["step", [["a", sent]], 3, []], protocol.decode_report


@pytest.mark.parametrize(
    ("message", "sent", "decode"),
    [
        (
            Generate("a", Generation("a", pack_ids([7]), SAMPLING), Beginning("b", 9)),
            ["generate", "a", GENERATION, ["b", 9]],
            protocol.decode_order,
        ),
        (TryGrammar("a", "acme", "{}"), ["try_grammar", "a", "acme", "{}"], protocol.decode_order),
        step(GrammarVerdict("No.", 0.5, 2.0), ["grammar_verdict", "No.", 0.5, 2.0]),
        (Abort("a"), ["abort", "a"], protocol.decode_order),
        (
            Hello(protocol.PROTOCOL_VERSION, EngineInfo(**INFO)),
            ["hello", 6, INFO],
            protocol.decode_hello,
        ),
        (
            Heartbeat(3, frozenset({Adapter(**ADAPTER)})),
            ["heartbeat", 3, [ADAPTER]],
            protocol.decode_report,
        ),
        (
            ReadImage("a", ImageQuery(**QUERY | {"image": Image(**IMAGE), "placeholder": (7,)})),
            ["read_image", "a", QUERY],
            protocol.decode_order,
        ),
        step(ImageTokens([7, 7], 4, 3), ["image_tokens", [7, 7], 4, 3]),
        step(Pooled(b"1234"), ["pooled", b"1234"]),
        step(Admitted(), ["admitted"]),
        step(Started("r"), ["started", "r", 1]),
        step(Prefilled(b"where"), ["prefilled", b"where"]),
        (
            Step([], 0, [News(TokenLoad(1, 2, 3), {b"p": Tier.HOST})]),
            ["step", [], 0, [[[1, 2, 3, 0], {b"p": 1}]]],
            protocol.decode_report,
        ),
        step(CacheHit(16), ["cache_hit", 16]),
        step(PromptScores(2, b"i", b"l", b"r"), ["prompt_scores", 2, b"i", b"l", b"r"]),
        step(Tokens([7], [Logprob(-1.0, [(8, -2.0)])]), ["tokens", [7], [[-1.0, [[8, -2.0]]]]]),
        step(Finished("stop", [7], []), ["finished", "stop", [7], []]),
        step(Failed(*FAILURE, (10, 9)), ["failed", *FAILURE, [10, 9]]),
    ],
)
def test_a_message_is_sent_like_this_and_may_gain_a_field(message, sent, decode):
    assert msgpack.decode(protocol.encode(message)) == sent
    assert decode(msgpack.encode(sent)) == message
    assert decode(msgpack.encode([*sent, "a later field"])) == message
