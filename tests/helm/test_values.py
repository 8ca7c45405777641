"""What the chart makes of values, and which it refuses."""

import re

import pytest

from callgate_deployments.placement import placement
from callgate_router.config.access import digest
from callgate_router.config.loading import parse_config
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


def test_every_replica_that_can_share_a_pod_has_a_port_that_is_scraped():
    release = render(**model(), **group(gpusPerPod=4), monitoring={"prometheusOperator": True})
    ports = {each["name"]: each["containerPort"] for each in release.container("gpu")["ports"]}
    assert [ports[each["port"]] for each in release.spec("PodMonitor")["podMetricsEndpoints"]] == [*range(9400, 9404)]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"models": []}, "name a model"),
        (model(tensor_paralel_size=2), "'tensor_paralel_size' not allowed"),
        (model(tensor_parallel_size=0), "/models/0/tensor_parallel_size"),
        (model(tool_call_parser="hermez"), "/models/0/tool_call_parser"),
        (model(engine="replay"), "missing property 'replay'"),
        (model(engine_args={"tensor-parallel-size": 2}), "tensor-parallel-size"),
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
