"""Events as a Chat Completions reply."""

import os

from callgate_parsers.events import CallArguments, CallStart, Reasoning, Text, collect
from callgate_router.apis.openai.envelope import Envelope, Json, finish_fields
from callgate_router.events import Finish, Logprobs, ReplyEvent, ScoredToken, Usage


class ChatWire(Envelope):
    id_prefix = "chatcmpl"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def whole(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        return self.body([_whole_choice(index, events) for index, events in enumerate(choices)], usage)

    def opening(self, choices: int) -> bytes:
        return b"".join(self._delta(index, {"role": "assistant", "content": ""}) for index in range(choices))

    def events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        chunks = []
        scored: list[ScoredToken] = []
        for event in events:
            if type(event) is Logprobs:
                scored += event.tokens
            elif type(event) is Finish:
                chunks.append(self._delta(choice, {}, scored, **finish_fields(event)))
                scored = []
            elif delta := _delta(event):
                chunks.append(self._delta(choice, delta, scored))
                scored = []
        if scored:
            chunks.append(self._delta(choice, {}, scored))
        return b"".join(chunks)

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
    if type(event) is CallStart:
        return {"tool_calls": [{"index": event.index} | _call(event.name, "")]}
    return None


def _whole_choice(index: int, events: list[ReplyEvent]) -> Json:
    parsed = collect(events)
    message: Json = {"role": "assistant", "content": parsed.content or (None if parsed.calls else ""), "refusal": None}
    if parsed.reasoning:
        message |= _reasoning(parsed.reasoning)
    if parsed.calls:
        message["tool_calls"] = [_call(call.name, call.arguments) for call in parsed.calls]
    scored = [token for event in events if isinstance(event, Logprobs) for token in event.tokens]
    finish = events[-1]
    assert isinstance(finish, Finish)
    return {"index": index, "message": message, "logprobs": _logprobs(scored) if scored else None} | finish_fields(
        finish
    )


def _reasoning(text: str) -> Json:
    """Clients read one name or the other."""
    return {"reasoning": text, "reasoning_content": text}


def _call(name: str, arguments: str) -> Json:
    return {
        "id": f"call_{os.urandom(12).hex()}",
        "type": "function",
        "function": {"name": name, "arguments": arguments},
    }


def _logprobs(tokens: list[ScoredToken]) -> Json:
    content = [_scored(token) | {"top_logprobs": list(map(_scored, token.alternatives))} for token in tokens]
    return {"content": content, "refusal": None}


def _scored(token: ScoredToken) -> Json:
    return {"token": token.spelling, "logprob": token.logprob, "bytes": list(token.piece)}
