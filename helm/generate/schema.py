"""This module builds values.schema.json, with which Helm checks the chart's values.

Keys with underscores are Callgate's configuration, so their schema comes from its own classes. The
classes here describe the other keys. They give only types and limits: a field has a default to
mark it as optional, and the real defaults are in values.yaml and the templates.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import GenerateJsonSchema

from callgate_parsers.formats.presets import LEFT_TO_THE_TEMPLATE, PRESETS
from callgate_router.config.access import TenantConfig
from callgate_router.config.database import Retention
from callgate_router.config.keys import Digests, Keys
from callgate_router.config.router import RouterConfig
from callgate_router.config.routes import RouteConfig
from callgate_router.config.schema import ExactHistories, ModelConfig, StoredResponses

Json = dict[str, Any]
StringMap = dict[str, str]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
StorageSize = Annotated[str, Field(pattern=r"^(\d+[KMGTP]i?)?$")]


# The chart sets these keys of the configuration itself, so values cannot.
_MODEL_KEYS_SET_BY_CHART = ("node_resource",)
_ROUTER_KEYS_SET_BY_CHART = ("node_resource", "cpus", "listen", "tls")
# Helm drops a key that is left empty, so these cannot be required.
_MAY_BE_EMPTY = (
    "models",
    "routes",
    "tenants",
    "admin_keys",
    "api_keys",
    "stored_responses",
    "otlp_endpoint",
    "router",
    "hubToken",
    "tlsSecret",
    "extraEnv",
    "extraVolumes",
    "extraVolumeMounts",
    "extraObjects",
)


class ValuesSection(BaseModel):
    """A section of the values refuses keys that it does not declare."""

    model_config = ConfigDict(extra="forbid")


class Image(ValuesSection):
    """An image is a repository and a tag. An empty tag is the chart's version."""

    repository: str
    tag: str = ""


class Images(ValuesSection):
    """These are the images of the routers and of the engines, and how they are pulled."""

    router: Image
    engine: Image
    pullPolicy: Literal["Always", "IfNotPresent", "Never"]
    pullSecrets: list[StringMap]


class Variable(ValuesSection):
    """This is an environment variable, written as in a Kubernetes container."""

    name: str
    value: str = ""
    valueFrom: Json = {}


class PodOptions(ValuesSection):
    """The head, the routers and each engine group take these options for their pods."""

    nodeSelector: StringMap = {}
    tolerations: list[Json] = []
    affinity: Json = {}
    priorityClassName: str = ""
    runtimeClassName: str = ""
    schedulerName: str = ""
    serviceAccountName: str = ""
    env: list[Variable] = []
    initContainers: list[Json] = []
    securityContext: Json = {}
    labels: StringMap = {}
    annotations: StringMap = {}


class Pods(PodOptions):
    """These pods state their resources directly, where an engine group derives them."""

    resources: Json


class Head(Pods):
    """This is the pod of Ray's head node."""

    faultTolerance: bool


class EngineGroup(PodOptions):
    """An engine group is a Ray worker group for one type of node."""

    name: str = Field(pattern="^[a-z]([-a-z0-9]{0,18}[a-z0-9])?$")
    accelerator: str = ""
    gpusPerPod: Count = 1
    gpuResource: str = ""
    minPods: Count = 0
    maxPods: Positive = 1
    cpus: Positive = 1
    memoryGi: Positive = 1
    sharedMemoryGi: Positive = 1
    diskGi: Positive = 1
    image: Image | None = None
    extraResources: Json = {}


class ExistingSecrets(ValuesSection):
    """These name Secrets to use in place of those that the chart would make."""

    tenants: str
    ray: str
    hub: str
    valkey: str
    test: str
    database: str = ""
    postgresql: str = ""


class Storage(ValuesSection):
    """This is a persistent volume claim, which the chart makes if it has a size."""

    size: StorageSize
    storageClassName: str


class ModelCache(Storage):
    """The model cache is a volume on which pods share downloaded models."""

    existingClaim: str


class Valkey(ValuesSection):
    """This is the Valkey that the chart runs, or the address of an external one."""

    external: str = Field(pattern=r"^([-.\w]+:\d+)?$")
    tls: bool
    image: str
    resources: Json
    maxMemory: str = Field(pattern=r"^\d+[mg]b$")
    storage: Storage


class PostgresqlStorage(ValuesSection):
    """This is the claim of the database, which unlike the others cannot be left out."""

    size: str = Field(default="", pattern=r"^\d+[KMGTP]i?$")
    storageClassName: str = ""


class Postgresql(ValuesSection):
    """This is the PostgreSQL that the chart can run."""

    enabled: bool = False
    image: str = ""
    resources: Json = {}
    storage: PostgresqlStorage = PostgresqlStorage()


class Service(ValuesSection):
    """This is the Service in front of the routers."""

    type: Literal["ClusterIP", "NodePort", "LoadBalancer"]
    port: int = Field(ge=1, le=65535)
    annotations: StringMap


class Ingress(ValuesSection):
    """This is an optional Ingress that leads to the Service."""

    enabled: bool
    className: str
    host: str
    tlsSecret: str
    annotations: StringMap


class Gateway(ValuesSection):
    """This is an optional HTTPRoute that leads from a Gateway to the Service."""

    enabled: bool
    parentRefs: list[Json]
    hostnames: list[str]


class NetworkPolicy(ValuesSection):
    """These are the peers that may reach the pods from outside the release."""

    enabled: bool
    clients: list[Json]
    monitoring: list[Json]
    operator: list[Json] = Field(min_length=1)


class Monitoring(ValuesSection):
    """These switch on and label the objects for Prometheus and Grafana."""

    prometheusOperator: bool | Literal["auto"]
    labels: StringMap
    dashboards: bool
    dashboardLabels: StringMap


class Chart(ValuesSection):
    """This is the top level of the values."""

    models: list[ModelConfig]
    routes: list[RouteConfig]
    tenants: list[TenantConfig]
    admin_keys: Keys
    api_keys: Digests
    drain_timeout_s: Count
    stored_responses: StoredResponses
    # Values that `helm upgrade --reuse-values` takes from an earlier release lack the next five.
    database: str = Field(default="", pattern=r"^(postgres(ql)?://.+)?\s*$")
    retention: Retention = Retention()
    exact_histories: ExactHistories = ExactHistories()
    capture: bool = False
    postgresql: Postgresql = Postgresql()
    otlp_endpoint: str = Field(pattern="^(https?://.+)?$")
    router: RouterConfig
    tlsSecret: str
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
    extraObjects: list[Json | str]
    global_: Json = Field(default={}, alias="global")  # From a parent chart.


class _SchemaGenerator(GenerateJsonSchema):
    """This generator leaves out defaults, the titles of fields and the docstrings of classes.

    The real defaults are in values.yaml, the templates and Callgate. Docstrings are written for
    readers of the code, and editing one should not change the chart.
    """

    def default_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> Json:
        json_schema = super().model_schema(schema)
        json_schema.pop("description", None)
        return json_schema


def values_schema() -> Json:
    """Return the contents of values.schema.json."""
    schema = Chart.model_json_schema(schema_generator=_SchemaGenerator)
    schema["required"] = [key for key in schema["required"] if key not in _MAY_BE_EMPTY]
    definitions = schema["$defs"]

    model = definitions["ModelConfig"]
    for key in _MODEL_KEYS_SET_BY_CHART:
        del model["properties"][key]
    model["properties"]["group"] = {"type": "string", "description": "One of engineGroups."}
    model["required"] = ["model"]  # Its `name` defaults to that.
    model["allOf"] = [_known_parser_rule(), _replay_script_rule()]

    # Helm turns a blank value into null, which for these keys would lift a restriction.
    _refuse_null(definitions["TenantConfig"]["properties"]["models"])
    _refuse_null(definitions["KeyConfig"]["properties"]["expires"])
    for limit in definitions["Limits"]["properties"].values():
        _refuse_null(limit)

    for key in _ROUTER_KEYS_SET_BY_CHART:
        del definitions["RouterConfig"]["properties"][key]
    del definitions["Listen"], definitions["Tls"]  # Only those keys referred to them.
    return {"$schema": GenerateJsonSchema.schema_dialect} | schema


def _refuse_null(schema: Json) -> None:
    schema["anyOf"].remove({"type": "null"})


def _known_parser_rule() -> Json:
    """Return the rule that `tool_call_parser` is a known name, unless a plugin may add more."""
    names = sorted({*PRESETS, *LEFT_TO_THE_TEMPLATE})
    return {
        "if": {"required": ["tool_parser_plugin"]},
        "else": {"properties": {"tool_call_parser": {"enum": names}}},
    }


def _replay_script_rule() -> Json:
    """Return the rule that a model has a `replay` script if and only if its engine is `replay`."""
    return {
        "if": {"required": ["engine"], "properties": {"engine": {"const": "replay"}}},
        "then": {"required": ["replay"]},
        "else": {"not": {"required": ["replay"]}},
    }
