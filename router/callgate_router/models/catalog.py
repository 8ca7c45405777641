"""The models, adapters and routes that a router offers, by the names that clients use."""

from collections.abc import Callable, Sequence

from callgate_parsers.core.spelling import suggest
from callgate_router.config.routes import RouteConfig
from callgate_router.core.errors import RequestError
from callgate_router.models.served_adapter import ServedAdapter
from callgate_router.models.served_model import ServedModel
from callgate_router.routing.weighted import choose_by_weight
from callgate_router.tenants.tenant import Tenant

_MAX_SHOWN_NAME_LENGTH = 200


class Catalog:
    """The names at one moment. It never changes: after an edit, the router gets another."""

    def __init__(self, models: Sequence[ServedModel], routes: Sequence[RouteConfig] = ()) -> None:
        self.models = models
        self.adapters = [
            ServedAdapter(model, name) for model in models for name in model.adapter_names
        ]
        self.routes = {route.name: route for route in routes}
        all_models: list[ServedModel] = [*models, *self.adapters]
        self._models_by_name = {name: model for model in all_models for name in model.names}
        self.names = [*self._models_by_name, *self.routes]

    def names_for(self, tenant: Tenant) -> list[str]:
        """The names that the tenant may use."""
        return [name for name in self.names if self._allows(tenant, name)]

    def resolve(self, name: str | None, tenant: Tenant) -> str:
        """Check the name in a request, or supply it. What a tenant may not use does not exist."""
        if not name:
            return self._only_name(tenant)
        if not self._allows(tenant, name):
            raise _model_not_found(name, self.names_for(tenant))
        return name

    def candidates(self, name: str, key: bytes) -> list[ServedModel]:
        """The models that may answer the conversation `key`: its target, then the fallbacks."""

        def target_and_fallbacks(route: RouteConfig) -> list[str]:
            weights = {target.model: target.weight for target in route.targets}
            return [choose_by_weight(weights, key + route.name.encode()), *route.fallbacks]

        return self._expand(name, target_and_fallbacks)

    def main_model(self, name: str) -> ServedModel:
        """The model of that name. For a route, it is the target with the greatest weight."""
        while route := self.routes.get(name):
            name = max(route.targets, key=lambda target: target.weight).model
        return self._models_by_name[name]

    def context_length(self, name: str) -> int | None:
        """The context that every request for the name can count on. None: it is not offered."""
        for members in (_weighted_targets, _weighted_targets_and_fallbacks):
            versions = [model.current for model in self._expand(name, members) if model.is_offered]
            if lengths := [version.context_length for version in versions if version]:
                return min(lengths)
        return None

    def _allows(self, tenant: Tenant, name: str) -> bool:
        if model := self._models_by_name.get(name):
            return tenant.may_use(model.names)
        return name in self.routes and tenant.may_use((name,))

    def _only_name(self, tenant: Tenant) -> str:
        models = [model.names[0] for model in self.models if tenant.may_use(model.names)]
        names = models or self.names_for(tenant)
        if len(names) != 1:
            raise RequestError("`model` is required, since there is not just one.", "model")
        return names[0]

    def _expand(self, name: str, members: Callable[[RouteConfig], list[str]]) -> list[ServedModel]:
        """Replace each route by its `members`, until only models are left. Each occurs once."""
        models: dict[ServedModel, None] = {}
        seen = set()
        stack = [name]
        while stack:
            name = stack.pop()
            if name in self._models_by_name:
                models[self._models_by_name[name]] = None
            elif name in self.routes and name not in seen:
                seen.add(name)
                stack += reversed(members(self.routes[name]))
        return list(models)


def _model_not_found(name: str, known_names: Sequence[str]) -> RequestError:
    shown = name[:_MAX_SHOWN_NAME_LENGTH]
    message = f"The model `{shown}` does not exist{suggest(shown, known_names) or '.'}"
    return RequestError(message, param="model", status=404, code="model_not_found")


def _weighted_targets(route: RouteConfig) -> list[str]:
    return [target.model for target in route.targets if target.weight]


def _weighted_targets_and_fallbacks(route: RouteConfig) -> list[str]:
    return [*_weighted_targets(route), *route.fallbacks]
