"""Real clients, unchanged, against `callgate serve` with the replay engine."""

import json
import os
import socket
import subprocess
from functools import partial
from pathlib import Path

import pytest

from tests.clients import loops
from tests.docs.pages import commands
from tests.support.models import GRANITE
from tests.support.samples import hermes, write_script
from tests.support.servers import cluster

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
CODEX = HERE / "node_modules" / ".bin" / "codex"
CLAUDE_CODE = CODEX.with_name("claude")
GUIDE = HERE.parents[1] / "docs" / "clients.md"
needs_npm = pytest.mark.skipif(
    not (CODEX.exists() and CLAUDE_CODE.exists()),
    reason="the npm clients are not installed: run `make programs`",
)
needs_only_loopback = pytest.mark.skipif(
    len(socket.if_nameindex()) > 1, reason="an agent runs only where there is nothing but loopback"
)
PATCH = "*** Begin Patch\n*** Update File: note.txt\n@@\n-old\n+new 東京\n*** End Patch\n"
SCRIPT = {
    "Rome: 18": "<think>All three.</think>It is 18 everywhere.",
    "Paris: 18": hermes("get_weather", city="東京") + "\n" + hermes("get_weather", city="Rome"),
    "#weather": "<think>Paris first.</think>Let me look.\n" + hermes("get_weather", city="Paris"),
    "Updated the following": "The note is new.",
    "#read-42": hermes("apply_patch", input=PATCH),
    "#edit": "<think>Read it.</think>" + hermes("exec_command", cmd="echo '#read'-$((6 * 7))"),
    "File created successfully": "The note is written.",
    "#note-says-old": hermes("Write", file_path="new.txt", content='new "東京"\n'),
    # Claude Code ends its first prompt with its own text, far after the user's.
    "Today's date is": "<think>Read it.</think>" + hermes("Bash", command="cat note.txt"),
}
FRAMEWORKS = [
    pytest.param(partial(loop, api=api), id=f"{loop.__name__}-{api}")
    for loop, more in [
        (loops.openai_agents, []),
        (loops.langchain, []),
        (loops.pydantic_ai, ["messages"]),
    ]
    for api in ["chat", "responses", *more]
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    script = write_script(tmp_path_factory.mktemp("clients") / "script", SCRIPT)
    flags = ["--engine", "replay", "--replay", script, "--replay-step-ms", "1", "--api-key", "k"]
    with cluster(GRANITE, "--served-model-name", "m", "gpt-5.5", *flags, key="k") as running:
        yield running


@pytest.mark.parametrize("loop", [*loops.SDKS, *FRAMEWORKS])
def test_a_python_client_runs_a_tool_loop(server, loop, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    cities = []

    def get_weather(city: str) -> str:
        """The weather."""
        cities.append(city)
        return f"{city}: 18"

    assert loop(server, "#weather", get_weather) == "It is 18 everywhere."
    assert sorted(cities) == ["Paris", "Rome", "東京"]


@needs_npm
def test_the_ai_sdk_runs_a_tool_loop(server):
    command = ["node", HERE / "loop.mjs", f"{server.url}/v1", "k", "#weather", "18"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=100).stdout
    assert json.loads(printed) == {
        "text": "It is 18 everywhere.",
        "cities": ["Paris", "東京", "Rome"],
    }


@needs_npm
@needs_only_loopback
def test_codex_runs_a_command_and_edits_a_file(server, tmp_path):
    home, project = tmp_path / "home", tmp_path / "project"
    home.mkdir(), project.mkdir()
    (project / "note.txt").write_text("old\n")
    guide = GUIDE.read_text()
    config = (
        guide.split("```toml\n")[1].split("```")[0].replace("http://127.0.0.1:8000", server.url)
    )
    (home / "config.toml").write_text(
        config + "[analytics]\nenabled = false\n[feedback]\nenabled = false\n"
    )
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "CODEX_HOME": str(home),
        "CALLGATE_KEY": "k",
    }
    command = [CODEX, "exec", "--skip-git-repo-check", "--sandbox", "workspace-write", "#edit"]
    done = subprocess.run(
        command, cwd=project, env=environment, input="", capture_output=True, text=True, timeout=100
    )
    assert (done.stdout.strip(), (project / "note.txt").read_text()) == (
        "The note is new.",
        "new 東京\n",
    ), done.stderr


def run_claude_code(server, folder, prompt):
    """Run Claude Code in `folder` with the guide's variables, and return its report."""
    home = folder.with_name("home")
    home.mkdir()
    guide = dict(word.split("=") for words in commands(GUIDE, "export") for word in words)
    environment = guide | {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "CLAUDE_CODE_TMPDIR": str(home),
        "ANTHROPIC_BASE_URL": server.url,
        "ANTHROPIC_AUTH_TOKEN": "k",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
    }
    command = [CLAUDE_CODE, "--print", "--output-format", "json", "--allowedTools", "Write"]
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment,
        input=prompt,
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@needs_npm
@needs_only_loopback
def test_claude_code_runs_a_command_and_writes_a_file(server, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "note.txt").write_text("#note-says-old\n")
    report = run_claude_code(server, project, "Write a new note.")
    assert report["result"] == "The note is written."
    assert (project / "new.txt").read_text() == 'new "東京"\n'
    assert report["modelUsage"]["m"]["contextWindow"] == 32768
