"""`callgate.LLM` warns of a field that it does not know."""

import inspect
import warnings

import pytest

import callgate
from tests.support.models import SMALL
from tests.support.samples import user, write_script

TYPO = "The unknown field 'temprature' is ignored; did you mean 'temperature'?"
FIRST_ARGUMENTS = {"chat": user("Hi"), "chat_each": [user("Hi")] * 3, "complete": "Hi"}


@pytest.fixture(scope="module")
def llm(tmp_path_factory):
    script = write_script(tmp_path_factory.mktemp("replay") / "script", {"": "Hello."})
    with callgate.LLM(SMALL, engine="replay", replay=script, replay_step_ms=0) as llm:
        yield llm


def warnings_of(llm, method, **fields):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        getattr(llm, method)(FIRST_ARGUMENTS[method], **fields)
    return [str(warning.message) for warning in caught if warning.category is UserWarning]


@pytest.mark.parametrize("method", FIRST_ARGUMENTS)
def test_a_misspelt_field_gives_one_warning_at_the_callers_line(llm, method):
    line_before = inspect.currentframe().f_lineno
    with pytest.warns(UserWarning, match="temprature") as caught:
        getattr(llm, method)(FIRST_ARGUMENTS[method], temprature=0)
    [warning] = [each for each in caught if each.category is UserWarning]
    assert str(warning.message) == TYPO
    assert (warning.filename, warning.lineno) == (__file__, line_before + 2)


def test_the_request_is_still_answered(llm):
    with pytest.warns(UserWarning, match="max_token"):
        reply = llm.chat(user("Hi"), max_token=1)
    assert reply["choices"][0]["message"]["content"] == "Hello."


@pytest.mark.parametrize(
    ("method", "fields", "expected"),
    [
        ("chat", {"colour": "red"}, ["The unknown field 'colour' is ignored."]),
        (
            "chat",
            {"temprature": 0, "seed": 1, "extra_body": {}},
            [TYPO, "The unknown field 'extra_body' is ignored."],
        ),
        ("complete", {"documents": []}, ["The unknown field 'documents' is ignored."]),
        ("chat", {"suffix": "."}, ["The unknown field 'suffix' is ignored."]),
    ],
    ids=["no field is near", "several", "a field of chats only", "a field of completions only"],
)
def test_each_unknown_field_is_named(llm, method, fields, expected):
    assert warnings_of(llm, method, **fields) == expected


@pytest.mark.parametrize("method", FIRST_ARGUMENTS)
@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0, "max_tokens": 2, "stop": ["x"], "top_k": 5},
        {"user": "someone", "metadata": {"a": "b"}, "store": False, "service_tier": "auto"},
    ],
    ids=["honoured", "ignored on purpose"],
)
def test_a_known_field_gives_no_warning(llm, method, fields):
    assert warnings_of(llm, method, **fields) == []


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_refused_field_is_an_error_and_no_warning(llm):
    with pytest.raises(callgate.RequestError, match="use_beam_search"):
        llm.chat(user("Hi"), use_beam_search=True)
