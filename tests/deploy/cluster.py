"""A mock of the part of the Kubernetes API that Helm needs to render the chart."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRETS = "/api/v1/namespaces/default/secrets"


def _build_resource_list(*kinds):
    resources = [{"name": f"{kind.lower()}s", "kind": kind, "namespaced": True} for kind in kinds]
    return {"resources": resources}


@contextmanager
def run_mock_cluster(directory, token):
    """Yields a kubeconfig's path. If `token` is set, the chart's Secret already holds it."""
    metadata = {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {
            "meta.helm.sh/release-name": "grader",
            "meta.helm.sh/release-namespace": "default",
        },
    }
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"tokens": token}}
    groups = [
        {"name": name, "versions": [{"groupVersion": f"{name}/v1", "version": "v1"}]}
        for name in ("apps", "policy")
    ]
    responses = {
        "/version": {"major": "1", "minor": "33", "gitVersion": "v1.33.0"},
        "/api": {"versions": ["v1"]},
        "/apis": {"groups": groups},
        "/api/v1": _build_resource_list("Secret", "Service"),
        "/apis/apps/v1": _build_resource_list("Deployment"),
        "/apis/policy/v1": _build_resource_list("PodDisruptionBudget"),
        SECRETS: {"apiVersion": "v1", "kind": "SecretList", "items": []},
        f"{SECRETS}/grader-confabn": secret if token else None,
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            response = responses.get(self.path.partition("?")[0])
            self.send_response(200 if response else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(response or {}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cluster = {"server": f"http://127.0.0.1:{server.server_port}"}
        kubeconfig = {
            "clusters": [{"name": "here", "cluster": cluster}],
            "contexts": [{"name": "here", "context": {"cluster": "here"}}],
            "current-context": "here",
        }
        (directory / "kubeconfig").write_text(json.dumps(kubeconfig))
        try:
            yield directory / "kubeconfig"
        finally:
            server.shutdown()
