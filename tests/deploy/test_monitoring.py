"""The metrics, the alerts and the dashboard, against a real Prometheus."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest
import yaml

from confabn.checkpoints.card import ScanConfig
from confabn.client import Client
from tests.support.color_model import make_numbered_photo, write_color_model
from tests.support.server_process import ServerProcess, fetch_url, find_free_port, wait_until

TEST_DIRECTORY = Path(__file__).parent
DEPLOY_DIRECTORY = TEST_DIRECTORY.parents[1] / "deploy"


@pytest.fixture
def scanning_server(tmp_path):
    models = write_color_model(tmp_path / "models", scan=ScanConfig(tile_side=100)).parent
    with ServerProcess(models=models) as server:
        yield server


def test_promtool_accepts_the_exposition(find_executable, server, client):
    client.grade(make_numbered_photo(1))
    text = server.get("/metrics")[1]
    subprocess.run(
        [find_executable("promtool"), "check", "metrics"], input=text, text=True, check=True
    )
    rule_metric_names = set(
        re.findall(r"(?<!:)confabn_\w+", (DEPLOY_DIRECTORY / "prometheus/rules.yml").read_text())
    )
    assert rule_metric_names <= set(re.findall(r"^confabn_\w+", text, re.MULTILINE))


def test_alert_rules_pass_promtool_tests(find_executable):
    for arguments in (
        ["check", "config", DEPLOY_DIRECTORY / "prometheus/prometheus.yml"],
        ["test", "rules", TEST_DIRECTORY / "rules_test.yml"],
    ):
        assert subprocess.run([find_executable("promtool"), *arguments]).returncode == 0


def test_every_dashboard_query_has_data(find_executable, scanning_server, tmp_path):
    server, client = scanning_server, Client(scanning_server.address)
    target = {
        "job_name": "confabn",
        "static_configs": [{"targets": [f"127.0.0.1:{server.metrics_port}"]}],
    }
    config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [target]}
    (tmp_path / "config.yml").write_text(yaml.dump(config))
    address = f"127.0.0.1:{find_free_port()}"
    options = [
        "--config.file=config.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    ]
    panels = json.loads((DEPLOY_DIRECTORY / "grafana/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert len(queries) > 10

    def has_data(query):
        client.grade(make_numbered_photo(2, size=(320, 240)))
        query = query.replace("$model", "color").replace("$__rate_interval", "1m")
        status, body = fetch_url(f"http://{address}/api/v1/query?query={quote(query)}")
        assert status != 400, body
        results = json.loads(body)["data"]["result"] if status == 200 else []
        return any(result["value"][1] != "NaN" for result in results)

    with subprocess.Popen([find_executable("prometheus"), *options], cwd=tmp_path) as prometheus:
        try:
            for query in queries:
                wait_until(lambda query=query: has_data(query), 60)
        finally:
            prometheus.kill()
