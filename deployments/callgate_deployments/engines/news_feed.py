"""Telling every router what has changed in a replica's cache and load."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from callgate_deployments.engines.token_ledger import TokenLedger
from callgate_router.routing.replica_view import News

Reader = Callable[[News], None]

# Smaller changes of the load wait for a heartbeat, which spares the routers most short requests.
_NOTABLE_TOKENS = 512


class NewsFeed:
    """A reader first gets all that is held, and then every change. So a new link starts whole."""

    def __init__(self, ledger: TokenLedger) -> None:
        self._ledger = ledger
        self._readers: list[Reader] = []
        self._told_load = ledger.current_load()
        self._is_due = False
        ledger.held.on_change = self._publish_soon

    @contextmanager
    def read_by(self, reader: Reader) -> Iterator[None]:
        self.publish(always=True)
        reader(News(self._told_load, dict(self._ledger.held.all)))
        self._readers.append(reader)
        try:
            yield
        finally:
            self._readers.remove(reader)

    def publish(self, always: bool = False) -> None:
        """Tell the readers of any notable change now, or with `always` of any change at all."""
        load = self._ledger.current_load()
        changes = self._ledger.held.take_changes()
        self._is_due = False
        told = self._told_load
        is_notable = abs(load.queued - told.queued) + abs(load.live - told.live) >= _NOTABLE_TOKENS
        if changes or is_notable or (always and load != told):
            self._told_load = load
            for reader in self._readers:
                reader(News(load, changes))

    def _publish_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_soon(self.publish)
