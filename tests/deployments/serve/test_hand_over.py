"""Which waiting generations move to another replica."""

from unittest.mock import Mock

import pytest

from callgate_deployments.serve.hand_over import share_backlog


def link(load, slots):
    return Mock(load=load, info=Mock(slots=slots))


@pytest.mark.parametrize(
    ("crowded", "idle", "moved"),
    [
        ((40, 8), (0, 8), 20),
        ((10, 8), (0, 8), 2),
        ((300, 256), (500, 1024), 0),
    ],
)
def test_waiting_generations_move_until_the_loads_are_equal(crowded, idle, moved):
    links = [link(*crowded), link(*idle)]
    share_backlog(links, links)
    links[0].hand_over.assert_called_once_with(moved, links[1])
    links[1].hand_over.assert_not_called()
