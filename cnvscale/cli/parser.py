"""Build the argument parser from the option models. Values stay strings, which the models validate."""

import argparse
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from pydantic.fields import FieldInfo

import cnvscale
from cnvscale.commands.registry import COMMANDS
from cnvscale.options.base import Options, format_flag
from cnvscale.options.fields import get_input_form

_SETTINGS: dict[str, Any] = {"argument_default": argparse.SUPPRESS, "allow_abbrev": False}
_GROUP_HELP = {"screen": "Train or apply the bi-stream CNN trisomy screen.", "reference": "Download reference data."}


def iterate_option_groups(model: type[Options]) -> Iterator[tuple[str, dict[str, FieldInfo]]]:
    """Yield the title and the non-positional fields of each class of `model`, the most derived first."""
    remaining = model.model_fields.keys() - model.positional  # A class can declare an inherited field again.
    for owner in model.__mro__[: model.__mro__.index(Options)]:
        if names := [name for name in owner.__annotations__ if name in remaining]:
            remaining -= set(names)
            title = "Options" if owner is model else owner.__doc__ or ""
            yield title, {name: model.model_fields[name] for name in names}


def format_default(field: FieldInfo) -> str | None:
    """Return the default as text, or None if the field is required or its default is empty."""
    default = field.get_default(call_default_factory=True)
    return None if field.is_required() or default is False or default in (None, (), {}) else str(default)


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands. Its namespace holds `options_model` and only the options that were passed."""
    parser = argparse.ArgumentParser(prog="cnvscale", description=(cnvscale.__doc__ or "").splitlines()[0])
    parser.add_argument("--version", action="version", version=f"cnvscale {version('cnvscale')}")
    subparsers = {"": parser.add_subparsers(title="Commands", metavar="COMMAND", required=True)}
    for model in COMMANDS:
        group_name, _, name = model.command_name.rpartition(" ")
        if group_name not in subparsers:
            parent = subparsers[""].add_parser(group_name, help=_GROUP_HELP[group_name])
            subparsers[group_name] = parent.add_subparsers(title="Commands", metavar="COMMAND", required=True)
        usage, summary = f"%(prog)s {' '.join(model.positional).upper()} [options]", model.__doc__
        subparser = subparsers[group_name].add_parser(name, help=summary, description=summary, usage=usage, **_SETTINGS)
        subparser.set_defaults(options_model=model)
        for name in model.positional:
            field = model.model_fields[name]
            nargs = "+" if get_input_form(field).action == "extend" else None if is_required(field) else "?"
            subparser.add_argument(name, metavar=name.upper(), nargs=nargs, help=_format_help(field))
        for title, fields in iterate_option_groups(model):
            group = subparser.add_argument_group(title)
            for name, field in fields.items():
                action = _select_action(name, field)
                group.add_argument(format_flag(name), required=is_required(field), help=_format_help(field), **action)
    return parser


def is_required(field: FieldInfo) -> bool:
    """Return whether the command line requires the option. Python may omit more."""
    return field.is_required() or bool(get_input_form(field).if_omitted)


def _format_help(field: FieldInfo) -> str:
    text = (field.description or "").replace("`", "").replace("%", "%%")
    return f"{text} Default: {default}." if (default := format_default(field)) else text


def _select_action(name: str, field: FieldInfo) -> dict[str, Any]:
    if field.annotation in (bool, bool | None):
        return {"action": "store_true" if field.default is False else argparse.BooleanOptionalAction}
    if (action := get_input_form(field).action) == "extend":  # The shell may have expanded a glob into many words.
        return {"action": action, "nargs": "+", "metavar": "FILE"}
    return {"action": action, "metavar": name.rpartition("_")[2].upper()}
