"""The Makefile's choice of interpreter, with stub programs on an otherwise empty PATH."""

import shutil
import subprocess

import pytest

from tests.support.cluster import ROOT

PYTHON_STUB = """#!/bin/sh
[ "$1" = -V ] && echo "Python {0}" && exit
mkdir -p .venv/bin && echo "venv {0}" >> log && printf '#!/bin/sh\\n' > .venv/bin/pip && chmod +x .venv/bin/pip
"""


@pytest.mark.parametrize(
    ("programs", "expected"),
    [
        ({"python3": "3.15.1", "python3.14": "3.14.8"}, "venv 3.14.8\n"),
        ({"python3": "3.14.2"}, "venv 3.14.2\n"),
        ({"python3": "3.15.1", "uv": "by uv"}, "venv by uv\n"),
        ({"python3": "3.15.1"}, None),
    ],
)
def test_make_selects_python_3_14_or_reports_that_it_is_missing(tmp_path, find_program, programs, expected):
    for name in ("Makefile", "pyproject.toml", "constraints.txt", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    (directory := tmp_path / "bin").mkdir()
    for name in ("cat", "grep", "mkdir", "chmod", "touch"):
        (directory / name).symlink_to(find_program(name))
    for name, version in programs.items():
        (directory / name).write_text(PYTHON_STUB.format(version))
        (directory / name).chmod(0o700)
    command = [find_program("make"), ".venv/.ready"]
    process = subprocess.run(command, cwd=tmp_path, env={"PATH": str(directory)}, capture_output=True, text=True)
    if expected:
        assert (process.returncode, (tmp_path / "log").read_text()) == (0, expected)
    else:
        assert process.returncode != 0
        assert process.stderr.startswith("cnvscale needs Python 3.14")
