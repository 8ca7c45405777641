import asyncio
from types import SimpleNamespace

import pytest
import zmq
from msgspec.structs import replace

from callgate_deployments.channel import engine_end
from callgate_deployments.channel.engine_end import RouterLink
from callgate_deployments.channel.messages import Step, encode
from callgate_deployments.channel.router_end import EngineLink, Hub
from callgate_router.engine import Generation, Output, Sampling
from callgate_router.errors import EngineGone, EngineLost, RequestError
from callgate_router.ids import pack


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(engine_end, "_CONNECT_TIMEOUT_MS", 300)


class Echo:
    """Gives the prompt back, a token a step. The tenant's name says how it ends."""

    def __init__(self):
        self.waiting, self.aborted = asyncio.Event(), asyncio.Event()

    async def generate(self, generation, emit):
        if generation.prompt:
            emit(Output([], started_on=object() if generation.tenant == "unsendable" else "r"))
        for token in generation.prompt:
            emit(Output([token]))
            await asyncio.sleep(0)
        if error := {"gone": EngineGone("No.", "n", 503, "c"), "bug": asyncio.CancelledError()}.get(generation.tenant):
            raise error
        if generation.tenant == "never":
            self.waiting.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.aborted.set()
        emit(Output([], "stop"))


def linked(test):
    async def run():
        hub, opened, engine = Hub("127.0.0.1"), asyncio.Event(), Echo()
        link = EngineLink(hub, opened.set)
        far = RouterLink(link.invitation, engine, lambda: len(far.tasks) + 7)
        serving = asyncio.create_task(far.serve(0.02))

        def start(id, prompt, ending=""):
            tokens = []
            generation = Generation(id, pack(prompt), Sampling(), tenant=ending)
            return asyncio.create_task(link.generate(generation, lambda output: tokens.extend(output.tokens))), tokens

        async with asyncio.timeout(20):
            await opened.wait()
            await test(SimpleNamespace(hub=hub, link=link, engine=engine, serving=serving, start=start))
        hub.port.close()

    return lambda: asyncio.run(run())


@linked
async def test_each_stream_gets_its_own_tokens_in_order(ends):
    streams = [ends.start(str(number), range(number, number + 500)) for number in range(50)]
    await asyncio.gather(*(task for task, _ in streams))
    assert [tokens for _, tokens in streams] == [list(range(number, number + 500)) for number in range(50)]
    assert ends.link.load == 7


@linked
async def test_a_failure_keeps_its_kind_and_comes_after_the_tokens(ends):
    (gone, tokens), (bug, _) = ends.start("a", [1, 2], "gone"), ends.start("b", [], "bug")
    error, other = await asyncio.gather(gone, bug, return_exceptions=True)
    assert (type(error), vars(error), tokens) == (EngineGone, vars(RequestError("No.", "n", 503, "c")), [1, 2])
    assert type(other) is EngineLost


@linked
async def test_only_a_generation_that_has_not_started_is_handed_over(ends):
    (started, tokens), (waiting, _) = ends.start("a", [1], "never"), ends.start("b", [], "never")
    while not tokens:
        await asyncio.sleep(0.01)
    ends.link.hand_over(2, other := EngineLink(ends.hub, int))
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
    invitation = EngineLink(ends.hub, opened.set).invitation
    await asyncio.wait_for(RouterLink(replace(invitation, key=zmq.curve_keypair()[0]), Echo(), int).serve(0.02), 5)
    with zmq.Context.instance().socket(zmq.DEALER) as plain:
        plain.linger, plain.routing_id = 0, invitation.link
        plain.connect(invitation.endpoint)
        plain.send(encode(Step()))
        await asyncio.sleep(0.3)
    assert not opened.is_set()


@linked
async def test_the_streams_of_a_dead_router_are_dropped(ends):
    task, _ = ends.start("a", [1], "never")
    await ends.engine.waiting.wait()
    ends.hub.port.close()
    await ends.serving
    await ends.engine.aborted.wait()
    ends.link.close()
    with pytest.raises(EngineLost):
        await task
