"""Moving generations that wait on one replica to another that has room, such as a new one."""

from collections.abc import Collection
from itertools import cycle

from callgate_deployments.channel.router_end import EngineLink


def share_backlog(links: Collection[EngineLink], usable: Collection[EngineLink]) -> None:
    """Pair the links that lack the most slots with the usable ones that have the most to spare."""
    crowded = sorted((each for each in links if each.load > each.info.slots), key=_load)
    idle = sorted((each for each in usable if each.load < each.info.slots), key=_load)
    for link, other in zip(reversed(crowded), cycle(idle)):
        waiting = link.load - link.info.slots
        half_the_difference = max(0, link.load - other.load) // 2  # Their slots may differ.
        link.hand_over(min(waiting, half_the_difference), other)


def share_sessions_on_hold(links: Collection[EngineLink], usable: Collection[EngineLink]) -> None:
    """Move one from each link to a replica that has far more room in its cache."""
    holding = [each for each in links if each.view.load.sessions_on_hold]
    emptiest = min(usable, key=_live_tokens, default=None)
    for link in holding:
        if emptiest and _live_tokens(emptiest) < _live_tokens(link) / 2:
            link.hand_over(1, emptiest)


def _load(link: EngineLink) -> int:
    return link.load


def _live_tokens(link: EngineLink) -> int:
    return link.view.load.live
