"""A release's flags, routes, Python API and names of formats."""

import pytest

import callgate
from tests.released import snapshots
from tests.released.releases import differences, read_json
from tests.released.scenario import Scenario


@pytest.fixture
def interface(release):
    return read_json(release / "interface.json")


def test_every_flag_remains_and_takes_as_many_values(interface):
    assert differences(interface["flags"], snapshots.flags()) == []


def test_every_route_remains(release, interface, tmp_path):
    today = snapshots.routes(Scenario(release, tmp_path).model)
    assert set(interface["routes"]) - set(today) == set()


def test_every_named_format_remains(interface):
    assert set(interface["formats"]) - set(callgate.format_names()) == set()


def test_the_python_api_takes_the_same_arguments(interface):
    released = interface["python_api"]
    today = snapshots.python_api()
    for name in released.keys() & today.keys():
        today[name] = without_new_options(today[name], released[name])
    assert differences(released, today) == []


def without_new_options(parameters, released):
    """Leave out each new parameter that has a default and moves no positional one."""
    if released is None:
        return None
    kept = []
    for position, parameter in enumerate(parameters or ()):
        comes_last = position >= len(released) or parameter.startswith("keyword ")
        if parameter in released or not ("=" in parameter and comes_last):
            kept.append(parameter)
    return kept
