"""Settings that restrict a local Ray cluster to the loopback interface.

By default a head queries cloud metadata addresses, sends a usage report even when reports are disabled, and listens
on the machine's routable address. A tool that holds genetic data must do none of these.
"""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from cnvscale.errors import InputError

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Despite its name, this keeps Ray from rewriting 127.0.0.1 to the routable address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "AWS_EC2_METADATA_DISABLED": "true",
}
_AUTH_TOKEN = secrets.token_hex(32)
"""Ray reads its token once in a process, so every cluster that the process starts must have the same one."""


@contextmanager
def restrict_to_loopback() -> Iterator[dict[str, str]]:
    """Set the environment in which to import and start Ray. Yield the variables that restore `HOME` in workers."""
    worker_environment = {"HOME": str(Path.home())}
    with TemporaryDirectory(prefix="cnvscale-ray-") as home:
        # This file in `HOME` is the only switch that disables the head's metadata probe.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # Ray would otherwise store its token in the temporary `HOME`, which workers do not use.
        with patch.dict(os.environ, _SETTINGS | {"HOME": home, "RAY_AUTH_TOKEN": _AUTH_TOKEN}):
            from ray._private import ray_constants

            if ray_constants.ENABLE_RAY_CLUSTER:
                raise InputError(
                    "Ray was imported before cnvscale could confine it to this machine. Start Ray yourself and "
                    "pass ray='auto', or set RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 before you import it."
                )
            yield worker_environment
