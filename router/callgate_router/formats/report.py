"""What was found out about a model's tool calls, for its operator to read."""

from textwrap import indent

from callgate_parsers.derive.proof import ONE_CALL, PARALLEL, REASONING, TEXT_BESIDE
from callgate_parsers.describe import describe
from callgate_router.formats.agreement import Agreement

_NO_TOOLS = "The chat template does not render tools. Plain chat works, and a request with tools gets a 400."
_NO_FORMAT = (
    "The chat template shows no call. Until --tool-call-parser names a format, a request with tools gets a 400."
)


def summary(agreement: Agreement) -> str:
    """One line."""
    study = agreement.study
    if agreement.misread:
        return f"Round trip: FAILED for {', '.join(trial.name for trial in agreement.misread)}."
    if not study.shows_tools:
        return _NO_TOOLS
    if not agreement.reads_calls:
        return _NO_FORMAT
    if not study.shows_calls:
        return f"Round trip: not possible, since the template writes no calls. They are read with {agreement.origin}."
    passed = len(study.trials) - len(study.failures(agreement.format.unstreamed()))
    return f"Round trip: {passed} of {len(study.trials)} kinds of reply came back whole through template and parser."


def report(agreement: Agreement) -> str:
    study, format = agreement.study, agreement.format.unstreamed()
    failures = study.failures(format)
    passed = {trial.name: trial.text for trial in study.trials if trial not in failures}
    described = agreement.enforceable
    sample = passed.get(ONE_CALL) or (
        described and described.calls[0].write([("a1b2c3d4e", "get_weather", {"city": "Paris"})])
    )
    reasoning = format.reasoning
    unknown = "unknown" if agreement.reads_calls and not study.shows_calls else "no"
    abilities = {
        "tools in the prompt": "yes" if study.shows_tools else "no",
        "parallel calls": "yes" if PARALLEL in passed and (not described or described.calls[0].parallel) else unknown,
        "text beside calls": "yes" if TEXT_BESIDE in passed else unknown,
        "reasoning": "yes" if REASONING in passed or (reasoning and not reasoning.assumed) else "no",
        "tool_choice and strict": "yes" if described else "no",
    }
    sections = [
        f"Format, from {agreement.origin}:\n{indent(describe(format), '    ')}" if agreement.reads_calls else "",
        f"Sample call:\n{indent(sample.strip(), '    ')}" if sample else "",
        "Supports:\n" + "\n".join(f"    {name:24}{value}" for name, value in abilities.items()),
        *(
            f"Warning: the template writes {trial.name} so that it cannot be read back:\n{indent(trial.text, '    ')}"
            for trial in failures
            if trial not in agreement.misread
        ),
        agreement.disagreement,
        summary(agreement),
    ]
    return "\n\n".join(filter(None, sections))
