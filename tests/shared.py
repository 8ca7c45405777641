"""Real chat templates and their models' outputs. They are other people's files, so they live beside the project."""

import json
from functools import cache
from pathlib import Path

import pytest

from callgate_parsers.derive.study import Study
from callgate_parsers.template import Template

FOLDER = Path(__file__).parents[2] / "shared" / "formats"
INDEX = json.loads((FOLDER / "index.json").read_bytes()) if FOLDER.is_dir() else {}
needs_templates = pytest.mark.skipif(not INDEX, reason="../shared/formats is absent")


def each_template(**wanted):
    """Parametrises a test by `name`."""
    names = [name for name, entry in INDEX.items() if wanted.items() <= entry.items()]
    return pytest.mark.parametrize("name", names or [pytest.param("", marks=needs_templates)])


def path(name):
    return FOLDER / "templates" / f"{name}.jinja"


def source(name):
    return path(name).read_bytes().decode()


def special_tokens(name):
    return {key: INDEX[name][key] for key in ("bos_token", "eos_token")}


@cache
def study(name):
    return Study(Template(source(name), special_tokens(name)), [INDEX[name]["eos_token"]])


@cache
def _cases():
    return [json.loads(line) for line in (FOLDER / "cases.jsonl").read_bytes().splitlines()]


def cases(name):
    return [case for case in _cases() if case["template"] == name and not case["ambiguous"]]


def has_ambiguous_cases(name):
    return any(case["ambiguous"] for case in _cases() if case["template"] == name)
