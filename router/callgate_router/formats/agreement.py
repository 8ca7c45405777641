"""Making sure that the parser reads what the template writes."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from textwrap import indent

from callgate_parsers.derive.proof import Trial
from callgate_parsers.derive.study import Study
from callgate_parsers.describe import describe
from callgate_parsers.format import Format
from callgate_parsers.markers import TAG
from callgate_parsers.presets import PRESETS
from callgate_parsers.registry import CodedFormat, get_format
from callgate_parsers.template import Template

_LIKELIEST = ("hermes", "internlm", "granite", "mistral")


@dataclass(frozen=True)
class Agreement:
    study: Study  # Of the template that renders requests with tools.
    format: Format
    origin: str  # Where the format comes from, in words.
    misread: list[Trial] = field(default_factory=list)

    @property
    def enforceable(self) -> Format | None:
        """The description to build grammars from. A parser class has none, unless it agrees with the template's."""
        if isinstance(self.format, CodedFormat):
            return self.study.format if self.study.format.calls and not self.misread else None
        return self.format if self.format.calls else None

    @property
    def reads_calls(self) -> bool:
        return bool(self.format.calls) or isinstance(self.format, CodedFormat)

    @property
    def short_ids(self) -> bool:
        return self.format.short_ids or self.study.conventions.ids == "short"

    @property
    def disagreement(self) -> str | None:
        if not self.misread:
            return None
        study = self.study
        wrote = f"For {self.misread[0].name}, the template wrote:\n{indent(self.misread[0].text, '    ')}"
        if not study.format.calls:
            return f"No format reads the calls of this chat template. {wrote}\nDescribe the format in a plugin."
        names = [name for name, preset in PRESETS.items() if not study.disagreements(study.adopt(preset))]
        also = f", which --tool-call-parser {names[0]} also reads" if names else ""
        return (
            f"The chat template and {self.origin} disagree. {wrote}\n"
            f"Leave --tool-call-parser out to use the template's own format{also}:\n"
            + indent(describe(study.format), "    ")
        )


def agree(study: Study, name: str | None, vocabulary: Collection[str], may_replace: bool) -> Agreement:
    """`may_replace` allows the template that comes with a format in the place of one that lacks tools."""
    if name:
        chosen = get_format(name)
        return _with_chosen(_shipped(study, chosen) if may_replace else study, chosen, f"the parser {name!r}")
    if study.shows_calls:
        unread = [] if study.format.calls else [trial for trial in study.trials if trial.reply.calls]
        return Agreement(study, study.format, "the chat template", unread)
    for guess in _guesses(study, vocabulary):
        used = _shipped(study, PRESETS[guess]) if may_replace else study
        # A template of ours suits a model only if plain chat comes out the same with it.
        used = used if used.plain_chat == study.plain_chat else study
        if used.shows_tools:
            return _with_chosen(used, PRESETS[guess], f"the parser {guess!r}, whose markers the model has")
    return Agreement(study, study.format, "the chat template")


def _with_chosen(study: Study, chosen: Format, origin: str) -> Agreement:
    adopted = study.adopt(chosen)
    misread = study.disagreements(adopted.unstreamed())
    return Agreement(
        study, adopted if misread or isinstance(chosen, CodedFormat) else study.joined(chosen), origin, misread
    )


def _shipped(study: Study, format: Format) -> Study:
    if not format.template or (study.shows_tools and study.shows_results):
        return study
    return Study(Template(format.template, study.template.defaults), study.end_tokens)


def _guesses(study: Study, vocabulary: Collection[str]) -> Iterator[str]:
    """For a template that writes no calls: the presets whose markers it tells the model of, or that are tokens."""
    for source in (study.tool_prompt, vocabulary):
        for name in dict.fromkeys([*_LIKELIEST, *PRESETS]):
            syntax = PRESETS[name].calls[0]
            if (tags := TAG.findall(syntax.start + syntax.end)) and all(tag in source for tag in tags):
                yield name
