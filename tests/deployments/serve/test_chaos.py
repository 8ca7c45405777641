import pytest

from benchmarks import chaos
from tests.support.databases import needs_postgresql
from tests.support.tenants import needs_valkey


@pytest.mark.slow
@pytest.mark.thorough
@needs_valkey
@needs_postgresql
def test_no_reply_changes_while_engines_and_a_node_die_the_store_restarts_and_the_config_changes():
    _, resumed, different = chaos.run(30, short=True)
    assert different == []
    assert resumed >= 5
