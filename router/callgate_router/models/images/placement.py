"""Turning the images in a conversation into text: marks for a model that sees, or else notes."""

from itertools import groupby

from msgspec.structs import replace

from callgate_router.core.errors import RequestError, too_large
from callgate_router.core.images import invalid_image
from callgate_router.core.request import Conversation, ImagePart, Turn
from callgate_router.models.images.vision import Vision
from callgate_router.models.prompts.history import sort_tool_results
from callgate_router.models.prompts.image_marks import AROUND_PLACEHOLDER, IMAGE_MARK
from callgate_router.models.prompts.results import turns_before_misplaced_results

_OMITTED = "[image omitted: the model reads only text]"
_MOVED = "[image: see the next message]"
_HEADING_OF_MOVED = "From the result of the tool:"


def without_images(conversation: Conversation) -> Conversation:
    """Put a note in the place of each image, so that a session can go on after one.

    An image that the user has only just sent is refused, since the user would take the reply for
    one about the image.
    """
    for image in _images_in(_newest_user_turn(conversation)):
        if not image.is_in_earlier_message:
            message = f"`{image.param}` is an image, and this model reads only text."
            raise RequestError(message, image.param, code="unsupported_value")
    return replace(conversation, turns=[_with_note(turn, _OMITTED) for turn in conversation.turns])


def with_marks(conversation: Conversation, vision: Vision) -> tuple[Conversation, list[ImagePart]]:
    """Put a mark in the place of each image, and return the images in the order of the marks.

    No later step changes that order. The results are sorted here already, and if some would have to
    be moved to their calls, the images leave them first.
    """
    turns = sort_tool_results(conversation.turns)
    if not vision.in_results or turns_before_misplaced_results(turns):
        turns = _with_images_after_results(turns)
    for turn in turns:
        if turn.parts and turn.role not in ("user", "tool"):
            problem = "must be in a user's message or in a tool's result"
            raise invalid_image(_images_in([turn])[0].param, problem)
    images = _images_in(turns)
    if len(images) > vision.max_images:
        message = f"The request has {len(images)} images, and the limit is {vision.max_images}."
        raise too_large(message, images[vision.max_images].param)
    return replace(conversation, turns=[_with_marks(turn) for turn in turns]), images


def with_placeholders_as_text(marked: Conversation, placeholder: str) -> Conversation:
    """Write a placeholder in the place of each mark, so that the template gets only plain text.

    Some templates take one message for plain text, as Llama 4's does the one that has the tools.
    """
    written = AROUND_PLACEHOLDER + placeholder + AROUND_PLACEHOLDER
    turns = [
        replace(turn, content=turn.content.replace(IMAGE_MARK, written)) for turn in marked.turns
    ]
    return replace(marked, turns=turns)


def _newest_user_turn(conversation: Conversation) -> list[Turn]:
    """The last turn of the user, unless the assistant has answered it."""
    turns = conversation.turns[:-1] if conversation.continue_final_message else conversation.turns
    for turn in reversed(turns):
        if turn.role in ("user", "assistant"):
            return [turn] if turn.role == "user" else []
    return []


def _images_in(turns: list[Turn]) -> list[ImagePart]:
    return [part for turn in turns for part in turn.parts if isinstance(part, ImagePart)]


def _with_images_after_results(turns: list[Turn]) -> list[Turn]:
    """Move the images of each run of results into a user's turn that follows it."""
    changed = []
    for are_results, group in groupby(turns, lambda turn: turn.role == "tool"):
        run = list(group)
        if are_results and (images := _images_in(run)):
            changed += [_with_note(result, _MOVED) for result in run]
            changed.append(Turn("user", parts=(_HEADING_OF_MOVED, *images)))
        else:
            changed += run
    return changed


def _with_note(turn: Turn, note: str) -> Turn:
    if not turn.parts:
        return turn
    texts = [part if isinstance(part, str) else note for part in turn.parts]
    return replace(turn, content="\n".join(texts), parts=())


def _with_marks(turn: Turn) -> Turn:
    """Texts are joined as in any turn. Nothing comes between a text and an image."""
    if not turn.parts:
        return turn
    pieces = []
    for are_texts, group in groupby(turn.parts, lambda part: isinstance(part, str)):
        run = list(group)
        pieces.append("\n".join(map(str, run)) if are_texts else IMAGE_MARK * len(run))
    return replace(turn, content="".join(pieces), parts=())
