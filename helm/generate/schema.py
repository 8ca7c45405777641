"""values.schema.json: Callgate's own schema for the keys that are its own, and the chart's for the others."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import GenerateJsonSchema

from callgate_parsers.presets import LEFT_TO_THE_TEMPLATE, PRESETS
from callgate_router.config.access import Digests, TenantConfig
from callgate_router.config.schema import ModelConfig, RouterConfig, StoredResponses

Json = dict[str, Any]
Texts = dict[str, str]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Size = Annotated[str, Field(pattern=r"^(\d+[KMGTP]i?)?$")]


class Values(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Image(Values):
    repository: str
    tag: str = ""


class Images(Values):
    router: Image
    engine: Image
    pullPolicy: Literal["Always", "IfNotPresent", "Never"]
    pullSecrets: list[Texts]


class Placed(Values):
    nodeSelector: Texts = {}
    tolerations: list[Json] = []
    affinity: Json = {}
    priorityClassName: str = ""
    runtimeClassName: str = ""
    serviceAccountName: str = ""
    labels: Texts = {}
    annotations: Texts = {}


class Pods(Placed):
    resources: Json


class Head(Pods):
    faultTolerance: bool


class EngineGroup(Placed):
    name: str = Field(pattern="^[a-z]([-a-z0-9]{0,18}[a-z0-9])?$")
    accelerator: str = ""
    gpusPerPod: Count = 1
    gpuResource: str = ""
    minPods: Count = 0
    maxPods: Positive = 1
    cpus: Positive = 1
    memoryGi: Positive = 1
    image: Image | None = None
    extraResources: Json = {}


class ExistingSecrets(Values):
    tenants: str
    ray: str
    hub: str
    valkey: str
    test: str


class Storage(Values):
    size: Size
    storageClassName: str


class ModelCache(Storage):
    existingClaim: str


class Valkey(Values):
    external: str = Field(pattern=r"^([-.\w]+:\d+)?$")
    tls: bool
    image: str
    resources: Json
    maxMemory: str = Field(pattern=r"^\d+[mg]b$")
    storage: Storage


class Service(Values):
    type: Literal["ClusterIP", "NodePort", "LoadBalancer"]
    port: int = Field(ge=1, le=65535)
    annotations: Texts


class Ingress(Values):
    enabled: bool
    className: str
    host: str
    tlsSecret: str
    annotations: Texts


class Gateway(Values):
    enabled: bool
    parentRefs: list[Json]
    hostnames: list[str]


class NetworkPolicy(Values):
    enabled: bool
    clients: list[Json]
    monitoring: list[Json]
    operator: list[Json] = Field(min_length=1)


class Monitoring(Values):
    prometheusOperator: bool | Literal["auto"]
    labels: Texts
    dashboards: bool
    dashboardLabels: Texts


class Chart(Values):
    models: list[ModelConfig]
    tenants: list[TenantConfig]
    admin_keys: Digests
    api_keys: Digests
    drain_timeout_s: Count
    stored_responses: StoredResponses
    otlp_endpoint: str = Field(pattern="^(https?://.+)?$")
    router: RouterConfig
    images: Images
    head: Head
    routerPods: Pods
    engineGroups: list[EngineGroup]
    existingSecrets: ExistingSecrets
    hubToken: str
    modelCache: ModelCache
    valkey: Valkey
    service: Service
    ingress: Ingress
    gateway: Gateway
    streamTimeoutSeconds: int = Field(ge=1, le=99_999)
    replacementSeconds: Count
    networkPolicy: NetworkPolicy
    monitoring: Monitoring
    extraEnv: list[Json]
    extraVolumes: list[Json]
    extraVolumeMounts: list[Json]
    global_: Json = Field(default={}, alias="global")  # From a parent chart.


class _Bare(GenerateJsonSchema):
    """The defaults are in values.yaml, the templates and Callgate."""

    def default_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def values_schema() -> Json:
    schema = Chart.model_json_schema(schema_generator=_Bare)
    model, router = schema["$defs"]["ModelConfig"], schema["$defs"]["RouterConfig"]
    for section, set_by_the_chart in ((model, ["node_resource"]), (router, ["node_resource", "cpus", "listen"])):
        section["properties"] = {
            key: each for key, each in section["properties"].items() if key not in set_by_the_chart
        }
    del schema["$defs"]["Listen"]
    model["required"] = ["model"]
    # Helm drops a key that is left empty.
    may_be_empty = (
        "models",
        "tenants",
        "admin_keys",
        "api_keys",
        "stored_responses",
        "otlp_endpoint",
        "router",
        "hubToken",
    )
    schema["required"] = [key for key in schema["required"] if key not in may_be_empty and not key.startswith("extra")]
    replays = {"required": ["engine"], "properties": {"engine": {"const": "replay"}}}
    parsers = {"properties": {"tool_call_parser": {"enum": sorted({*PRESETS, *LEFT_TO_THE_TEMPLATE})}}}
    model["allOf"] = [
        {"if": {"required": ["tool_parser_plugin"]}, "else": parsers},
        {"if": replays, "then": {"required": ["replay"]}, "else": {"not": {"required": ["replay"]}}},
    ]
    return {"$schema": GenerateJsonSchema.schema_dialect} | schema
