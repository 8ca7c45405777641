"""`callgate check --config`: all that `callgate serve` checks, with no weights and no Ray."""

from callgate_deployments.engines.arguments import UnknownArgument
from callgate_deployments.local.supervisor import Launch
from callgate_router.core.errors import ConfigError
from callgate_router.models.adapters import with_room_for_adapters


def check_configuration(launch: Launch) -> int:
    """Return the exit status."""
    from callgate_deployments.local import machine, preflight

    preflight.check_settings(launch.config)
    config = machine.with_engines(launch.config)
    try:
        for model in config.models:
            preflight.check_engine(model)
    except UnknownArgument as error:
        raise ConfigError(error.in_flags(launch.flags) if launch.flags else str(error)) from None
    machine.check_gpus(config)
    models = [preflight.load_model(with_room_for_adapters(model)) for model in config.models]
    formats = {model.config.name: model.chat.resolved_format for model in models if model.chat}
    unfit = [name for model in models for name, each in model.adapters.items() if each.problem]
    misread = [name for name, resolved in formats.items() if resolved.misread]
    crashing = [name for name, resolved in formats.items() if resolved.analysis.crash]
    if misread:
        print(f"The tool calls of {', '.join(misread)} would be misread.")
    if crashing:
        print(f"The chat template of {', '.join(crashing)} crashes.")
    if unfit:
        print(f"These adapters cannot be loaded: {', '.join(unfit)}.")
    if misread or crashing or unfit:
        return 1
    print("The configuration can be served.")
    return 0
