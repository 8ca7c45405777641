"""The entry points for Ray Serve, which `serve deploy` and KubeRay name, as `callgate:build_app`.

Each imports what it needs itself, so that `import callgate` does not load Ray.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ray.serve import Application


def build_app(args: dict[str, Any]) -> "Application":
    """Build all of Callgate as one application. `args` has the keys of a configuration file."""
    from callgate_deployments.serve.application import whole_application
    from callgate_router.config.loading import parse_arguments

    return whole_application(parse_arguments(args))


def build_routers(args: dict[str, Any]) -> "Application":
    """Build only the routers. `args` has the keys of a configuration, less `models` and `routes`.

    Those two go in the `user_config` of the deployment named `catalog`.
    """
    from callgate_deployments.serve.application import routers_application
    from callgate_router.config.catalog import CatalogConfig
    from callgate_router.config.loading import parse_cluster_arguments

    return routers_application(parse_cluster_arguments(args), CatalogConfig())


def build_model(args: dict[str, Any]) -> "Application":
    """Build only one model's engines. `args` is a configuration with only that model."""
    from callgate_deployments.serve.application import vetted_model_application
    from callgate_router.config.loading import parse_arguments

    return vetted_model_application(parse_arguments(args))
