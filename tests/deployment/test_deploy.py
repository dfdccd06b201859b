"""Validate the manifests with a real Kubernetes API server. test_jobs.py runs the commands that they contain."""

import copy
import gzip
import re
import secrets
import subprocess

import pytest
import yaml

from cnvscale.runtime import loopback
from tests.support.cluster import ROOT, build_overlay, find_free_ports, find_specs, find_values, run_server, wait_until

OVERLAYS = sorted(path.name for path in (ROOT / "deploy/overlays").iterdir())
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()

parametrize_overlays = pytest.mark.parametrize("overlay", OVERLAYS)


@pytest.fixture
def manifests(find_program, overlay):
    return build_overlay(find_program("kustomize"), overlay)


@pytest.fixture(scope="module")
def kubectl(find_program, public_data, tmp_path_factory):
    """A function that runs kubectl against an API server on loopback, with KubeRay's CRDs and the namespace."""
    directory = tmp_path_factory.mktemp("kubernetes")
    log, key, token = directory / "log", directory / "accounts.key", secrets.token_hex(16)
    etcd_port, peer_port, port = find_free_ports(3)
    subprocess.run([find_program("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    (directory / "tokens.csv").write_text(f"{token},tests,1,system:masters\n")
    (directory / "kubeconfig").touch()
    etcd = [
        find_program("etcd"),
        f"--data-dir={directory}/etcd",
        f"--listen-client-urls=http://127.0.0.1:{etcd_port}",
        f"--advertise-client-urls=http://127.0.0.1:{etcd_port}",
        f"--listen-peer-urls=http://127.0.0.1:{peer_port}",
        f"--initial-advertise-peer-urls=http://127.0.0.1:{peer_port}",
        f"--initial-cluster=default=http://127.0.0.1:{peer_port}",
    ]
    api_server = [
        find_program("kube-apiserver"),
        f"--etcd-servers=http://127.0.0.1:{etcd_port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        f"--cert-dir={directory}",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        # Nothing here would create the service account that this plugin requires for a pod.
        "--disable-admission-plugins=ServiceAccount",
        "--service-account-issuer=tests",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        f"--token-auth-file={directory}/tokens.csv",
    ]
    client = [
        find_program("kubectl"),
        f"--kubeconfig={directory}/kubeconfig",
        f"--cache-dir={directory}/cache",
        f"--server=https://127.0.0.1:{port}",
        f"--certificate-authority={directory}/apiserver.crt",
        f"--token={token}",
    ]

    def run_kubectl(*arguments, text=None):
        return subprocess.run([*client, *arguments], input=text, capture_output=True, text=True, timeout=60)

    with run_server(log, *etcd), run_server(log, *api_server):
        wait_until(lambda: run_kubectl("get", "--raw=/readyz").returncode == 0, log)
        definitions = [gzip.decompress(path.read_bytes()).decode() for path in public_data.glob("kuberay/*.yaml.gz")]
        text = "\n---\n".join([*definitions, (ROOT / "deploy/base/namespace.yaml").read_text()])
        created = run_kubectl("create", "--validate=false", "--filename=-", text=text)
        assert created.returncode == 0, created.stderr
        # `kubectl wait` would fail on a definition that has no status yet.
        wait_until(lambda: run_kubectl("get", "--namespace=cnvscale", "rayclusters,rayjobs").returncode == 0, log)
        yield run_kubectl


def validate_manifests(kubectl, *manifests):
    """Return the server's errors and warnings for a dry run."""
    text = yaml.safe_dump_all(manifests)
    process = kubectl("apply", "--server-side", "--dry-run=server", "--validate=strict", "--filename=-", text=text)
    assert process.stderr or process.stdout.count("(server dry run)") == len(manifests)
    return process.stderr


def build_pod(spec, name="pod"):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "cnvscale"}, "spec": spec}


@parametrize_overlays
def test_server_accepts_every_manifest(kubectl, manifests):
    assert validate_manifests(kubectl, *manifests.values()) == ""
    assert {manifest["metadata"].get("namespace", name) for (_, name), manifest in manifests.items()} == {"cnvscale"}


@parametrize_overlays
def test_server_accepts_every_pod_template(kubectl, manifests):
    pods = find_specs("containers", manifests)
    assert len(pods) >= 3
    (cluster,) = find_specs("headGroupSpec", manifests)
    head = copy.deepcopy(cluster["headGroupSpec"]["template"]["spec"])
    sidecar = {key: cluster["autoscalerOptions"][key] for key in ("resources", "securityContext", "volumeMounts")}
    head["containers"].append(sidecar | {"name": "autoscaler", "image": head["containers"][0]["image"]})
    assert (
        validate_manifests(kubectl, *(build_pod(spec, f"pod-{index}") for index, spec in enumerate([*pods, head])))
        == ""
    )


def test_server_rejects_misspelt_field_missing_image_and_root_user(kubectl, find_program):
    cluster = copy.deepcopy(build_overlay(find_program("kustomize"), "cluster")["RayCluster", "cnvscale"])
    cluster["spec"]["workerGroupSpecs"][0]["maxReplica"] = 3
    assert "maxReplica" in validate_manifests(kubectl, cluster)
    pod = cluster["spec"]["headGroupSpec"]["template"]["spec"]
    assert "runAsUser=0" in validate_manifests(kubectl, build_pod(pod | {"securityContext": {"runAsUser": 0}}))
    del pod["containers"][0]["image"]
    assert "image: Required value" in validate_manifests(kubectl, build_pod(pod))


@parametrize_overlays
def test_manifests_meet_operator_constraints(manifests):
    (cluster,) = find_specs("headGroupSpec", manifests)
    groups = cluster["workerGroupSpecs"]
    assert [group["groupName"] for group in groups] == ["cpu", "gpu"]
    assert all(0 <= group["minReplicas"] <= group["maxReplicas"] for group in groups)
    assert f"ray=={cluster['rayVersion']}'" in DOCKERFILE
    assert all(isinstance(yaml.safe_load(text), dict) for text in find_values("runtimeEnvYAML", manifests))
    assert all(len(name) <= 47 for kind, name in manifests if kind.startswith("Ray"))
    for job in find_specs("entrypoint", manifests):
        assert job["shutdownAfterJobFinishes"]
        assert job["submitterPodTemplate"]["spec"]["restartPolicy"] == "Never"


@parametrize_overlays
def test_containers_have_limits_and_matching_images(manifests):
    for pod in find_specs("containers", manifests):
        for container in pod["containers"]:
            limits = container["resources"]["limits"]
            assert {"cpu", "memory"} <= set(limits)
            kind = "cuda" if "nvidia.com/gpu" in limits else "cpu"
            assert re.fullmatch(rf".+/cnvscale:[\d.]+-{kind}", container["image"])
            assert f"USER {pod['securityContext']['runAsUser']}:" in DOCKERFILE.split(f" AS {kind}")[1].split("FROM")[0]


@parametrize_overlays
def test_credentials_come_from_the_documented_secrets(manifests):
    (cluster,) = find_specs("headGroupSpec", manifests)
    assert cluster["authOptions"]["mode"] == "token"
    token = {"name": cluster["authOptions"]["secretName"], "key": "auth_token"}
    assert all(reference == token for reference in find_values("secretKeyRef", manifests))
    names = {token["name"], *(reference["name"] for reference in find_values("secretRef", manifests))}
    assert names == set(re.findall(r"create secret generic (\S+)", (ROOT / "docs/kubernetes.md").read_text()))
    assert "Secret" not in {kind for kind, _ in manifests}
    for reference in (*find_values("configMapRef", manifests), *find_values("configMap", manifests)):
        assert ("ConfigMap", reference["name"]) in manifests


@parametrize_overlays
def test_network_policy_admits_only_the_operator_and_blocks_metadata_addresses(manifests):
    policy = manifests["NetworkPolicy", "cnvscale"]["spec"]
    assert (policy["podSelector"], policy["policyTypes"]) == ({}, ["Ingress", "Egress"])
    (external_rule,) = (rule for rule in policy["ingress"] if rule["from"] != [{"podSelector": {}}])
    assert external_rule["ports"] == [{"port": 8265}]
    assert all(rule["to"] for rule in policy["egress"])
    assert all("169.254.0.0/16" in block["except"] for block in find_values("ipBlock", policy))


def test_runs_have_deadlines_and_never_overlap(find_program):
    assert (
        build_overlay(find_program("kustomize"), "job")["RayJob", "cnvscale-study"]["spec"]["activeDeadlineSeconds"] > 0
    )
    schedule = build_overlay(find_program("kustomize"), "scheduled")["CronJob", "cnvscale-reanalysis"]["spec"]
    job = schedule["jobTemplate"]["spec"]
    assert (schedule["concurrencyPolicy"], job["backoffLimit"]) == ("Forbid", 0)
    command, grace, seconds, *_ = job["template"]["spec"]["containers"][0]["args"]
    assert command == "timeout"
    assert int(seconds) + int(grace.removeprefix("--kill-after=")) < job["activeDeadlineSeconds"]


def test_image_disables_reports_and_probes_without_restricting_to_loopback():
    for name, value in loopback._SETTINGS.items():
        is_loopback_setting = name in ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "GLOO_SOCKET_IFNAME")
        assert name not in DOCKERFILE if is_loopback_setting else f"{name}={value}" in DOCKERFILE
    home = re.search(r"HOME=(\S+)", DOCKERFILE)[1]
    assert f"echo '{{}}' > {home}/ray_bootstrap_config.yaml" in DOCKERFILE


def test_build_context_contains_only_copied_files():
    copied = {name for line in re.findall(r"^COPY (?!--from)(.+)", DOCKERFILE, re.M) for name in line.split()[:-1]}
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == copied
    assert all((ROOT / name).exists() for name in copied)
