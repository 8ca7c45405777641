"""A model that uses every kind of name and of prompt, for the chaos and endurance benchmarks."""

from benchmarks.frontend.load import tool_turn
from tests.support.adapters import write_adapter
from tests.support.models import TINY_VISION
from tests.support.pictures import circle, image_part, text_part
from tests.support.samples import user, write_script

NAMES = ("m", "adapted", "routed")  # The model, its adapter, and a route to the adapter.
_EARLIER_STEPS = 10


def models_and_routes(folder, script, **model_keys):
    """Return those two keys of the configuration. Their files are put in `folder`."""
    write_adapter(folder / "adapter")
    model = {
        "name": "m",
        "model": TINY_VISION,
        "engine": "replay",
        "engine_args": {"max_model_len": 2**16},
        "replay": write_script(folder / "script", script),
        "adapters": [{"name": "adapted", "path": str(folder / "adapter")}],
    }
    route = {"name": "routed", "targets": [{"model": "adapted"}], "fallbacks": ["m"]}
    return {"models": [model | model_keys], "routes": [route]}


def with_image(text, number):
    """A question about a picture, whose colour differs for each number."""
    picture = circle(f"#{number % 2**24:06x}")
    return [{"role": "user", "content": [image_part(picture), text_part(text)]}]


def agents_turn(text, conversation, step=0):
    """A long conversation that ends with this text. Each step adds to the one before."""
    messages = user(f"Task {conversation}")
    for turn in range(_EARLIER_STEPS + step):
        messages += tool_turn(conversation, turn)
        messages[-1]["content"] += f" {text}"
    return messages
