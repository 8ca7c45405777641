"""The keys of an entry of `routes`."""

from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from callgate_parsers.core.spelling import suggest
from callgate_router.config.section import Name, Names, Section


class Target(Section):
    """A model or another route, and its share of a route's conversations."""

    model: Name
    weight: float = Field(default=1, ge=0, le=10**6)  # Relative to those of the other targets.


def _name_as_target(value: object) -> object:
    return {"model": value} if isinstance(value, str) else value


_TargetOrName = Annotated[
    Target, BeforeValidator(_name_as_target, json_schema_input_type=Name | Target)
]


class RouteConfig(Section):
    """A name that clients use like a model's, and the models that answer to it."""

    name: Name
    targets: tuple[_TargetOrName, ...]
    fallbacks: Names = ()  # These are tried in order if a request's target cannot take it.

    @property
    def members(self) -> list[str]:
        """The names of the targets and the fallbacks."""
        return [*(target.model for target in self.targets), *self.fallbacks]

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        if not any(target.weight for target in self.targets):
            raise ValueError(f"the route {self.name!r} needs a target with a weight above 0")
        if len({target.model for target in self.targets}) < len(self.targets):
            raise ValueError(f"the route {self.name!r} has a target more than once")
        return self


def check_routes(routes: Sequence[RouteConfig], model_names: Collection[str]) -> None:
    """Raise `ValueError` for a name that is taken or unknown, and for a cycle."""
    names = set(model_names)
    for route in routes:
        if route.name in names:
            raise ValueError(f"routes: the name {route.name!r} is used more than once")
        names.add(route.name)
    for route in routes:
        for name in route.members:
            if name not in names:
                hint = suggest(name, names)
                raise ValueError(f"the route {route.name!r} has the unknown model {name!r}{hint}")
    try:
        TopologicalSorter({route.name: route.members for route in routes}).prepare()
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise ValueError(f"the routes form a cycle: {cycle}") from None
