"""Choosing the model that a request tries next, and its version."""

from collections.abc import Callable

from callgate_router.accounting.metrics import FallbackReason
from callgate_router.accounting.request_accounting import RequestAccounting
from callgate_router.core.errors import NoReplica, QueueFull, RequestError, no_replica
from callgate_router.models.served_model import ModelVersion, ServedModel
from callgate_router.routing.weighted import choose_by_weight

_MAX_VANISHED_VERSIONS = 4  # Each means that the prompt is built once more.


class Candidates:
    """The models that may answer one request: its target, and then its route's fallbacks.

    The first that has a replica is tried. If none has, the request waits for the first that can
    get one. `find` lists them by the present catalog, which may change while a request waits.
    """

    def __init__(
        self, find: Callable[[], list[ServedModel]], key: bytes, accounting: RequestAccounting
    ) -> None:
        self.is_settled = False  # Once the client has seen output, no other may be tried.
        self._find = find
        self._key = key
        self._accounting = accounting
        self._refusals: dict[ServedModel, RequestError] = {}
        self._vanished_versions = 0
        self._model: ServedModel | None = None  # The one that is being tried.
        self._is_on_fallback = False
        self._has_fallen_back = False

    async def next(self) -> ModelVersion:
        """The version to try. If no model is left, this raises the most helpful refusal."""
        while remaining := self._remaining():
            model = next((model for model in remaining if model.running), remaining[0])
            self._move_to(model)
            if running := model.running:
                return _choose_version(running, self._key)
            try:
                return await model.upcoming_version()
            except NoReplica as error:
                self._refusals[model] = error
        raise self._most_helpful_refusal()

    def note_refusal(self, error: RequestError) -> bool:
        """Note why the model that was tried did not answer. Return whether another may be tried."""
        assert self._model
        if isinstance(error, NoReplica) and self._vanished_versions < _MAX_VANISHED_VERSIONS:
            self._vanished_versions += 1  # The model may still answer, in another version.
            return True
        # A fallback may lack what the request needs, such as a format for tool calls.
        is_unfit = self._is_on_fallback and error.status == 400 and not self._accounting.has_started
        if _fallback_reason(error) or is_unfit:
            self._refusals[self._model] = error
            return True
        return False

    def should_give_up(self, version: ModelVersion) -> bool:
        """Whether `version` has no replica, while another version or model that may answer has."""
        if self.is_settled:
            return False
        running = [each.id for model in self._remaining() for each in model.running]
        return bool(running) and version.id not in running

    def forget_refusals(self) -> None:
        """Their tracebacks would keep the request's prompt in a reference cycle."""
        self._refusals.clear()

    def _remaining(self) -> list[ServedModel]:
        return [model for model in self._find() if model not in self._refusals]

    def _move_to(self, model: ServedModel) -> None:
        self._model = model
        target = self._find()[0]
        self._is_on_fallback = model is not target
        if self._is_on_fallback and not self._has_fallen_back:
            self._has_fallen_back = True
            reason = _fallback_reason(self._refusals.get(target) or no_replica()) or "no_replica"
            self._accounting.count_fallback(target.names[0], reason)
            target.ask_for_replica()
        self._accounting.move_to(model.names[0])

    def _most_helpful_refusal(self) -> RequestError:
        if not self._refusals:
            return no_replica()  # The name has left the catalog.
        model = max(self._refusals, key=lambda model: _helpfulness(self._refusals[model]))
        self._accounting.move_to(model.names[0])
        return self._refusals[model]


def _choose_version(running: dict[ModelVersion, int], key: bytes) -> ModelVersion:
    """During an update, each version gets the share of the conversations that its replicas have."""
    if len(running) == 1:
        return next(iter(running))
    chosen = choose_by_weight({version.id: count for version, count in running.items()}, key)
    return next(version for version in running if version.id == chosen)


def _fallback_reason(error: RequestError) -> FallbackReason | None:
    if isinstance(error, NoReplica) or error.code == "adapter_failed":
        return "no_replica"
    if isinstance(error, QueueFull):
        return "queue_full"
    return "context_length" if error.overflow else None


def _helpfulness(error: RequestError) -> tuple[bool, int, bool]:
    """A full queue is worth a retry. Otherwise a client should shorten its prompt least."""
    _, context_length = error.overflow or (0, 0)
    return isinstance(error, QueueFull), context_length, isinstance(error, NoReplica)
