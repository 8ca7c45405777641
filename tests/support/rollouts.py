"""Sampled tool loops as a trainer runs them, and what it needs to be true of them."""

import random
from itertools import pairwise
from typing import NamedTuple

from tests.support.samples import WEATHER, user

_CITIES = ("Paris", "Oslo", "Lima", "Zürich", "Kyoto", "Accra", "São Paulo", "Perth", "Kraków")


class Step(NamedTuple):
    """One request of a loop."""

    prompt: list[int]
    output: list[int]
    logprobs: list[float]
    cached_tokens: int
    has_calls: bool


def rollout(client, seed, turns, **fields):
    """A loop at temperature 1. A call gets a result, and any other reply a new question.

    It has no grammar, since vLLM would then give logprobs among the tokens that the grammar allows.
    """
    choices = random.Random(seed)

    def question():
        return user(f"What is the weather in {choices.choice(_CITIES)}?")

    def result(call):
        content = f'{{"celsius": {choices.randrange(35)}}}'
        return {"role": "tool", "tool_call_id": call["id"], "content": content}

    messages = question()
    steps = []
    for turn in range(turns):
        response = client.chat(
            messages,
            tools=[WEATHER],
            temperature=1,
            seed=1000 * seed + turn,
            logprobs=True,
            return_token_ids=True,
            **fields,
        )
        reply = response.raise_for_status().json()
        [choice] = reply["choices"]
        calls = choice["message"].get("tool_calls", [])
        steps.append(
            Step(
                prompt=reply["prompt_token_ids"],
                output=choice["token_ids"],
                logprobs=[each["logprob"] for each in choice["logprobs"]["content"]],
                cached_tokens=reply["usage"]["prompt_tokens_details"]["cached_tokens"],
                has_calls=bool(calls),
            )
        )
        messages += [choice["message"], *(list(map(result, calls)) or question())]
    return steps


def extensions(steps):
    """For each later prompt, whether it begins with the prompt before it and that one's output."""
    sequences = [(before.prompt + before.output, after.prompt) for before, after in pairwise(steps)]
    return [prompt[: len(sequence)] == sequence for sequence, prompt in sequences]


def logprob_errors(client, steps, model):
    """How far each returned logprob is from that of one pass over the final sequence."""
    sequence = steps[-1].prompt + steps[-1].output
    body = {"model": model, "prompt": sequence, "max_tokens": 0, "echo": True, "logprobs": 0}
    [choice] = client.http.post("/v1/completions", json=body).raise_for_status().json()["choices"]
    one_pass = choice["logprobs"]["token_logprobs"]
    return [
        abs(logprob - one_pass[len(step.prompt) + offset])
        for step in steps
        for offset, (_, logprob) in enumerate(zip(step.output, step.logprobs, strict=True))
    ]
