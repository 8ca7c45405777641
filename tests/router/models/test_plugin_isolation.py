"""The formats that a plugin registers belong to the model that names the plugin."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

import callgate
from callgate_router.config.loading import parse_config
from callgate_router.core.errors import ConfigError
from tests.support import plugins, tokenizers
from tests.support.samples import TOOLS
from tests.support.servers import needs_vllm

ROOT = Path(__file__).parents[3]
# Replies in three formats. Each is read as a call by its own format only.
REPLIES = {
    "hermes": '<tool_call>\n{"name": "get_time", "arguments": {}}\n</tool_call>',
    "red": "<red>get_time<with>{}</red>",
    "blue": "<blue>get_time<with>{}</blue>",
}


def registering(name, colour):
    """Return the source of a module that registers the format of a colour under `name`."""
    return f"""
from callgate import CallSyntax, Format, NamedJson, register_format

syntax = CallSyntax(start="<{colour}>", body=NamedJson(infix="<with>"), end="</{colour}>")
register_format({name!r}, Format([syntax]))
"""


def registering_with_vllm(name, colour):
    """Return the same for vLLM's registry."""
    return f"""
from vllm.entrypoints.generate.base.protocol import (
    ExtractedToolCallInformation, FunctionCall, ToolCall,
)
from vllm.tool_parsers import ToolParser, ToolParserManager


@ToolParserManager.register_module({name!r})
class Coloured(ToolParser):
    def extract_tool_calls(self, model_output, request):
        call = ToolCall(function=FunctionCall(name="get_time", arguments="{{}}"))
        found = model_output.startswith("<{colour}>")
        return ExtractedToolCallInformation(tools_called=found, tool_calls=[call], content=None)
"""


every_registry = pytest.mark.parametrize(
    "source_of",
    [registering, pytest.param(registering_with_vllm, marks=[needs_vllm, pytest.mark.slow])],
)


def load(parser, plugin=None):
    keys = {"tool_parser_plugin": plugin} if plugin else {}
    return tokenizers.load("granite", tool_call_parser=parser, **keys)


def formats_read_by(model):
    def has_call(reply):
        parser = model.chat.resolved_format.format.unstreamed().parser(TOOLS)
        return bool(callgate.collect([*parser.feed(reply), *parser.finish()]).calls)

    return [name for name, reply in REPLIES.items() if has_call(reply)]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A function that makes files importable, from their paths and their sources."""

    def write(files):
        for path, source in files.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(source)
        monkeypatch.syspath_prepend(tmp_path)

    yield write
    for name in [name for name in sys.modules if name.startswith("paint")]:
        del sys.modules[name]


@every_registry
@pytest.mark.parametrize("name", ["coloured", "hermes"])
@pytest.mark.parametrize("colours", [("red", "blue"), ("blue", "red")])
def test_each_model_gets_its_own_plugins_format_and_others_the_preset(source_of, name, colours):
    preset = callgate.get_format("hermes")
    models = [load(name, source_of(name, colour)) for colour in colours]
    assert [formats_read_by(model) for model in models] == [[colour] for colour in colours]
    assert formats_read_by(load("hermes")) == ["hermes"]
    assert formats_read_by(load("hermes", source_of("unused", "red"))) == ["hermes"]
    assert callgate.get_format("hermes") is preset
    assert "coloured" not in callgate.format_names()


@every_registry
def test_a_model_cannot_name_the_format_of_another(source_of):
    load("private", source_of("private", "red"))
    with pytest.raises(ConfigError, match="no format named 'private'"):
        parse_config({"models": [{"model": "m", "tool_call_parser": "private"}]})
    with pytest.raises(ConfigError, match="no format named 'private'"):
        load("private", source_of("other", "blue"))


@every_registry
def test_a_plugin_that_fails_leaves_nothing_behind(source_of, install):
    install({"paint.py": source_of("leftover", "red")})
    with pytest.raises(ConfigError, match="ZeroDivisionError"):
        load("leftover", "import paint\n1 / 0\n")
    with pytest.raises(ConfigError, match="no format named 'leftover'"):
        load("leftover", source_of("other", "blue"))
    assert formats_read_by(load("leftover", "import paint\n")) == ["red"]


@every_registry
@pytest.mark.parametrize(
    ("registering_file", "other_files", "plugin"),
    [
        ("paint.py", {}, "import paint"),
        ("paint.py", {}, "import importlib\nimportlib.import_module('paint')"),
        ("paint.py", {"paint_shop.py": "import paint"}, "import paint_shop"),
        ("paint/formats.py", {"paint/__init__.py": ""}, "from paint import formats"),
        (
            "paint/formats.py",
            {
                "paint/__init__.py": "import paint.brush, paint.formats\npaint.brush.WIDTH",
                "paint/brush.py": "WIDTH = 1",
            },
            "import paint",
        ),
    ],
    ids=["module", "import_module", "through another", "submodule", "package"],
)
def test_a_module_that_registers_on_import_serves_every_plugin_that_imports_it(
    source_of, install, registering_file, other_files, plugin
):
    install({registering_file: source_of("imported", "red")} | other_files)
    for source in (f"{plugin}\n", f"{plugin}\n", f"# Another file.\n{plugin}\n"):
        assert formats_read_by(load("imported", source)) == ["red"]
        with pytest.raises(ConfigError, match="no format named 'imported'"):
            load("imported", source_of("other", "blue"))
    assert "imported" not in callgate.format_names()


def test_only_the_modules_that_a_plugin_imported_to_register_run_again(install):
    files = {"paint/__init__.py": "", "paint/formats.py": registering("imported", "red")}
    install(files | {"paint_library.py": ""})
    import paint  # The program's own package.

    source = "import paint_library\nfrom paint import formats\n"
    load("imported", source)
    library = sys.modules["paint_library"]
    assert formats_read_by(load("imported", source)) == ["red"]
    assert (sys.modules["paint"], sys.modules["paint_library"]) == (paint, library)
    # A plugin that does not import the module leaves it as it was.
    formats = paint.formats
    load("other", registering("other", "blue"))
    assert sys.modules["paint.formats"] is paint.formats is formats


def test_a_plugin_and_its_parser_class_see_what_it_has_registered():
    wrapping = """
import callgate

assert "inner" in callgate.format_names() and callgate.get_format("inner").calls


class Wrapper:
    def __init__(self, tools, prompt):
        self.inner = callgate.get_format("inner").parser(tools, prompt)

    def feed(self, text):
        register_format("late", callgate.get_format("inner"))
        return self.inner.feed(text)

    def finish(self):
        return self.inner.finish()


register_format("outer", Wrapper)
"""
    models = [load("outer", registering("inner", colour) + wrapping) for colour in ("red", "blue")]
    assert [formats_read_by(model) for model in models] == [["red"], ["blue"]]
    assert "late" not in callgate.format_names()


def test_a_program_registers_for_every_model_even_while_a_plugin_runs(monkeypatch):
    gate = SimpleNamespace(reached=threading.Event(), opened=threading.Event())
    monkeypatch.setitem(sys.modules, "gate", gate)
    waiting = "import gate\ngate.reached.set()\nassert gate.opened.wait(60)\n"
    with ThreadPoolExecutor(2) as pool:
        loading = [
            pool.submit(load, "threaded", registering("threaded", colour) + waiting)
            for colour in ("red", "blue")
        ]
        assert gate.reached.wait(60)
        names_meanwhile = callgate.format_names()
        callgate.register_format("the_programs", callgate.get_format("hermes"))
        gate.opened.set()
    assert [formats_read_by(future.result()) for future in loading] == [["red"], ["blue"]]
    assert "threaded" not in names_meanwhile
    assert formats_read_by(load("the_programs")) == ["hermes"]
    assert formats_read_by(load("the_programs", registering("other", "red"))) == ["hermes"]


def test_an_entry_point_that_a_plugin_loads_is_for_every_model(install):
    module = registering("packaged_too", "red") + "FORMAT = Format([syntax])\n"
    install(
        {
            "paint.py": module,
            "paint-1.dist-info/METADATA": "Name: paint\nVersion: 1\n",
            "paint-1.dist-info/entry_points.txt": "[callgate.formats]\npainted = paint:FORMAT\n",
        }
    )
    load("alias", "import callgate as c\nc.register_format('alias', c.get_format('painted'))\n")
    assert formats_read_by(load("painted")) == formats_read_by(load("packaged_too")) == ["red"]


@needs_vllm
@pytest.mark.slow
def test_vllms_registry_is_restored_after_the_plugin_that_first_imports_vllm(tmp_path):
    (tmp_path / "paint.py").write_text(plugins.FOR_VLLM.replace('"at_signs"', '"hermes", "mine"'))
    program = f"""
import sys
from tests.support import tokenizers

sys.path.append({str(tmp_path)!r})
assert "vllm" not in sys.modules
for _ in range(2):
    tokenizers.load("granite", tool_parser_plugin="import paint\\n", tool_call_parser="mine")

from vllm.tool_parsers import ToolParserManager

assert "mine" not in ToolParserManager.list_registered()
assert ToolParserManager.get_tool_parser("hermes").__module__.startswith("vllm.")
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)
