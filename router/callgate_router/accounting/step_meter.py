"""What is counted for each engine step of one choice."""

from collections.abc import Callable
from time import monotonic

from callgate_router.accounting.histogram import HistogramSeries


class StepMeter:
    """Times the steps, and charges their tokens if there is a limit to `charge` them to."""

    __slots__ = ("_charge", "_gaps", "_last_step_at", "_on_first_step")

    def __init__(
        self,
        gaps: HistogramSeries,
        on_first_step: Callable[[], None],
        charge: Callable[[int], None] | None,
    ) -> None:
        self._gaps = gaps
        self._on_first_step = on_first_step
        self._charge = charge
        self._last_step_at = 0.0

    def step(self, tokens: int) -> None:
        """This runs for every token."""
        now = monotonic()
        if self._last_step_at:
            self._gaps.observe(now - self._last_step_at)
        else:
            self._on_first_step()
        self._last_step_at = now
        if self._charge:
            self._charge(tokens)
