"""`callgate check`: show a model's format, and prove that its template and the parser agree.

With `--config`, it checks a whole configuration instead, as `callgate serve` would. With `--case`,
it parses again an output that `callgate inspect` has saved.
"""

from pathlib import Path
from typing import Any

from callgate.cli.case_replay import read_case, replay
from callgate.cli.check_config import check_configuration
from callgate.cli.flags.model import add_prompt_flags
from callgate.cli.flags.reading import command_parser, flag_names, read_flags
from callgate.cli.serve import read_launch
from callgate_parsers.core.spelling import suggest
from callgate_parsers.derive.analysis import TemplateAnalysis
from callgate_parsers.templates.template import Template, TemplateError
from callgate_router.accounting.capture import Case
from callgate_router.config.loading import parse_config
from callgate_router.config.schema import ModelConfig
from callgate_router.config.vllm_flags import as_flag
from callgate_router.core.errors import ConfigError
from callgate_router.models.chat import Chat, load_chat
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.formats.chosen_parser import find_chosen_parser
from callgate_router.models.formats.report import report
from callgate_router.models.formats.resolution import ResolvedFormat, resolve_format
from callgate_router.models.prompts.join_proof import find_join_problem_in_text

SUMMARY = "prove that a model's tool calls can be read, or check a configuration"

_TEMPLATE_SUFFIXES = (".jinja", ".j2", ".jinja2")
# A template by itself has no tokenizer to give it its special tokens.
_ASSUMED_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


def run(words: list[str]) -> int:
    """Run the command. The exit status is 1 if a template crashes or calls would be misread."""
    if any(word.partition("=")[0] == "--config" for word in words):
        return check_configuration(read_launch(words))
    keys = _read_model_keys(words)
    if case_file := keys.pop("case", None):
        case = read_case(case_file)
        resolved_format = (
            _format_of_source(keys) if "model" in keys else _format_of_case(case, keys)
        )
        return 0 if replay(case, resolved_format.format) else 1
    if _is_template(keys):
        resolved_format = _format_of_source(keys)
        join_problem = find_join_problem_in_text(resolved_format)
    else:
        chat = _load_chat(_parse_model(keys))
        resolved_format, join_problem = chat.resolved_format, chat.joiner.problem
    print(report(resolved_format, join_problem))
    return 1 if resolved_format.problem else 0


def _read_model_keys(words: list[str]) -> dict[str, Any]:
    """Return the command line as the keys of one model's configuration."""
    parser = command_parser(
        "check",
        usage=(
            "%(prog)s MODEL_OR_TEMPLATE [flags]\n"
            "       %(prog)s --case FILE [MODEL_OR_TEMPLATE] [flags]\n"
            "       %(prog)s --config FILE"
        ),
        description=f"{SUMMARY.capitalize()}. Loads no weights.",
        epilog=(
            "With --config, it checks all that `callgate serve` checks for the same words, "
            "and starts nothing."
        ),
    )
    add = parser.add_argument
    source = add(
        "model", metavar="MODEL_OR_TEMPLATE", help="a hub name, a folder, or a chat template's file"
    )
    source.required = False  # A case brings its own.
    add("--case", type=Path, metavar="FILE", help="replay what `callgate inspect --case` saved")
    add_prompt_flags(add)
    keys, unknown_names = read_flags(parser, words)
    for name in unknown_names:
        flag = as_flag(name)
        parser.error(f"unknown flag {flag}{suggest(flag, flag_names(parser))}")
    if not keys.keys() & {"model", "case"}:
        parser.error("the following arguments are required: MODEL_OR_TEMPLATE")
    return keys


def _is_template(keys: dict[str, Any]) -> bool:
    source = Path(keys["model"]).expanduser()
    return source.is_file() or source.suffix in _TEMPLATE_SUFFIXES


def _format_of_source(keys: dict[str, Any]) -> ResolvedFormat:
    if _is_template(keys):
        return _format_of_template(_parse_model(keys | {"chat_template": keys["model"]}))
    return _load_chat(_parse_model(keys)).resolved_format


def _format_of_case(case: Case, flags: dict[str, Any]) -> ResolvedFormat:
    """A case may come from a stranger, so only flags can have a plugin or a model's code run."""
    names = ("model", "revision", "tokenizer", "tokenizer_mode", "tool_call_parser")
    config = _parse_model({name: getattr(case, name) for name in names} | flags)
    if config.chat_template:
        return _format_of_template(config)
    if not case.template:
        return _load_chat(config).resolved_format
    try:
        template = Template(case.template.source, case.template.variables)
        analysis = TemplateAnalysis(template, case.template.end_tokens)
    except TemplateError as error:
        raise ConfigError(f"the case's template: {error}") from None
    parser = find_chosen_parser(config, checkpoint=None)
    return resolve_format(analysis, parser, case.template.control_tokens)


def _parse_model(keys: dict[str, Any]) -> ModelConfig:
    return parse_config({"models": [keys]}).models[0]


def _format_of_template(config: ModelConfig) -> ResolvedFormat:
    file = config.chat_template
    assert file
    try:
        template = Template(file.text, _ASSUMED_TOKENS | config.default_chat_template_kwargs)
        analysis = TemplateAnalysis(template, [_ASSUMED_TOKENS["eos_token"]])
    except TemplateError as error:
        raise ConfigError(f"{file.name}: {error}") from None
    if not (analysis.renders or analysis.crash):
        message = f"{file.name} is not a chat template: it does not render a user's message"
        raise ConfigError(message)
    return resolve_format(analysis, find_chosen_parser(config, checkpoint=None))


def _load_chat(config: ModelConfig) -> Chat:
    checkpoint = Checkpoint(config)
    if checkpoint.task != "generate":
        raise ConfigError(f"the task of {config.model} is to {checkpoint.task}: it makes no calls")
    chat = load_chat(checkpoint)
    if not chat:
        raise ConfigError(f"{config.model} has no chat template: give one with --chat-template")
    return chat
