"""This module runs a workload through Callgate's own routing rules, in simulated time."""

import heapq
import random
from itertools import count
from typing import NamedTuple

from benchmarks.routing.results import Served, summarize
from benchmarks.routing.simulated_replica import CACHE_TOKENS, SLOTS, Job, SimulatedReplica
from benchmarks.routing.traces import BLOCK_TOKENS
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Generation, Sampling
from callgate_router.routing.balancing import choose_by_cost, choose_by_hash
from callgate_router.routing.prefixes import PREFIX_LENGTHS
from callgate_router.routing.replica_view import MAX_DECLINES, News, ReplicaView

_CAPACITY = SLOTS + 4096
_HEARTBEAT_S = 1


class Setup(NamedTuple):
    rule: str = "cost"
    replicas: int = 8
    routers: int = 1
    delay_s: float = 0.05  # Until routers hear what a replica has done.
    host_tokens: int = 0
    max_hold_s: float = ModelConfig.model_fields["max_session_hold_s"].default


class Clock:
    def __init__(self):
        self.now = 0.0
        self._events = []
        self._order = count()

    def after(self, seconds, action, *arguments):
        event = [self.now + seconds, next(self._order), action, arguments]
        heapq.heappush(self._events, event)
        return event

    def cancel(self, event):
        if event:
            event[2] = None

    def run(self):
        while self._events:
            self.now, _, action, arguments = heapq.heappop(self._events)
            if action:
                action(*arguments)


class Router:
    """What one router has heard, and what it has sent since."""

    def __init__(self, names):
        self.views = {name: ReplicaView(CACHE_TOKENS) for name in names}
        self.requests = dict.fromkeys(names, 0)

    def choose(self, rule, generation):
        if rule == "hash":
            name = choose_by_hash(self.requests, generation.affinity, SLOTS, _CAPACITY)
        else:
            name = choose_by_cost(generation, self.views, self.requests, SLOTS, _CAPACITY)
        max_queued = self.views[name].max_queued
        self.views[name].note_sent(generation)
        self.requests[name] += 1
        return name, max_queued

    def hear(self, name, news, requests, heard):
        self.views[name].update(news)
        self.views[name].note_heard(heard)
        self.requests[name] = requests


class Simulation:
    """Each turn goes to a router at random, as behind a load balancer."""

    def __init__(self, setup, seconds, seed):
        random.seed(seed)
        self._setup = setup
        self._seconds = seconds
        self._clock = Clock()
        self._ids = count()
        self._served = []
        names = [f"{seed}-{number}" for number in range(setup.replicas)]
        self._routers = [Router(names) for _ in range(setup.routers)]
        self._replicas = {
            name: SimulatedReplica(name, self._clock, setup, self._tell, self._end)
            for name in names
        }

    def run(self, clients):
        for client in clients:
            self._plan_next_turn(client)
        self._beat()
        self._clock.run()
        return summarize(self._served)

    def _plan_next_turn(self, client):
        turn = next(client, None)
        if turn and self._clock.now + turn.pause_s < self._seconds:
            self._clock.after(turn.pause_s, self._send, client, turn)

    def _send(self, client, turn):
        job = Job(
            turn, _generation(str(next(self._ids)), turn, self._setup), client, self._clock.now
        )
        declines = MAX_DECLINES if self._setup.rule == "cost" else 0
        self._route(job, random.choice(self._routers), declines)

    def _route(self, job, router, declines_left):
        name, max_queued = router.choose(self._setup.rule, job.generation)
        replica = self._replicas[name]
        if declines_left and replica.ledger.current_load().queued > max_queued:
            self._tell(replica, heard=job.generation.id)
            self._clock.after(self._setup.delay_s, self._route, job, router, declines_left - 1)
        else:
            replica.admit(job)

    def _tell(self, replica, heard=""):
        news = News(replica.ledger.current_load(), replica.ledger.held.take_changes())
        self._clock.after(
            self._setup.delay_s, self._deliver, replica.name, news, replica.requests, heard
        )

    def _deliver(self, *message):
        for router in self._routers:
            router.hear(*message)

    def _beat(self):
        for replica in self._replicas.values():
            self._tell(replica)
        if self._clock.now < self._seconds:
            self._clock.after(_HEARTBEAT_S, self._beat)

    def _end(self, job):
        first_token_s = job.first_token_at - job.sent_at
        self._served.append(Served(job.turn, job.sent_at, first_token_s, job.cached_tokens))
        self._plan_next_turn(job.client)


def _generation(id, turn, setup):
    """The generation that a router would build. Block ids stand in for the hashes of tokens."""
    prefixes = []
    for length in PREFIX_LENGTHS:
        if length > len(turn.blocks) * BLOCK_TOKENS:
            break
        prefixes.append(b"%d %d" % (turn.blocks[(length - 1) // BLOCK_TOKENS], length))
    if turn.session:
        affinity = b"session %d" % turn.session
    else:  # A plain completion is known by its first 1,024 tokens.
        affinity = b"opening %d" % turn.blocks[1] if len(turn.blocks) > 1 else b""
    prompt = range(turn.prompt_tokens)
    return Generation(
        id,
        prompt,
        Sampling(),
        affinity=affinity,
        prefixes=tuple(prefixes),
        max_hold_s=setup.max_hold_s if setup.rule == "cost" else 0,
    )
