"""The flags of `vllm serve` that cannot be passed on to its engine, and what becomes of each.

They either belong to vLLM's front end, which the router replaces, or place processes, which Ray
does here. Each is dropped as harmless, or refused with advice. The flags that Callgate honours,
such as --chat-template and --ssl-certfile, are its own.
"""

from typing import Any, NamedTuple


class Refusal(NamedTuple):
    """What to tell an operator who gives an unsupported flag. The Helm chart reads these too."""

    advice: str
    # The one value that is accepted, since it asks for nothing. It is vLLM's default.
    tolerated: object = False


# These are dropped. Callgate always does what they ask, or they tune something that it lacks.
HARMLESS = frozenset({
    "api_server_count", "chat_template_content_format", "cohere_format",
    "cohere_is_reasoning_model", "data_parallel_supervisor_port",
    "disable_access_log_for_endpoints", "disable_fastapi_docs", "disable_uvicorn_access_log",
    "dp_supervisor_probe_failure_threshold", "dp_supervisor_probe_interval_s",
    "dp_supervisor_probe_timeout_s", "enable_auto_tool_choice", "enable_flash_late_interaction",
    "enable_log_deltas", "enable_offline_docs", "enable_prompt_tokens_details",
    "enable_request_id_headers", "enable_ssl_refresh", "fingerprint_mode", "fingerprint_value",
    "h11_max_header_count", "h11_max_incomplete_event_size", "log_error_stack", "max_log_len",
    "reasoning_parser_plugin", "sse_keep_alive_interval", "uvicorn_log_level",
    # vLLM itself has dropped these, but older model cards still give them.
    "disable_frontend_multiprocessing", "enable_reasoning", "guided_decoding_backend",
    "max_seq_len_to_capture", "num_scheduler_steps", "swap_space",
})  # fmt: skip

_ONE_NODE_ADVICE = (
    "a replica's data-parallel ranks run on one node. For more GPUs, set `replicas`, or span nodes "
    "with `tensor_parallel_size` and `pipeline_parallel_size`"
)
_MULTI_NODE_ADVICE = (
    "Ray spreads a replica over nodes: set `tensor_parallel_size` and `pipeline_parallel_size`"
)
_HTTP_ONLY_ADVICE = "Callgate serves HTTP only, on --host and --port"
_TOKEN_IDS_ADVICE = (
    "send token ids as the `prompt` of /v1/completions, and use /tokenize and /detokenize"
)

REFUSED = {
    "anthropic_disabled_thinking_effort": Refusal(
        "set the effort in `default_chat_template_kwargs`", tolerated="auto"
    ),
    "cuda_graph_sizes": Refusal("vLLM now calls it --cudagraph-capture-sizes"),
    "data_parallel_backend": Refusal(
        f"vLLM's Ray backend cannot use the GPUs that Serve reserves; {_ONE_NODE_ADVICE}",
        tolerated="mp",
    ),
    "data_parallel_external_lb": Refusal(_ONE_NODE_ADVICE),
    "data_parallel_hybrid_lb": Refusal(_ONE_NODE_ADVICE),
    "data_parallel_multi_port_external_lb": Refusal(_ONE_NODE_ADVICE),
    "data_parallel_rank": Refusal(_ONE_NODE_ADVICE, tolerated=None),
    "data_parallel_size_local": Refusal(_ONE_NODE_ADVICE),
    "data_parallel_start_rank": Refusal(_ONE_NODE_ADVICE, tolerated=None),
    "enable_elastic_ep": Refusal("a replica keeps its size: give `replicas` a range"),
    "enable_force_include_usage": Refusal(
        "clients ask with `stream_options.include_usage`, and `usage_log` has all"
    ),
    "enable_log_outputs": Refusal(
        "tenants' text is never logged. --enable-log-requests keeps it for `callgate inspect`"
    ),
    "enable_per_request_metrics": Refusal(
        "`usage_log` and `otlp_endpoint` have the times of each request"
    ),
    "enable_scale_out": Refusal(_TOKEN_IDS_ADVICE),
    "enable_server_load_tracking": Refusal(
        "`callgate status` and the metric callgate_open_requests show the load"
    ),
    "enable_tokenizer_info_endpoint": Refusal(
        "`callgate check MODEL` shows the format, and /tokenize a prompt"
    ),
    "exclude_tools_when_tool_choice_none": Refusal(
        "tools stay in the prompt, so clients must leave them out"
    ),
    "grpc": Refusal(_HTTP_ONLY_ADVICE),
    "grpc_port": Refusal(_HTTP_ONLY_ADVICE, tolerated=None),
    "headless": Refusal(_MULTI_NODE_ADVICE),
    "headless_client_handshake_address": Refusal(_MULTI_NODE_ADVICE),
    "lora_modules": Refusal("in a file, list them under the model's `adapters`"),
    "max_tokenize_tokens": Refusal("/tokenize has the same limit on a body's size as every route"),
    "middleware": Refusal(
        "use `tenants` for keys and limits, and a proxy in front of the routers for the rest"
    ),
    "mm_tensor_refs_config": Refusal("clients send images as files, and not as tensors"),
    "nnodes": Refusal(_MULTI_NODE_ADVICE, tolerated=1),
    "node_rank": Refusal(_MULTI_NODE_ADVICE, tolerated=0),
    "prefill_context_parallel_size": Refusal(
        "no GPUs are reserved for it: use `tensor_parallel_size`", tolerated=1
    ),
    "reasoning_effort_map": Refusal("map the efforts in a `chat_template` of your own"),
    "response_role": Refusal("a reply's role is always `assistant`", tolerated="assistant"),
    "return_tokens_as_token_ids": Refusal(
        "clients set `return_tokens_as_token_ids` in each request"
    ),
    "root_path": Refusal("have the proxy in front of Callgate strip the prefix", tolerated=""),
    "rope_scaling": Refusal(
        "vLLM has dropped it too. Give the scaling and the length that it reaches: "
        """--hf-overrides '{"rope_parameters": {...}, "max_position_embeddings": LENGTH}'"""
    ),
    "served_model_name": Refusal("set the model's `name` and `aliases`"),
    "task": Refusal(
        "vLLM has dropped it too. The task is read from the checkpoint, or from --runner",
        tolerated="generate",
    ),
    "tokens_only": Refusal(_TOKEN_IDS_ADVICE),
    "tool_server": Refusal("Callgate runs no tools: the client runs them and sends the results"),
    "tool_strict_level": Refusal("clients set `strict` on each tool", tolerated="auto"),
    "trust_request_chat_template": Refusal(
        "only the operator sets a template, with `chat_template`"
    ),
    "trust_request_mm_kwargs": Refusal("only the operator sets them, with --mm-processor-kwargs"),
    "uds": Refusal(_HTTP_ONLY_ADVICE),
}

# Callgate has these flags, but they set up the server and not one model's engine. Each value is the
# key under which a configuration file has the setting.
_SERVER_FLAGS = {
    "ssl_certfile": "router.tls",
    "ssl_keyfile": "router.tls",
    "ssl_ca_certs": "router.tls",
    "ssl_cert_reqs": "router.tls",
    "ssl_ciphers": "router.tls",
    "allowed_origins": "router.cors",
    "allowed_methods": "router.cors",
    "allowed_headers": "router.cors",
    "allow_credentials": "router.cors",
    "api_key": "api_keys",
}


def filter_engine_args(arguments: dict[str, Any], data_parallel_size: object) -> dict[str, Any]:
    """Return the arguments that are for vLLM's engine. Raise `ValueError` for a refused one."""
    kept = {}
    for original_name, original_value in arguments.items():
        name, value = _in_listed_spelling(original_name, original_value)
        if name == "data_parallel_size_local" and value == data_parallel_size:
            continue  # It asks for all ranks on one node, as they always are here.
        if name == "data_parallel_backend" and data_parallel_size == 1:
            continue  # With one rank, the backend makes no difference.
        flag = as_flag(name)
        if name in _SERVER_FLAGS:
            raise ValueError(
                f"{flag} is for the server, not for a model's engine: "
                f"in a file, set `{_SERVER_FLAGS[name]}`"
            )
        if name in REFUSED and value != REFUSED[name].tolerated:
            raise ValueError(f"{flag} is not supported: {REFUSED[name].advice}")
        if name not in REFUSED and name not in HARMLESS:
            kept[original_name] = original_value
    return kept


def _in_listed_spelling(name: str, value: object) -> tuple[str, object]:
    """Return a flag as the tables above spell it, with its value negated if that is its opposite.

    vLLM gives each --enable-x a --disable-x, and the other way round. The tables have only one.
    """
    for prefix, opposite_prefix in (("enable_", "disable_"), ("disable_", "enable_")):
        opposite = opposite_prefix + name.removeprefix(prefix)
        if name.startswith(prefix) and (opposite in HARMLESS or opposite in REFUSED):
            return opposite, not value
    return name, value


def as_flag(key: str) -> str:
    """Spell a key as a flag, such as `--chat-template` for `chat_template`."""
    return "--" + key.replace("_", "-")
