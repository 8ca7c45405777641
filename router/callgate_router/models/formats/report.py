"""Reports for the operator on what was found out about a model's tool calls."""

from textwrap import indent

from callgate_parsers.derive.proof import ONE_CALL, PARALLEL, REASONING, TEXT_BESIDE
from callgate_parsers.formats.describe import describe
from callgate_router.models.formats.resolution import ResolvedFormat

_NO_TOOLS = (
    "The chat template does not render tools. "
    "Plain chat works, and a request with tools gets a 400."
)
_NO_FORMAT = (
    "The chat template shows no call. "
    "Until --tool-call-parser names a format, a request with tools gets a 400."
)
_SAMPLE_CALL = ("a1b2c3d4e", "get_weather", {"city": "Paris"})


def summary(resolved_format: ResolvedFormat) -> str:
    """Return one line that says whether the model's calls can be read."""
    analysis = resolved_format.analysis
    if analysis.crash:
        return f"Round trip: FAILED, since the template crashes on {analysis.crash.conversation}."
    if resolved_format.misread:
        names = ", ".join(trial.name for trial in resolved_format.misread)
        return f"Round trip: FAILED for {names}."
    if not analysis.shows_tools:
        return _NO_TOOLS
    if not resolved_format.reads_calls:
        return _NO_FORMAT
    if not analysis.shows_calls:
        return (
            "Round trip: not possible, since the template writes no calls. "
            f"They are read with {resolved_format.origin}."
        )
    total = len(analysis.trials)
    passed = total - len(analysis.failures(resolved_format.format.unstreamed()))
    return (
        f"Round trip: {passed} of {total} kinds of reply "
        "came back whole through template and parser."
    )


def report(resolved_format: ResolvedFormat, join_problem: str | None) -> str:
    """Return all that `callgate check` prints. A `join_problem` rules out `exact_history`."""
    analysis = resolved_format.analysis
    format = resolved_format.format.unstreamed()
    failures = analysis.failures(format)
    passed = {trial.name: trial.text for trial in analysis.trials if trial not in failures}

    sections = []
    if resolved_format.reads_calls:
        sections.append(_section(f"Format, from {resolved_format.origin}", describe(format)))
    if sample_call := _sample_call(resolved_format, passed):
        sections.append(_section("Sample call", sample_call.strip()))
    features = _features(resolved_format, passed)
    features["exact history"] = f"no: {join_problem}" if join_problem else "yes"
    table = "\n".join(f"{feature:24}{answer}" for feature, answer in features.items())
    sections.append(_section("Supports", table))
    for trial in failures:
        if trial not in resolved_format.misread:
            warning = f"Warning: the template writes {trial.name} so that it cannot be read back"
            sections.append(_section(warning, trial.text))
    if problem := resolved_format.problem:
        sections.append(problem)
    sections.append(summary(resolved_format))
    return "\n\n".join(sections)


def _section(heading: str, body: str) -> str:
    return f"{heading}:\n{indent(body, '    ')}"


def _sample_call(resolved_format: ResolvedFormat, passed: dict[str, str]) -> str | None:
    """Return a call as the template wrote it, or else as the format would write one."""
    if passed.get(ONE_CALL):
        return passed[ONE_CALL]
    enforceable = resolved_format.enforceable
    return enforceable.calls[0].write([_SAMPLE_CALL]) if enforceable else None


def _features(resolved_format: ResolvedFormat, passed: dict[str, str]) -> dict[str, str]:
    """Say which features the model has. `passed` holds the trials that were read back, by name."""
    analysis = resolved_format.analysis
    enforceable = resolved_format.enforceable
    reasoning = resolved_format.format.reasoning
    has_parallel_calls = PARALLEL in passed and (not enforceable or enforceable.calls[0].parallel)
    has_reasoning = REASONING in passed or (reasoning and not reasoning.assumed)
    # A template that writes no calls cannot show what the model does with them.
    unproven = "unknown" if resolved_format.reads_calls and not analysis.shows_calls else "no"
    return {
        "tools in the prompt": "yes" if analysis.shows_tools else "no",
        "parallel calls": "yes" if has_parallel_calls else unproven,
        "text beside calls": "yes" if TEXT_BESIDE in passed else unproven,
        "reasoning": "yes" if has_reasoning else "no",
        "tool_choice and strict": "yes" if enforceable else "no",
    }
