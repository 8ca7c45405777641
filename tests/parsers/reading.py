"""Parsing a text in several chunkings, which must all agree."""

import random

import callgate
from tests.samples import TOOLS


def chunkings(text):
    rng = random.Random(text)
    cuts = sorted(rng.sample(range(len(text)), len(text) // 4))
    return [[text], list(text), [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]]


def events_of(format, chunks, tools=TOOLS, prompt="", cut=False):
    parser = format.parser(tools, prompt=prompt)
    return [event for chunk in chunks for event in parser.feed(chunk)] + parser.finish(cut)


def parse(format, text, **options):
    first, *others = (callgate.collect(events_of(format, chunks, **options)) for chunks in chunkings(text))
    assert others == [first, first], text
    return first
