"""Helpers for the deployment tests: Kubernetes manifests, servers on loopback, and Ray scripts."""

import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]


@cache
def build_overlay(kustomize, overlay):
    """Return an overlay's manifests by kind and name."""
    process = subprocess.run([kustomize, "build", ROOT / "deploy/overlays" / overlay], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    manifests = yaml.safe_load_all(process.stdout)
    return {(manifest["kind"], manifest["metadata"]["name"]): manifest for manifest in manifests}


def find_values(key, tree):
    """Yield every value of `key` in nested dictionaries and lists."""
    if isinstance(tree, dict):
        if key in tree:
            yield tree[key]
        tree = list(tree.values())
    for subtree in tree if isinstance(tree, list) else ():
        yield from find_values(key, subtree)


def find_specs(key, manifests):
    """Return the specs, at any depth, that have `key`."""
    specs = [*find_values("spec", manifests), *find_values("rayClusterSpec", manifests)]
    return [spec for spec in specs if key in spec]


def find_free_ports(count):
    """Return `count` distinct unused ports on loopback."""
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition, log_path, timeout=300):
    """Poll `condition`, and fail with the end of the log after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, log_path.read_text()[-3000:]
        time.sleep(0.2)


@contextmanager
def run_server(log_path, *command):
    """Run `command` in the directory of its log until the block ends."""
    with log_path.open("a") as log, subprocess.Popen(command, cwd=log_path.parent, stdout=log, stderr=log) as server:
        try:
            yield server
        finally:
            server.kill()


def run_ray_script(name, *arguments):
    """Call a function of `ray_scripts` in a new process, and return its result."""
    command = [sys.executable, "-m", "tests.support.ray_scripts", name, json.dumps(arguments, default=str)]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=1800)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])
