"""The options of `serve.deployment` that say how replicas are added and removed.

The chart gives a model's options to Serve itself, so `_serve.tpl` repeats `engine_scaling`.
"""

from typing import Any

from callgate_router.config.replicas import EngineReplicas, Replicas
from callgate_router.config.router import RouterConfig

SURGE_PERCENT = 25  # The default where there is room. Serve rounds it up to a whole replica.
_REQUESTS_PER_ROUTER = 512  # The default target of the routers' autoscaling.
_LOOK_BACK_S = 12  # Autoscaling goes by the mean load over this time.
_POLICY = "callgate_deployments.serve.autoscaling:wanted_replicas"
_ENGINE_POLICY = "callgate_deployments.serve.autoscaling:EnginePolicy"
_TOKEN_TARGETS = EngineReplicas.model_fields.keys() - Replicas.model_fields.keys()


def engine_scaling(replicas: EngineReplicas, slots: int, drain_timeout_s: float) -> dict[str, Any]:
    """Even a fixed number is given as a range, so that any change to it leaves replicas alone."""
    options = _options(
        replicas,
        drain_timeout_s=drain_timeout_s,
        default_target=slots,
        default_surge_percent=0,  # There may be no spare GPU for an extra replica.
    )
    options["autoscaling_config"]["policy"] = {
        "policy_function": _ENGINE_POLICY,
        "policy_kwargs": replicas.model_dump(include=_TOKEN_TARGETS, exclude_defaults=True),
    }
    return options


def router_scaling(router: RouterConfig, drain_timeout_s: float) -> dict[str, Any]:
    options = _options(
        router.replicas,
        drain_timeout_s=drain_timeout_s,
        default_target=_REQUESTS_PER_ROUTER,
        default_surge_percent=SURGE_PERCENT,
    )
    if not router.listen:
        del options["autoscaling_config"]["policy"]  # The proxy counts requests.
    return without_needless_range(options)


def without_needless_range(options: dict[str, Any]) -> dict[str, Any]:
    """The options with `num_replicas` in place of a range that has only one number."""
    fixed = dict(options)
    autoscaling = fixed.pop("autoscaling_config")
    if autoscaling["min_replicas"] < autoscaling["max_replicas"]:
        return options
    return fixed | {"num_replicas": autoscaling["min_replicas"]}


def _options(
    replicas: Replicas, drain_timeout_s: float, default_target: int, default_surge_percent: int
) -> dict[str, Any]:
    surge_percent = replicas.surge_percent
    return {
        "graceful_shutdown_timeout_s": drain_timeout_s,
        "max_surge_percent": default_surge_percent if surge_percent is None else surge_percent,
        "logging_config": {"enable_access_log": False},
        "autoscaling_config": {
            "min_replicas": replicas.min,
            "max_replicas": replicas.max,
            "target_ongoing_requests": replicas.target_requests or default_target,
            "policy": {"policy_function": _POLICY},
            "look_back_period_s": _LOOK_BACK_S,
            "upscale_delay_s": replicas.upscale_delay_s,
            "downscale_delay_s": replicas.downscale_delay_s,
        },
    }
