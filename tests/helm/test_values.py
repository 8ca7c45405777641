"""What the chart makes of values, and which it refuses."""

import re

import pytest

from callgate_deployments.placement import placement
from callgate_router.config.access import digest
from callgate_router.config.loading import load_access, parse_config
from helm.generate.files import generated
from tests.helm.chart import EXAMPLES, needs, render

pytestmark = needs("helm")

MODEL = {"model": "org/m"}
TENANT = {"name": "a", "keys": [digest("a")]}


def model(**keys):
    return {"models": [MODEL | keys]}


def group(**keys):
    return {"engineGroups": [{"name": "gpu"} | keys]}


def test_generated_files_are_current():
    assert [path.name for path, text in generated() if path.read_text() != text] == [], "run `make generated`"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_callgate_takes_what_an_example_renders_and_each_replica_fits_its_pods(example):
    release = render("-f", example)
    for each in parse_config(release.args).models:
        pod = release.groups[each.node_resource.removeprefix("callgate-")]
        options = placement(each)
        wanted = len(options.get("placement_group_bundles", ())) or options["ray_actor_options"].get("num_gpus", 0)
        pods = 1 if each.single_node else pod["maxReplicas"]
        assert wanted == each.workers * (each.engine == "vllm") <= int(pod["rayStartParams"]["num-gpus"]) * pods


@pytest.mark.parametrize(
    ("keys", "gpus", "memory", "single_node"),
    [
        ({}, 1, "5Gi", True),
        ({"tensor_parallel_size": 4}, 4, "17Gi", True),
        ({"tensor_parallel_size": 8, "pipeline_parallel_size": 2}, 8, "33Gi", False),
        ({"gpus_per_worker": 0.5}, 1, "5Gi", True),
    ],
)
def test_gpus_and_shared_memory_follow_the_model(keys, gpus, memory, single_node):
    release = render(**model(**keys))
    pod = release.groups["gpu"]
    assert release.container("gpu")["resources"]["limits"]["nvidia.com/gpu"] == gpus
    assert pod["rayStartParams"]["num-gpus"] == str(gpus)
    assert pod["template"]["spec"]["volumes"][0]["emptyDir"] == {"medium": "Memory", "sizeLimit": memory}
    assert release.args["models"][0]["single_node"] == single_node


def test_the_ports_that_are_scraped_are_those_that_are_served():
    release = render(**model(), monitoring={"prometheusOperator": True})
    [endpoint], config = release.spec("PodMonitor")["podMetricsEndpoints"], parse_config(release.args)
    for name, port in (("routers", config.metrics_port), ("gpu", config.engines_metrics_port)):
        assert {"name": endpoint["port"], "containerPort": port} in release.container(name)["ports"]


def test_a_new_model_changes_no_pod_and_routers_from_before_take_its_tenants():
    large = MODEL | {"tensor_parallel_size": 4}
    before = render(models=[large], tenants=[TENANT])
    after = render(models=[large, {"model": "small", "aliases": "s"}], tenants=[TENANT | {"models": ["s"]}])
    assert after.groups == before.groups
    access = load_access(parse_config(before.args), after.secret("callgate-tenants", "tenants.yaml").encode())
    assert access.tenants[0].models == ("s",)


@pytest.mark.parametrize(
    ("given", "expected"),
    [({}, (2, 8)), ({"replicas": 3}, (3, 3)), ({"replicas": {"min": 10}}, (10, 10)), (None, (2, 8))],
)
def test_values_may_be_partial_or_empty(given, expected):
    release = render(**model(), router=given, tenants=None, api_keys=[digest("a")], extraEnv=None)
    replicas = parse_config(release.args).router.replicas
    assert (replicas.min, replicas.max) == expected
    assert release.groups["routers"]["minReplicas"] == replicas.min


def test_a_groups_own_settings_reach_its_pods():
    image = {"repository": "host:5000/engine@sha256:ab"}
    own = {"serviceAccountName": "s", "labels": {"a": "b"}, "extraResources": {"rdma/ib": 1}, "image": image}
    release = render(**model(), **group(**own), images={"router": {"repository": "host:5000/router"}})
    pod, container = release.groups["gpu"]["template"], release.container("gpu")
    assert (pod["spec"]["serviceAccountName"], pod["metadata"]["labels"]["a"]) == ("s", "b")
    assert (container["resources"]["limits"]["rdma/ib"], container["image"]) == (1, image["repository"])
    assert release.container("routers")["image"] == "host:5000/router:0.1.0"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"models": []}, "name a model"),
        (model(tensor_paralel_size=2), "'tensor_paralel_size' not allowed"),
        (model(tensor_parallel_size=0), "/models/0/tensor_parallel_size"),
        (model(tool_call_parser="hermez"), "/models/0/tool_call_parser"),
        (model(engine="replay"), "missing property 'replay'"),
        (model(engine_args={"tensor-parallel-size": 2}), "make it a key of the model"),
        (model(engine_args={"data_parallel_size": 2}), "set replicas and not data_parallel_size"),
        (model(chat_template="./my.jinja"), "--set-file 'models[0].chat_template=./my.jinja'"),
        (model(tensor_parallel_size=2, gpus_per_worker=0.5), "a fraction only"),
        (model(cpus=8, replicas=2) | group(gpusPerPod=4, cpus=8, maxPods=1), "fits none"),
        (model(gpus_per_worker=0.6, replicas=3) | group(gpusPerPod=2, maxPods=1), "fits none"),
        ({"extraVolumeMounts": [{"name": "v", "mountPath": "/v"}]}, "no volume v"),
        ({"modelCache": {"storageClassName": "fast"}}, "needs a size"),
        (model(replicas={"min": 3, "max": 2}), "min (3) is above max (2)"),
        (model(tensor_parallel_size=4) | group(gpusPerPod=2), "org/m fits none of engineGroups"),
        (model(accelerator_type="H100") | group(accelerator="L4"), "org/m fits none of engineGroups"),
        (model(replicas=3) | group(maxPods=2), "org/m fits none of engineGroups"),
        (model() | group(gpusPerPod=0), "org/m fits none of engineGroups"),
        (group(minPods=3, maxPods=2), "more minPods than maxPods"),
        (group(memoryGi=4), "shared memory"),
        ({"models": [MODEL, MODEL]}, "org/m is used more than once"),
        ({"tenants": [TENANT | {"keys": ["plain"]}]}, "/tenants/0/keys"),
        ({"tenants": [TENANT | {"models": ["other"]}]}, "unknown model other"),
        ({"tenants": [TENANT, TENANT | {"name": "b"}]}, "a key is there more than once"),
        ({"tenants": [TENANT], "existingSecrets": {"tenants": "mine"}}, "in that Secret"),
        ({"router": {"replicas": {"min": 0}}}, "at least one router"),
        ({"head": {"faultTolerance": True}}, "keeps its data"),
        ({"gateway": {"enabled": True}}, "gateway.parentRefs"),
        ({"ingres": {}}, "'ingres' not allowed"),
        ({"name": "callgate-" + "x" * 40}, "up to 47"),
    ],
)
def test_a_mistake_is_refused_by_name(values, cause):
    with pytest.raises(RuntimeError, match=re.escape(cause)):
        render(**model() | values)


def test_secrets_are_only_in_secrets():
    release = render(**model(), tenants=[TENANT], admin_keys=[digest("admin")], hubToken="hf_secret\n")
    secrets = [digest("a"), digest("admin"), "hf_secret", release.secret("callgate-ray", "auth_token")]
    others = str([each for each in release.objects if each["kind"] != "Secret"])
    assert [secret for secret in secrets if secret in others] == []
    assert release.environment(release.container("gpu"))["HF_TOKEN"] == "hf_secret"


def test_text_reaches_callgate_unchanged():
    template = "{{ messages }}\n---\n  kind: 'x' # \"東京\" {{- .Values }} $(HOME)\n\n"
    keys = {"name": "no", "chat_template": template, "engine_args": {"max_model_len": 2_000_000, "revision": "0123"}}
    [found] = parse_config(render(**model(**keys)).args).models
    assert (found.name, found.chat_template.text, found.revision) == ("no", template, "0123")
    assert found.engine_args == {"max_model_len": 2_000_000}


def test_a_gateway_route_leads_to_the_service_and_lets_streams_last():
    release = render(**model(), gateway={"enabled": True, "parentRefs": [{"name": "edge"}]})
    service = release.spec("RayService")["serveService"]
    backend = {"name": service["metadata"]["name"], "port": service["spec"]["ports"][0]["port"]}
    assert release.spec("HTTPRoute")["rules"] == [{"backendRefs": [backend], "timeouts": {"request": "3600s"}}]
