"""The bodies of `/tokenize` and `/detokenize`, which are the same as vLLM's."""

from msgspec import Raw, Struct, field

from callgate_router.apis.body import decode
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.sampling import Salt
from callgate_router.core.errors import RequestError
from callgate_router.core.request import Prompt, RawPrompt


class TokenizeBody(Struct):
    """The body of `/tokenize`, which has either a `prompt` or a chat request's `messages`."""

    model: str | None = None
    prompt: str | None = None
    messages: Raw = field(default_factory=Raw)  # Left undecoded. It is empty if it is absent.
    add_special_tokens: bool | None = None
    return_token_strs: bool | None = None
    cache_salt: Salt | None = None

    def to_prompt(self, body: bytes) -> Prompt:
        """Return the prompt to tokenize. `body` is the JSON that this object was decoded from.

        With `messages`, it is decoded again as a chat request, so that the ids are exactly those
        that the chat request would get.
        """
        if self.messages and self.prompt is None:
            return decode(body, ChatBody).to_conversation()
        if self.prompt is not None and not self.messages:
            return RawPrompt(self.prompt, add_special_tokens=self.add_special_tokens is not False)
        raise RequestError("Give either `prompt` or `messages`.", "prompt")


class DetokenizeBody(Struct):
    """The body of `/detokenize`."""

    tokens: list[int]
    model: str | None = None
