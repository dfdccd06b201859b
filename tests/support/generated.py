"""The files that are generated from declarations in the code. `make generate` rewrites them."""

import json

from cnvscale import tables
from cnvscale.cli.parser import format_default, is_required, iterate_option_groups
from cnvscale.commands.registry import COMMANDS
from cnvscale.options.base import format_flag
from cnvscale.options.ingest import IngestOptions
from cnvscale.options.study import STUDY_LEVEL_OPTIONS, StudySettings, find_study_analyses, is_repeatable
from cnvscale.store.manifest import Manifest
from tests.support.generated_api import ROOT, generate_api_module, generate_api_page

TABLES = [table for table in tables.TABLES.values() if not table.is_internal]
NOTICE = "<!-- Generated from the code by `make generate`. -->\n"
SCHEMA_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
JSON_TYPES = {"String": "string", "Int32": "integer", "Int64": "integer", "Float64": "number", "Boolean": "boolean"}


def generate_table_schema(table):
    properties = {
        column.name: {
            "type": [JSON_TYPES.get(str(column.dtype), "array"), "null"],
            "x-polars-type": str(column.dtype),
            "description": column.description,
        }
        for column in table.columns
    }
    return SCHEMA_DIALECT | {
        "title": table.name,
        "description": table.description,
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": table.allows_extra_columns,
    }


def generate_section_schema(model):
    """Return the schema of a command's table in a study file."""
    schema = model.model_json_schema()
    return schema | {
        "properties": {key: value for key, value in schema["properties"].items() if key not in STUDY_LEVEL_OPTIONS},
        "required": [key for key in schema.get("required", []) if key not in STUDY_LEVEL_OPTIONS],
    }


def generate_study_schema():
    schema = SCHEMA_DIALECT | StudySettings.model_json_schema()
    schema["properties"] |= {name: generate_section_schema(model) for name, model in find_study_analyses().items()}
    schema["properties"]["ingest"] = {"type": "array", "items": generate_section_schema(IngestOptions)}
    for name in (name for name, model in find_study_analyses().items() if is_repeatable(model)):
        table = schema["properties"][name]
        schema["properties"][name] = {"oneOf": [table, {"type": "array", "items": table}]}
    return schema


def generate_tables_page():
    lines = ["# Tables", "", "Intervals are 0-based and half-open. `schemas/` has the same tables as JSON Schema."]
    for table in TABLES:
        lines += ["", f"## `{table.name}`", "", table.description]
        lines += ["", "| Column | Type | Description |", "|---|---|---|"]
        lines += [f"| `{column.name}` | {column.dtype} | {column.description} |" for column in table.columns]
    return "\n".join(lines) + "\n"


def format_option_rows(fields, format_name=format_flag):
    for name, field in fields.items():
        default = "required" if is_required(field) else format_default(field) or ""
        yield f"| `{format_name(name)}` | {default} | {field.description} |"


def generate_commands_page():
    header = ["", "| Option | Default | Description |", "|---|---|---|"]
    lines = ["# Commands", "", "Each is also a [Python function](api.md), where `--min-length` is `min_length`."]
    shared_groups = {}
    for model in COMMANDS:
        groups = dict(iterate_option_groups(model))
        positional = {name: model.model_fields[name] for name in model.positional}
        lines += ["", f"## `{model.command_name}`", "", model.__doc__, *header]
        lines += [*format_option_rows(positional, str.upper), *format_option_rows(groups.pop("Options", {}))]
        links = [f"[{title.lower()}](#{title.lower().replace(' ', '-')})" for title in groups]
        lines += ["", f"It also has the options for {', '.join(links)}."] if links else []
        shared_groups |= groups
    for title, fields in shared_groups.items():
        lines += ["", f"## {title}", *header, *format_option_rows(fields)]
    return "\n".join(lines) + "\n"


def generate_files():
    """Return the expected content of each generated file, by path."""
    schemas = {f"tables/{table.name}": generate_table_schema(table) for table in TABLES}
    schemas |= {"study": generate_study_schema(), "manifest": Manifest.model_json_schema()}
    pages = {"tables": generate_tables_page(), "commands": generate_commands_page(), "api": generate_api_page()}
    return (
        {ROOT / f"schemas/{name}.json": json.dumps(schema, indent=2) + "\n" for name, schema in schemas.items()}
        | {ROOT / f"docs/{name}.md": NOTICE + page for name, page in pages.items()}
        | {ROOT / "cnvscale/api.py": generate_api_module()}
    )


if __name__ == "__main__":
    for path, content in generate_files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
