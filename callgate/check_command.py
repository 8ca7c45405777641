"""`callgate check`: show a model's format, and prove that its template and the parser agree."""

from pathlib import Path

from callgate.model_flags import add_prompt_flags, command_parser, read_flags
from callgate_parsers.derive.study import Study
from callgate_parsers.template import Template, TemplateError
from callgate_router.chat import load_chat
from callgate_router.checkpoint import Checkpoint
from callgate_router.config.loading import parse_config
from callgate_router.config.schema import ModelConfig
from callgate_router.errors import ConfigError, suggest
from callgate_router.formats.agreement import Agreement, agree
from callgate_router.formats.choice import chosen_name
from callgate_router.formats.report import report

SUMMARY = "show how a model writes tool calls, and prove that they can be read"


def run(words: list[str]) -> int:
    parser = command_parser("check", "%(prog)s MODEL_OR_TEMPLATE [flags]", f"{SUMMARY.capitalize()}. Loads no weights.")
    parser.add_argument("model", metavar="MODEL_OR_TEMPLATE", help="a hub name, a folder, or a chat template's file")
    add_prompt_flags(parser.add_argument)
    keys, others = read_flags(parser, words)
    for name in others:
        flag = "--" + name.replace("_", "-")
        parser.error(f"unknown flag {flag}{suggest(flag, parser._option_string_actions)}")
    source = Path(keys["model"]).expanduser()
    is_template = source.is_file() or source.suffix in (".jinja", ".j2", ".jinja2")
    [config] = parse_config({"models": [keys | ({"chat_template": keys["model"]} if is_template else {})]}).models
    agreement = _of_template(config) if is_template else _of_model(config)
    print(report(agreement))
    return 1 if agreement.misread else 0


def _of_template(config: ModelConfig) -> Agreement:
    assert config.chat_template
    defaults = {"bos_token": "<s>", "eos_token": "</s>"} | config.default_chat_template_kwargs
    try:
        study = Study(Template(config.chat_template.text, defaults), ["</s>"])
    except TemplateError as error:
        raise ConfigError(f"{config.chat_template.name}: {error}") from None
    if not study.renders:
        raise ConfigError(f"{config.chat_template.name} is not a chat template: it does not render a user's message")
    return agree(study, chosen_name(config, None), (), may_replace=False)


def _of_model(config: ModelConfig) -> Agreement:
    if not (chat := load_chat(Checkpoint(config))):
        raise ConfigError(f"{config.model} has no chat template: give one with --chat-template")
    return chat.agreement
