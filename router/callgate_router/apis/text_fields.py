"""vLLM's fields that shape a reply's text, which all three of OpenAI's APIs take."""

from callgate_router.apis.response_format import StructuredOutputs
from callgate_router.apis.sampling import SamplingFields, StopString, StopStrings
from callgate_router.core.request import Decoding


class TextFields(SamplingFields, kw_only=True):
    """The base class of the bodies of Chat Completions, Completions and Responses."""

    stop: StopString | StopStrings | None = None
    include_stop_str_in_output: bool | None = None
    skip_special_tokens: bool | None = None
    structured_outputs: StructuredOutputs | None = None

    @property
    def decoding(self) -> Decoding:
        stop_strings = [self.stop] if isinstance(self.stop, str) else self.stop
        return Decoding(
            stop=tuple(stop for stop in stop_strings or () if stop),
            include_stop=bool(self.include_stop_str_in_output),
            skip_special_tokens=self.skip_special_tokens is not False,
        )
