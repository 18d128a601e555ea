"""The Helm chart, the Compose file and the Dockerfile, checked without a container runtime."""

import base64
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from confabn.grading.admission.limits import Limits
from confabn.server.settings import Settings
from tests.deploy.cluster import run_mock_cluster
from tests.support.server_process import find_free_port, make_clean_environment

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/confabn"


def render_chart(find_executable, *values):
    options = [f"--set={value}" for value in values]
    subprocess.run([find_executable("helm"), "lint", "--strict", CHART, *options], check=True)
    text = subprocess.check_output([find_executable("helm"), "template", "grader", CHART, *options])
    objects = {
        item["kind"] + item["metadata"]["name"].removeprefix("grader-confabn"): item
        for item in yaml.safe_load_all(text)
        if item
    }
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    container = pod["containers"][0]
    variables = {item["name"]: item.get("value") for item in container["env"]}
    cache = f"{variables.pop('XDG_CACHE_HOME')}/confabn"
    assert {"name": "cache", "mountPath": cache} in container["volumeMounts"]
    settings = {
        name.removeprefix("CONFABN_").lower(): value
        for name, value in variables.items()
        if not name.startswith("OTEL_")
    }
    assert settings.keys() <= Settings.model_fields.keys()
    assert [item["name"] for item in container["volumeMounts"]] == [
        item["name"] for item in pod["volumes"]
    ]
    return objects, container, settings


def test_chart_defaults_to_authentication_and_one_gpu(find_executable):
    objects, container, settings = render_chart(find_executable)
    assert objects.keys() == {"Deployment", "Service", "PodDisruptionBudget"}
    assert objects["Service"]["spec"]["clusterIP"] == "None"
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert "token_file" in settings


def test_chart_renders_with_all_features_enabled(find_executable):
    objects, container, settings = render_chart(
        find_executable,
        "gpu=false,tokenSecret=mine,tls.secret=certs,tls.mutual=true",
        "autoscaling.enabled=true,serviceMonitor.enabled=true,http.enabled=true",
        "runtimeClassName=nvidia,cacheVolume.persistentVolumeClaim.claimName=cache",
        "modelVolume.persistentVolumeClaim.claimName=models,settings.max_photo_pixels=300000000",
    )
    assert {"HorizontalPodAutoscaler", "ServiceMonitor"} < objects.keys()
    assert objects["Deployment"]["spec"]["template"]["spec"]["runtimeClassName"] == "nvidia"
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    (published,) = objects["Service-http"]["spec"]["ports"]
    assert ports[published["targetPort"]] == int(settings["http_port"])
    assert container["image"].endswith("-cpu")
    assert {"models", "tls_cert", "tls_key", "tls_client_ca"} < settings.keys()
    assert settings["max_photo_pixels"] == "300000000"


def test_without_a_cluster_rendering_is_deterministic_and_explains_token_creation(find_executable):
    command = [find_executable("helm"), "template", "grader", CHART]
    first, second = (subprocess.check_output(command, text=True) for _ in range(2))
    assert first == second
    assert "kubectl create secret generic -n default grader-confabn --from-literal=tokens=" in first


@pytest.mark.parametrize("existing_token", [None, "b2xkLXRva2Vu"])
def test_with_a_cluster_the_chart_makes_a_token_and_then_keeps_it(
    find_executable, tmp_path, existing_token, monkeypatch
):
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path))
    with run_mock_cluster(tmp_path, existing_token) as kubeconfig:
        options = ["--dry-run=server", "--kubeconfig", kubeconfig, "-s", "templates/secret.yaml"]
        options += ["--disable-openapi-validation", "--qps=1000"]
        text = subprocess.check_output(
            [find_executable("helm"), "template", "grader", CHART, *options]
        )
    token = yaml.safe_load(text)["data"]["tokens"]
    assert token == existing_token if existing_token else len(base64.b64decode(token)) == 40


@pytest.mark.parametrize(
    "overrides",
    [{}, {"max_photo_bytes": 2**20, "max_pending_bytes": 2**32, "max_decoding_bytes": 2**28}],
)
def test_memory_limit_follows_server_bound(find_executable, overrides):
    values = [f"settings.{name}={value}" for name, value in overrides.items()]
    resources = render_chart(find_executable, "idleMebibytes=1000", "settings.workers=1", *values)[
        1
    ]["resources"]
    limits = Limits(**overrides)
    request = max(limits.max_request_bytes, 64 * 2**20)
    max_held_bytes = 2 * limits.max_pending_bytes + 3 * request + limits.max_decoding_bytes
    assert resources["requests"]["memory"] == "1000Mi"
    assert resources["limits"]["memory"] == f"{1000 + max_held_bytes // 2**20 + 512}Mi"


@pytest.mark.parametrize(
    ("values", "parsing_mebibytes", "worker_count"),
    [
        ([], 3 * 768, 3),
        (["resources.limits.cpu=16"], 3 * 1024, 15),
        (["resources.limits.cpu=2"], 768, 0),
        (["gpu=false"], 768, 0),
        (["gpu=false", "settings.workers=2"], 2 * 768, 2),
    ],
)
def test_memory_limit_covers_workers(find_executable, values, parsing_mebibytes, worker_count):
    resources = render_chart(find_executable, "idleMebibytes=1000", *values)[1]["resources"]
    expected = 1000 + 1024 + parsing_mebibytes + 2048 + 512 + 300 * worker_count
    assert resources["limits"]["memory"] == f"{expected}Mi"


def test_explicit_memory_limit_is_preserved(find_executable):
    resources = render_chart(find_executable, "resources.limits.memory=3Gi")[1]["resources"]
    assert (resources["limits"]["memory"], resources["requests"].get("memory")) == ("3Gi", None)


@pytest.mark.parametrize(
    ("value", "resource", "expected_request", "expected_limit"),
    [
        ("limits.cpu=2", "cpu", "2", "2"),
        ("limits.cpu=500m", "cpu", "500m", "500m"),
        ("limits.cpu=16", "cpu", "4", "16"),
        ("limits.cpu=null", "cpu", "4", "None"),
        ("requests.cpu=1500m", "cpu", "1500m", "4"),
        ("requests.cpu=16", "cpu", "16", "16"),
        ("requests.memory=64Gi", "memory", "64Gi", "64Gi"),
    ],
)
def test_request_never_exceeds_limit(
    find_executable, value, resource, expected_request, expected_limit
):
    resources = render_chart(find_executable, f"resources.{value}")[1]["resources"]
    assert str(resources["requests"][resource]) == expected_request
    assert str(resources["limits"].get(resource)) == expected_limit


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("resources.requests.cpu=8,resources.limits.cpu=2", "requests.cpu=8 must be <="),
        ("settings.port=0", "settings.port must be above 0"),
        ("settings.metrics_port=0", "settings.metrics_port must be above 0"),
    ],
)
def test_invalid_values_fail_to_render(find_executable, values, message):
    command = [find_executable("helm"), "template", "grader", CHART, f"--set={values}"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1
    assert message in process.stderr


def test_single_gpu_replica_upgrades_without_surge(find_executable):
    strategy = render_chart(find_executable, "replicas=1")[0]["Deployment"]["spec"]["strategy"]
    assert strategy["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}


def test_port_settings_reach_the_service_and_probes(find_executable):
    objects, container, _ = render_chart(
        find_executable, "settings.port=7000,settings.metrics_port=7001"
    )
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports == {"grpc": 7000, "metrics": 7001}
    service_ports = objects["Service"]["spec"]["ports"]
    assert {port["targetPort"]: port["port"] for port in service_ports} == ports
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert ports[container[probe]["httpGet"]["port"]] == 7001


def test_env_sets_values_and_secret_references(find_executable):
    _, container, _ = render_chart(
        find_executable,
        "env.OTEL_SERVICE_NAME=a&b,env.OTEL_BSP_MAX_QUEUE_SIZE=2000000",
        "env.OTEL_EXPORTER_OTLP_HEADERS.secretKeyRef.name=otel",
    )
    assert container["env"][-3:] == [
        {"name": "OTEL_BSP_MAX_QUEUE_SIZE", "value": "2000000"},
        {"name": "OTEL_EXPORTER_OTLP_HEADERS", "valueFrom": {"secretKeyRef": {"name": "otel"}}},
        {"name": "OTEL_SERVICE_NAME", "value": "a&b"},
    ]


def test_compose_publishes_on_loopback_alone_and_mounts_files_that_exist(find_executable):
    text = subprocess.check_output(
        [find_executable("docker-compose"), "-f", ROOT / "deploy/compose.yaml", "config"]
    )
    services = yaml.safe_load(text)["services"].values()
    assert {port["host_ip"] for item in services for port in item["ports"]} == {"127.0.0.1"}
    mounts = [mount for item in services for mount in item.get("volumes", [])]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")


def test_image_health_check_passes_only_for_a_ready_server(server):
    command = json.loads(re.search(r'CMD (\["python".*)', (ROOT / "Dockerfile").read_text())[1])
    statuses = [
        subprocess.call(
            [sys.executable, *command[1:]],
            env=make_clean_environment(CONFABN_METRICS_PORT=str(port)),
        )
        for port in (server.metrics_port, find_free_port())
    ]
    assert statuses == [0, 1]


def test_constraints_pin_every_dependency_within_its_range():
    lines = (ROOT / "deploy/constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        requirement = Requirement(line)
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier
