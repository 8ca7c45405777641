"""Plugins: the examples of the manual, and one as vLLM's users write them."""

import re
from pathlib import Path

_MANUAL = (Path(__file__).parents[1] / "docs" / "formats.md").read_text()
DESCRIBED, CODED = (
    block for block in re.findall(r"```python\n(.*?)```", _MANUAL, re.DOTALL) if "register_format" in block
)

FOR_VLLM = """
from vllm.entrypoints.generate.base.protocol import (
    DeltaFunctionCall, DeltaMessage, DeltaToolCall, ExtractedToolCallInformation, FunctionCall, ToolCall,
)
from vllm.tool_parsers import ToolParser, ToolParserManager


@ToolParserManager.register_module(["at_signs"])
class AtSigns(ToolParser):
    def extract_tool_calls(self, model_output, request):
        text, *calls = model_output.split("@")
        calls = [ToolCall(function=FunctionCall(name=c.split(" ")[0], arguments=c.partition(" ")[2])) for c in calls]
        return ExtractedToolCallInformation(tools_called=bool(calls), tool_calls=calls, content=text + "(whole)")

    def extract_tool_calls_streaming(self, previous_text, current_text, delta_text, previous_token_ids,
                                     current_token_ids, delta_token_ids, request):
        assert request.tools[0].function.name == self.tools[0].function.name and self.vocab
        if "boom" in current_text:
            raise RuntimeError("boom")
        if "@" not in current_text:
            return DeltaMessage(content=delta_text)
        name, space, arguments = current_text.partition("@")[2].partition(" ")
        if not space:
            return None
        sent, self.streamed_args_for_tool = self.streamed_args_for_tool, [arguments]
        function = DeltaFunctionCall(name=None if sent else name, arguments=arguments[len("".join(sent)):])
        return DeltaMessage(tool_calls=[DeltaToolCall(index=0, function=function)])
"""
