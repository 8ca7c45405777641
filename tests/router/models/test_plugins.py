"""Formats that an operator adds, with a plugin or with an installed package."""

import sys

import pytest

import callgate
from callgate_router.core.errors import ConfigError
from tests.support import plugins, tokenizers
from tests.support.samples import TOOLS, user, write_script
from tests.support.servers import needs_vllm, router

SCRIPT = {
    "#described": 'So.<invoke>get_weather<with>{"city": "Paris"}</invoke>',
    "#coded": '<think>Hm.</think>So.\nCALL get_weather {"city": "Paris"}\n',
    "#vllm": 'So. @get_weather {"city": "Paris"}',
    "#boom": "So boom",
}
PARIS = {"name": "get_weather", "arguments": '{"city": "Paris"}'}


@pytest.fixture
def serving(replayed, tmp_path):
    def serve(source, name):
        (tmp_path / "plugin.py").write_text(source)
        keys = {"tool_parser_plugin": str(tmp_path / "plugin.py"), "tool_call_parser": name}
        return router(replayed | keys | {"replay": write_script(tmp_path / "script.jsonl", SCRIPT)})

    return serve


def joined(chunks):
    """Return the text, the one call and the finish reason of a stream."""
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    text = "".join(delta.get("content", "") for delta in deltas)
    fragments = [call["function"] for delta in deltas for call in delta.get("tool_calls", [])]
    call = {key: "".join(fragment.get(key, "") for fragment in fragments) for key in PARIS}
    return text.strip(), call, chunks[-1]["choices"][0]["finish_reason"]


@pytest.mark.parametrize(
    ("source", "name", "word", "status_if_required"),
    [
        pytest.param(plugins.DESCRIBED, "acme", "#described", 200, id="described"),
        pytest.param(plugins.CODED, "lines", "#coded", 400, id="coded"),
        pytest.param(
            plugins.FOR_VLLM,
            "at_signs",
            "#vllm",
            400,
            id="vllm",
            marks=[needs_vllm, pytest.mark.slow],
        ),
    ],
)
def test_a_plugin_reads_calls(serving, source, name, word, status_if_required):
    with serving(source, name) as server:
        assert joined(server.chunks(user(word), tools=TOOLS)) == ("So.", PARIS, "tool_calls")
        message = server.choice(user(word), tools=TOOLS)["message"]
        assert [call["function"] for call in message["tool_calls"]] == [PARIS]
        assert message["content"].strip() == ("So. (whole)" if name == "at_signs" else "So.")
        required = server.chat(user(word), tools=TOOLS, tool_choice="required")
        assert required.status_code == status_if_required


@needs_vllm
@pytest.mark.slow
def test_one_of_vllms_own_parsers_runs_as_a_plugin(replayed):
    source = (
        "from vllm.tool_parsers import ToolParserManager\n"
        "from vllm.tool_parsers.hermes_tool_parser import Hermes2ProToolParser\n"
        "ToolParserManager.register_module('mine', module=Hermes2ProToolParser)\n"
    )
    with router(replayed | {"tool_parser_plugin": source, "tool_call_parser": "mine"}) as server:
        assert joined(server.chunks(user("#call"), tools=TOOLS)) == ("", PARIS, "tool_calls")
        # It agrees with the template, so the template's format can be enforced for it.
        required = server.choice(user("#call"), tools=TOOLS, tool_choice="required")
        assert required["finish_reason"] == "tool_calls"


def test_strict_tools_refuses_nothing_for_a_parser_that_has_no_grammar(replayed):
    keys = {"tool_parser_plugin": plugins.CODED, "tool_call_parser": "lines", "strict_tools": True}
    with router(replayed | keys) as server:
        assert server.chat(user("#hello"), tools=TOOLS).status_code == 200
        assert server.chat(user("#hello"), tools=TOOLS, tool_choice="required").status_code == 400


def test_a_parser_that_raises_fails_only_its_own_request(serving):
    source = plugins.CODED.replace(
        "def feed(self, text):", "def feed(self, text):\n        assert 'boom' not in text"
    )
    with serving(source, "lines") as server:
        assert server.chat(user("#boom"), tools=TOOLS).status_code == 500
        assert "AssertionError" in server.chunks(user("#boom"), tools=TOOLS)[-1]["error"]["message"]
        assert server.choice(user("#coded"), tools=TOOLS)["message"]["reasoning"] == "Hm."
        assert server.metric("callgate_requests_total", outcome="failed") == 2


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1\n", "registers no format"),
        ("def (:\n", "SyntaxError"),
        (plugins.DESCRIBED, "no format named 'acmee'; did you mean 'acme'"),
        (plugins.FOR_VLLM, "written for vLLM, which is not installed here"),
    ],
    ids=["idle", "broken", "misspelled", "no vllm"],
)
def test_a_plugin_that_cannot_be_used_is_explained(monkeypatch, source, words):
    for name in ["vllm", *(name for name in sys.modules if name.startswith("vllm."))]:
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "vllm", None)
    with pytest.raises(ConfigError, match=words):
        tokenizers.load("granite", tool_parser_plugin=source, tool_call_parser="acmee")


def test_a_package_adds_a_format_with_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "acme_formats.py").write_text(
        "import callgate\nFORMAT = callgate.get_format('step3')\n"
    )
    info = tmp_path / "acme_formats-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme-formats\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[callgate.formats]\npackaged = acme_formats:FORMAT\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "packaged" in callgate.format_names()
    assert callgate.get_format("packaged") == callgate.get_format("step3")
