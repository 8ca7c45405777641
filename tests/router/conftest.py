import pytest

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
