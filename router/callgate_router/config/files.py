"""Small files that a configuration names. Their text travels with it, so other nodes need no copy."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import PlainValidator, ValidationInfo

MAX_FILE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class TextFile:
    name: str  # For messages.
    text: str = field(repr=False)


def find(value: str, folders: list[Path]) -> Path | None:
    candidates = (folder / Path(value).expanduser() for folder in folders)
    return next((path.absolute() for path in candidates if path.exists()), None)


def _read(value: object, info: ValidationInfo) -> TextFile:
    if not isinstance(value, str):
        raise ValueError("must be the path of a file")
    if "\n" in value or "{" in value:
        return TextFile(f"the text of {info.field_name}", value)
    try:
        path = find(value, info.context or []) or Path(value)
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{value} is larger than {MAX_FILE_BYTES} bytes")
        return TextFile(str(path), path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ValueError(f"cannot read {value}: {error.strerror}") from None
    except UnicodeError as error:
        raise ValueError(f"{value} is not UTF-8 text: {error}") from None


FileOrText = Annotated[TextFile, PlainValidator(_read, json_schema_input_type=str)]
"""A path, or the text itself if it has a newline or a brace. The context of validation lists the folders to look in."""
