"""How prompts show images: with real templates, and with Mistral's tokenizers."""

import json
import re
import shutil

import pytest
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from callgate_router.config.loading import parse_model
from callgate_router.core.request import Conversation, ImagePart, PastCall, Turn
from callgate_router.models.images.prompts import ImagePrompts
from callgate_router.models.model import Model
from tests.support import shared
from tests.support.engines import Watched
from tests.support.models import TINY_VISION
from tests.support.pictures import circle, image_part, showing, text_part
from tests.support.samples import TOOLS, user, write_script
from tests.support.servers import needs_vllm, router
from tests.support.tokenizers import MISTRAL_DATA

SEEING = {"max_position_embeddings": 8192, "vision_config": {}}
# Each template's placeholder, and whether it shows one in a tool's result.
TEMPLATES = {
    "apriel-1.6": ("[IMG]", False),
    "cohere2-moe": ("<|IMG_PATCH|>", False),
    "devstral-small": ("[IMG]", False),
    "gemma-3": ("<start_of_image>", True),
    "gemma-4": ("<|image|>", False),
    "gemma-4-vllm": ("<|image|>", True),
    "glm-5.2": ("<|begin_of_image|><|image|><|end_of_image|>", True),
    "kimi-k2.5": ("<|media_begin|>image<|media_content|><|media_pad|><|media_end|>", True),
    "llama-4": ("<|image|>", False),
    "ministral-3-reasoning": ("[IMG]", False),
    "mistral-small-3.2": ("[IMG]", False),
    "qwen3-vl": ("<|vision_start|><|image_pad|><|vision_end|>", True),
    "step-3.5-flash": ("<im_patch>", True),
}


def seeing_model(folder, template):
    """A model with a token for each byte, and for each marker in the template."""
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer = Tokenizer(models.BPE({byte: id for id, byte in enumerate(sorted(alphabet))}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(sorted({*re.findall(r"<[\w|/]+>|\[/?[A-Z_]+\]", template)}))
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"chat_template": template, "bos_token": "<s>", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "config.json").write_text(json.dumps(SEEING))
    return Model(parse_model({"model": str(folder)}))


@shared.needs_templates
@pytest.mark.fuzz
@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_shows_every_image_of_an_agents_history(name, tmp_path):
    model = seeing_model(tmp_path, shared.source(name))
    vision = model.vision
    assert (model.tokenizer.decode(vision.placeholder), vision.in_results) == TEMPLATES[name]

    one, two, three, four = (ImagePart("", str(number)) for number in range(4))
    turns = [
        Turn("user", parts=("Task", one)),
        Turn("assistant", calls=tuple(PastCall(id, "get_time", "{}") for id in "ab")),
        Turn("tool", parts=("Second", three), call_id="b"),
        Turn("tool", parts=(two, "First"), call_id="a"),
        Turn("user", parts=(four, "Last")),
    ]
    tools = TOOLS if shared.analysis(name).shows_tools else []
    layout = ImagePrompts(model, vision, None).lay_out(Conversation(turns, tools), None, 10**6)
    assert (layout.parts, len(layout.starts)) == ([one, two, three, four], 4)
    text = model.tokenizer.decode(layout.ids)
    assert not re.search("""type['"]: ['"]text""", text)
    assert re.search("Task.*First.*Second.*Last", text, re.DOTALL)


@pytest.mark.parametrize(
    ("for_a_part", "sees"),
    [
        ("{{ '<pic>' if part.type == 'image_url' }}", True),
        ("{{ part }}", False),
        ("{{ 'a picture' if part.type == 'image' }}", False),
        ("{{ raise_exception('No images') }}", False),
    ],
)
def test_a_model_sees_only_if_its_template_writes_a_control_token(tmp_path, for_a_part, sees):
    template = (
        "{% for m in messages %}<turn>{% if m.content is string %}{{ m.content }}{% else %}"
        "{% for part in m.content %}{% if part.text %}{{ part.text }}{% else %}"
        f"{for_a_part}"
        "{% endif %}{% endfor %}{% endif %}{% endfor %}"
    )
    assert bool(seeing_model(tmp_path, template).vision) == sees


@pytest.mark.parametrize(
    "arguments",
    [{"language_model_only": True}, {"limit_mm_per_prompt": {"image": {"count": 0}}}],
)
def test_an_operator_can_turn_images_off(arguments):
    assert Model(parse_model({"model": TINY_VISION})).vision
    assert not Model(parse_model({"model": TINY_VISION, "engine_args": arguments})).vision


@needs_vllm  # It brings OpenCV, which the reference needs.
@pytest.mark.parametrize(
    "file", ["tekken_240911.json", "mistral_instruct_tokenizer_241114.model.v7m1"]
)
def test_mistrals_ids_are_those_of_mistral_common(file, tmp_path):
    shutil.copy(MISTRAL_DATA / file, tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(SEEING))
    script = write_script(tmp_path / "script.jsonl", {"": "Red."})
    keys = {"name": "m", "model": str(tmp_path), "engine": "replay", "replay": script}
    history = [
        {"role": "user", "content": [text_part("[IMG]?"), image_part(circle("red", (2000, 90)))]},
        {"role": "assistant", "content": "Red."},
        *showing(circle("blue", (17, 33)), circle("green")),
    ]
    request = ChatCompletionRequest.from_openai(history, TOOLS)
    expected = MistralTokenizer.from_file(tmp_path / file).encode_chat_completion(request).tokens
    engine = Watched()
    with router(keys, make_engine=engine.around) as client:
        client.choice(history, tools=TOOLS)
        assert engine.generation.prompt.tolist() == expected
        assert engine.generation.image_placeholder == ()

        call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "get_time"}}]}
        result = {"role": "tool", "tool_call_id": "c", "content": [image_part(circle("red"))]}
        client.choice([*user("Go"), call, result], tools=TOOLS)
        assert engine.prompt.index("[/TOOL_RESULTS]") < engine.prompt.index("[IMG]")
