"""Fitting models to this machine: which engine each gets, and whether its GPUs are enough."""

from callgate_deployments.engines.selection import choose_engine
from callgate_deployments.serve.ray_internals import visible_gpu_count
from callgate_router.config.schema import Config, ModelConfig
from callgate_router.core.errors import ConfigError


def with_engines(config: Config) -> Config:
    """The configuration with every model's engine chosen for this machine."""
    has_gpus = visible_gpu_count() > 0
    models = tuple(choose_engine(model, has_gpus) for model in config.models)
    return config.model_copy(update={"models": models})


def check_gpus(config: Config) -> None:
    """Check that all models fit this machine at once. Those that scale to zero may take turns."""
    needed = sum(gpus_of_replica(model) * model.min_replicas for model in config.models)
    elastic = [model for model in config.models if not model.replicas.min]
    needed += max(map(gpus_of_replica, elastic), default=0)
    needed = round(needed, 4)  # As floats, fractions that make one GPU can add up to a little more.
    if needed > (gpus := visible_gpu_count()):
        raise ConfigError(f"the models need {needed:g} GPUs, and this machine has {gpus}")


def gpus_of_replica(model: ModelConfig) -> float:
    return (model.gpus_per_worker or 0) * model.workers
