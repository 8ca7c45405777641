"""The Python API and `callgate batch`."""

import json
import signal
import subprocess
import sys

import pytest

import callgate
from callgate.cli import main
from tests.support.models import GRANITE
from tests.support.samples import TOOLS, hermes, user, write_script
from tests.support.servers import needs_vllm, wait_for

SCRIPT = {"#call": hermes("get_weather", city="Paris"), "#slow": "word " * 100, "": "Hello."}


def line(custom_id, text="Hi", url="/v1/chat/completions", **body):
    content = {"messages": user(text)} if "chat" in url else {"prompt": text}
    return json.dumps(
        {
            "custom_id": custom_id,
            "method": "POST",
            "url": url,
            "body": {"model": GRANITE, **content, **body},
        }
    )


class Batch:
    def __init__(self, folder):
        self.source, self.target = folder / "in.jsonl", folder / "out.jsonl"
        script = write_script(folder / "script.jsonl", SCRIPT)
        self.words = [
            "batch",
            str(self.source),
            "-o",
            str(self.target),
            "--engine",
            "replay",
            "--replay",
            script,
        ]

    def run(self, *lines):
        self.source.write_text("\n".join(lines))
        return main([*self.words, "--replay-step-ms", "0"])

    @property
    def results(self):
        return [json.loads(each) for each in self.target.read_text().splitlines()]

    @property
    def bodies(self):
        return {
            each["custom_id"]: each["response"]["body"] for each in self.results if each["response"]
        }


@pytest.fixture
def batch(tmp_path):
    return Batch(tmp_path)


def test_the_python_api_answers_as_the_server_does(tmp_path):
    with callgate.LLM(
        GRANITE, engine="replay", replay=write_script(tmp_path / "s", SCRIPT), replay_step_ms=0
    ) as llm:
        [call] = llm.chat(user("#call"), tools=TOOLS)["choices"][0]["message"]["tool_calls"]
        assert call["function"] == {"name": "get_weather", "arguments": '{"city": "Paris"}'}
        assert [choice["text"] for choice in llm.complete(["a", "b"])["choices"]] == ["Hello."] * 2
        first, refused, last = llm.chat_each([user("Hi"), [], user("#slow")], max_tokens=2)
        assert [reply["choices"][0]["message"]["content"] for reply in (first, last)] == [
            "Hello.",
            "word word",
        ]
        assert (refused.status, refused.param) == (400, "messages")
        with pytest.raises(callgate.RequestError, match="`stream` cannot be used here"):
            llm.chat(user("Hi"), stream=True)


def test_a_file_as_windows_saves_it_is_answered(batch, capsys):
    lines = [
        "\ufeff" + line("a", "#call", tools=TOOLS) + "\r",
        "\r",
        line("b", url="/v1/completions"),
    ]
    assert batch.run(*lines) == 0
    assert batch.bodies["a"]["choices"][0]["finish_reason"] == "tool_calls"
    assert batch.bodies["b"]["choices"][0]["text"] == "Hello."
    assert "2/2" in capsys.readouterr().err


def test_bad_lines_are_reported_by_number_and_run_again_once_mended(batch, capsys):
    bad = [
        "{oops",
        line("a"),
        line("c", url="/v1/moderations"),
        line("d", temperature=9),
        line("e", model="other"),
        "[]",
    ]
    assert batch.run(line("a"), *bad, line("z")) == 1
    reported = capsys.readouterr().err
    assert [number for number in range(1, 9) if f"in.jsonl, line {number}:" in reported] == [
        2,
        3,
        4,
        5,
        6,
        7,
    ]
    assert sorted(each["error"]["line"] for each in batch.results if each["error"]) == [2, 3, 4, 7]
    assert batch.bodies["d"]["error"]["param"] == "temperature"
    first = batch.bodies["a"]
    assert batch.run(line("a"), line("d"), line("z")) == 0
    assert (sorted(each["custom_id"] for each in batch.results), batch.bodies["a"]) == (
        ["a", "d", "z"],
        first,
    )


def test_an_output_that_is_not_this_batchs_is_left_alone(batch, capsys):
    assert batch.run(line("a")) == 0
    before = batch.target.read_text()
    assert batch.run(line("a", "Another question")) == 2
    assert (
        "earlier form of the request 'a'" in capsys.readouterr().err,
        batch.target.read_text(),
    ) == (True, before)
    batch.target.write_text("My notes")
    assert (batch.run(line("a")), batch.target.read_text()) == (2, "My notes")


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_batch_goes_on_where_it_was(batch, ending):
    lines = [line(str(number), "#slow") for number in range(12)]
    batch.source.write_text("\n".join(lines))
    process = subprocess.Popen(
        [sys.executable, "-m", "callgate", *batch.words, "--max-running-requests", "2"]
    )
    wait_for(lambda: batch.target.exists() and batch.target.read_text().endswith("\n"))
    process.send_signal(ending)
    assert process.wait(30) == (130 if ending == signal.SIGINT else -9)
    early = batch.bodies
    with batch.target.open("a") as file:
        file.write('{"id":"batch_req_half a li')
    assert batch.run(*lines) == 0
    assert 0 < len(early) < len(batch.results) == len(batch.bodies) == 12
    assert early.items() <= batch.bodies.items()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["transformers", pytest.param("vllm", marks=needs_vllm)])
def test_a_real_model_answers_a_batch(batch, engine):
    batch.source.write_text(
        line("a", "What is the capital of France?", model=GRANITE, temperature=0, max_tokens=12)
    )
    flags = ["--engine", engine, "--enforce-eager", "--max-model-len", "1K"]
    subprocess.run([sys.executable, "-m", "callgate", *batch.words[:4], *flags], check=True)
    assert "Paris" in batch.bodies["a"]["choices"][0]["message"]["content"]
