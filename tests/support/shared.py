"""Real chat templates, and what their models write.

They are other people's files, so they live beside the project. Tests that need them are skipped
where they are absent.
"""

import json
from functools import cache
from pathlib import Path

import pytest

from callgate_parsers.derive.analysis import TemplateAnalysis
from callgate_parsers.templates.template import Template

FOLDER = Path(__file__).parents[3] / "shared" / "formats"
INDEX = json.loads((FOLDER / "index.json").read_bytes()) if FOLDER.is_dir() else {}
needs_templates = pytest.mark.skipif(not INDEX, reason="../shared/formats is absent")


def each_template(**wanted):
    """Parametrise a test by the `name` of each template whose entry in the index has `wanted`."""
    names = [name for name, entry in INDEX.items() if wanted.items() <= entry.items()]
    return pytest.mark.parametrize("name", names or [pytest.param("", marks=needs_templates)])


def each_lost_request():
    """Parametrise a test by each `case` of a request that a template has lost a part of."""
    file = FOLDER.with_name("drift") / "requests.jsonl"
    lines = file.read_bytes().splitlines() if INDEX and file.is_file() else []
    cases = [pytest.param(case, id=case["id"]) for case in map(json.loads, lines)]
    absent = pytest.param(None, marks=pytest.mark.skip(reason="../shared/drift is absent"))
    return pytest.mark.parametrize("case", cases or [absent])


def path(name):
    return FOLDER / "templates" / f"{name}.jinja"


def source(name):
    """Return the template's text, with its line endings as they are."""
    return path(name).read_bytes().decode()


def special_tokens(name):
    return {key: INDEX[name][key] for key in ("bos_token", "eos_token")}


@cache
def analysis(name):
    template = Template(source(name), special_tokens(name))
    return TemplateAnalysis(template, [INDEX[name]["eos_token"]])


def cases(name):
    """Return the template's sample outputs that can be read in only one way."""
    return [case for case in _all_cases() if case["template"] == name and not case["ambiguous"]]


def has_ambiguous_cases(name):
    return any(case["ambiguous"] for case in _all_cases() if case["template"] == name)


@cache
def _all_cases():
    return [json.loads(line) for line in (FOLDER / "cases.jsonl").read_bytes().splitlines()]
