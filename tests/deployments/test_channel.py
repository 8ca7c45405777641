import asyncio

import msgspec
import pytest
import zmq

from callgate_deployments import channel
from callgate_deployments.channel import Address, Link, Receiver
from callgate_router.engine import Output


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(channel, "_CONNECT_TIMEOUT_MS", 1000)


def with_receiver(test):
    async def run():
        receiver, received = Receiver("127.0.0.1"), asyncio.Queue()
        receiver.listeners["a"] = received.put_nowait
        link = Link(receiver.address)
        await link.connecting
        async with asyncio.timeout(20):
            await test(receiver, received, link)
        link.close()
        receiver.close()

    return lambda: asyncio.run(run())


@with_receiver
async def test_outputs_arrive_in_order_and_those_of_closed_streams_are_dropped(receiver, received, link):
    for id, token in [("a", 1), ("gone", 2), ("a", 3)]:
        link.emit(id, Output([token]))
    assert [await received.get(), await received.get()] == [Output([1]), Output([3])]


@with_receiver
async def test_a_peer_without_the_key_gets_nothing_in(receiver, received, link):
    forged = Link(Address(receiver.address.endpoint, zmq.curve_keypair()[0]))
    await forged.connecting
    forged.emit("a", Output([666]))
    with zmq.Context.instance().socket(zmq.PUSH) as plain:
        plain.linger = 0
        plain.connect(receiver.address.endpoint)
        plain.send(msgspec.msgpack.encode([("a", Output([666]))]))
        await asyncio.sleep(0.3)
    link.emit("a", Output([1]))
    assert await received.get() == Output([1])
    forged.close()


@with_receiver
async def test_the_streams_of_a_dead_router_are_dropped(receiver, received, link):
    stream = asyncio.create_task(asyncio.sleep(60))
    link.streams.add(stream)
    receiver.close()
    while not link.broken:
        link.check()
        await asyncio.sleep(0.01)
    await asyncio.wait([stream])
    assert stream.cancelled()
