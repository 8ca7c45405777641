"""Deciding which format reads a model's replies, and checking it against the chat template."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from textwrap import indent

from callgate_parsers.core.markers import TAG
from callgate_parsers.derive.analysis import TemplateAnalysis
from callgate_parsers.derive.proof import Trial
from callgate_parsers.formats.describe import describe
from callgate_parsers.formats.format import Format
from callgate_parsers.formats.presets import PRESETS
from callgate_parsers.formats.registry import CodedFormat
from callgate_parsers.templates.template import Template
from callgate_router.models.formats.chosen_parser import ChosenParser

_PRESETS_TO_GUESS_FIRST = ("hermes", "internlm", "granite", "mistral")
_FROM_THE_TEMPLATE = "the chat template"
_INDENT = "    "


@dataclass(frozen=True)
class ResolvedFormat:
    """The format that reads a model's replies, and what checking it against the template showed."""

    analysis: TemplateAnalysis  # Of the template that renders requests with tools.
    format: Format
    origin: str  # Where the format comes from, in words for the operator.
    # The sample replies with calls that the template writes and the format reads wrongly.
    misread: list[Trial] = field(default_factory=list)

    @property
    def enforceable(self) -> Format | None:
        """The description to build grammars from, if there is one.

        A parser class has none of its own. If it agrees with the template, the template's serves.
        """
        if not isinstance(self.format, CodedFormat):
            return self.format if self.format.calls else None
        template_format = self.analysis.format
        return template_format if template_format.calls and not self.misread else None

    @property
    def reads_calls(self) -> bool:
        """Whether the format can find tool calls at all."""
        return bool(self.format.calls) or isinstance(self.format, CodedFormat)

    @property
    def short_ids(self) -> bool:
        """Whether the ids of calls must be nine letters and digits."""
        return self.format.short_ids or self.analysis.conventions.ids == "short"

    @property
    def problem(self) -> str | None:
        """A message that shows the operator the template's crash or a misread call, if any."""
        if crash := self.analysis.crash:
            return f"The chat template crashes on {crash.conversation}: {crash.error}"
        if not self.misread:
            return None
        trial = self.misread[0]
        example = f"For {trial.name}, the template wrote:\n{indent(trial.text, _INDENT)}"
        template_format = self.analysis.format
        if not template_format.calls:
            return (
                f"No format reads the calls of this chat template. {example}\n"
                "Describe the format in a plugin."
            )
        preset = _first_agreeing_preset(self.analysis)
        alternative = f", which --tool-call-parser {preset} also reads" if preset else ""
        return (
            f"The chat template and {self.origin} disagree. {example}\n"
            f"Leave --tool-call-parser out to use the template's own format{alternative}:\n"
            f"{indent(describe(template_format), _INDENT)}"
        )


def resolve_format(
    analysis: TemplateAnalysis,
    parser: ChosenParser | None,
    control_tokens: Collection[str] = (),
    may_replace_template: bool = False,
) -> ResolvedFormat:
    """Return the operator's `parser`, or else the template's own format, or else a guessed preset.

    Some formats come with a chat template. With `may_replace_template`, that takes the place of a
    model's template that cannot show tools or their results.
    """
    if parser:
        if may_replace_template:
            analysis = _with_template_of(parser.format, analysis)
        return _check_against_template(parser.format, analysis, f"the parser {parser.name!r}")
    if analysis.shows_calls:
        unreadable = []
        if not analysis.format.calls:
            unreadable = [trial for trial in analysis.trials if trial.reply.calls]
        return ResolvedFormat(analysis, analysis.format, _FROM_THE_TEMPLATE, misread=unreadable)
    # A template that crashes may well have a format of its own, so none is guessed for it.
    for name in () if analysis.crash else _presets_with_known_markers(analysis, control_tokens):
        preset = PRESETS[name]
        candidate = _with_template_of(preset, analysis) if may_replace_template else analysis
        # A guessed preset's template suits the model only if plain chat comes out the same with it.
        if candidate.plain_chat != analysis.plain_chat:
            candidate = analysis
        if candidate.shows_tools:
            origin = f"the parser {name!r}, whose markers the model has"
            return _check_against_template(preset, candidate, origin)
    return ResolvedFormat(analysis, analysis.format, _FROM_THE_TEMPLATE)


def _check_against_template(
    format: Format, analysis: TemplateAnalysis, origin: str
) -> ResolvedFormat:
    """Find the calls that `format` misreads. If there are none, join it with the template's own."""
    adopted = analysis.adopt(format)
    misread = analysis.disagreements(adopted.unstreamed())
    if misread or isinstance(format, CodedFormat):
        return ResolvedFormat(analysis, adopted, origin, misread=misread)
    return ResolvedFormat(analysis, analysis.joined(format), origin)


def _with_template_of(format: Format, analysis: TemplateAnalysis) -> TemplateAnalysis:
    """Analyse the format's own template instead, if it has one and the model's lacks tools."""
    if not format.template or (analysis.shows_tools and analysis.shows_results):
        return analysis
    template = Template(format.template, analysis.template.defaults)
    return TemplateAnalysis(template, analysis.end_tokens)


def _presets_with_known_markers(
    analysis: TemplateAnalysis, control_tokens: Collection[str]
) -> Iterator[str]:
    """Yield the presets that may suit a model whose template writes no calls, the likeliest first.

    First come those whose markers the prompt mentions, and then those whose markers are tokens.
    """
    for evidence in (analysis.tool_prompt, control_tokens):
        for name in dict.fromkeys([*_PRESETS_TO_GUESS_FIRST, *PRESETS]):
            syntax = PRESETS[name].calls[0]
            markers = TAG.findall(syntax.start + syntax.end)
            if markers and all(marker in evidence for marker in markers):
                yield name


def _first_agreeing_preset(analysis: TemplateAnalysis) -> str | None:
    for name, preset in PRESETS.items():
        if not analysis.disagreements(analysis.adopt(preset)):
            return name
    return None
