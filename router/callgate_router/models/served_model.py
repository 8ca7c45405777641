"""A model as a router serves it: under its names, in one or more versions."""

from copy import copy
from typing import Protocol, Self

from callgate_router.core.engine import Adapter, Engine
from callgate_router.models.constraints.grammar_cache import GrammarCache
from callgate_router.models.images.prompts import ImagePrompts
from callgate_router.models.model import Model
from callgate_router.models.pooling.window import InputWindow


class ModelVersion:
    """A tokenizer and a template, with the engines that have the weights to match.

    A request keeps the one that it began with, even if its stream moves to another replica.
    """

    def __init__(self, id: str, model: Model, engine: Engine) -> None:
        self.id = id
        self.model = model
        self.engine = engine
        self.grammars = GrammarCache(engine)
        self.image_prompts = ImagePrompts(model, model.vision, engine) if model.vision else None
        self.input_window = InputWindow(model.config) if model.pooler else None
        self.adapter: Adapter | None = None

    def with_adapter(self, name: str) -> Self:
        """The same version, for generations that use one of its model's adapters."""
        adapted = copy(self)
        adapted.adapter = self.model.adapters[name].adapter
        return adapted

    @property
    def context_length(self) -> int:
        """The context in tokens. An engine may have shortened it to fit its memory."""
        of_model, of_engine = self.model.context_length, self.engine.context_length
        return min(of_model, of_engine) if of_engine else of_model


class ServedModel(Protocol):
    """One model of the catalog. Its properties may be read from any thread."""

    @property
    def names(self) -> tuple[str, ...]:
        """Its name, and then its aliases."""

    @property
    def adapter_names(self) -> tuple[str, ...]:
        """The adapters that the operator asked for, whether or not they have loaded."""

    @property
    def running(self) -> dict[ModelVersion, int]:
        """The versions that have replicas, and how many each has. An update makes it two."""

    @property
    def current(self) -> ModelVersion | None:
        """The version that describes the model, or None if none has loaded."""

    @property
    def is_offered(self) -> bool:
        """Whether it has become ready for requests, and has not failed since."""

    @property
    def problem(self) -> str | None:
        """Why what the operator asked for is not served. An earlier version may still be."""

    def ask_for_replica(self) -> None:
        """Have a replica started, although no request waits for it."""

    async def upcoming_version(self) -> ModelVersion:
        """The version of the next replica, once it has loaded. Raises `NoReplica` if it cannot."""

    async def wait_until_started(self) -> None:
        """Return once it is offered or has failed."""


class FixedModel:
    """A `ServedModel` that never changes, for a router that has its engines in its own process."""

    is_offered = True
    problem = None

    def __init__(self, model: Model, engine: Engine) -> None:
        self.names = model.config.names
        self.adapter_names = model.config.adapter_names
        self.current = ModelVersion(model.config.version, model, engine)
        self.running = {self.current: 1}

    def ask_for_replica(self) -> None:
        pass  # It always has one.

    async def upcoming_version(self) -> ModelVersion:
        return self.current

    async def wait_until_started(self) -> None:
        pass  # Its engine was loaded before it was made.
