"""The calls of one choice: their ids, whether each may be run, and how good they were."""

import os
import secrets
import string
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from callgate_parsers.core.events import CallArguments, CallEnd, CallStart, Event
from callgate_parsers.streaming.parser import Parser, StreamParser
from callgate_router.core.events import CallOpened, CallOutcome
from callgate_router.models.constraints.demands import DeclaredSchema, Relaxations
from callgate_router.models.constraints.quick_check import fits_if_quick
from callgate_router.models.constraints.schema_sandbox import run_in_sandbox
from callgate_router.models.constraints.validation import fits_enforced_part, which_fit
from callgate_router.models.prompts.history import SHORT_ID_LENGTH

_SHORT_ID_CHARACTERS = string.ascii_letters + string.digits
_MAX_QUICK_CHECKS = 4  # They run on the event loop.


@dataclass(slots=True)
class Call:
    """A call that the model has begun."""

    index: int
    schema: DeclaredSchema | None  # None if no tool has its name.
    pieces: list[str]  # Of its arguments.
    is_well_formed: bool = False
    fits_schema: bool | None = None  # None until it is checked, or if that took too long.

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)


class CallTracker:
    """Follows the calls in one choice's events. `schemas` are by the name of the tool."""

    __slots__ = (
        "_pieces", "_schemas", "_short_ids", "_single_call", "calls", "limit_is_reached",
        "unchecked_strict_calls",
    )  # fmt: skip

    def __init__(
        self,
        schemas: dict[str, DeclaredSchema] | None = None,
        short_ids: bool = False,
        single_call: bool = False,
    ) -> None:
        self.limit_is_reached = False  # Whether the one call that was allowed has been made.
        self.calls: list[Call] = []
        # The parser reads more spellings of a call than set off the grammar. So a strict tool's
        # arguments may not have been constrained, and must be checked before the call may run.
        self.unchecked_strict_calls: list[Call] = []
        self._pieces: list[str] = []  # Those of the last call.
        self._schemas = schemas or {}
        self._short_ids = short_ids
        self._single_call = single_call

    @property
    def all_are_well_formed(self) -> bool:
        """Whether there are calls, and none of them is broken."""
        return bool(self.calls) and all(call.is_well_formed for call in self.calls)

    def impose(self, schemas: dict[str, DeclaredSchema]) -> None:
        """Have the calls of these tools checked too, although the client did not ask for that."""
        self._schemas = self._schemas | schemas

    def track(self, event: Event) -> Event:
        """Note a parser's event, and return it as the client is to get it."""
        if type(event) is CallArguments:
            self._pieces.append(event.text)
        elif type(event) is CallStart:
            self._pieces = []
            self.calls.append(Call(event.index, self._schemas.get(event.name), self._pieces))
            return CallOpened(event.index, event.name, self._new_id())
        elif type(event) is CallEnd and self.calls:
            call = self.calls[-1]
            call.is_well_formed = event.complete
            if event.complete and call.schema and (call.schema.strict or call.schema.imposed):
                self.unchecked_strict_calls.append(call)
            self.limit_is_reached = self._single_call
        return event

    def outcomes(self, parser: Parser, was_cut: bool) -> list[CallOutcome]:
        """How each call that `parser` read went. `was_cut` says whether a limit ended the choice.

        A parser that is a plugin's class reports neither repairs, nor the calls that were too
        broken to go out as calls.
        """
        lost_calls = parser.lost_calls if isinstance(parser, StreamParser) else []
        repaired = parser.repaired_calls if isinstance(parser, StreamParser) else set()
        outcomes: list[CallOutcome] = ["truncated" if cut else "malformed" for cut in lost_calls]
        for call in self.calls:
            if not call.is_well_formed:
                outcomes.append("truncated" if was_cut and call is self.calls[-1] else "malformed")
            elif not call.schema:
                outcomes.append("unknown_tool")
            elif call.fits_schema is False:  # None, a check that took too long, is not its fault.
                outcomes.append("against_schema")
            else:
                outcomes.append("repaired" if call.index in repaired else "valid")
        return outcomes

    def _new_id(self) -> str:
        if self._short_ids:
            return "".join(secrets.choice(_SHORT_ID_CHARACTERS) for _ in range(SHORT_ID_LENGTH))
        return f"call_{os.urandom(12).hex()}"


async def check_schemas(calls: list[Call], tenant: str, cpu_s: float) -> None:
    """Set `fits_schema` of the well-formed calls, as far as `cpu_s` allows.

    In the sandbox, each schema is compiled once, however many calls it has.
    """
    calls_by_tool: defaultdict[str, list[Call]] = defaultdict(list)
    schemas = {}
    for number, call in enumerate(calls):
        if not (call.schema and call.is_well_formed):
            continue
        if call.fits_schema is None and number < _MAX_QUICK_CHECKS:
            call.fits_schema = fits_if_quick(call.schema.value, call.arguments)
        if call.fits_schema is None:
            calls_by_tool[call.schema.param].append(call)
            schemas[call.schema.param] = call.schema.value
    if not schemas:
        return
    jobs = [
        partial(which_fit, schemas[param], [call.arguments for call in its_calls])
        for param, its_calls in calls_by_tool.items()
    ]
    results = await run_in_sandbox(tenant, jobs, cpu_s)
    for its_calls, verdicts in zip(calls_by_tool.values(), results, strict=False):
        for call, fits in zip(its_calls, verdicts, strict=True):
            call.fits_schema = fits


async def unfit_calls(
    calls: list[Call], relaxations: Relaxations, tenant: str, cpu_s: float
) -> set[int]:
    """Check calls to strict and imposed schemas, and return the indexes of those that may not run.

    A strict schema must be shown to fit. An imposed one stops a call only if the call is shown to
    break a part of it that is enforced.
    """
    await check_schemas(calls, tenant, cpu_s)
    unfit = set()
    jobs = {}
    for call in calls:
        assert call.schema
        if call.schema.strict and not call.fits_schema:
            unfit.add(call.index)
        elif call.fits_schema is False:
            jobs[call.index] = partial(fits_enforced_part, call.schema, relaxations, call.arguments)
    if jobs:
        verdicts = await run_in_sandbox(tenant, list(jobs.values()), cpu_s)
        unfit |= {index for index, fits in zip(jobs, verdicts, strict=False) if not fits}
    return unfit
