"""A model's own Python function for writing prompts, wrapped as a chat template.

DeepSeek's models ship one in the place of a template, from V3.2 on. It is
`encode_messages(messages, thinking_mode, ...)`, in the checkpoint's `encoding` folder. Since it is
the model's own code, it runs only with `trust_remote_code`. Without that, vLLM's copy of it is
used, where vLLM is installed.
"""

import logging
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any

from callgate_parsers.templates.template import Json, Template, TemplateError
from callgate_router.config.files import TextFile
from callgate_router.core.errors import ConfigError
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.scripts import run_script

logger = logging.getLogger(__name__)

# The values of `tokenizer_mode` that ask for such a function.
SCRIPT_MODES = ("deepseek_v32", "deepseek_v4", "deepseek_v41")
_FUNCTION_NAME = "encode_messages"
_THINKING_SWITCHES = ("thinking", "enable_thinking")
# Reasoning efforts are read as vLLM reads them.
_DEFAULT_EFFORT = "high"
_NEAREST_KNOWN_EFFORT = {"minimal": "low", "medium": "low", "xhigh": "high"}


class ScriptTemplate(Template):
    """Renders by calling the model's function, with those options that its signature has."""

    def __init__(self, encode_messages: Callable[..., str], defaults: Json) -> None:
        super().__init__("", defaults)
        self._encode_messages = encode_messages
        self._parameters = signature(encode_messages).parameters.keys()
        self.variables = {*_THINKING_SWITCHES, *self._parameters}

    def render(
        self,
        messages: Sequence[Json],
        tools: Sequence[Json] | None = None,
        add_generation_prompt: bool = True,
        arguments: Json | None = None,
    ) -> str:
        options = self._thinking_options(arguments or {})
        options["add_generation_prompt"] = add_generation_prompt
        accepted = {name: value for name, value in options.items() if name in self._parameters}
        try:
            return self._encode_messages(_with_tools_in_system_message(messages, tools), **accepted)
        except Exception as error:  # The model's code can fail in any way.
            raise TemplateError(str(error)) from error

    def _thinking_options(self, arguments: Json) -> dict[str, Any]:
        variables = {**self.defaults, **arguments}
        effort = variables.get("reasoning_effort") or _DEFAULT_EFFORT
        thinks = self._is_thinking_on(arguments) and effort != "none"
        return {
            "thinking_mode": variables.get("thinking_mode", "thinking" if thinks else "chat"),
            "drop_thinking": variables.get("drop_thinking", True),
            "reasoning_effort": _NEAREST_KNOWN_EFFORT.get(str(effort), effort) if thinks else None,
        }

    def _is_thinking_on(self, arguments: Json) -> bool:
        """Return what the client says, or else what the operator says.

        If neither says, a model reasons if its function takes an effort, as under vLLM.
        """
        for variables in (arguments, self.defaults):
            if switches := variables.keys() & _THINKING_SWITCHES:
                return any(variables[switch] for switch in switches)
        return "reasoning_effort" in self._parameters


def _with_tools_in_system_message(
    messages: Sequence[Json], tools: Sequence[Json] | None
) -> list[Json]:
    """Return the messages with the tools where the function looks for them."""
    if not tools:
        return list(messages)
    if messages and messages[0]["role"] == "system":
        return [{**messages[0], "tools": tools}, *messages[1:]]
    return [{"role": "system", "content": "", "tools": tools}, *messages]


def load_script_template(checkpoint: Checkpoint, defaults: Json) -> ScriptTemplate | None:
    """Return the model's function as a template, or None if there is none that may run.

    If `tokenizer_mode` asks for one, its absence is a `ConfigError`.
    """
    config = checkpoint.config
    is_requested = config.tokenizer_mode in SCRIPT_MODES
    shipped = _script_in_checkpoint(checkpoint)
    if shipped and config.trust_remote_code:
        return _load(shipped, defaults)
    vllm_copy = _script_in_vllm(config.tokenizer_mode if is_requested else checkpoint.model_type)
    if vllm_copy:
        return _load(vllm_copy, defaults)

    if shipped:
        problem = (
            f"{config.model} has Python code in the place of a chat template: "
            "to run it, set --trust-remote-code"
        )
    else:
        problem = (
            f"{config.model} has no encoding/*.py: "
            "give --tokenizer the repository that has it, or install vLLM"
        )
    if is_requested:
        raise ConfigError(f"tokenizer_mode is {config.tokenizer_mode}, and {problem}")
    if shipped:
        logger.warning("%s.", problem)
    return None


def _load(path: Path, defaults: Json) -> ScriptTemplate:
    try:
        script = run_script(TextFile(str(path), path.read_text(encoding="utf-8-sig")))
    except Exception as error:
        raise ConfigError(f"cannot load the chat encoder {path}: {error!r}") from error
    return ScriptTemplate(getattr(script, _FUNCTION_NAME), defaults)


def _script_in_checkpoint(checkpoint: Checkpoint) -> Path | None:
    for folder in (checkpoint.tokenizer_folder, checkpoint.folder):
        for path in [*sorted(folder.glob("encoding/*.py")), *sorted(folder.glob("encoding*.py"))]:
            if f"def {_FUNCTION_NAME}(".encode() in path.read_bytes():
                return path
    return None


def _script_in_vllm(mode: str) -> Path | None:
    """Return the path of vLLM's copy.

    It runs as a script by itself, since importing vLLM would take seconds and much memory.
    """
    vllm = find_spec("vllm")
    if mode not in SCRIPT_MODES or not (vllm and vllm.origin):
        return None
    return Path(vllm.origin).with_name("tokenizers") / f"{mode}_encoding.py"
