"""`reasoning_effort` becomes the nearest level that the template knows."""

import pytest

from callgate_parsers.derive.efforts import find_efforts, nearest_effort
from callgate_parsers.derive.probes import Prober
from callgate_parsers.templates.template import Template
from tests.support import shared, tokenizers
from tests.support.rendering import conversation, render
from tests.support.samples import user

EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"]


@shared.needs_templates
@pytest.mark.parametrize(
    ("name", "asked", "given"),
    [
        ("gpt-oss", "none", "low"),
        ("gpt-oss", "minimal", "low"),
        ("gpt-oss", "medium", "medium"),
        ("gpt-oss", "max", "high"),
        ("glm-5.2", "low", "high"),
        ("glm-5.2", "max", "max"),
        ("deepseek-v4", "low", "low"),
        ("deepseek-v4", "high", "high"),
        ("deepseek-v4", "xhigh", "max"),
        ("solar-open", "none", "minimal"),
        ("solar-open", "medium", "high"),
        ("cohere2-moe", "none", "none"),
        ("cohere2-moe", "minimal", "high"),
    ],
)
def test_the_prompt_is_that_of_the_nearest_level(name, asked, given):
    thinks = asked != "none"
    variables = {"reasoning_effort": given, "enable_thinking": thinks, "thinking": thinks}
    expected = render(name, user("Hi"), chat_template_kwargs=variables)
    assert render(name, user("Hi"), reasoning_effort=asked) == expected


def test_a_template_that_refuses_unknown_levels_gets_only_its_own():
    source = (
        "{{ raise_exception('No.') if reasoning_effort not in ['low', 'high'] }}"
        "{{ reasoning_effort }} {{ messages[-1].content }}"
    )
    known = find_efforts(Prober(Template(source)))
    assert [nearest_effort(effort, known) for effort in EFFORTS] == ["low"] * 3 + ["high"] * 4


@pytest.mark.parametrize("kind", ["small", "v13"])
def test_a_model_without_levels_ignores_the_effort(kind):
    model = tokenizers.load(kind)
    with_effort = model.encode(conversation(user("Hi"), reasoning_effort="high"))
    assert with_effort == model.encode(conversation(user("Hi")))
