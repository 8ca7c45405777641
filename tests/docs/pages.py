"""The project's Markdown pages, and the code blocks, headings and links in them."""

import re
import shlex
from collections import Counter
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])

_CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
_INLINE_CODE = re.compile(r"`[^`]+`")
_HEADING = re.compile(r"^#+ (.+)", re.MULTILINE)
_LINK = re.compile(r"\]\(([^)\s]+)")


class CodeBlock(NamedTuple):
    """A fenced block. If the page's next block is marked `text`, that is this one's `output`."""

    language: str
    code: str
    output: str | None


def name_of(page):
    return str(page.relative_to(ROOT))


def code_blocks(page, language):
    found = _CODE_BLOCK.findall(page.read_text())
    following = [*found[1:], ("", "")]
    return [
        CodeBlock(language, code, next_code if next_language == "text" else None)
        for (own_language, code), (next_language, next_code) in zip(found, following, strict=False)
        if own_language == language
    ]


def commands(page, prefix):
    """The words that follow `prefix`, for each command that begins with it in the page's blocks."""
    found = []
    for block in code_blocks(page, "sh"):
        for line in block.code.replace("\\\n", " ").splitlines():
            if line.startswith(f"{prefix} "):
                found.append(shlex.split(line.removeprefix(prefix), comments=True))
    return found


def anchors(page):
    """The anchors that GitHub gives the page's headings. It numbers those that repeat."""
    found = set()
    repeats = Counter()
    for heading in _HEADING.findall(_prose(page)):
        anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
        found.add(f"{anchor}-{repeats[anchor]}" if repeats[anchor] else anchor)
        repeats[anchor] += 1
    return found


def local_links(page):
    """The targets of the page's links and images, except those on the web."""
    targets = _LINK.findall(_INLINE_CODE.sub("", _prose(page)))
    return [target for target in targets if "://" not in target]


def _prose(page):
    """The page without its code blocks, in which a comment would look like a heading."""
    return _CODE_BLOCK.sub("", page.read_text())
