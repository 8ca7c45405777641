"""Translating sampling parameters to vLLM's, and its results back."""

from typing import Any

from vllm.sampling_params import RequestOutputKind, StructuredOutputsParams

from callgate_deployments.engines import vllm_internals
from callgate_router.core.engine import Finished, Logprob, PromptScores, Sampling, Tokens
from callgate_router.core.errors import grammar_dead_end, unavailable


def sampling_params(sampling: Sampling, extra_args: dict[str, Any] | None = None) -> Any:
    grammar = sampling.grammar
    params = vllm_internals.ParamsWithTriedGrammar(
        detokenize=False,
        output_kind=RequestOutputKind.DELTA,
        structured_outputs=StructuredOutputsParams(structural_tag=grammar.tag) if grammar else None,
        stop_token_ids=list(sampling.stop_token_ids),
        max_tokens=sampling.max_tokens,
        min_tokens=sampling.min_tokens,
        temperature=sampling.temperature,
        top_p=sampling.top_p,
        top_k=sampling.top_k,
        min_p=sampling.min_p,
        presence_penalty=sampling.presence_penalty,
        frequency_penalty=sampling.frequency_penalty,
        repetition_penalty=sampling.repetition_penalty,
        seed=sampling.seed,
        logit_bias=sampling.logit_bias,
        logprobs=sampling.logprobs,
        prompt_logprobs=sampling.prompt_logprobs,
        # Otherwise vLLM would make an object for each, on the event loop that all tokens pass.
        flat_logprobs=sampling.prompt_logprobs is not None,
        allowed_token_ids=list(sampling.allowed_token_ids) or None,
        ignore_eos=sampling.ignore_eos,
        extra_args=extra_args or None,
    )
    if sampling.bad_words:
        vllm_internals.set_bad_words(params, [list(ids) for ids in sampling.bad_words])
    return params


def prompt_scores(result: Any, alternatives: int) -> PromptScores:
    ids, logprobs, ranks = vllm_internals.prompt_logprob_rows(result)
    return PromptScores(
        width=1 + alternatives,
        ids=ids.astype("<i4").tobytes(),
        logprobs=logprobs.astype("<f4").tobytes(),
        ranks=ranks.astype("<i4").tobytes(),
    )


def generated_tokens(result: Any, sampling: Sampling) -> Tokens | Finished:
    [delta] = result.outputs
    ids = list(delta.token_ids)
    reason = delta.finish_reason
    alternatives = sampling.logprobs
    if reason == "error" and sampling.grammar:
        raise grammar_dead_end()
    if reason not in (None, "stop", "length"):
        raise unavailable(f"vLLM ended the generation early, with the reason {reason!r}.")
    logprobs = None
    if alternatives is not None:
        steps = zip(ids, delta.logprobs, strict=True)
        logprobs = [_logprob(token, candidates, alternatives) for token, candidates in steps]
    return Finished(reason, ids, logprobs) if reason else Tokens(ids, logprobs)


def _logprob(token: int, candidates: dict[int, Any], alternatives: int) -> Logprob:
    ranked = sorted(candidates.items(), key=lambda item: -item[1].logprob)
    likeliest = [(id, entry.logprob) for id, entry in ranked[:alternatives]]
    return Logprob(candidates[token].logprob, likeliest)
