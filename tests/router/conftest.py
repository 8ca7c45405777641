import time

import pytest

from tests.support.databases import needs_postgresql, postgresql
from tests.support.engines import Watched
from tests.support.models import GRANITE
from tests.support.samples import hermes, write_script
from tests.support.servers import router

SCRIPT = {
    "#hello": "Hello there, world. The end.",
    "#unicode": "東京 🌧️ 𝄞 café",
    "#special": "a<|start_of_role|>b",
    "#call": hermes("get_weather", city="Paris"),
    "#two": "Let me look.\n" + hermes("get_weather", city="Paris") + "\n" + hermes("get_time"),
    "#broken": '<tool_call>\n{"name": "get_weather", "arguments": {"city": Paris}}\n</tool_call>',
    "#think": "<think>\nRain, maybe.\n</think>\n\nLet me look.\n"
    + hermes("get_weather", city="Paris"),
    "#patch": hermes("apply_patch", input='*** Begin Patch\n+print("é\\")\n*** End Patch'),
    "#search": hermes("tool_search", query="sky"),
    "#inside": " so no.</think>Hi",
    "#long": "word " * 3000,
}


@pytest.fixture(autouse=True)
def away_from_midnight():
    """Wait out the last minute of a day in UTC, after which budgets and prompts' dates change."""
    day_s = 24 * 3600
    left_s = day_s - time.time() % day_s
    if left_s < 60:
        time.sleep(left_s)


@pytest.fixture(scope="session")
def replayed(tmp_path_factory):
    """The keys of a model that plays SCRIPT."""
    script = write_script(tmp_path_factory.mktemp("replay") / "script.jsonl", SCRIPT)
    return {
        "name": "m",
        "model": GRANITE,
        "engine": "replay",
        "replay": script,
        "replay_step_ms": 0,
    }


@pytest.fixture(scope="session")
def server(replayed):
    with router(
        replayed | {"aliases": ["org/alias"], "engine_args": {"max_model_len": 4096}}
    ) as client:
        yield client


@pytest.fixture(scope="session")
def watched(replayed):
    """A server, and the engine that shows its last prompt."""
    engine = Watched()
    with router(replayed, make_engine=engine.around) as client:
        yield client, engine


@pytest.fixture(scope="session")
def postgresql_server():
    with postgresql() as server:
        yield server


@pytest.fixture
def in_sqlite(tmp_path):
    """The keys of a configuration whose database is a new file."""
    return {"database": f"sqlite:///{tmp_path}/callgate.db", "state_dir": str(tmp_path / "state")}


@pytest.fixture
def in_postgresql(postgresql_server, tmp_path):
    return {"database": postgresql_server.new_database(), "state_dir": str(tmp_path / "state")}


@pytest.fixture(
    params=["in_sqlite", pytest.param("in_postgresql", marks=[needs_postgresql, pytest.mark.slow])]
)
def in_database(request):
    return request.getfixturevalue(request.param)
