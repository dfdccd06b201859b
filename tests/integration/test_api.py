"""The generated Python API: signatures, static types and argument handling."""

import inspect
import os
import pickle
import pydoc
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import polars as pl
import pytest

import cnvscale
from cnvscale import InputError, Snapshot
from cnvscale.commands.registry import COMMANDS
from cnvscale.options.base import Options
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.generated import ROOT

for_each_command = pytest.mark.parametrize("model", COMMANDS, ids=lambda model: model.command_name)
REQUIRED_VALUES = {"trait": "a", "build": "hg19", "sql": "select 1"}


@pytest.fixture
def skip_execution(monkeypatch):
    """Make each API function return its validated options."""
    monkeypatch.setattr("cnvscale.commands.binding.execute_command", lambda options: options)


def test_registry_lists_every_command_model_once():
    assert sorted(COMMANDS, key=str) == sorted(Options.find_command_models(), key=str)


def test_all_lists_the_public_names():
    functions = {model.get_function_name() for model in COMMANDS}
    assert set(cnvscale.__all__) == functions | {"InputError", "Snapshot", "open_store"}
    assert set(cnvscale.__all__) <= set(dir(cnvscale))
    with pytest.raises(AttributeError, match="'cnvscale' has no attribute 'ScanOptions'"):
        cnvscale.ScanOptions  # noqa: B018


@for_each_command
def test_signature_matches_the_model_and_the_command(model):
    function = getattr(cnvscale, model.get_function_name())
    signature = inspect.signature(function)
    assert signature.parameters.keys() == model.model_fields.keys()
    positional = [name for name, each in signature.parameters.items() if each.kind is not each.KEYWORD_ONLY]
    assert tuple(positional) == model.positional
    run_command = import_module(f"cnvscale.commands.{model.get_function_name()}").run_command
    assert signature.return_annotation == inspect.signature(run_command).return_annotation
    assert pickle.loads(pickle.dumps(function)) is function


@for_each_command
@pytest.mark.usefixtures("skip_execution")
def test_passing_the_signature_defaults_equals_omitting_them(model):
    function = getattr(cnvscale, model.get_function_name())
    defaults = {name: each.default for name, each in inspect.signature(function).parameters.items()}
    required = {name: REQUIRED_VALUES.get(name, "path") for name in defaults if model.model_fields[name].is_required()}
    if model.command_name == "list-carriers":  # It requires either `region` or `results`.
        required["region"] = "chr1:1-1000"
    assert dict(function(**defaults | required)) == dict(function(**required))


@pytest.mark.usefixtures("skip_execution")
def test_only_passed_options_count_as_set():
    assert cnvscale.score("model", "cohort").model_fields_set == {"results", "cohort"}
    assert cnvscale.score("model", "cohort", max_missing=0.02).model_fields_set == {"results", "cohort", "max_missing"}


@pytest.mark.usefixtures("skip_execution")
def test_positional_arguments_skip_those_passed_by_keyword():
    assert cnvscale.query("select 1", store="cohort").sql == "select 1"


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (["c"], {"trait": "x", "permutation": 5}, r"no option 'permutation'\. Did you mean 'permutations'\?"),
        (["c"], {"trat": "x"}, r"--trait is required\. There is no option 'trat'\. Did you mean 'trait'\?"),
        (["c"], {"trait": "x", "permutations": "many"}, "--permutations cannot be 'many'"),
        (["c", "x"], {}, r"scan\(\) got 2 positional arguments, but takes only cohort"),
    ],
)
def test_invalid_arguments_raise_input_error(arguments, keywords, message):
    with pytest.raises(InputError, match=message):
        cnvscale.scan(*arguments, **keywords)


def test_help_shows_the_signature_and_each_parameter():
    text = pydoc.plain(pydoc.render_doc(cnvscale.scan))
    assert "permutations: int = 10000" in text
    assert re.search(r"out : path, optional\n +The directory of the results store. If omitted, the store is temp", text)


def test_open_store_reads_the_latest_snapshot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index in (1, 2):
        ingest_cohort(create_carrier_calls([index]), create_samples(4), "cohort")
    for path in ("cohort", tmp_path / "cohort"):
        store = cnvscale.open_store(path)
        assert isinstance(store, Snapshot)
        assert sorted(store.calls["sample_id"]) == ["p1", "p2"]
        assert (store.root, store.build.name) == (tmp_path / "cohort", "GRCh37")
        assert store.lazy("samples").select(pl.len()).collect().item() == 4
    with pytest.raises(InputError, match=r"no .*store at .*absent"):
        cnvscale.open_store("absent")


def test_mypy_rejects_invalid_calls_and_accepts_the_documented_ones(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    (tmp_path / "valid.py").write_text("\n".join(examples))
    (tmp_path / "invalid.py").write_text(
        "import cnvscale\n"
        'cnvscale.scan("c", trat="x")\n'
        'cnvscale.scan("c", trait="x", permutations="many")\n'
        'cnvscale.scan("c", trait="x", qc="arrays")\n'
        'row_count: int = cnvscale.query("c", "select 1")\n'
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "valid.py", "invalid.py"]
    environment = os.environ | {"MYPYPATH": str(Path(cnvscale.__file__).parents[1])}
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    assert examples
    assert set(re.findall(r"^(\S+): error: .*\[([\w-]+)\]$", output, re.MULTILINE)) == {
        ("invalid.py:2", "call-arg"),
        ("invalid.py:3", "arg-type"),
        ("invalid.py:4", "arg-type"),
        ("invalid.py:5", "assignment"),
    }, output
    assert 'Unexpected keyword argument "trat"' in output
    assert '"permutations" to "scan" has incompatible type "str"' in output
