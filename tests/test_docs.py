import re
from pathlib import Path

import pytest

from callgate_router.config.schema import Config, ModelConfig, Replicas, RouterConfig

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_configuration_key_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    keys = [key for section in (Config, ModelConfig, Replicas, RouterConfig) for key in section.model_fields]
    assert [key for key in keys if f"{key}`" not in text] == []
