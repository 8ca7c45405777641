"""What the chart makes of values, and which it refuses."""

import re

import pytest

from callgate_deployments.serve.names import application_name, deployment_name, prefill_name
from callgate_deployments.serve.placement import placement
from callgate_deployments.serve.scaling import SURGE_PERCENT, engine_scaling
from callgate_router.apis.body import MAX_BODY_BYTES
from callgate_router.batch.files import MAX_FILE_BYTES
from callgate_router.config.keys import key_digest
from callgate_router.config.loading import parse_config
from callgate_router.config.tenants_file import load_access
from helm.generate.files import generated
from tests.helm.chart import EXAMPLES, needs, notes, render

pytestmark = needs("helm")

MODEL = {"model": "org/m"}
TENANT = {"name": "a", "keys": [key_digest("a")]}


def model(**keys):
    return {"models": [MODEL | keys]}


def route(name, *targets, **keys):
    return {"name": name, "targets": list(targets)} | keys


def group(**keys):
    return {"engineGroups": [{"name": "gpu"} | keys]}


def test_generated_files_are_current():
    assert [path.name for path, text in generated() if path.read_text() != text] == [], (
        "run `make generated`"
    )


def test_a_models_switches_reach_callgate():
    release = render(**model(strict_tools=True, lower_max_tokens=True))
    [rendered] = parse_config(release.args).models
    assert (rendered.strict_tools, rendered.lower_max_tokens) == (True, True)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_callgate_takes_what_an_example_renders_and_each_replica_fits_its_pods(example):
    release = render("-f", example)
    for each in parse_config(release.args).models:
        pod = release.groups[each.node_resource.removeprefix("callgate-")]
        options = placement(each)
        wanted = len(options.get("placement_group_bundles", ())) or options[
            "ray_actor_options"
        ].get("num_gpus", 0)
        pods = 1 if each.single_node else pod["maxReplicas"]
        assert (
            wanted
            == each.workers * (each.engine == "vllm")
            <= int(pod["rayStartParams"]["num-gpus"]) * pods
        )


@pytest.mark.parametrize(
    ("keys", "gpus", "memory", "single_node"),
    [
        ({}, 1, "5Gi", True),
        ({"tensor_parallel_size": 4}, 4, "17Gi", True),
        ({"tensor_parallel_size": 8, "pipeline_parallel_size": 2}, 8, "33Gi", False),
        ({"tensor_parallel_size": 2, "data_parallel_size": 4}, 8, "33Gi", True),
        ({"gpus_per_worker": 0.5}, 1, "5Gi", True),
    ],
)
def test_gpus_and_shared_memory_follow_the_model(keys, gpus, memory, single_node):
    release = render(**model(**keys))
    pod = release.groups["gpu"]
    assert release.container("gpu")["resources"]["limits"]["nvidia.com/gpu"] == gpus
    assert pod["rayStartParams"]["num-gpus"] == str(gpus)
    assert pod["template"]["spec"]["volumes"][0]["emptyDir"] == {
        "medium": "Memory",
        "sizeLimit": memory,
    }
    assert release.args["models"][0]["single_node"] == single_node


def test_the_ports_that_are_scraped_are_those_that_are_served():
    release = render(**model(), monitoring={"prometheusOperator": True})
    [endpoint], config = (
        release.spec("PodMonitor")["podMetricsEndpoints"],
        parse_config(release.args),
    )
    for name, port in (("routers", config.metrics_port), ("gpu", config.engines_metrics_port)):
        assert {"name": endpoint["port"], "containerPort": port} in release.container(name)["ports"]


def test_a_new_model_changes_no_pod_and_routers_from_before_take_its_tenants():
    large = MODEL | {"tensor_parallel_size": 4}
    before = render(models=[large], tenants=[TENANT])
    after = render(
        models=[large, {"model": "small", "aliases": "s"}], tenants=[TENANT | {"models": ["s"]}]
    )
    assert after.groups == before.groups
    config, secret = parse_config(before.args), after.secret("callgate-tenants", "tenants.yaml")
    access = load_access(config, secret.encode(), config.served_names)
    assert access.tenants[0].models == ("s",)


def test_only_what_an_engine_fixes_changes_the_arguments_of_any_application():
    def arguments(**values):
        return {name: each["args"] for name, each in render(**values).applications.items()}

    for_routers = {"aliases": ["a"], "chat_template": "{{ 1 }}", "replicas": {"min": 0, "max": 3}}
    for_routers["engine_args"] = {"--tool-call-parser": "hermes"}
    routes = [{"name": "r", "targets": ["a"]}]
    before = arguments(**model())
    assert arguments(**model(**for_routers), routes=routes) == before
    after = arguments(**model(revision="v2"))
    assert [name for name in before if before[name] != after[name]] == [application_name("org/m")]


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"name": "東京 " + "x" * 70, "replicas": 3, "data_parallel_size": 2},
        {"replicas": {"min": 0, "max": 4, "upscale_delay_s": 0, "surge_percent": 0}},
        {"replicas": {"max": 2, "target_first_token_s": 1.5, "target_cache_fill": 0.5}},
        {"routing": "hash", "host_cache_gb": 8, "max_session_hold_s": 0},
        {"replicas": {"target_requests": 1.5}, "chat_template": "{{ 1 }}"},
        {"max_running_requests": 64, "engine_args": {"max-num-seqs": 32, "chat_template": "{1}"}},
    ],
)
def test_a_models_application_agrees_with_the_routers_and_with_callgate_serve(keys):
    release = render(**model(**keys))
    [in_catalog] = parse_config(release.args).models
    application = release.applications[application_name(in_catalog.name)]
    assert parse_config(application["args"]).models[0].version == in_catalog.version
    [options] = application["deployments"]
    assert options["name"] == deployment_name(in_catalog.name)
    assert (
        options["autoscaling_config"]
        == engine_scaling(in_catalog.replicas, in_catalog.expected_slots, 0)["autoscaling_config"]
    )


@pytest.mark.parametrize(
    ("replicas", "percent"), [(1, SURGE_PERCENT), (2, 0), ({"min": 1, "surge_percent": 0}, 0)]
)
def test_a_new_version_starts_beside_the_old_if_the_group_has_room(replicas, percent):
    release = render(**model(replicas=replicas), **group(maxPods=2))
    [options] = release.applications[application_name("org/m")]["deployments"]
    assert options["max_surge_percent"] == percent


def test_adapters_are_names_for_tenants_and_only_the_first_changes_the_engines():
    def with_adapters(*names, **keys):
        adapters = [{"name": name, "path": f"org/{name}"} for name in names]
        tenant = TENANT | {"models": list(names)}
        return render(**model(adapters=adapters, **keys), tenants=[tenant])

    def engine_arguments(release):
        return release.applications[application_name("org/m")]["args"]

    one, two, none = with_adapters("a"), with_adapters("b", "c"), with_adapters()
    [in_catalog] = parse_config(two.args).models
    assert in_catalog.engine_args == {"enable_lora": True, "max_lora_rank": 64}
    assert engine_arguments(one) == engine_arguments(two) != engine_arguments(none)
    assert parse_config(engine_arguments(two)).models[0].version == in_catalog.version
    kept_on = with_adapters(engine_args={"enable_lora": True})
    assert engine_arguments(kept_on) == engine_arguments(one)


def test_a_tenant_may_list_a_route():
    routes = [{"name": "r", "targets": [{"model": "s", "weight": 0.5}]}, route("s", "org/m")]
    release = render(**model(), routes=routes, tenants=[TENANT | {"models": ["r"]}])
    config, secret = parse_config(release.args), release.secret("callgate-tenants", "tenants.yaml")
    assert config.routes[0].targets[0].weight == 0.5
    # The Secret may reach a router before the catalog does.
    assert load_access(config, secret.encode(), served_names=[]).tenants[0].models == ("r",)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (2, 8)),
        ({"replicas": 3}, (3, 3)),
        ({"replicas": {"min": 10}}, (10, 10)),
        (None, (2, 8)),
    ],
)
def test_values_may_be_partial_or_empty(given, expected):
    release = render(
        **model(), router=given, tenants=None, api_keys=[key_digest("a")], extraEnv=None
    )
    replicas = parse_config(release.args).router.replicas
    assert (replicas.min, replicas.max) == expected
    assert release.groups["routers"]["minReplicas"] == replicas.min


def test_a_model_stays_in_its_own_group_when_another_changes():
    groups = [{"name": "small", "maxPods": 2}, {"name": "large"}]

    def values(first_replicas, **keys):
        models = [{"model": "a", "replicas": first_replicas}, {"model": "b"} | keys]
        return {"models": models, "engineGroups": groups}

    before, after = (render(**values(count, group="large")) for count in (1, 2))
    pushed_on = render(**values(2))
    name = application_name("b")
    assert before.applications[name] == after.applications[name] == pushed_on.applications[name]
    assert "b is in a later group" in notes(**values(2))
    assert "later group" not in notes(**values(2, group="large"))


def test_a_model_with_a_group_sets_the_size_of_no_other_group():
    models = [
        {"model": "a", "group": "small"},
        {"model": "b", "group": "large", "tensor_parallel_size": 8},
    ]
    groups = render(models=models, engineGroups=[{"name": "small"}, {"name": "large"}]).groups
    assert [groups[name]["rayStartParams"]["num-gpus"] for name in ("small", "large")] == ["1", "8"]


@pytest.mark.parametrize(
    "blank",
    [{"gpus_per_worker": None}, {"engine_args": {"enable-lora": None, "max_lora_rank": None}}],
)
def test_a_blank_key_of_a_model_is_as_if_left_out(blank):
    adapters = [{"name": "sql", "path": "org/sql"}]
    with_blank, without = (render(**model(adapters=adapters, **keys)) for keys in (blank, {}))
    assert with_blank.serve_config == without.serve_config


def test_a_groups_own_settings_reach_its_pods():
    image = {"repository": "host:5000/engine@sha256:ab"}
    own = {
        "serviceAccountName": "s",
        "labels": {"a": "b"},
        "extraResources": {"rdma/ib": 1},
        "image": image,
    }
    release = render(
        **model(), **group(**own), images={"router": {"repository": "host:5000/router"}}
    )
    pod, container = release.groups["gpu"]["template"], release.container("gpu")
    assert (pod["spec"]["serviceAccountName"], pod["metadata"]["labels"]["a"]) == ("s", "b")
    assert (container["resources"]["limits"]["rdma/ib"], container["image"]) == (
        1,
        image["repository"],
    )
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
        (model(engine_args={"data_parallel_size": 2}), "make it a key of the model"),
        (model(engine_args={"nnodes": 2}), "nnodes is not supported: Ray spreads"),
        (model(engine_args={"--root-path": "/a"}), "strip the prefix"),
        (
            model(data_parallel_size=2, engine_args={"data_parallel_backend": "ray"}),
            "ranks run on one node",
        ),
        (
            model(data_parallel_size=2, engine_args={"distributed_executor_backend": "ray"}),
            "runs in one pod",
        ),
        (model(engine_args={"api-key": "k"}), "api-key is for the server"),
        (model(engine_args={"ssl_certfile": "/c"}), "ssl_certfile is for the server"),
        (model(engine_args={"allowed_origins": ["*"]}), "allowed_origins is for the server"),
        (model(engine_args={"chat-template": "my.jinja"}), "no pod has the file my.jinja"),
        (
            model(adapters=[{"name": "a", "path": "org/a"}], engine_args={"enable-lora": False}),
            "adapters cannot be served while enable-lora is false",
        ),
        (model(env_vars={"CUDA_VISIBLE_DEVICES": "0"}), "Ray chooses"),
        (model(env_vars={"A-B": "0"}), "not the name of a variable"),
        (model(data_parallel_size=16), "all in one pod because of data_parallel_size"),
        (model(env_vars={"A": ["list"]}), "/models/0/env_vars/A"),
        (group(sharedMemoryGi=40), "shared memory"),
        (model(chat_template="./my.jinja"), "--set-file 'models[0].chat_template=./my.jinja'"),
        (model(tensor_parallel_size=2, gpus_per_worker=0.5), "a fraction only"),
        (model(cpus=8, replicas=2) | group(gpusPerPod=4, cpus=8, maxPods=1), "fits none"),
        (model(gpus_per_worker=0.6, replicas=3) | group(gpusPerPod=2, maxPods=1), "fits none"),
        ({"extraVolumeMounts": [{"name": "v", "mountPath": "/v"}]}, "no volume v"),
        ({"modelCache": {"storageClassName": "fast"}}, "needs a size"),
        (model(replicas={"min": 3, "max": 2}), "min (3) is above max (2)"),
        (model(tensor_parallel_size=4) | group(gpusPerPod=2), "org/m fits none of engineGroups"),
        (
            model(accelerator_type="H100") | group(accelerator="L4"),
            "org/m fits none of engineGroups",
        ),
        (model(replicas=3) | group(maxPods=2), "org/m fits none of engineGroups"),
        (model(group="big"), "the group big, which is not in engineGroups"),
        (model() | group(gpusPerPod=0), "org/m fits none of engineGroups"),
        (group(minPods=3, maxPods=2), "more minPods than maxPods"),
        (group(memoryGi=4), "shared memory"),
        ({"models": [MODEL, MODEL]}, "org/m is used more than once"),
        ({"routes": [route("org/m", "org/m")]}, "org/m is used more than once"),
        ({"routes": [route("r", "org/m", fallbacks="other")]}, "r has the unknown model other"),
        ({"routes": [route("r", "s"), route("s", "org/m", fallbacks=["r"])]}, "cycle: r, s"),
        ({"routes": [route("r", {"model": "org/m", "weight": 0})]}, "a weight above 0"),
        ({"routes": [route("r", "org/m", {"model": "org/m"})]}, "a target more than once"),
        ({"tenants": [TENANT | {"keys": ["plain"]}]}, "/tenants/0/keys"),
        ({"tenants": [TENANT | {"models": ["other"]}]}, "unknown model other"),
        ({"tenants": [TENANT | {"models": None}]}, "/tenants/0/models"),
        ({"tenants": [TENANT | {"limits": {"tokens_per_minute": None}}]}, "tokens_per_minute"),
        ({"tenants": [TENANT, TENANT | {"name": "b"}]}, "a key is there more than once"),
        (
            {"tenants": [TENANT], "admin_keys": "sha256:" + key_digest("a")[7:].upper()},
            "a key is there more than once",
        ),
        (
            {"tenants": [TENANT | {"name": "default"}], "api_keys": key_digest("b")},
            "the tenant name default is taken",
        ),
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


@pytest.mark.parametrize(
    ("values", "url"),
    [
        ({}, None),
        ({"postgresql": None, "retention": None, "database": None}, None),
        ({"database": "postgresql://u:p@h/n\n"}, "postgresql://u:p@h/n"),
        (
            {"postgresql": {"enabled": True}},
            "postgresql://callgate@callgate-postgresql:5432/callgate",
        ),
    ],
)
def test_only_routers_are_told_of_the_database(values, url):
    release = render(**model(), **values)
    urls = [
        release.environment(release.container(each)).get("CALLGATE_DATABASE")
        for each in ("routers", "gpu", "head")
    ]
    assert urls == [url, None, None]
    assert "u:p@" not in str(release.spec("RayService"))


@pytest.mark.parametrize("setting", [{"capture": True}, {"limits": {"cost_per_month": 0.5}}])
def test_what_needs_a_database_says_so(setting, monkeypatch):
    keys = [{"name": "ci", "digest": key_digest("a"), "expires": "2027-06-30"}]
    values = model(price={"input": 1}) | {"tenants": [{"name": "a", "keys": keys} | setting]}
    with pytest.raises(RuntimeError, match="of the tenant a needs a database"):
        render(**values)
    release = render(**values, existingSecrets={"database": "mine"}, retention={"files_days": 2})
    monkeypatch.setenv("CALLGATE_DATABASE", "postgresql://h/n")
    config = parse_config(release.args)
    tenants_file = release.secret("callgate-tenants", "tenants.yaml").encode()
    [key] = load_access(config, tenants_file, config.served_names).tenants[0].keys
    assert (key.name, key.expires.month, config.retention.files_days) == ("ci", 7, 2)


def test_secrets_are_only_in_secrets():
    release = render(
        **model(), tenants=[TENANT], admin_keys=[key_digest("admin")], hubToken="hf_secret\n"
    )
    secrets = [
        key_digest("a"),
        key_digest("admin"),
        "hf_secret",
        release.secret("callgate-ray", "auth_token"),
    ]
    others = str([each for each in release.objects if each["kind"] != "Secret"])
    assert [secret for secret in secrets if secret in others] == []
    assert release.environment(release.container("gpu"))["HF_TOKEN"] == "hf_secret"


def test_text_reaches_callgate_unchanged():
    template = "{{ messages }}\n---\n  kind: 'x' # \"東京\" {{- .Values }} $(HOME)\n\n"
    keys = {
        "name": "no",
        "chat_template": template,
        "engine_args": {"max_model_len": 2_000_000, "revision": "0123"},
    }
    [found] = parse_config(render(**model(**keys)).args).models
    assert (found.name, found.chat_template.text, found.revision) == ("no", template, "0123")
    assert found.engine_args == {"max_model_len": 2_000_000}


def test_a_gateway_route_leads_to_the_service_and_lets_streams_last():
    release = render(**model(), gateway={"enabled": True, "parentRefs": [{"name": "edge"}]})
    service = release.spec("RayService")["serveService"]
    backend = {"name": service["metadata"]["name"], "port": service["spec"]["ports"][0]["port"]}
    assert release.spec("HTTPRoute")["rules"] == [
        {"backendRefs": [backend], "timeouts": {"request": "3600s"}}
    ]


@pytest.mark.parametrize(
    ("has_database", "largest_body"), [(False, MAX_BODY_BYTES), (True, MAX_FILE_BYTES + 2**20)]
)
def test_an_ingress_lets_through_the_largest_body_that_routers_take(has_database, largest_body):
    """A batch's file needs a database, and comes inside a form."""
    release = render(**model(), ingress={"enabled": True}, postgresql={"enabled": has_database})
    annotations = release.of_kind("Ingress")["callgate"]["metadata"]["annotations"]
    assert annotations["nginx.ingress.kubernetes.io/proxy-body-size"] == f"{largest_body >> 20}m"


def test_a_group_shapes_its_own_pods_and_no_others():
    own = {
        "env": [{"name": "NCCL_DEBUG", "value": "INFO"}, {"name": "HF_HOME", "value": "/mine"}],
        "initContainers": [{"name": "fetch", "image": "fetcher"}],
        "securityContext": {
            "capabilities": {"add": ["IPC_LOCK"]},
            "supplementalGroups": [44],
            "runAsNonRoot": False,
        },
        "schedulerName": "volcano",
        "sharedMemoryGi": 20,
        "diskGi": 2_000_000,
    }
    release, plain = render(**model(), **group(**own)), render(**model())
    pod, container = release.groups["gpu"]["template"]["spec"], release.container("gpu")
    assert [each for each in container["env"] if each["name"] in ("NCCL_DEBUG", "HF_HOME")] == own[
        "env"
    ]
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "capabilities": {"add": ["IPC_LOCK"], "drop": ["ALL"]},
        "runAsNonRoot": False,
    }
    assert (pod["securityContext"]["supplementalGroups"], pod["schedulerName"]) == ([44], "volcano")
    assert pod["initContainers"] == [
        own["initContainers"][0] | {"securityContext": container["securityContext"]}
    ]
    assert pod["volumes"][0]["emptyDir"]["sizeLimit"] == "20Gi"
    assert container["resources"]["requests"]["ephemeral-storage"] == "2000000Gi"
    assert release.groups["routers"] == plain.groups["routers"]


def test_an_init_container_can_run_as_root():
    step = {
        "name": "chown",
        "image": "shell",
        "securityContext": {"runAsUser": 0, "privileged": True},
    }
    [found] = render(**model(), **group(initContainers=[step])).groups["gpu"]["template"]["spec"][
        "initContainers"
    ]
    assert found["securityContext"] == step["securityContext"] | {
        "runAsNonRoot": False,
        "allowPrivilegeEscalation": True,
    }


def test_each_group_has_a_disruption_budget_for_its_own_pods():
    groups = [{"name": name, "accelerator": name} for name in ("small", "large")]
    models = [
        {"model": name, "accelerator_type": name, "replicas": count}
        for name, count in (("small", 4), ("large", 2))
    ]
    release = render(models=models, engineGroups=groups)
    labels = {
        name: each["template"]["metadata"]["labels"].items()
        for name, each in release.groups.items()
    }
    covered = [
        (name, budget["spec"]["minAvailable"])
        for budget in release.of_kind("PodDisruptionBudget").values()
        for name in labels
        if budget["spec"]["selector"]["matchLabels"].items() <= labels[name]
    ]
    assert sorted(covered) == [("large", 1), ("routers", 1), ("small", 3)]


def test_extra_objects_are_installed_and_only_text_is_a_template():
    plain = {
        "apiVersion": "v1",
        "kind": "Extra",
        "metadata": {"name": "plain"},
        "data": {"a": "{{ $labels.x }}"},
    }
    text = "apiVersion: v1\nkind: Extra\nmetadata:\n  name: {{ .Release.Name }}-x"
    found = render(**model(), extraObjects=[plain, text]).of_kind("Extra")
    assert (found["plain"], sorted(found)) == (plain, ["callgate-x", "plain"])


def test_routers_serve_tls_from_a_secret_and_cors_from_values():
    cors = {"allowed_origins": ["https://a.example"]}
    release = render(**model(), tlsSecret="mine", router={"cors": cors}, ingress={"enabled": True})
    router, container = parse_config(release.args).router, release.container("routers")
    [mount] = [each["mountPath"] for each in container["volumeMounts"] if each["name"] == "tls"]
    assert (router.tls.certfile, router.cors.allowed_origins) == (
        f"{mount}/tls.crt",
        ("https://a.example",),
    )
    assert {"name": "tls", "secret": {"secretName": "mine"}} in release.groups["routers"][
        "template"
    ]["spec"]["volumes"]
    assert container["readinessProbe"]["httpGet"]["scheme"] == "HTTPS"
    assert "HTTPS" in release.of_kind("Ingress")["callgate"]["metadata"]["annotations"].values()


@pytest.mark.parametrize(
    ("values", "warning"),
    [
        ({}, None),
        ({"ingress": {"enabled": True}}, "there are no keys, and an Ingress"),
        ({"ingress": {"enabled": True}, "tenants": [TENANT]}, None),
        (model(replicas={"min": 1, "max": 9}), "need 9 pods, and its maxPods is 8"),
        (
            model(
                replicas={"min": 1, "max": 8},
                engine_args={"nnodes": 1, "response_role": "assistant"},
            ),
            None,
        ),
        (model(tokenizer_mode="deepseek_v32"), "needs trust_remote_code"),
        (model(replicas={"min": 1, "max": 24}, gpus_per_worker=0.3), None),
        (
            model(replicas={"min": 8, "surge_percent": 10}),
            "needs up to 9 pods, and its maxPods is 8",
        ),
        (model(replicas={"min": 4, "surge_percent": 100}), None),
    ],
)
def test_an_install_warns_of_what_is_legal_but_unwise(values, warning):
    warnings = [
        line for line in notes(**model() | values).splitlines() if line.startswith("WARNING")
    ]
    assert [warning in line for line in warnings] == ([True] if warning else [])


@pytest.mark.parametrize("prefill", [{}, {"replicas": {"min": 0, "max": 3}, "min_tokens": 64}])
def test_prefill_is_a_second_deployment_of_the_same_version(prefill):
    release = render(**model(prefill=prefill))
    [in_catalog] = parse_config(release.args).models
    application = release.applications[application_name(in_catalog.name)]
    [for_engines] = parse_config(application["args"]).models
    assert (
        for_engines.version
        == in_catalog.version
        != parse_config(render(**model()).args).models[0].version
    )
    _, options = application["deployments"]
    assert options["name"] == prefill_name(in_catalog.name)
    expected = engine_scaling(in_catalog.prefill.replicas, in_catalog.expected_slots, 0)
    assert options["autoscaling_config"] == expected["autoscaling_config"]


def test_prefill_replicas_need_room_in_the_group():
    with pytest.raises(RuntimeError, match="it needs 3 replicas"):
        render(**model(prefill={"replicas": 2}), **group(maxPods=2))


@pytest.mark.parametrize(
    ("keys", "sizes", "memory", "shared_memory"),
    [
        ({}, {"gpusPerPod": 4}, "128Gi", "17Gi"),
        ({"host_cache_gb": 50}, {"gpusPerPod": 4}, "328Gi", "217Gi"),
        ({"host_cache_gb": 50, "tensor_parallel_size": 4}, {"gpusPerPod": 4}, "178Gi", "67Gi"),
        ({"host_cache_gb": 50}, {"gpusPerPod": 1, "memoryGi": 90}, "90Gi", "55Gi"),
    ],
)
def test_a_pod_has_room_for_the_host_tiers_of_its_replicas(keys, sizes, memory, shared_memory):
    release = render(**model(**keys), **group(**sizes))
    volumes = {each["name"]: each for each in release.groups["gpu"]["template"]["spec"]["volumes"]}
    assert release.container("gpu")["resources"]["limits"]["memory"] == memory
    assert volumes["shm"]["emptyDir"]["sizeLimit"] == shared_memory


def test_a_pod_that_is_too_small_for_its_host_tier_is_refused():
    with pytest.raises(RuntimeError, match="needs a memoryGi above the 50 GiB of host_cache_gb"):
        render(**model(host_cache_gb=50), **group(memoryGi=48))
