"""This benchmark makes one slip in the markup of each well-formed call, and counts the outcomes.

It needs `../shared/formats`. vLLM's parsers read the same outputs, where it has one that reads the
template's well-formed calls.
"""

import logging
from collections import Counter, defaultdict
from functools import partial

from transformers import AutoTokenizer
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.tokenizers.hf import get_cached_tokenizer
from vllm.tool_parsers import ToolParserManager

from benchmarks.tables import print_heading, print_row
from callgate_parsers.core.markers import TOKEN
from tests.parsers import slips
from tests.parsers.reading import parse_whole
from tests.support import shared, tokenizers

OUTCOMES = (slips.RIGHT, slips.BROKEN, slips.TWO_READINGS, slips.WRONG)
# For one template of each of these families, the parser that vLLM has for it.
VLLM_PARSERS = {
    "qwen2.5": "hermes",
    "qwen3-coder": "qwen3_coder",
    "glm-4.5": "glm45",
    "kimi-k2": "kimi_k2",
    "deepseek-v3.1": "deepseek_v31",
    "minimax-m2": "minimax_m2",
    "llama-3.2-pythonic": "pythonic",
    "gemma-4": "gemma4",
}


def read_with_callgate(slip):
    message = parse_whole(
        slip.format, slip.text, tools=slip.case["tools"], prompt=slip.case["prompt"]
    )
    return [(call.name, call.arguments, call.complete) for call in message.calls]


def read_with_vllm(parser_class, tokenizer, slip):
    """Return the calls in a whole output. A call counts as complete if its arguments are JSON."""
    request = ChatCompletionRequest(messages=[], tools=slip.case["tools"])
    found = parser_class(tokenizer, request.tools).extract_tool_calls(slip.text, request)
    functions = [call.function for call in found.tool_calls]
    return [
        (each.name, each.arguments, isinstance(slips.decoded(each.arguments), dict))
        for each in functions
    ]


def tokenizer_for(template):
    """Return a tokenizer that has the template's markers, since vLLM's parsers look for them."""
    tokenizer = AutoTokenizer.from_pretrained(tokenizers.folder("granite"))
    tokenizer.add_tokens(sorted(set(TOKEN.findall(shared.source(template)))))
    return get_cached_tokenizer(tokenizer)


def count_outcomes(read, some_slips):
    return Counter(slips.outcome(slip, read(slip)) for slip in some_slips)


def print_outcomes(name, counts):
    total = counts.total()
    shares = [f"{counts[outcome]:,} ({counts[outcome] / total:.1%})" for outcome in OUTCOMES]
    print_row(name, f"{total:,}", *shares)


def report_callgate():
    """Print the outcomes by the kind of body. An output that templates share counts once."""
    by_body = defaultdict(dict)
    for template, entry in shared.INDEX.items():
        for slip in slips.slips_of_template(template) if entry["renders_calls"] else ():
            by_body[type(slip.format.calls[0].body).__name__].setdefault(slip.text.strip(), slip)
    print_heading("Body", "Slips", *OUTCOMES)
    total = Counter()
    for body, distinct_slips in sorted(by_body.items()):
        counts = count_outcomes(read_with_callgate, distinct_slips.values())
        print_outcomes(f"`{body}`", counts)
        total += counts
    print_outcomes("All", total)


def compare_with_vllm():
    print_heading(
        "vLLM's parser", "Slips", "Callgate right", "vLLM right", "Callgate wrong", "vLLM wrong"
    )
    for template, parser_name in VLLM_PARSERS.items():
        parser_class = ToolParserManager.get_tool_parser(parser_name)
        read = partial(read_with_vllm, parser_class, tokenizer_for(template))
        # Only the slip is to count, so a case that vLLM misreads without one is left out.
        fair_slips = [
            slip
            for slip in slips.slips_of_template(template)
            if slips.outcome(slip, read(slip._replace(text=slip.case["text"]))) == slips.RIGHT
        ]
        both = [count_outcomes(reader, fair_slips) for reader in (read_with_callgate, read)]
        shares = [
            f"{counts[outcome] / len(fair_slips):.1%}"
            for outcome in (slips.RIGHT, slips.WRONG)
            for counts in both
        ]
        print_row(f"`{parser_name}`", len(fair_slips), *shares)


def main():
    if not shared.INDEX:
        print("Skipped, since ../shared/formats is absent.")
        return
    logging.disable(logging.ERROR)  # vLLM logs a traceback for each output that it cannot read.
    report_callgate()
    print()
    compare_with_vllm()


if __name__ == "__main__":
    main()
