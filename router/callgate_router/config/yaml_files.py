"""Parsing YAML, with errors that quote none of a file's values, since any may be an API key."""

import re

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

# Short quotations are punctuation, and those in angle brackets are the parser's own words.
_QUOTED_VALUE = re.compile(r""" ?('[^'<][^']{3,}'|"[^"<][^"]{3,}")""")
_REPEATED_SETTING = re.compile(r'found duplicate key "(?!sk[-_]|cg[-_])[a-z_-]{1,40}"')
# Between braces, each group of digits after a comma is read as a key.
_NUMBER_WITH_COMMAS = re.compile(rb"([a-z_-]{1,40}): \d{1,3}(,\d{3}){2}")
_VERSION_LINE = re.compile(rb"^(\xef\xbb\xbf)?%YAML +(?!1\.[12]\s)", re.MULTILINE)


class YamlError(ValueError):
    """A file is not valid YAML. `line` counts from 1."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line


def parse_yaml(text: bytes) -> object:
    """Return a file's data. An empty file is an empty mapping."""
    return _load(text, loader="safe")


def parse_as_written(text: bytes) -> object:
    """Return a file's data with every value as text. A value that was left blank is ""."""
    return _load(text, loader="base")


def _load(text: bytes, loader: str) -> object:
    try:
        return YAML(typ=loader, pure=True).load(text) or {}
    except DuplicateKeyError as error:
        setting = _REPEATED_SETTING.match(error.problem)
        problem = setting[0] if setting else "found a duplicate key"
        if number := _NUMBER_WITH_COMMAS.search(text.splitlines()[error.problem_mark.line]):
            problem = f"{number[1].decode()} has a comma in its number: write only the digits"
        raise YamlError(problem, error.problem_mark.line + 1) from None
    except MarkedYAMLError as error:
        problem = _QUOTED_VALUE.sub("", error.problem or error.context)
        raise YamlError(problem, (error.problem_mark or error.context_mark).line + 1) from None
    except ReaderError as error:
        raise YamlError(" ".join(str(error).split())) from None
    except RecursionError:
        raise YamlError("it is nested too deeply") from None
    except Exception as error:  # The library has no class of its own for several faults.
        if _VERSION_LINE.search(text):
            raise YamlError("its %YAML line must name version 1.1 or 1.2") from None
        raise YamlError(f"a value cannot be read ({type(error).__name__})") from None
