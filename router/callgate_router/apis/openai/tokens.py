"""The bodies of `/tokenize` and `/detokenize`, as vLLM has them."""

from msgspec import Raw, Struct, field

from callgate_router.apis.body import decode
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.sampling import Salt
from callgate_router.errors import RequestError
from callgate_router.request import Prompt, RawPrompt


class TokenizeBody(Struct):
    model: str | None = None
    prompt: str | None = None
    messages: Raw = field(default_factory=Raw)
    add_special_tokens: bool | None = None
    return_token_strs: bool | None = None
    cache_salt: Salt | None = None

    def neutral(self, body: bytes) -> Prompt:
        """With `messages`, the body is read as a chat request, so that the ids are the ones that it would get."""
        if (self.prompt is None) == (not self.messages):
            raise RequestError("Give either `prompt` or `messages`.", "prompt")
        if self.prompt is None:
            return decode(body, ChatBody).conversation()
        return RawPrompt(self.prompt, self.add_special_tokens is not False)


class DetokenizeBody(Struct):
    tokens: list[int]
    model: str | None = None
