"""Workers as pods, through the Dask operator."""

import math
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scb_dask.errors import ScbError, require_extra
from scb_dask.settings.common import Computing, Settings, option
from scb_dask.settings.values import Count

USER_ID = 1000
# The operator deletes a cluster that a killed client left idle for this long.
IDLE_SECONDS = 3600


class Pods(Settings):
    image: str = option(..., "an image that holds scb-dask")
    namespace: str | None = option(None, "where the pods run")
    cores: Count = option(1, "cores of each pod")
    memory: str = option("4Gi", "memory of each pod")
    secret: str | None = option(None, "a Secret whose keys become the workers' environment")
    volume_claim: str | None = option(None, "a PersistentVolumeClaim to mount")
    mount_path: str = option("/data", "where the client sees the volume's files")

    @classmethod
    def flag(cls, name: str) -> str:
        return f"--cluster kubernetes,{name}"


def cluster_spec(name: str, settings: Computing) -> dict[str, Any]:
    require_extra("dask_kubernetes", "kubernetes", "A Kubernetes cluster")
    from dask_kubernetes.operator import make_cluster_spec

    pods = _pods(settings)
    amounts = {"cpu": str(pods.cores), "memory": pods.memory}
    spec = make_cluster_spec(
        name,
        image=pods.image,
        n_workers=math.ceil((settings.workers or 1) / pods.cores),
        resources={"requests": amounts, "limits": amounts},
        env={},
        idle_timeout=IDLE_SECONDS,
    )
    # The library's default commands, dask-scheduler and dask-worker, no longer exist.
    one_thread_each = ["--nworkers", str(pods.cores), "--nthreads", "1", "--memory-limit", "0"]
    commands = {
        "scheduler": ["dask", "scheduler"],
        "worker": ["dask", "worker", "--name", "$(DASK_WORKER_NAME)", *one_thread_each, "--no-dashboard"],
    }
    for role, command in commands.items():
        pod = spec["spec"][role]["spec"]
        pod["securityContext"] = {"runAsNonRoot": True, "runAsUser": USER_ID, "fsGroup": USER_ID}
        pod["containers"][0]["args"] = command
    pod = spec["spec"]["worker"]["spec"]
    if pods.secret:
        pod["containers"][0]["envFrom"] = [{"secretRef": {"name": pods.secret}}]
    if pods.volume_claim:
        pod["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": pods.volume_claim}}]
        pod["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": pods.mount_path}]
    return spec


@contextmanager
def pod_cluster(settings: Computing) -> Iterator[Any]:
    spec = cluster_spec(f"scb-{uuid.uuid4().hex[:8]}", settings)
    from dask_kubernetes.operator import KubeCluster

    try:
        cluster = KubeCluster(
            custom_cluster_spec=spec,
            namespace=_pods(settings).namespace,
            resource_timeout=int(settings.worker_timeout),
            shutdown_on_close=True,
            quiet=True,
        )
    except Exception as error:  # From the operator, the API client or the kubeconfig.
        raise ScbError(
            f"Cannot start a Dask cluster on Kubernetes: {error}. Check the kubeconfig, and that the operator runs."
        ) from None
    with cluster:
        yield cluster


def _pods(settings: Computing) -> Pods:
    options = settings.cluster.model_extra or {}
    if "image" not in options:
        raise ScbError("A Kubernetes cluster needs an image that holds scb-dask: --cluster kubernetes,image=NAME.")
    return Pods.parse(options)
