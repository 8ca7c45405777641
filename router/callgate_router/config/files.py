"""The field types for files that a configuration names.

A relative path is looked up in a list of folders, which is passed as pydantic's validation context.
"""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, PlainSerializer, PlainValidator, ValidationInfo

MAX_FILE_BYTES = 64 * 2**20
_EXTRACTED = " (chat_template)"  # It ends the name of a template that was inside a JSON file.
_PROCESSOR_JSON_START = re.compile(r'\s*\{\s*"chat_template"\s*:')


@dataclass(frozen=True)
class TextFile:
    """A small file's text. It travels with the configuration, so other nodes need no copy."""

    name: str  # What messages call it: its path, or the key that had the text inline.
    text: str = field(repr=False)

    @property
    def path(self) -> Path | None:
        """Where it was read, or None if the text was inline."""
        path = Path(self.name.removesuffix(_EXTRACTED))
        return path if path.is_absolute() else None


def find_path(path: str, folders: list[Path]) -> Path | None:
    """Return the absolute form of `path` in the first of the folders where it exists, if any."""
    for folder in folders:
        candidate = folder / Path(path).expanduser()
        if candidate.exists():
            return candidate.absolute()
    return None


def absolute_path(path: str, folder: Path) -> Path:
    """Return `path`, taken as relative to `folder`, whether it exists or not."""
    return (folder / Path(path).expanduser()).absolute()


def _read_file_or_text(value: object, info: ValidationInfo) -> TextFile:
    match value:
        case {"name": str(name), "text": str(text)}:  # It was read before, and has travelled.
            return TextFile(name, text)
    if not isinstance(value, str):
        raise ValueError("must be the path of a file")
    if "\n" in value or "{" in value:
        return TextFile(f"the text of {info.field_name}", value)
    try:
        path = find_path(value, info.context or []) or Path(value)
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{value} is larger than {MAX_FILE_BYTES} bytes")
        return TextFile(str(path), path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ValueError(f"cannot read {value}: {error.strerror}") from None
    except UnicodeError as error:
        raise ValueError(f"{value} is not UTF-8 text: {error}") from None


def _extract_template(file: TextFile) -> TextFile:
    """Return a template as it is, or take it out of a processor's chat_template.json.

    Any other JSON file is refused. Jinja would render it without an error, escapes and all.
    """
    has_processor_name = file.name.endswith("chat_template.json")
    if file.name.endswith(".json") and not has_processor_name:
        raise ValueError(
            f"{file.name} is JSON, not a template: give its folder as the model or the tokenizer"
        )
    if not (has_processor_name or _PROCESSOR_JSON_START.match(file.text)):
        return file
    match json.loads(file.text):
        case {"chat_template": str(text)}:
            return TextFile(file.name + _EXTRACTED, text)
    raise ValueError(f"{file.name} has no text under the key chat_template")


def _make_absolute(path: str, info: ValidationInfo) -> str:
    folders = info.context or [Path.cwd()]
    return str(find_path(path, folders) or absolute_path(path, folders[0]))


FileOrText = Annotated[
    TextFile,
    PlainValidator(_read_file_or_text, json_schema_input_type=str),
    PlainSerializer(asdict),
]
"""A file, which is read at once. A value that has a newline or a brace is the text itself."""

TemplateFile = Annotated[FileOrText, AfterValidator(_extract_template)]
"""A `FileOrText` that holds a chat template."""

AbsolutePath = Annotated[str, AfterValidator(_make_absolute)]
"""The path of a file that each router reads for itself. It need not exist on this node."""
