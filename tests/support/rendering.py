"""Rendering requests through the real templates, with no server and no tokenizer."""

import json
from functools import cache

from callgate_router.apis.body import decode
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.models.prompts.escaping import ControlTokenEscaper
from callgate_router.models.prompts.renderer import Renderer
from tests.support import shared


@cache
def renderer(name):
    analysis = shared.analysis(name)
    return Renderer(analysis, analysis.format, ControlTokenEscaper(()))


def conversation(messages, **fields):
    """Return what a Chat Completions request with these fields is translated to."""
    return decode(json.dumps({"messages": messages, **fields}).encode(), ChatBody).to_conversation()


def render(name, messages, **fields):
    return renderer(name).render(conversation(messages, **fields))
