"""Parsing a text in several chunkings, which must all agree."""

import random
from itertools import pairwise

import callgate
from tests.support.samples import TOOLS


def chunkings(text):
    """Return the text whole, character by character, and split at random places."""
    splits = sorted(random.Random(text).sample(range(len(text)), len(text) // 4))
    random_chunks = [text[start:end] for start, end in pairwise([0, *splits, len(text)])]
    return [[text], list(text), random_chunks]


def events_of(format, chunks, tools=TOOLS, prompt="", cut=False):
    parser = format.parser(tools, prompt=prompt)
    return [event for chunk in chunks for event in parser.feed(chunk)] + parser.finish(cut)


def parse_whole(format, text, **options):
    """Return the message that the format reads when the text comes in one chunk."""
    return callgate.collect(events_of(format, [text], **options))


def parse(format, text, **options):
    """Return the message that the format reads, and check that the chunking does not change it."""
    whole, *others = (
        callgate.collect(events_of(format, chunks, **options)) for chunks in chunkings(text)
    )
    assert others == [whole, whole], text
    return whole
