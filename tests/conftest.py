import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import cnvscale
from cnvscale.cli import main

# Kernels compile on first use, which no deadline could allow for.
settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark each test with its directory. Under xdist, a module runs in one process, as do all that start servers."""
    for item in items:
        suite = item.path.relative_to(Path(__file__).parent).parts[0]
        item.add_marker(suite)
        item.add_marker(pytest.mark.xdist_group(suite if suite == "deployment" else item.path.stem))


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def _empty_reference_cache(tmp_path_factory):
    """Otherwise `annotate` would use the reference files that the developer has fetched."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CNVSCALE_REFERENCE", str(tmp_path_factory.mktemp("reference")))
        yield


@pytest.fixture(scope="session")
def public_data():
    directory = os.environ.get("CNVSCALE_TEST_DATA")
    if not directory or not Path(directory).is_dir():
        skip_or_fail("CNVSCALE_TEST_DATA does not name the directory of public test data")
    return Path(directory)


@pytest.fixture(scope="session")
def find_program():
    return lambda name: shutil.which(name) or skip_or_fail(f"{name} is not installed")


@pytest.fixture(scope="session")
def autism(public_data):
    directory = public_data / "autism"
    return cnvscale.ingest(calls=directory / "cnv_AGP_demo.txt", samples=directory / "ph_AGP_demo.txt", build="hg18")


@pytest.fixture
def write_file(tmp_path):
    def write_content(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@dataclass
class CommandResult:
    status: int
    out: str
    err: str


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_arguments(*arguments):
        status = main([str(argument) for argument in arguments])
        return CommandResult(status, *capsys.readouterr())

    return run_arguments
