"""Against a real kube-apiserver on loopback. No pod can run, so the containers' commands run as local processes."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
import requests
import yaml
from helpers import LABELS, REPOSITORY, certificate, free_port, program, scb, started, wait_until

from scb_dask.cluster.kubernetes import cluster_spec
from scb_dask.settings import Computing

pytestmark = pytest.mark.services
TOKEN = "scb-test-token"
PLURALS = {"DaskJob": "daskjobs", "DaskCluster": "daskclusters", "NetworkPolicy": "networkpolicies"}


def manifest(name):
    return yaml.safe_load((REPOSITORY / "deploy/kubernetes" / name).read_text())


def generated():
    cluster = "kubernetes,image=scb-dask:latest,cores=2,secret=keys,volume_claim=scb-data"
    return cluster_spec("scb-test", Computing.parse({"cluster": cluster, "workers": 2}))


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder, (port, client_port, peer_port) = tmp_path_factory.mktemp("kubernetes"), (free_port() for _ in range(3))
    (cert, key), clients = certificate(folder), f"http://127.0.0.1:{client_port}"
    (folder / "tokens").write_text(f"{TOKEN},test,test,system:masters\n")
    etcd = [program("etcd"), f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"]
    server = [program("kube-apiserver"), f"--etcd-servers={clients}", f"--secure-port={port}"]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
    server += [f"--tls-cert-file={cert}", f"--tls-private-key-file={key}", f"--token-auth-file={folder}/tokens"]
    server += [f"--service-account-{role}-file={key}" for role in ("key", "signing-key")]
    server += ["--service-account-issuer=test", "--disable-admission-plugins=ServiceAccount"]
    session, address = requests.Session(), f"https://127.0.0.1:{port}"
    session.headers["Authorization"], session.verify, session.trust_env = f"Bearer {TOKEN}", str(cert), False

    def call(method, path, body=None):
        return session.request(method, address + path, json=body, timeout=30)

    def is_ready(path):
        with suppress(requests.ConnectionError):
            return call("GET", path).ok

    call.kubeconfig = folder / "kubeconfig"
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "default"}}],
        "clusters": [{"name": "test", "cluster": {"server": address, "certificate-authority": str(cert)}}],
        "users": [{"name": "test", "user": {"token": TOKEN}}],
    }
    call.kubeconfig.write_text(json.dumps(config))
    with started([*etcd, f"--listen-peer-urls=http://127.0.0.1:{peer_port}"], cwd=folder), started(server, cwd=folder):
        wait_until(lambda: is_ready("/api/v1/namespaces/default"))
        for path in Path(find_spec("dask_kubernetes").origin).parent.glob("operator/deployment/helm/*/crds/*.yaml"):
            definition = yaml.safe_load(path.read_text())
            call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).raise_for_status()
            wait_until(
                lambda plural=definition["spec"]["names"]["plural"]: is_ready(f"/apis/kubernetes.dask.org/v1/{plural}")
            )
        yield call


def validate(api, body):
    root = "/api/v1" if body["kind"] == "Pod" else f"/apis/{body['apiVersion']}"
    plural = PLURALS.get(body["kind"], "pods")
    return api("POST", f"{root}/namespaces/default/{plural}?dryRun=All&fieldValidation=Strict", body)


def test_manifests_and_their_pods_pass_strict_validation(api):
    job, cluster = manifest("label-job.yaml"), generated()
    roles = [
        job["spec"]["job"],
        *(spec["spec"][role] for spec in (job["spec"]["cluster"], cluster) for role in ("worker", "scheduler")),
    ]
    pods = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "test"}, "spec": role["spec"]} for role in roles]
    for body in job, cluster, manifest("network-policy.yaml"), *pods:
        assert (response := validate(api, body)).status_code == 201, response.text
    cluster["spec"]["worker"]["replica"] = 2
    assert "unknown field" in validate(api, cluster).text


def test_a_cluster_with_no_operator_fails_and_leaves_nothing(api, few, tmp_path):
    flags = ["--store", tmp_path / "store", "--cluster", "kubernetes,image=scb-dask", "--worker-timeout", 3]
    result = scb("extract", few, *flags, env=os.environ | {"KUBECONFIG": str(api.kubeconfig)})
    assert result.returncode == 1 and "that the operator runs" in result.stderr and "Traceback" not in result.stderr
    assert api("GET", "/apis/kubernetes.dask.org/v1/daskclusters").json()["items"] == []


@pytest.mark.parametrize("source", ["manifest", "generated"])
def test_the_containers_commands_form_a_cluster_that_labels(source, model, few, tmp_path):
    job, port = manifest("label-job.yaml")["spec"], free_port()
    cluster = (job["cluster"] if source == "manifest" else generated())["spec"]
    shutil.copy(model, tmp_path / "model.scb")
    shutil.copytree(few.parent, tmp_path / "archive")
    address = f"tcp://127.0.0.1:{port}"
    # As the operator and the kubelet would set them.
    replacements = {"$(SCHEDULER)": address, "$(DASK_WORKER_NAME)": "worker", "/data": str(tmp_path)}
    variables = os.environ | {"DASK_SCHEDULER_ADDRESS": address}

    def arguments(role, containers="containers"):
        name, *rest = role["spec"][containers][0]["args"]
        for old, new in replacements.items():
            rest = [argument.replace(old, new) for argument in rest]
        return [Path(sys.executable).with_name(name), *rest]

    loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        waiting = stack.enter_context(started(arguments(job["job"], "initContainers")))
        with pytest.raises(subprocess.TimeoutExpired):
            waiting.wait(3)
        stack.enter_context(started([*arguments(cluster["scheduler"]), *loopback, "--port", port]))
        assert waiting.wait(90) == 0
        stack.enter_context(started([*arguments(cluster["worker"]), *loopback], env=variables))
        result = subprocess.run(arguments(job["job"]), capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0 and "Dashboard" in result.stderr, result.stderr
    assert pd.read_parquet(tmp_path / "labels.parquet")["label"].tolist() == LABELS * 2
