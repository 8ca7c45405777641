"""Finding out how a model's prompts show an image, by building some that have one."""

import sys
from dataclasses import dataclass

from callgate_parsers.derive.probes import FIRST, QUESTION, RESULT
from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import RequestError
from callgate_router.core.images import MAX_IMAGES
from callgate_router.core.request import Conversation, PastCall, Turn
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.prompts import PromptBuilder
from callgate_router.models.prompts.image_marks import IMAGE_MARK


@dataclass(frozen=True)
class Vision:
    """What the router knows about a model that sees images."""

    placeholder: tuple[int, ...]  # What a prompt has for an image. It begins with a control token.
    in_results: bool  # Whether a prompt can show one within a tool's result.
    max_images: int


def find_vision(checkpoint: Checkpoint, builder: PromptBuilder) -> Vision | None:
    """Return None unless the weights, the prompts and the operator all allow images."""
    max_images = _max_images(checkpoint.config)
    if not (checkpoint.has_vision and max_images):
        return None

    def encode(*turns: Turn) -> list[int]:
        try:
            return builder.encode(Conversation(list(turns)), None, sys.maxsize).tolist()
        except RequestError:
            return []

    # What a second image adds to a prompt is one placeholder, and perhaps a separator.
    with_one, with_two = (encode(Turn("user", IMAGE_MARK * count + QUESTION)) for count in (1, 2))
    pairs = enumerate(zip(with_one, with_two, strict=False))
    start = next((index for index, (one, two) in pairs if one != two), len(with_one))
    added = with_two[start : start + len(with_two) - len(with_one)]
    control_ids = set(checkpoint.tokenizer.control_tokens.values())
    controls = [index for index, id in enumerate(added) if id in control_ids]
    if not controls:
        return None  # A placeholder of plain text could not be told from a client's.
    placeholder = tuple(added[controls[0] : controls[-1] + 1])

    with_result = encode(
        Turn("user", QUESTION),
        Turn("assistant", calls=(PastCall(FIRST.id, FIRST.name, "{}"),)),
        Turn("tool", RESULT + IMAGE_MARK, call_id=FIRST.id),
    )
    in_results = len(find_placeholders(with_result, placeholder)) == 1
    return Vision(placeholder, in_results, max_images)


def find_placeholders(ids: list[int], placeholder: tuple[int, ...]) -> list[int]:
    """Return the index at which each placeholder begins."""
    starts: list[int] = []
    position = 0
    while True:
        try:
            position = ids.index(placeholder[0], position)
        except ValueError:
            return starts
        if tuple(ids[position : position + len(placeholder)]) == placeholder:
            starts.append(position)
            position += len(placeholder)
        else:
            position += 1


def _max_images(config: ModelConfig) -> int:
    """How many images a request may have, which vLLM's arguments can lower."""
    match config.engine_args:
        case {"language_model_only": True}:
            return 0
        case {"limit_mm_per_prompt": {"image": int(count) | {"count": int(count)}}}:
            return min(count, MAX_IMAGES)
    return MAX_IMAGES
