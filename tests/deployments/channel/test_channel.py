import asyncio
import os
from types import SimpleNamespace
from unittest import mock

import pytest
import zmq
from msgspec import msgpack
from msgspec.structs import replace

from callgate_deployments.channel import engine_end
from callgate_deployments.channel.engine_end import AllLinks, RouterLink
from callgate_deployments.channel.kept_prompts import ReceivedPrompts
from callgate_deployments.channel.protocol import PROTOCOL_VERSION, Hello, encode
from callgate_deployments.channel.router_end import EngineLink, RouterSocket
from callgate_deployments.engines.interface import EngineInfo
from callgate_router.core.engine import Finished, Generation, Sampling, Started, Tokens
from callgate_router.core.errors import EngineDown, EngineLost, RequestError
from callgate_router.core.ids import pack_ids

INFO = EngineInfo(revision="abc", context_length=4096, slots=8, cache_tokens=100_000)


class Echo:
    """Gives the prompt back, a token a step. The tenant's name says how it ends."""

    def __init__(self):
        self.waiting, self.aborted = asyncio.Event(), asyncio.Event()

    async def generate(self, generation, emit):
        self.prompt = generation.prompt
        if generation.tenant == "quiet":
            emit(Finished("stop", []))
            return
        if generation.prompt:
            emit(Started(object() if generation.tenant == "unsendable" else "r"))
        for token in generation.prompt:
            emit(Tokens([token]))
            await asyncio.sleep(0)
        if generation.tenant == "gone":
            raise EngineDown("No.", param="n", status=503, code="c")
        if generation.tenant == "bug":
            raise asyncio.CancelledError
        if generation.tenant == "never":
            self.waiting.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.aborted.set()
        emit(Finished("stop", []))


def far_end(address, engine, all_links=None):
    return RouterLink(address=address, engine=engine, info=INFO, all_links=all_links or AllLinks())


def linked(test):
    """Run an async test with the two ends of a link to an `Echo`."""

    async def run():
        socket = RouterSocket("127.0.0.1")
        opened = asyncio.Event()
        engine = Echo()
        link = EngineLink(socket, opened.set)
        all_links = AllLinks(open_requests=7)
        serving = asyncio.create_task(far_end(link.address, engine, all_links).serve(0.02))

        def start(id, prompt, ending="", **sampling):
            tokens = []

            def emit(update):
                tokens.extend(update.ids if isinstance(update, Tokens) else [])

            generation = Generation(id, pack_ids(prompt), Sampling(**sampling), tenant=ending)
            return asyncio.create_task(link.generate(generation, emit)), tokens

        ends = SimpleNamespace(
            socket=socket,
            link=link,
            engine=engine,
            serving=serving,
            start=start,
            all_links=all_links,
        )
        async with asyncio.timeout(20):
            await opened.wait()
            await test(ends)
        socket.close()

    return lambda: asyncio.run(run())


@linked
async def test_an_engine_first_says_what_it_has_loaded(ends):
    assert ends.link.info == INFO


@linked
async def test_an_order_that_cannot_be_decoded_fails_alone(ends):
    bad, _ = ends.start("a", [1], top_k=20.0)
    good, tokens = ends.start("b", [2])
    with pytest.raises(RequestError, match=r"cannot decode the request: .*top_k") as error:
        await bad
    await good
    assert (error.value.status, tokens) == (500, [2])


@linked
async def test_an_order_that_names_no_generation_breaks_the_link(ends):
    ends.socket.send(ends.link.address.link, "nonsense")
    assert await ends.serving


@linked
async def test_an_engine_of_another_version_is_refused_by_name(ends):
    first_messages = {1: [[], [], 0], 7: ["hello", 7, "what a later version may say"]}
    for version, message in first_messages.items():
        link = EngineLink(ends.socket, on_open=pytest.fail)
        link.receive(msgpack.encode(message))
        assert link.is_closed
        assert link.refusal == (
            f"it speaks version {version} of the channel's protocol, "
            "and this router speaks version 6"
        )


@linked
async def test_each_stream_gets_its_own_tokens_in_order(ends):
    streams = [ends.start(str(number), range(number, number + 500)) for number in range(50)]
    await asyncio.gather(*(task for task, _ in streams))
    assert [tokens for _, tokens in streams] == [
        list(range(number, number + 500)) for number in range(50)
    ]
    assert ends.link.load == 7


@linked
async def test_a_failure_keeps_its_kind_and_comes_after_the_tokens(ends):
    (gone, tokens), (bug, _) = ends.start("a", [1, 2], "gone"), ends.start("b", [], "bug")
    error, other = await asyncio.gather(gone, bug, return_exceptions=True)
    assert (type(error), vars(error), tokens) == (
        EngineDown,
        vars(RequestError("No.", "n", 503, "c")),
        [1, 2],
    )
    assert type(other) is EngineLost


@linked
async def test_only_a_generation_that_has_not_started_is_handed_over(ends):
    (started, tokens), (waiting, _) = ends.start("a", [1], "never"), ends.start("b", [], "never")
    while not tokens:
        await asyncio.sleep(0.01)
    ends.link.hand_over(2, other := EngineLink(ends.socket, int))
    assert (await waiting, started.done()) == (other, False)
    await ends.engine.aborted.wait()


@linked
async def test_a_step_that_cannot_be_sent_breaks_the_link(ends):
    task, tokens = ends.start("a", [1, 2], "unsendable")
    await ends.serving
    assert (tokens, task.done()) == ([], False)


@linked
async def test_cancelling_aborts_the_generation(ends):
    task, _ = ends.start("a", [1], "never")
    await ends.engine.waiting.wait()
    task.cancel()
    await ends.engine.aborted.wait()
    assert ends.link.streams == {}


@linked
async def test_a_peer_without_the_key_gets_nothing_in(ends):
    opened = asyncio.Event()
    address = EngineLink(ends.socket, opened.set).address
    with_another_key = replace(address, key=zmq.curve_keypair()[0])
    with mock.patch.object(engine_end, "_CONNECT_TIMEOUT_MS", 300):
        assert not await far_end(with_another_key, Echo()).serve(0.02)
    with zmq.Context.instance().socket(zmq.DEALER) as plain:
        plain.linger, plain.routing_id = 0, address.link
        plain.connect(address.endpoint)
        plain.send(encode(Hello(PROTOCOL_VERSION, INFO)))
        await asyncio.sleep(0.3)
    assert not opened.is_set()


@linked
async def test_the_streams_of_a_dead_router_are_dropped(ends):
    task, _ = ends.start("a", [1], "never")
    await ends.engine.waiting.wait()
    ends.socket.close()
    await ends.serving
    await ends.engine.aborted.wait()
    ends.link.close()
    with pytest.raises(EngineLost):
        await task


@linked
async def test_only_the_new_end_of_a_prompt_is_sent_while_the_replica_has_the_rest(ends):
    send, sent = ends.socket.send, []
    ends.socket.send = lambda link, order: (sent.append(order), send(link, order))

    async def tokens_sent(ids, affinity=b"one"):
        sent.clear()
        fields = {"tenant": "quiet", "affinity": affinity}
        generation = Generation(os.urandom(4).hex(), pack_ids(ids), Sampling(), **fields)
        await ends.link.generate(generation, lambda update: None)
        assert ends.engine.prompt == generation.prompt
        return [len(order.generation.prompt) for order in sent]

    assert await tokens_sent(range(5000)) == [5000]
    assert await tokens_sent(range(5100)) == [100]
    assert await tokens_sent(range(5100)) == [0]
    assert await tokens_sent(range(5200), affinity=b"two") == [5200]
    assert await tokens_sent([*range(4000), *range(1000)]) == [1000]
    ends.all_links.prompts = ReceivedPrompts()
    assert await tokens_sent([*range(4000), *range(1200)]) == [200, 5200]
    assert await tokens_sent([*range(4000), *range(1300)]) == [100]
