"""`callgate inspect` shows what happened to one request, and can save it as a case to replay."""

import argparse
import sys
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote

import msgspec

from callgate.cli.admin_client import AdminClient, AdminError, add_cluster_arguments, print_json
from callgate.cli.marked_output import marked_output
from callgate.cli.terminal import align_columns, harmless
from callgate_router.accounting.capture import Capture
from callgate_router.apis.serializer import Json
from callgate_router.core.errors import ConfigError
from callgate_router.core.usage_record import UsageRecord

SUMMARY = "show what happened to one request"
_NO_CAPTURE = (
    "The prompt and the output are not kept. For later requests, set `capture: true` on the "
    "tenant, or without tenants start the server with --enable-log-requests."
)
_CAUSES_OF_MISSES = {
    "model_changed": "the model or its version changed",
    "tools_changed": "the tools changed",
    "system_changed": "the system prompt changed",
    "message_changed": "message {} changed",
    "settings_changed": "thinking, tool_choice, the template's arguments or the salt changed",
    "template_rewrote": "the template wrote earlier turns differently",
    "evicted": "the turn before was evicted",
    "moved": "the conversation moved to another replica",
}


def run(words: list[str]) -> int:
    """Print the request's record, and its capture if there is one."""
    options = _parser().parse_intermixed_args(words)
    client = AdminClient(options.url, options.key)
    answer = client.call("GET", f"requests/{quote(options.id, safe='')}", Json)
    capture = msgspec.convert(answer, Capture) if "prompt" in answer else None
    if options.json:
        print_json(answer)
    else:
        record = msgspec.convert(answer, UsageRecord)
        texts = _describe_capture(capture) if capture else [_NO_CAPTURE]
        print(_facts(record), _timeline(record), *texts, sep="\n\n")
    if options.case:
        _save_case(capture, options.case)
    return 0


def _facts(record: UsageRecord) -> str:
    arrived = record.time - timedelta(seconds=record.seconds)
    facts = {
        "Request": record.id,
        "Reply": record.reply_id,
        "Client's id": record.x_request_id,
        "Batch": record.batch_id,
        "Arrived": f"{arrived:%Y-%m-%d %H:%M:%S} UTC",
        "Tenant": record.tenant,
        "Key": record.key,
        "User": record.user,
        "Route": record.route,
        "Model": record.model,
        "Tokens": (
            f"{record.prompt_tokens} in ({record.cached_tokens} cached), {record.output_tokens} out"
        ),
        "Cache miss": _describe_miss(record),
        "Cost": f"{record.cost:.6f}" if record.cost else None,
        "Calls": ", ".join(record.calls),
    }
    return "\n".join(align_columns([(name, fact) for name, fact in facts.items() if fact]))


def _describe_miss(record: UsageRecord) -> str | None:
    if not record.cache_miss:
        return None
    cause = _CAUSES_OF_MISSES[record.cache_miss].format(record.changed_message)
    return f"{cause}, so {record.missed_tokens} tokens were computed again"


def _timeline(record: UsageRecord) -> str:
    ready = record.prompt_seconds or 0
    steps = [(0.0, "arrived")]
    if record.prompt_seconds is not None:
        steps.append((ready, "prompt ready, and admitted within the tenant's limits"))
    if record.queue_seconds is not None:
        replicas = ", and then ".join(record.replicas)
        steps.append((ready + record.queue_seconds, f"left the queue, on the replica {replicas}"))
    if record.first_token_seconds is not None:
        steps.append((ready + record.first_token_seconds, "first token"))
    steps.append((record.seconds, _describe_end(record)))
    return "\n".join(f"{seconds:9.3f} s  {harmless(step)}" for seconds, step in steps)


def _describe_end(record: UsageRecord) -> str:
    if record.outcome == "open":
        return "still running"
    details = [f"status {record.status}"]
    if record.finish_reason:
        details.append(f"finish reason {record.finish_reason}")
    if record.error_code:
        details.append(f"error {record.error_code}")
    return f"ended: {record.outcome} ({', '.join(details)})"


def _describe_capture(capture: Capture) -> list[str]:
    sections = [f"Prompt, as rendered:\n{marked_output(capture.prompt, [])}"]
    for index, choice in enumerate(capture.choices):
        heading = f"Raw output of choice {index}" if len(capture.choices) > 1 else "Raw output"
        sections.append(f"{heading}:\n{marked_output(choice.output, choice.marks)}")
    if capture.case and not capture.case.tools:
        sections.append("The request allowed no tools, so the output was not searched for calls.")
    return sections


def _save_case(capture: Capture | None, path: Path) -> None:
    if not capture:
        raise AdminError("there is no case to save, since the request has no capture")
    if not capture.case:
        raise AdminError(
            "there is no case to save: only a conversation with up to 1 MiB of tools has one"
        )
    try:
        path.write_bytes(msgspec.json.format(msgspec.json.encode(capture.case)) + b"\n")
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
    print(f"To replay it, run `callgate check --case {path}`.", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="callgate inspect", description=f"{SUMMARY.capitalize()}."
    )
    parser.add_argument("id", metavar="ID", help="the reply's id, request-id or x-request-id")
    add_cluster_arguments(parser)
    parser.add_argument(
        "--case", type=Path, metavar="FILE", help="also save it for `callgate check --case`"
    )
    return parser
