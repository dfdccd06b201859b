"""The studies of jobs/ and the commands of deploy/, on a head with two worker nodes."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale.cli import main
from cnvscale.options.study import read_study
from cnvscale.runtime.loopback import restrict_to_loopback
from cnvscale.store.snapshot import Snapshot
from tests.support.cluster import ROOT, build_overlay, find_free_ports, find_specs, wait_until

STUDIES = sorted(path.stem for path in (ROOT / "jobs").glob("*.toml"))

# With its defaults, Ray takes 15 s to declare a node dead.
FAST_HEALTH_CHECKS = {"RAY_health_check_initial_delay_ms": "0", "RAY_health_check_period_ms": "500"}

# Add a node as ray.cluster_utils does. `ray start` cannot add one to a cluster that is restricted to loopback.
WORKER_NODE = """
import os, signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

ports = {"min_worker_port": 0, "max_worker_port": 0, "node_manager_port": 0, "dashboard_agent_listen_port": None}
sizes = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 200_000_000}
# In a shared directory, each node would unpack a job's files again, which deletes the others' working directory.
settings = {"include_log_monitor": False, "runtime_env_dir_name": "runtime_resources_" + os.environ["TEST_NODE"]}
node = Node(RayParams(gcs_address=sys.argv[1], **settings, **ports, **sizes), head=False)
signal.pause()
"""

# A worker setup hook. The first shard of permutations records its node's name, and blocks until it is killed.
STALL_HOOK = """
import os, time
from contextlib import suppress

def install():
    from cnvscale.association.resampling.family_wise import Resampler

    original = Resampler.resample_block

    def stall_once(self, index):
        with suppress(FileExistsError):
            os.symlink(os.environ["TEST_NODE"], os.environ["TEST_STALLED"])
            time.sleep(600)
        return original(self, index)

    Resampler.resample_block = stall_once
"""


def read_submit_command(study):
    text = (ROOT / "jobs" / f"{study}.toml").read_text()
    return "\n".join(re.findall(r"^#   (.+)", text, re.MULTILINE))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The input files that the studies expect under STUDY_ROOT."""
    root = tmp_path_factory.mktemp("inputs")
    cnvscale.simulate(root / "simulated", people=12_000, build="GRCh38", quantitative_traits=2, principal_components=2)
    (root / "simulated/samples.tsv").rename(root / "samples.tsv")
    calls = pl.read_csv(root / "simulated/calls.tsv", separator="\t", infer_schema=False)
    for index, (_, rows) in enumerate(calls.group_by(pl.nth(0).rank("dense") % 2, maintain_order=True)):
        (root / f"batches/week-{index}").mkdir(parents=True)
        rows.write_csv(root / f"batches/week-{index}/calls.tsv", separator="\t")
    (root / "reference").mkdir()
    (root / "reference/genes.bed").write_text("".join(f"chr{n}\t0\t40000000\tGENE{n}\n" for n in range(1, 23)))
    (root / "withdrawn.txt").touch()
    return root


@pytest.fixture(scope="module")
def run_locally(inputs, tmp_path_factory):
    root = shutil.copytree(inputs, tmp_path_factory.mktemp("local") / "study")

    def run_study(study):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("STUDY_ROOT", str(root))
            assert main(["run", str(ROOT / "jobs" / f"{study}.toml")]) == 0
        return Snapshot.open(root / "results" / study)

    return run_study


def assert_matches_local_run(root, study, run_locally):
    expected, actual = dict(run_locally(study).items()), dict(Snapshot.open(root / "results" / study).items())
    assert actual.keys() == expected.keys()
    assert expected["loci"].height > 0
    for table, rows in expected.items():
        assert_frame_equal(actual[table], rows, check_exact=True)
    assert (root / "reports" / f"{study}.html").is_file()


@dataclass
class Cluster:
    address: str
    environment: dict[str, str]
    root: Path
    """The nodes' own STUDY_ROOT."""
    studies: Path
    """The substitute for the head's /studies."""
    nodes: dict[str, subprocess.Popen]
    log: Path

    def fetch_json(self, path, use_token=True):
        headers = {"Authorization": f"Bearer {self.environment['RAY_AUTH_TOKEN']}"} if use_token else {}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(self.address + path, headers=headers), timeout=30) as response:
            return json.load(response)

    def count_live_nodes(self):
        with suppress(OSError):
            return sum(
                node["state"] == "ALIVE" for node in self.fetch_json("/api/v0/nodes")["data"]["result"]["result"]
            )
        return 0

    @contextmanager
    def submit_job(self, command, **variables):
        """Start `command`. On exit, assert that it ends and that its job succeeded."""
        environment = self.environment | {"RAY_API_SERVER_ADDRESS": self.address} | variables
        with start_process_group(command, environment, self.log) as client:
            yield
            assert client.wait(600) == 0, self.log.read_text()[-3000:]
        job = max(self.fetch_json("/api/jobs/"), key=lambda job: job["start_time"])
        assert job["status"] == "SUCCEEDED"
        assert job["driver_info"], "The study did not use the cluster."


@contextmanager
def start_process_group(command, environment, log):
    with log.open("a") as output:
        process = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def cluster(find_program, inputs, tmp_path_factory):
    """A cluster whose head starts as the operator would start it, with the manifests' settings and studies."""
    manifests = build_overlay(find_program("kustomize"), "cluster")
    spec = manifests["RayCluster", "cnvscale"]["spec"]
    directory = tmp_path_factory.mktemp("cluster")
    (directory / "studies").mkdir()
    for name, text in manifests["ConfigMap", "cnvscale-studies"]["data"].items():
        (directory / "studies" / name).write_text(text)
    (directory / "stall.py").write_text(STALL_HOOK)
    root = shutil.copytree(inputs, directory / "study")
    (root_variable,) = manifests["ConfigMap", "cnvscale-settings"]["data"]

    with restrict_to_loopback(), ExitStack() as stack:
        environment = {name: value for name, value in os.environ.items() if not name.endswith("_ADDRESS")}
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")]))
        gcs, dashboard, client, agent = find_free_ports(4)
        cluster = Cluster(
            f"http://127.0.0.1:{dashboard}", environment, root, directory / "studies", {}, directory / "log"
        )
        # Unix socket paths have a length limit, so this path must be short.
        scratch = stack.enter_context(TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True))

        def start_node(name, *command):
            variables = environment | FAST_HEALTH_CHECKS | {root_variable: str(root), "TEST_NODE": name}
            cluster.nodes[name] = stack.enter_context(start_process_group(command, variables, cluster.log))
            # Nodes that start together on one machine choose the same names for their sockets.
            wait_until(lambda: cluster.count_live_nodes() == len(cluster.nodes), cluster.log, 60)

        start_node(
            "head",
            *("ray", "start", "--head", "--block", "--node-ip-address=127.0.0.1", "--dashboard-host=127.0.0.1"),
            *(f"--port={gcs}", f"--dashboard-port={dashboard}", f"--ray-client-server-port={client}"),
            *(f"--dashboard-agent-listen-port={agent}", "--min-worker-port=0", "--max-worker-port=0"),
            *(f"--temp-dir={scratch}", "--object-store-memory=200000000"),
            *(f"--{key}={value}" for key, value in spec["headGroupSpec"]["rayStartParams"].items()),
        )
        for name in ("first", "second"):
            start_node(name, sys.executable, "-c", WORKER_NODE, f"127.0.0.1:{gcs}")
        yield cluster


@pytest.mark.parametrize("study", STUDIES)
def test_every_study_is_valid_and_documents_its_submit_command(study, monkeypatch, tmp_path):
    for root in (str(tmp_path), "s3://bucket/study"):
        monkeypatch.setenv("STUDY_ROOT", root)
        read_study(ROOT / "jobs" / f"{study}.toml")
    assert read_submit_command(study) == read_submit_command("case-control").replace("case-control", study)


def test_every_study_is_mounted_on_the_head():
    (generator,) = yaml.safe_load((ROOT / "jobs/kustomization.yaml").read_text())["configMapGenerator"]
    assert generator["files"] == [f"{study}.toml" for study in STUDIES]


def test_biobank_study_tests_every_trait_and_annotates(run_locally):
    results = run_locally("biobank")
    assert sorted(results["traits"]["trait"]) == ["disease", "measure_1", "measure_2"]
    assert results["locus_genes"].height > 0


def test_head_requires_token(cluster):
    with pytest.raises(urllib.error.HTTPError, match="401"):
        cluster.fetch_json("/api/jobs/", use_token=False)


def test_submitted_study_matches_local_run(cluster, inputs, run_locally, tmp_path):
    root = shutil.copytree(inputs, tmp_path / "study")
    with cluster.submit_job(["bash", "-ec", read_submit_command("case-control")], STUDY_ROOT=str(root)):
        pass
    assert_matches_local_run(root, "case-control", run_locally)


def localize_argument(argument, manifests, cluster):
    """Replace the head's service address and mount path in a manifest's argument with those of `cluster`."""
    (spec,) = find_specs("headGroupSpec", manifests)
    mounts = spec["headGroupSpec"]["template"]["spec"]["containers"][0]["volumeMounts"]
    (mount_path,) = (mount["mountPath"] for mount in mounts if mount["name"] == "studies")
    services = [f"http://{name}-head-svc:8265" for kind, name in manifests if kind == "RayCluster"]
    # Any other address would be a real one, which no test may contact.
    assert "://" not in argument or argument in services
    return cluster.address if argument in services else argument.replace(f"{mount_path}/", f"{cluster.studies}/")


def test_cron_job_command_matches_local_run(cluster, find_program, run_locally):
    manifests = build_overlay(find_program("kustomize"), "scheduled")
    (pod,) = find_specs("containers", manifests["CronJob", "cnvscale-reanalysis"])
    (container,) = pod["containers"]
    command = [localize_argument(argument, manifests, cluster) for argument in container["command"] + container["args"]]
    variables = {variable["name"]: variable["value"] for variable in container["env"] if "value" in variable}
    with cluster.submit_job(command, **variables):
        pass
    assert_matches_local_run(cluster.root, "weekly-reanalysis", run_locally)


# This must run last, because it removes a node from the cluster.
def test_ray_job_command_survives_node_failure_during_permutations(cluster, find_program, run_locally, tmp_path):
    manifests = build_overlay(find_program("kustomize"), "job")
    entrypoint = manifests["RayJob", "cnvscale-study"]["spec"]["entrypoint"]
    stalled = tmp_path / "stalled"
    stall = {"worker_process_setup_hook": "stall.install", "env_vars": {"TEST_STALLED": str(stalled)}}
    arguments = [localize_argument(argument, manifests, cluster) for argument in entrypoint.split()]
    with cluster.submit_job(["ray", "job", "submit", "--runtime-env-json", json.dumps(stall), "--", *arguments]):
        wait_until(stalled.is_symlink, cluster.log)
        os.killpg(cluster.nodes[str(stalled.readlink())].pid, signal.SIGKILL)
    wait_until(lambda: cluster.count_live_nodes() == 2, cluster.log)
    assert_matches_local_run(cluster.root, "case-control", run_locally)
