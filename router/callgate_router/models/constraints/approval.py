"""Finding a grammar that enforces a request's demands at a cost that other tenants can bear.

A grammar is built in the sandbox, and then tried by an engine. If it fails, the part that is to
blame is looked for. A strict part gets the request a 400, and any other is left unenforced.
"""

import hashlib
import time
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from callgate_router.core.engine import Engine, Grammar, GrammarVerdict
from callgate_router.core.errors import RequestError
from callgate_router.models.constraints.demands import DeclaredSchema, Demands, Relaxations
from callgate_router.models.constraints.grammars import (
    BuiltGrammar,
    PatternProbe,
    ReplyShape,
    build_grammar,
)
from callgate_router.models.constraints.schema_sandbox import run_in_sandbox

_BUILD_CPU_S = 2
_SEARCH_S = 30  # For trying the parts of one request's grammar.
_MAX_QUOTED_CHARACTERS = 100
_TOO_COSTLY_TO_BUILD = "it takes too much time or memory to compile"
_TOO_MANY_PATTERNS = GrammarVerdict("the request's patterns take too long to try")


class Approved(Struct, frozen=True):
    """A grammar that is safe to use, and what it leaves out of the demands."""

    grammar: Grammar
    relaxations: Relaxations


def fingerprint(demands: Demands, shape: ReplyShape | None) -> bytes:
    """Return a digest of all that decides the grammar, for one model."""
    reasoning_state = None
    if shape and (reasoning := shape.format.reasoning):
        tail = shape.prompt_tail
        reasoning_state = (reasoning.is_open_after(tail), reasoning.is_closed_after(tail))
    return hashlib.sha256(msgspec.json.encode((demands, bool(shape), reasoning_state))).digest()


class GrammarApproval:
    """The search for one request's grammar."""

    def __init__(
        self, demands: Demands, shape: ReplyShape | None, tenant: str, engine: Engine
    ) -> None:
        self._demands = demands
        self._shape = shape
        self._tenant = tenant
        self._engine = engine
        self._relaxations = Relaxations()
        self._verdicts: dict[str, GrammarVerdict] = {}  # By the tag.
        self._spent_s = 0.0

    async def run(self) -> Approved:
        """Return the grammar, or raise a 400 that names what cannot be enforced."""
        result = await self._attempt(self._demands)
        parts = self._demands.parts()
        if isinstance(result, str) and parts:
            is_only_part = len(parts) == 1 and parts[0][1] == self._demands
            for schema, alone in parts:
                await self._relax_until_it_passes(schema, alone, result if is_only_part else None)
            result = await self._attempt(self._demands)
        # If the parts cost too much only together, those that the client did not ask for go first.
        imposed = tuple(schema.param for schema, _ in parts if schema.imposed)
        optional = tuple(schema.param for schema, _ in parts if not schema.strict)
        for given_up in (imposed, optional):
            if isinstance(result, str) and given_up:
                self._relaxations = Relaxations(wholly=given_up)
                result = await self._attempt(self._demands)
        if isinstance(result, str):
            raise _refusal(self._demands.param, result)
        return Approved(result, self._relaxations)

    async def _relax_until_it_passes(
        self, schema: DeclaredSchema, alone: Demands, known_problem: str | None
    ) -> None:
        while schema.param not in self._relaxations.wholly:
            if not known_problem and self._spent_s > _SEARCH_S:
                return
            result = known_problem or await self._attempt(alone)
            known_problem = None
            if not isinstance(result, str):
                return
            if schema.strict:
                raise _refusal(schema.param, result)
            self._relaxations = self._relaxations.one_step_further(schema)

    async def _attempt(self, demands: Demands) -> Grammar | str:
        """Build and try a grammar, without its costly patterns. Return it, or else its problem."""
        built = await self._build(demands)
        if isinstance(built, BuiltGrammar) and await self._drop_costly_patterns(built.probes):
            built = await self._build(demands)
        if isinstance(built, str):
            return built
        verdict = await self._try(built.tag)
        if verdict.problem:
            return verdict.problem
        parts = [await self._try(probe.tag) for probe in built.probes]
        return Grammar(built.tag, mask_s=max(each.mask_s for each in (verdict, *parts)))

    async def _build(self, demands: Demands) -> BuiltGrammar | str:
        job = partial(build_grammar, replace(demands, relaxations=self._relaxations), self._shape)
        started_at = time.monotonic()
        try:
            results = await run_in_sandbox(self._tenant, [job], _BUILD_CPU_S)
        except RequestError as error:
            if error.status == 400 and demands.imposed_tools:
                return error.message  # If another schema is to blame, it raises when tried alone.
            raise
        finally:
            self._spent_s += time.monotonic() - started_at
        return results[0] if results else _TOO_COSTLY_TO_BUILD

    async def _drop_costly_patterns(self, probes: list[PatternProbe]) -> bool:
        """Try each pattern, the strict ones first, and return whether any was dropped."""
        before = self._relaxations
        for probe in sorted(probes, key=lambda probe: not probe.strict):
            may_try = self._spent_s <= _SEARCH_S or probe.tag in self._verdicts
            verdict = await self._try(probe.tag) if may_try else _TOO_MANY_PATTERNS
            if verdict.problem and probe.strict:
                quoted = repr(probe.pattern[:_MAX_QUOTED_CHARACTERS])
                raise _refusal(probe.param, f"for {quoted}, {verdict.problem}")
            if verdict.problem:
                self._relaxations = self._relaxations.without_pattern(probe.param, probe.pattern)
        return self._relaxations is not before

    async def _try(self, tag: str) -> GrammarVerdict:
        if tag not in self._verdicts:
            self._verdicts[tag] = await self._engine.try_grammar(self._tenant, tag)
            self._spent_s += self._verdicts[tag].trial_s
        return self._verdicts[tag]


def _refusal(param: str, problem: str) -> RequestError:
    return RequestError(f"`{param}` cannot be enforced: {problem}.", param, code="invalid_schema")
