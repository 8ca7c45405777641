"""A tokenizer's own `apply_chat_template`, wrapped as a chat template. Kimi's models need it.

Such a method may sort the tools and add variables before it runs a Jinja template, or may have no
template at all.
"""

from collections.abc import Sequence
from inspect import signature
from typing import Any

from transformers import PreTrainedTokenizerBase

from callgate_parsers.templates.template import Json, Template, TemplateError, strftime_now

_METHOD_PARAMETERS = frozenset(signature(PreTrainedTokenizerBase.apply_chat_template).parameters)


class TokenizerTemplate(Template):
    """Renders by calling the tokenizer's method.

    `source` is the Jinja template for the method to use. It is empty if there is none.
    """

    # The method takes its own options and the template's variables alike as keywords. A client may
    # set only the variables, and `documents` is one.
    reserved = Template.reserved | (_METHOD_PARAMETERS - {"documents"})

    def __init__(self, tokenizer: Any, source: str, defaults: Json) -> None:
        super().__init__(source, defaults)
        self._method = tokenizer.apply_chat_template
        self.variables |= signature(self._method).parameters.keys()
        self._jinja_options: Json = {}
        if source:
            self._jinja_options = {"chat_template": source, "strftime_now": strftime_now}

    def render(
        self,
        messages: Sequence[Json],
        tools: Sequence[Json] | None = None,
        add_generation_prompt: bool = True,
        arguments: Json | None = None,
    ) -> str:
        options = {"add_generation_prompt": add_generation_prompt, "tokenize": False}
        return str(self._call_method(messages, tools, arguments, **options))

    def encode(
        self,
        messages: Sequence[Json],
        tools: Sequence[Json] | None = None,
        add_generation_prompt: bool = True,
        arguments: Json | None = None,
    ) -> list[int]:
        """Return the ids that the method itself gives the prompt."""
        options = {
            "add_generation_prompt": add_generation_prompt,
            "tokenize": True,
            "return_dict": False,
        }
        return list(self._call_method(messages, tools, arguments, **options))

    def can_render(self) -> bool:
        """Whether the method writes prompts. With no Jinja template, it may fail on every one."""
        try:
            return bool(self.render([{"role": "user", "content": "Hi"}]))
        except TemplateError:
            return False

    def _call_method(
        self,
        messages: Sequence[Json],
        tools: Sequence[Json] | None,
        variables: Json | None,
        **options: bool,
    ) -> Any:
        keywords = {**self.defaults, **(variables or {}), **self._jinja_options, **options}
        try:
            return self._method(messages, tools=tools, **keywords)
        except Exception as error:  # The model's code can fail in any way.
            raise TemplateError(str(error)) from error
