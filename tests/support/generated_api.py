"""Generate cnvscale/api.py and its reference page from the option models."""

import ast
import inspect
import subprocess
import sys
import textwrap
from pathlib import Path
from types import NoneType
from typing import Annotated, Literal, Union, get_args, get_origin

from cnvscale.cli.parser import format_default, iterate_option_groups
from cnvscale.commands import binding
from cnvscale.commands.registry import COMMANDS
from cnvscale.errors import InputError
from cnvscale.options.fields import get_input_form
from cnvscale.store.snapshot import Snapshot

ROOT = Path(__file__).parents[2]
ALIAS_DESCRIPTIONS = {
    "PathInput": "path",
    "StoreInput": "path or Snapshot",
    "TableInput": "path or data frame",
    "TablesInput": "path, data frame or a list of them",
    "NamesInput": "str or list of str",
    "PairsInput": "dict or str",
}
MODULE_HEADER = '''\
# Generated from the option models by `make generate`. Do not edit.
# mypy: disable-error-code="empty-body"
"""The Python API: one function for each command. `bind_command` supplies the implementations."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

import polars as pl

from cnvscale.errors import InputError
from cnvscale.store.snapshot import Snapshot
'''


def list_parameters(model):
    """Return the fields by name: positional ones, then required ones, then the others in the order of `--help`."""
    keywords = [name for _, fields in iterate_option_groups(model) for name in fields]
    keywords.sort(key=lambda name: not model.model_fields[name].is_required())
    return {name: model.model_fields[name] for name in (*model.positional, *keywords)}


def list_type_members(annotation):
    """Return the source text of each member of a union, without None and without `Annotated` metadata."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return list_type_members(arguments[0])
    if origin is Union:
        return [text for member in arguments if member is not NoneType for text in list_type_members(member)]
    return [f"Literal{list(arguments)}" if origin is Literal else annotation.__name__]


def format_type(field):
    text = get_input_form(field).python_type or " | ".join(list_type_members(field.annotation))
    return text.replace("'", '"')


def format_parameter(name, field):
    if field.is_required():
        return f"{name}: {format_type(field)}"
    default = field.get_default(call_default_factory=True)
    default = str(default) if isinstance(default, Path) else () if default == {} else default
    return f"{name}: {format_type(field)}{' | None' * (default is None)} = {default!r}"


def format_signature(model):
    parameters = [format_parameter(name, field) for name, field in list_parameters(model).items()]
    if len(parameters) > len(model.positional):
        parameters.insert(len(model.positional), "*")
    return f"def {model.get_function_name()}({', '.join(parameters)}) -> {model.result[0]}:"


def describe_parameter(field):
    """Return the help text with flags spelled as parameters."""
    spans = field.description.split("`")
    for index, span in enumerate(spans):
        if index % 2 and span.startswith("--"):
            flag, _, value = span.partition(" ")
            spans[index] = flag.removeprefix("--").replace("-", "_") + (f'="{value}"' if value else "")
    effect = get_input_form(field).if_omitted
    return "`".join(spans) + (f" If omitted, {effect}." if effect else "")


def format_docstring(model):
    """Return the numpydoc docstring of a command's function."""
    lines = [*textwrap.wrap(model.__doc__, 113), "", "Parameters", "----------"]
    for name, field in list_parameters(model).items():
        members = [ALIAS_DESCRIPTIONS.get(member, member) for member in format_type(field).split(" | ")]
        default = format_default(field)
        suffix = "" if field.is_required() else f", default {default}" if default else ", optional"
        lines.append(f"{name} : {' or '.join(members)}{suffix}")
        lines += textwrap.wrap(describe_parameter(field), 116, initial_indent="    ", subsequent_indent="    ")
    lines += ["", "Returns", "-------", model.result[0], f"    {model.result[1]}"]
    lines += ["", "Raises", "------", "InputError", "    If an option or an input is invalid."]
    return textwrap.indent('"""' + "\n".join(lines) + '\n"""', "    ")


def run_ruff(source, *arguments):
    command = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--stdin-filename", "cnvscale/api.py"]
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True, cwd=ROOT).stdout


def generate_api_module():
    exports = ["InputError", "Snapshot", "open_store", *(model.get_function_name() for model in COMMANDS)]
    lines = [
        MODULE_HEADER,
        f"from {binding.__name__} import {', '.join(ALIAS_DESCRIPTIONS)}, bind_command, open_store",
        *(f"from {model.__module__} import {model.__name__}" for model in COMMANDS),
        f"__all__ = {sorted(exports)}",
    ]
    for model in COMMANDS:
        lines += [f"@bind_command({model.__name__})", format_signature(model), format_docstring(model)]
    return run_ruff(run_ruff("\n".join(lines), "check", "--select", "I", "--fix"), "format")


def format_function_section(model):
    positional = ", ".join(model.positional)
    keywords = "*, ..." if len(model.model_fields) > len(model.positional) else ""
    call = f"cnvscale.{model.get_function_name()}({', '.join(filter(None, [positional, keywords]))})"
    lines = ["", f"## `{model.get_function_name()}`", "", f"`{call} -> {model.result[0]}`", ""]
    lines += [f"{model.__doc__} Returns {model.result[1][0].lower()}{model.result[1][1:]}", ""]
    lines += ["| Parameter | Type | Default | Description |", "|---|---|---|---|"]
    for name, field in list_parameters(model).items():
        annotation, _, default = format_parameter(name, field).removeprefix(f"{name}: ").partition(" = ")
        values = f"`{name}`", f"`{annotation}`", f"`{default}`" if default else "required", describe_parameter(field)
        lines.append(f"| {' | '.join(value.replace('|', r'\|') for value in values)} |")
    return lines


def get_summary(member):
    """Return the first paragraph of a docstring, on one line."""
    return " ".join((inspect.getdoc(member) or "").partition("\n\n")[0].split())


def generate_api_page():
    aliases = [node for node in ast.parse(inspect.getsource(binding)).body if isinstance(node, ast.TypeAlias)]
    members = {
        'store["loci"]`, `store.loci': "Read a whole table as a Polars `DataFrame`.",
        'store.lazy("loci")': get_summary(Snapshot.lazy),
        'list(store)`, `"loci" in store': "List the table names, or test for one. [Tables](tables.md) describes them.",
        "store.root": "The directory or S3 URL of the store.",
        "store.build.name": "The genome build.",
    }
    lines = [
        *("# API reference", "", "[From Python](python.md) is the introduction. All names are in `cnvscale`."),
        *("", "## Input types", "", "```text", *map(ast.unparse, aliases), "```", ""),
        f"`ArrowStream`: {get_summary(binding.ArrowStream)} A path to input files may be a glob or an `s3://` URL.",
        'A `NamesInput` string may list several names, as in `"age,sex"`, and a `PairsInput` string is `"a=1,b=2"`.',
        *("", "## `open_store`", "", "`cnvscale.open_store(path) -> Snapshot`", "", get_summary(binding.open_store)),
        *("", "## `Snapshot`", "", get_summary(Snapshot), "", "| Expression | Description |", "|---|---|"),
        *(f"| `{expression}` | {description} |" for expression, description in members.items()),
        *("", "## `InputError`", "", f"A subclass of `ValueError`. {get_summary(InputError)}"),
        *(line for model in COMMANDS for line in format_function_section(model)),
    ]
    return "\n".join(lines) + "\n"
