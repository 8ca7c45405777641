"""Choosing and scoring tokens by logits. Parameters apply in vLLM's order, with its meanings."""

import torch

from callgate_router.core.engine import Generation, Logprob, PromptScores
from callgate_router.core.errors import grammar_dead_end

_GREEDY_BELOW_TEMPERATURE = 1e-5
_HUGE_PENALTY = 1e9


class Sampler:
    """Chooses the tokens of one generation. `output` has those chosen so far."""

    def __init__(self, generation: Generation) -> None:
        self.output: list[int] = []
        self._sampling = generation.sampling
        self._prompt = generation.prompt
        self._resumed = generation.resumed_tokens
        self._random = torch.Generator()
        if generation.sampling.seed is None:
            self._random.seed()
        else:
            self._random.manual_seed(generation.sampling.seed)

    def choose(self, logits: torch.Tensor) -> int:
        logits = self._restricted(self._penalised(logits.clone()))
        if logits.max().isneginf():
            raise grammar_dead_end()
        if self._sampling.temperature < _GREEDY_BELOW_TEMPERATURE:
            token = logits.argmax()
        else:
            weights = self._truncated((logits / self._sampling.temperature).softmax(-1))
            token = torch.multinomial(weights, 1, generator=self._random)
        self.output.append(int(token))
        return self.output[-1]

    def score(self, logits: torch.Tensor, token: int) -> list[Logprob] | None:
        """The token's log probability, if asked for. It is the model's own, with no penalty."""
        if self._sampling.logprobs is None:
            return None
        logprobs = logits.log_softmax(-1)
        values, ids = logprobs.topk(self._sampling.logprobs)
        alternatives = list(zip(ids.tolist(), values.tolist(), strict=True))
        return [Logprob(float(logprobs[token]), alternatives)]

    def _penalised(self, logits: torch.Tensor) -> torch.Tensor:
        sampling = self._sampling
        for token, bias in (sampling.logit_bias or {}).items():
            logits[token] += bias
        if len(self.output) < sampling.min_tokens:
            # Not minus infinity, since a grammar may allow nothing but a stop token.
            logits[list(sampling.stop_token_ids)] -= _HUGE_PENALTY
        if (penalty := sampling.repetition_penalty) != 1:
            seen = list({*self._prompt, *self.output})
            scores = logits[seen]
            logits[seen] = torch.where(scores > 0, scores / penalty, scores * penalty)
        if self.output and (sampling.frequency_penalty or sampling.presence_penalty):
            tokens, counts = torch.unique(torch.tensor(self.output), return_counts=True)
            logits[tokens] -= sampling.frequency_penalty * counts + sampling.presence_penalty
        return logits

    def _restricted(self, logits: torch.Tensor) -> torch.Tensor:
        sampling = self._sampling
        if allowed := list(sampling.allowed_token_ids):
            only_allowed = torch.full_like(logits, -torch.inf)
            only_allowed[allowed] = logits[allowed]
            logits = only_allowed
        written = self._resumed + self.output if sampling.bad_words else []
        for *beginning, last in sampling.bad_words:
            if not beginning or written[-len(beginning) :] == beginning:
                logits[last] = -torch.inf
        return logits

    def _truncated(self, weights: torch.Tensor) -> torch.Tensor:
        """The probabilities, with 0 for the tokens that `min_p`, `top_k` and `top_p` rule out."""
        sampling = self._sampling
        weights[weights < sampling.min_p * weights.max()] = 0
        if 0 < sampling.top_k < len(weights):
            weights[weights < weights.topk(sampling.top_k).values[-1]] = 0
        if sampling.top_p < 1:
            ordered, ids = weights.sort(descending=True)
            is_past_top_p = ordered.cumsum(0)[:-1] >= sampling.top_p * ordered.sum()
            weights[ids[1:][is_past_top_p]] = 0
        return weights


class PromptScorer:
    """Scores a prompt's tokens, as its parts are read in order."""

    def __init__(self, prompt: list[int], alternatives: int) -> None:
        self._unscored = torch.tensor(prompt[1:], dtype=torch.long)
        self._alternatives = alternatives
        self._ids = self._logprobs = self._ranks = b""

    def add(self, logits: torch.Tensor) -> None:
        """`logits` has a row for each token that was read, which predicts the one after it."""
        own, self._unscored = self._unscored[: len(logits), None], self._unscored[len(logits) :]
        logprobs = logits[: len(own)].float().log_softmax(-1)
        ids = torch.cat([own, logprobs.topk(self._alternatives).indices], dim=1)
        chosen = logprobs.gather(1, ids)
        self._ids += ids.int().numpy().tobytes()
        self._logprobs += chosen.numpy().tobytes()
        self._ranks += ((logprobs > chosen[:, :1]).sum(1) + 1).int().numpy().tobytes()

    @property
    def scores(self) -> PromptScores:
        return PromptScores(
            width=1 + self._alternatives, ids=self._ids, logprobs=self._logprobs, ranks=self._ranks
        )
