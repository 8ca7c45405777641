"""The source of sample plugins: the two in the manual, and one that is written for vLLM."""

import re
from pathlib import Path

_MANUAL = (Path(__file__).parents[2] / "docs" / "formats.md").read_text()
_EXAMPLES = re.findall(r"```python\n(.*?)```", _MANUAL, re.DOTALL)
# The first registers a description as `acme`, and the second a parser class as `lines`.
DESCRIBED, CODED = (example for example in _EXAMPLES if "register_format" in example)

# It registers `at_signs`, which reads `@name {json}`, and marks a reply that was not streamed.
FOR_VLLM = """
from vllm.entrypoints.generate.base.protocol import (
    DeltaFunctionCall,
    DeltaMessage,
    DeltaToolCall,
    ExtractedToolCallInformation,
    FunctionCall,
    ToolCall,
)
from vllm.tool_parsers import ToolParser, ToolParserManager


@ToolParserManager.register_module(["at_signs"])
class AtSigns(ToolParser):
    def extract_tool_calls(self, model_output, request):
        text, *written_calls = model_output.split("@")
        calls = []
        for written in written_calls:
            name, _, arguments = written.partition(" ")
            calls.append(ToolCall(function=FunctionCall(name=name, arguments=arguments)))
        return ExtractedToolCallInformation(
            tools_called=bool(calls), tool_calls=calls, content=text + "(whole)"
        )

    def extract_tool_calls_streaming(
        self, previous_text, current_text, delta_text,
        previous_token_ids, current_token_ids, delta_token_ids, request,
    ):
        assert request.tools[0].function.name == self.tools[0].function.name and self.vocab
        if "boom" in current_text:
            raise RuntimeError("boom")
        if "@" not in current_text:
            return DeltaMessage(content=delta_text)
        name, space, arguments = current_text.partition("@")[2].partition(" ")
        if not space:
            return None
        sent = self.streamed_args_for_tool
        self.streamed_args_for_tool = [arguments]
        unsent = arguments[len("".join(sent)):]
        function = DeltaFunctionCall(name=None if sent else name, arguments=unsent)
        return DeltaMessage(tool_calls=[DeltaToolCall(index=0, function=function)])
"""
