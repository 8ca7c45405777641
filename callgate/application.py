"""The builder that `serve deploy` and KubeRay import."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ray.serve import Application


def build_app(args: dict[str, Any]) -> "Application":
    """Callgate as a Ray Serve application. `args` has the keys of a configuration file."""
    from callgate_deployments.application import build_application
    from callgate_router.config.loading import parse_config

    return build_application(parse_config(args))
