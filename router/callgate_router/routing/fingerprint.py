"""What is remembered of a turn, to say later how the next one differs. It has only hashes."""

from typing import Self

from msgspec import Struct, json, msgpack
from xxhash import xxh3_64_digest

from callgate_router.core.cache_miss import Change, Comparison
from callgate_router.core.engine import Generation, Prefix
from callgate_router.core.request import Conversation, Turn, count_leading_system_turns

HASH_BYTES = 4


class Fingerprint(Struct, frozen=True, array_like=True):
    """The parts of a prompt that a cache depends on."""

    model: bytes
    tools: bytes
    system: bytes
    settings: bytes
    messages: bytes  # A hash for each turn after the system prompt.
    prompt_tokens: int
    last_prefix: Prefix
    replica: str = ""

    @classmethod
    def of(cls, conversation: Conversation, generation: Generation, version: str) -> Self:
        system_turns = count_leading_system_turns(conversation.turns)
        settings = (
            conversation.thinking,
            conversation.template_arguments,
            conversation.tool_choice == "none",
            generation.cache_salt,
        )
        return cls(
            model=_hash((version, generation.adapter)),
            tools=_hash(conversation.tools),
            system=_hash(conversation.turns[:system_turns]),
            settings=_hash(settings),
            messages=b"".join(map(_hash_turn, conversation.turns[system_turns:])),
            prompt_tokens=len(generation.prompt),
            last_prefix=generation.prefixes[-1] if generation.prefixes else b"",
        )

    def compare(
        self, earlier: "Fingerprint", conversation: Conversation, generation: Generation
    ) -> Comparison:
        """The first difference from an earlier turn. The other arguments are those of `of`."""
        reusable_tokens = min(self.prompt_tokens, earlier.prompt_tokens)
        differences: dict[Change, bool] = {
            "model_changed": self.model != earlier.model,
            "tools_changed": self.tools != earlier.tools,
            "system_changed": self.system != earlier.system,
            "settings_changed": self.settings != earlier.settings,
        }
        for change, differs in differences.items():
            if differs:
                return Comparison(reusable_tokens, change)
        for index, (new, old) in enumerate(zip(self.messages, earlier.messages, strict=False)):
            if new != old:
                message = count_leading_system_turns(conversation.turns) + index // HASH_BYTES
                return Comparison(reusable_tokens, "message_changed", message)
        has_grown = len(self.messages) >= len(earlier.messages)
        if has_grown and earlier.last_prefix and earlier.last_prefix not in generation.prefixes:
            return Comparison(reusable_tokens, "template_rewrote")
        return Comparison(reusable_tokens)


def _hash(value: object) -> bytes:
    return xxh3_64_digest(json.encode(value))[:HASH_BYTES]


def _hash_turn(turn: Turn) -> bytes:
    """msgpack is far quicker for long texts. `_hash` uses JSON, for a tool's huge integers."""
    return xxh3_64_digest(msgpack.encode(turn))[:HASH_BYTES]
