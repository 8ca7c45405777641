"""API keys as a configuration has them: by their digests, each perhaps with a name and an end."""

import hashlib
import re
import secrets
from datetime import datetime
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    SerializerFunctionWrapHandler,
    WithJsonSchema,
    model_serializer,
)

from callgate_router.config.section import Name, Section, one_or_many
from callgate_router.core.times import parse_expiry

KEY_PREFIX = "cg-"  # Of the keys that Callgate makes.
DIGEST_PREFIX = "sha256:"
_DIGEST_PATTERN = DIGEST_PREFIX + "[0-9a-fA-F]{64}"
_RANDOM_BYTES = 32
_MAX_NAME_LENGTH = 128


def new_key() -> str:
    return KEY_PREFIX + secrets.token_urlsafe(_RANDOM_BYTES)


def key_digest(key: str) -> str:
    """Return the hash of an API key, which is the only form in which a key is kept."""
    return DIGEST_PREFIX + hashlib.sha256(key.encode()).hexdigest()


def default_key_name(digest: str) -> str:
    """Return the name of a key that was given none: the first digits of its digest."""
    return digest[: len(DIGEST_PREFIX) + 8]


def check_key_name(name: str) -> str:
    if not (name.strip() and len(name) <= _MAX_NAME_LENGTH and name.isprintable()):
        raise ValueError(f"must be 1 to {_MAX_NAME_LENGTH} printable characters")
    return name


def _normalize_digest(text: str) -> str:
    if not re.fullmatch(_DIGEST_PATTERN, text.strip()):
        raise ValueError(
            "a key is given by its digest, 'sha256:' and 64 hexadecimal digits: "
            "see `callgate keys new`"
        )
    return text.strip().lower()


def _to_digest(key_or_digest: str) -> str:
    if key_or_digest.startswith(DIGEST_PREFIX):
        return _normalize_digest(key_or_digest)
    return key_digest(key_or_digest)


_Digest = Annotated[
    str,
    AfterValidator(_normalize_digest),
    WithJsonSchema({"type": "string", "pattern": f"^{_DIGEST_PATTERN}$"}),
]
_Expiry = Annotated[
    datetime, BeforeValidator(lambda value: parse_expiry(str(value)), json_schema_input_type=str)
]


class KeyConfig(Section):
    """A key's digest. Usage records and the log show its `name`, and `expires` ends it."""

    digest: _Digest
    name: Annotated[str, AfterValidator(check_key_name)] | None = None
    expires: _Expiry | None = None

    @model_serializer(mode="wrap")
    def _write_shortest_form(self, write_mapping: SerializerFunctionWrapHandler) -> Any:
        return write_mapping(self) if self.name or self.expires else self.digest


def _read_bare_digest(value: object) -> object:
    if isinstance(value, dict | KeyConfig):
        return value
    return KeyConfig(digest=_normalize_digest(str(value)))


_Key = Annotated[
    KeyConfig, BeforeValidator(_read_bare_digest, json_schema_input_type=_Digest | KeyConfig)
]
Keys = Annotated[tuple[_Key, ...], one_or_many(_Key)]
Digests = Annotated[tuple[_Digest, ...], one_or_many(_Digest)]
ClearKeysOrDigests = Annotated[
    tuple[Annotated[Name, AfterValidator(_to_digest)], ...], one_or_many(Name)
]
"""Keys that may be given in the clear. They are hashed on reading."""
