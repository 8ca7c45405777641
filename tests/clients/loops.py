"""A streamed tool loop with each client.

Each function takes a server, a question and a tool, and returns the last text.
"""

import asyncio
import json

from anthropic.types import RawMessageStreamEvent
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.samples import ANTHROPIC_TOOLS, RESPONSES_TOOLS, TOOLS, user

FIELDS = {"model": "m", "extra_body": {"temperature": 0}}
TURNS = range(5)


def openai_chat(server, question, get_weather):
    messages = user(question)
    for _ in TURNS:
        state, usage = ChatCompletionStreamState(), {"stream_options": {"include_usage": True}}
        for chunk in server.sdk.chat.completions.create(
            messages=messages, tools=TOOLS[:1], stream=True, max_tokens=99, **usage, **FIELDS
        ):
            state.handle_chunk(ChatCompletionChunk.model_validate(chunk.to_dict()))
        message = state.get_final_completion().choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = get_weather(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return None


def openai_responses(server, question, get_weather):
    turn, event_type = {"input": question}, TypeAdapter(ResponseStreamEvent)
    for _ in TURNS:
        with server.sdk.responses.stream(
            tools=RESPONSES_TOOLS[:1], max_output_tokens=99, **turn, **FIELDS
        ) as stream:
            for event in stream:
                event_type.validate_python(event.to_dict(warnings=False))
            response = stream.get_final_response()
        results = [
            {
                "type": "function_call_output",
                "call_id": item.call_id,
                "output": get_weather(**json.loads(item.arguments)),
            }
            for item in response.output
            if item.type == "function_call"
        ]
        if not results:
            return response.output_text
        turn = {"input": results, "previous_response_id": response.id}
    return None


def anthropic_messages(server, question, get_weather):
    messages, event_type = user(question), TypeAdapter(RawMessageStreamEvent)
    for _ in TURNS:
        with server.anthropic.messages.stream(
            messages=messages, tools=ANTHROPIC_TOOLS[:1], max_tokens=99, **FIELDS
        ) as stream:
            for event in stream:
                # The other events are the SDK's own.
                if event.type.startswith(("message_", "content_block_")):
                    event_type.validate_python(event.to_dict(warnings=False))
            message = stream.get_final_message()
        if message.stop_reason != "tool_use":
            return message.content[-1].text
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": get_weather(**block.input)}
            for block in message.content
            if block.type == "tool_use"
        ]
        messages += [
            {"role": "assistant", "content": message.content},
            {"role": "user", "content": results},
        ]
    return None


def _async_sdk(server):
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=server.sdk.base_url, api_key=server.sdk.api_key, max_retries=0)


def openai_agents(server, question, get_weather, api):
    import agents

    agents.set_tracing_disabled(True)
    model = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel

    async def run():
        agent = agents.Agent(
            "a", model=model("m", _async_sdk(server)), tools=[agents.function_tool(get_weather)]
        )
        result = agents.Runner.run_streamed(agent, question)
        assert [event async for event in result.stream_events()]
        return result.final_output

    return asyncio.run(run())


def langchain(server, question, get_weather, api):
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    address = {
        "base_url": str(server.sdk.base_url),
        "api_key": server.sdk.api_key,
        "max_retries": 0,
    }
    messages, weather = user(question), tool(get_weather)
    model = ChatOpenAI(model="m", use_responses_api=api == "responses", **address).bind_tools(
        [weather]
    )
    for _ in TURNS:
        first, *rest = model.stream(messages)
        message = sum(rest, first)
        if not message.tool_calls:
            return message.text
        messages += [message, *map(weather.invoke, message.tool_calls)]
    return None


def pydantic_ai(server, question, get_weather, api):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    async def stream(context, events):
        async for _ in events:  # With a handler, it streams.
            pass

    async def run():
        if api == "messages":
            model = AnthropicModel(
                "m", provider=AnthropicProvider(base_url=server.url, api_key=server.sdk.api_key)
            )
        else:
            kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
            model = kind("m", provider=OpenAIProvider(openai_client=_async_sdk(server)))
        return (
            await Agent(model, tools=[get_weather]).run(question, event_stream_handler=stream)
        ).output

    return asyncio.run(run())


SDKS = [openai_chat, openai_responses, anthropic_messages]
