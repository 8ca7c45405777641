"""The record of one request, its capture, and the case that `callgate check` replays."""

import json
import os
import time

import pytest

from callgate.cli import main
from tests.support.databases import inspect
from tests.support.samples import (
    ANTHROPIC_TOOLS,
    RESPONSES_TOOLS,
    TOOLS,
    hermes,
    user,
    write_script,
)
from tests.support.servers import router, wait_for
from tests.support.tenants import access

GOOD = hermes("get_weather", city="Paris")
# Each output, with the outcomes of its calls, and the kind of its mark with the text after that.
OUTPUTS = {
    "#good": (GOOD, ["valid"], None),
    "#broken": (GOOD.replace('"Paris"', "@Paris"), ["malformed"], ("broken", "@Paris")),
    "#special": (
        "é<|start_of_role|>" + GOOD.replace('"Paris"', "@"),
        ["malformed"],
        ("broken", "@"),
    ),
    "#slip": (
        GOOD.replace("\n</tool_call>", "}\n</tool_call>"),
        ["repaired"],
        ("repaired", "}\n</"),
    ),
    "#lost": ("\x1b[2J<tool_call>\nI cannot.", ["malformed"], ("lost", "I cannot.")),
    "#unfit": (hermes("get_weather", city=[1]), ["against_schema"], None),
}


@pytest.fixture(scope="module")
def model(replayed, tmp_path_factory):
    script = {name: output for name, (output, _, _) in OUTPUTS.items()}
    return replayed | {"replay": write_script(tmp_path_factory.mktemp("script") / "script", script)}


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspection")
    database = {"database": f"sqlite:///{folder}/db", "state_dir": str(folder)}
    with router(model, **database, **access(a={"capture": True}, b={})) as server:
        yield server.with_key("a")


def inspect_command(server, capsys, *words):
    capsys.readouterr()
    status = main(["inspect", *map(str, words), server.url, "--key", "admin"])
    return status, capsys.readouterr()


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"messages": user("#good"), "tools": TOOLS, "user": "u"}),
        ("/v1/responses", {"input": "#good", "tools": RESPONSES_TOOLS, "safety_identifier": "u"}),
        (
            "/v1/messages",
            {
                "messages": user("#good"),
                "tools": ANTHROPIC_TOOLS,
                "max_tokens": 99,
                "metadata": {"user_id": "u"},
            },
        ),
    ],
)
def test_a_request_is_found_by_any_id(server, path, body):
    response = server.http.post(path, json=body, headers={"x-request-id": "same"})
    found = inspect(server, response.json()["id"])
    assert found == inspect(server, response.headers["request-id"]) == inspect(server, "same")
    assert (found["user"], found["finish_reason"], found["calls"]) == ("u", "tool_calls", ["valid"])
    assert 0 <= found["queue_seconds"] <= found["first_token_seconds"] <= found["seconds"] + 0.001
    assert ("<|start_of_role|>user<|end_of_role|>#good" in found["prompt"], found["output"]) == (
        True,
        GOOD,
    )


def test_a_refusal_has_its_code(server, capsys):
    id = server.chat(user("Hi"), model="other").headers["request-id"]
    status, output = inspect_command(server, capsys, id)
    assert (status, "ended: refused (status 404, error model_not_found)" in output.out) == (0, True)


def test_captures_are_off_by_default_and_for_admins_alone(server, capsys, tmp_path):
    id = server.with_key("b").chat(user("#good secret")).headers["request-id"]
    assert "secret" not in json.dumps(inspect(server, id))
    assert server.http.get(f"/admin/requests/{id}").status_code == 403
    status, output = inspect_command(server, capsys, "--case", tmp_path / "case", id)
    assert (status, "has no capture" in output.err) == (1, True)
    assert inspect(server, "req_unknown")["error"]["code"] == "request_not_found"


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_place_of_a_fault_is_shown_and_its_case_replays(server, name, capsys, tmp_path):
    output, calls, mark = OUTPUTS[name]
    id = server.chat(user(name), tools=TOOLS, stream=True).headers["request-id"]
    [choice] = inspect(server, id)["choices"]
    assert (choice["output"], choice["calls"]) == (output, calls)
    assert [each["kind"] for each in choice["marks"]] == ([mark[0]] if mark else [])
    if mark:
        assert output[choice["marks"][0]["offset"] :].lstrip().startswith(mark[1])

    case = tmp_path / "case.json"
    _, shown = inspect_command(server, capsys, "--case", case, id)
    assert ("^ " in shown.out, "\x1b" in shown.out) == (bool(mark), False)
    # Whoever gets the report need not have the model.
    case.write_text(json.dumps(json.loads(case.read_text()) | {"model": "/nowhere"}))
    status = main(["check", "--case", str(case)])
    assert f"Calls now: {calls[0]}" in capsys.readouterr().out
    assert status == (0 if calls[0] in ("valid", "repaired") else 1)


def test_a_case_can_be_tried_with_another_parser(server, capsys, tmp_path):
    id = server.chat(user("#good"), tools=TOOLS).headers["request-id"]
    inspect_command(server, capsys, "--case", tmp_path / "case", id)
    main(["check", "--case", str(tmp_path / "case"), "--tool-call-parser", "pythonic"])
    assert "Calls when it was captured: valid\nCalls now: none" in capsys.readouterr().out
    (tmp_path / "case").write_text("{}")
    assert main(["check", "--case", str(tmp_path / "case")]) == 2


def test_the_oldest_captures_make_room_and_their_records_stay(model, in_database):
    keys = {"capture": True, "retention": {"captures_mb_per_tenant": 0.02}}
    with router(model, **in_database, **keys) as server:
        texts = [f"{os.urandom(4000).hex()} #good" for _ in range(6)]
        ids = [server.chat(user(text)).headers["request-id"] for text in texts]
        wait_for(lambda: "prompt" in inspect(server, ids[-1]))
        first = inspect(server, ids[0])
        assert (first["status"], "prompt" in first) == (200, False)


def test_what_has_expired_is_gone_but_its_totals_stay(model, in_sqlite):
    with router(model, capture=True, **in_sqlite) as server:
        id = server.chat(user("#good")).headers["request-id"]
    time.sleep(0.1)
    with router(model, retention={"captures_days": 1e-6}, **in_sqlite) as server:
        assert "prompt" not in inspect(server, id)
    with router(model, retention={"requests_days": 1e-6}, **in_sqlite) as server:
        wait_for(lambda: "error" in inspect(server, id))
        assert server.http.get("/v1/usage").json()["data"][0]["requests"] == 1
