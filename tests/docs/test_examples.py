"""The examples in the README and the guides work. They are read out of the pages themselves."""

import io
import re
import tomllib
from functools import partial

import pytest

from callgate.cli import main
from callgate.cli.serve import read_launch
from callgate_router.config.loading import load_config
from tests.docs.pages import README, ROOT, code_blocks, commands, name_of
from tests.support.samples import write_script
from tests.support.servers import router

DOCS = ROOT / "docs"
PAGES_WITH_CONFIGURATIONS = (
    "serving",
    "configuration",
    "migrating",
    "updates",
    "routes",
    "routing",
    "adapters",
    "embeddings",
    "usage",
)
SHOWN_URL = "http://127.0.0.1:8000"


def each_page(*pages):
    return pytest.mark.parametrize("page", pages, ids=name_of)


@pytest.fixture(scope="module")
def server():
    """The model of the README's first `callgate serve`, with its real weights and with no Ray."""
    [model] = read_launch(commands(README, "callgate serve")[0]).config.models
    greedy = {"override_generation_config": {"temperature": 0.0}}
    with router({"model": model.model, "engine": "transformers", "engine_args": greedy}) as client:
        yield client


def run_python(code, server):
    """Run an example against `server`, and return what it prints."""
    # The router prints usage records to this process's standard output too.
    printed = io.StringIO()
    exec(code.replace(SHOWN_URL, server.url), {"print": partial(print, file=printed)})
    return printed.getvalue()


@pytest.mark.slow
@each_page(README, DOCS / "prompts.md")
def test_python_examples_print_the_output_that_is_shown(server, page):
    examples = code_blocks(page, "python")
    assert examples
    for example in examples:
        assert run_python(example.code, server) == example.output


@pytest.mark.slow
def test_the_example_of_three_apis_gets_three_answers(server):
    """The page shows no output, since a user's server samples its answers."""
    [example] = code_blocks(DOCS / "api.md", "python")
    answers = run_python(example.code, server).splitlines()
    assert ["Paris" in answer for answer in answers] == [True, True, True]


def test_callgate_check_prints_what_the_readme_shows(capsys):
    [words] = commands(README, "callgate check")
    [block] = [block for block in code_blocks(README, "sh") if "callgate check" in block.code]
    assert main(["check", *words]) == 0
    assert capsys.readouterr().out == block.output


def test_the_readmes_make_targets_exist():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    shown = re.findall(r"(?:^|`)make ([\w-]+)", README.read_text(), re.MULTILINE)
    assert {"run", "test"} <= set(shown) <= set(targets)


def test_the_readmes_extras_exist():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    installable = {f".[{extra}]" for extra in project["optional-dependencies"]}
    shown = {requirement for [requirement] in commands(README, "pip install")}
    assert shown
    assert shown <= installable


@each_page(
    README,
    DOCS / "serving.md",
    DOCS / "migrating.md",
    DOCS / "clients.md",
    DOCS / "images.md",
    DOCS / "adapters.md",
)
def test_serve_commands_parse(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "callgate.yaml").write_text("models: [{model: a/b}]")
    (tmp_path / "vllm.yaml").write_text("max-model-len: 8K")
    write_script(tmp_path / "script.jsonl", {"": "Hello."})
    shown = commands(page, "callgate serve")
    assert shown
    for words in shown:
        assert read_launch(words).config.models


@each_page(*(DOCS / f"{page}.md" for page in PAGES_WITH_CONFIGURATIONS))
def test_configuration_files_load(page, tmp_path):
    blocks = code_blocks(page, "yaml")
    shown = [block.code for block in blocks if "models:" in block.code.splitlines()]
    assert shown
    for text in shown:
        # A page abbreviates its digests, and no two may be the same.
        for number in range(text.count("sha256:…")):
            text = text.replace("sha256:…", f"sha256:{number:064}", 1)
        file = tmp_path / "callgate.yaml"
        file.write_text(text)
        assert load_config(file).models
