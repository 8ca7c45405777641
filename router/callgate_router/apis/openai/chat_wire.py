"""Events as a Chat Completions reply."""

import os

from msgspec.json import encode
from msgspec.structs import replace

from callgate_parsers.events import CallArguments, Reasoning, Text, collect
from callgate_router.apis.openai.chat_request import ChatBody, NamedChoice
from callgate_router.apis.openai.envelope import Envelope, finish_fields
from callgate_router.apis.wire import Json
from callgate_router.events import CallOpened, Finish, Logprobs, ReplyEvent, ScoredToken, Usage


class ChatWire(Envelope):
    id_prefix = "chatcmpl"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def __init__(self, body: ChatBody, model: str) -> None:
        super().__init__(body, model)
        self._named = isinstance(body.tool_choice, NamedChoice)
        self._frames: dict[tuple[int, int | None], list[bytes]] = {}  # By choice and call.

    def whole(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        ended = [_whole_choice(index, events) | self._finish(events[-1]) for index, events in enumerate(choices)]
        return self.body(ended, usage)

    def opening(self, choices: int, usage: Usage) -> bytes:
        return b"".join(self._delta(index, {"role": "assistant", "content": ""}) for index in range(choices))

    def events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        if len(events) == 1 and (type(event := events[0]) is Text or type(event) is CallArguments):
            return self._piece(choice, event)
        chunks = []
        scored: list[ScoredToken] = []
        for event in events:
            if type(event) is Logprobs:
                scored += event.tokens
            elif type(event) is Finish:
                chunks.append(self._delta(choice, {}, scored, **self._finish(event)))
                scored = []
            elif delta := _delta(event):
                chunks.append(self._delta(choice, delta, scored))
                scored = []
        if scored:
            chunks.append(self._delta(choice, {}, scored))
        return b"".join(chunks)

    def _piece(self, choice: int, event: Text | CallArguments) -> bytes:
        """Nearly every chunk is one of these, so all of it but the text is written once."""
        key = (choice, event.index if type(event) is CallArguments else None)
        if not (frame := self._frames.get(key)):
            hole = os.urandom(8).hex()
            frame = self._frames[key] = self._delta(choice, _delta(replace(event, text=hole)) or {}).split(encode(hole))
        return encode(event.text).join(frame)

    def _finish(self, finish: ReplyEvent) -> Json:
        """At OpenAI, a call that the client named ends with `stop`."""
        assert isinstance(finish, Finish)
        return finish_fields(Finish("end") if self._named and finish.reason == "calls" else finish)

    def _delta(self, index: int, delta: Json, scored: list[ScoredToken] | None = None, **finish: object) -> bytes:
        logprobs = _logprobs(scored) if scored else None
        return self.chunk({"index": index, "delta": delta, "logprobs": logprobs, "finish_reason": None, **finish})


def _delta(event: ReplyEvent) -> Json | None:
    if type(event) is Text:
        return {"content": event.text}
    if type(event) is CallArguments:
        return {"tool_calls": [{"index": event.index, "function": {"arguments": event.text}}]}
    if type(event) is Reasoning:
        return _reasoning(event.text)
    if type(event) is CallOpened:
        return {"tool_calls": [{"index": event.index} | _call(event, "")]}
    return None


def _whole_choice(index: int, events: list[ReplyEvent]) -> Json:
    parsed = collect(events)
    message: Json = {"role": "assistant", "content": parsed.content or (None if parsed.calls else ""), "refusal": None}
    if parsed.reasoning:
        message |= _reasoning(parsed.reasoning)
    if parsed.calls:
        opened = [event for event in events if isinstance(event, CallOpened)]
        message["tool_calls"] = [_call(start, call.arguments) for start, call in zip(opened, parsed.calls, strict=True)]
    scored = [token for event in events if isinstance(event, Logprobs) for token in event.tokens]
    return {"index": index, "message": message, "logprobs": _logprobs(scored) if scored else None}


def _reasoning(text: str) -> Json:
    """Clients read one name or the other."""
    return {"reasoning": text, "reasoning_content": text}


def _call(call: CallOpened, arguments: str) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _logprobs(tokens: list[ScoredToken]) -> Json:
    content = [_scored(token) | {"top_logprobs": list(map(_scored, token.alternatives))} for token in tokens]
    return {"content": content, "refusal": None}


def _scored(token: ScoredToken) -> Json:
    return {"token": token.spelling, "logprob": token.logprob, "bytes": list(token.piece)}
