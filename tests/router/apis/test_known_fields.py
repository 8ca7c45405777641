"""Every request field of vLLM and of the official SDKs is honoured, refused or knowingly ignored.

A field that a new release adds fails here, until it is declared in a body or listed below.
"""

from importlib import import_module
from pathlib import Path

import pytest

from callgate_router.apis.anthropic.request import MessagesBody
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.openai.completions import CompletionBody
from callgate_router.apis.responses.request import ResponsesBody
from tests.support.samples import user
from tests.support.servers import needs_vllm

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
BODIES = {
    CHAT: (ChatBody, {"messages": user("#hello")}),
    COMPLETIONS: (CompletionBody, {"prompt": "#hello"}),
    RESPONSES: (ResponsesBody, {"input": "#hello"}),
    MESSAGES: (MessagesBody, {"messages": user("#hello"), "max_tokens": 9}),
}
REFUSED_EVERYWHERE = "mm_payload watermarking"
REFUSED_BY_BOTH = "best_of logits_processors logprob_token_ids use_beam_search"
REFUSED = {
    CHAT: f"{REFUSED_BY_BOTH} add_special_tokens audio chat_template echo",
    COMPLETIONS: f"{REFUSED_BY_BOTH} prompt_embeds suffix",
    RESPONSES: "background chat_template conversation previous_input_messages prompt top_logprobs",
    MESSAGES: "chat_template container mcp_servers",
}
IGNORED_OF_VLLM = """
    ec_transfer_params enable_response_messages kv_transfer_params length_penalty media_io_kwargs
    mm_processor_kwargs repetition_detection request_id return_mm_kwargs return_prompt_text
    return_token_offsets return_weight_versions routed_experts_prompt_start
    spaces_between_special_tokens stream_interval vllm_xargs
"""
IGNORED = {
    CHAT: """
        metadata modalities moderation prediction prompt_cache_options prompt_cache_retention
        service_tier store verbosity web_search_options
    """,
    COMPLETIONS: "",
    RESPONSES: """
        access_programs background_options context_management image include max_tool_calls
        moderation prompt_cache_retention service_tier storage_routing stream_options truncation
    """,
    MESSAGES: """
        betas billing_policy cache_control compaction context_management fallback_credit_token
        fallbacks inference_geo resumption server_timeout_minutes service_tier speed thread
        user_profile_id workspace_id
    """,
}


def of_vllm(path, module, name):
    marks = [needs_vllm, pytest.mark.slow]
    return pytest.param(path, f"vllm.entrypoints.{module}.protocol", name, marks=marks)


@pytest.mark.parametrize(
    ("path", "module", "name"),
    [
        (CHAT, "openai.types.chat.completion_create_params", "CompletionCreateParamsStreaming"),
        (COMPLETIONS, "openai.types.completion_create_params", "CompletionCreateParamsStreaming"),
        (
            RESPONSES,
            "openai.types.responses.response_create_params",
            "ResponseCreateParamsStreaming",
        ),
        (MESSAGES, "anthropic.types.message_create_params", "MessageCreateParamsStreaming"),
        (MESSAGES, "anthropic.types.beta.message_create_params", "MessageCreateParamsStreaming"),
        of_vllm(CHAT, "openai.chat_completion", "ChatCompletionRequest"),
        of_vllm(COMPLETIONS, "openai.completion", "CompletionRequest"),
        of_vllm(RESPONSES, "openai.responses", "ResponsesRequest"),
        of_vllm(MESSAGES, "anthropic", "AnthropicMessagesRequest"),
    ],
)
def test_no_field_is_overlooked(path, module, name):
    request = getattr(import_module(module), name)
    fields = set(getattr(request, "model_fields", request.__annotations__))
    declared = set(BODIES[path][0].__struct_fields__)
    ignored = set(f"{IGNORED[path]} {IGNORED_OF_VLLM}".split())
    assert "model" in fields
    assert fields - declared - ignored == set()
    assert declared & ignored == set()


@pytest.mark.parametrize("path", BODIES)
def test_a_refused_field_is_named(server, path):
    for field in f"{REFUSED[path]} {REFUSED_EVERYWHERE}".split():
        response = server.http.post(path, json=BODIES[path][1] | {field: 3})
        assert (response.status_code, f"`{field}` is not supported" in response.text) == (400, True)


@pytest.mark.parametrize("path", BODIES)
def test_an_ignored_field_may_have_any_value(server, path):
    ignored = dict.fromkeys(f"{IGNORED[path]} {IGNORED_OF_VLLM}".split(), 3)
    assert "Hello there" in server.http.post(path, json=BODIES[path][1] | ignored).text


def test_the_docs_name_every_field():
    page = (Path(__file__).parents[3] / "docs" / "api.md").read_text()
    declared = [field for body, _ in BODIES.values() for field in body.__struct_fields__]
    ignored = " ".join([*IGNORED.values(), IGNORED_OF_VLLM]).split()
    unnamed = {
        each for each in declared + ignored if f"`{each}`" not in page and f"`{each}." not in page
    }
    assert unnamed == set()
