"""Choosing the next token from logits, in the order and with the meaning that vLLM gives each parameter."""

import torch

from callgate_router.engine import Generation, Logprob

_GREEDY_BELOW = 1e-5
_ALMOST_NEVER = 1e9


class Sampler:
    def __init__(self, generation: Generation) -> None:
        self.output: list[int] = []
        self._sampling = generation.sampling
        self._prompt = generation.prompt
        self._random = torch.Generator()
        if generation.sampling.seed is None:
            self._random.seed()
        else:
            self._random.manual_seed(generation.sampling.seed)

    def choose(self, logits: torch.Tensor) -> int:
        logits = self._penalised(logits.clone())
        if self._sampling.temperature < _GREEDY_BELOW:
            token = logits.argmax()
        else:
            weights = self._truncated((logits / self._sampling.temperature).softmax(-1))
            token = torch.multinomial(weights, 1, generator=self._random)
        self.output.append(int(token))
        return self.output[-1]

    def score(self, logits: torch.Tensor, token: int) -> list[Logprob] | None:
        """Log probabilities are the model's own, before any parameter changes them."""
        if self._sampling.logprobs is None:
            return None
        logprobs = logits.log_softmax(-1)
        values, ids = logprobs.topk(self._sampling.logprobs)
        return [Logprob(float(logprobs[token]), list(zip(ids.tolist(), values.tolist(), strict=True)))]

    def _penalised(self, logits: torch.Tensor) -> torch.Tensor:
        sampling = self._sampling
        for token, bias in (sampling.logit_bias or {}).items():
            logits[token] += bias
        if len(self.output) < sampling.min_tokens:
            logits[list(sampling.stop_token_ids)] -= _ALMOST_NEVER  # A grammar may allow nothing else.
        if (penalty := sampling.repetition_penalty) != 1:
            seen = list({*self._prompt, *self.output})
            logits[seen] = torch.where(logits[seen] > 0, logits[seen] / penalty, logits[seen] * penalty)
        if self.output and (sampling.frequency_penalty or sampling.presence_penalty):
            tokens, counts = torch.tensor(self.output).unique(return_counts=True)  # type: ignore[no-untyped-call]
            logits[tokens] -= sampling.frequency_penalty * counts + sampling.presence_penalty
        return logits

    def _truncated(self, weights: torch.Tensor) -> torch.Tensor:
        sampling = self._sampling
        weights[weights < sampling.min_p * weights.max()] = 0
        if 0 < sampling.top_k < len(weights):
            weights[weights < weights.topk(sampling.top_k).values[-1]] = 0
        if sampling.top_p < 1:
            ordered, ids = weights.sort(descending=True)
            weights[ids[1:][ordered.cumsum(0)[:-1] >= sampling.top_p * ordered.sum()]] = 0
        return weights
