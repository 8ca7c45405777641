"""The pages' links work, and no page or configuration key is left out."""

import pytest

from callgate_router.config.replicas import EngineReplicas, Prefill
from callgate_router.config.router import Cors, Listen, RouterConfig, Tls
from callgate_router.config.schema import Config, ModelConfig
from tests.docs.pages import PAGES, README, anchors, local_links, name_of


def broken_links(page):
    broken = []
    for link in local_links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_a_file_and_a_heading(page):
    assert broken_links(page) == []


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n\n```sh\n# comment\n```\n\n"
        "[a](#a-title) [b](page.md#a-title) [c](https://example.com) `[d](code)`\n"
        "[e](#comment) [f](page.md#other) ![g](folder/missing.png)\n"
    )
    assert broken_links(page) == ["#comment", "page.md#other", "folder/missing.png"]


def test_the_readme_links_to_every_page():
    unlinked = {name_of(page) for page in PAGES} - set(local_links(README))
    assert unlinked == {"README.md"}


def test_every_configuration_key_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    sections = (Config, ModelConfig, EngineReplicas, Prefill, RouterConfig, Listen, Tls, Cors)
    keys = [key for section in sections for key in section.model_fields]
    assert [key for key in keys if f"{key}`" not in text] == []
