"""The router apart from HTTP: it finds a request's model and starts the reply."""

import asyncio
from collections.abc import Mapping, Sequence

from callgate_router.engine import Engine
from callgate_router.errors import RequestError, suggest
from callgate_router.metrics import Metrics, ModelMetrics
from callgate_router.model import Model
from callgate_router.replies.reply import Reply
from callgate_router.request import Request


class Router:
    def __init__(self, models: Sequence[Model], engines: Mapping[str, Engine]) -> None:
        self.models = {name: model for model in models for name in model.config.names}
        self.metrics = Metrics()
        self._engines = engines
        self._model_metrics = {name: ModelMetrics(self.metrics, name) for name in engines}

    async def ready(self) -> None:
        await asyncio.gather(*(engine.ready() for engine in self._engines.values()))

    def model(self, name: str | None) -> Model:
        if not name:
            if len(self._engines) > 1:
                raise RequestError("`model` is required, since several models are served.", "model")
            return next(iter(self.models.values()))
        if name not in self.models:
            shown = name[:200]
            message = f"The model `{shown}` does not exist{suggest(shown, self.models) or '.'}"
            raise RequestError(message, "model", 404, "model_not_found")
        return self.models[name]

    async def reply(self, request: Request) -> Reply:
        """The prompt is built in a thread, so that a huge one does not stall the streams of others."""
        model = self.model(request.model)
        metrics = self._model_metrics[model.config.name]
        try:
            choices = await asyncio.to_thread(model.choices, request)
        except RequestError as error:
            metrics.count_error(error)
            raise
        return Reply(self._engines[model.config.name], choices, request.n, metrics)
