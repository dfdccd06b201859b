"""The field types of the option models, and their conversion from strings and Python objects."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, WithJsonSchema
from pydantic.fields import FieldInfo

from cnvscale.genome.region_strings import is_region_string, parse_region_string, split_region_list
from cnvscale.locations import Location, S3Url

RAY_JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""The environment variable that Ray sets in a submitted job."""


@dataclass(frozen=True)
class InputForm:
    """Field metadata that declares how users pass an option, before validation converts it."""

    python_type: str | None = None
    """The parameter's annotation in `cnvscale.api`. By default, the field's type."""
    action: Literal["store", "append", "extend"] = "store"
    """The argparse action: one value, one value for each repeat of the flag, or several for each."""
    if_omitted: str | None = None
    """For an option that only the command line requires, the effect of omitting it in Python."""


def get_input_form(field: FieldInfo) -> InputForm:
    """Return the outermost `InputForm` of a field of type `T` or `T | None`, or else the default form."""
    nested = [item for member in get_args(field.annotation) for item in getattr(member, "__metadata__", ())]
    return next((item for item in reversed([*nested, *field.metadata]) if isinstance(item, InputForm)), InputForm())


def to_tuple(value: object) -> tuple[Any, ...]:
    """Convert a sequence to a tuple, and wrap any other value, including a string, in one."""
    return tuple(value) if isinstance(value, Sequence) and not isinstance(value, str | bytes) else (value,)


def _parse_names(value: object) -> Any:
    if not isinstance(value, int | float | Sequence):
        return value
    names = (name.strip() for item in to_tuple(value) for name in str(item).split(","))
    return tuple(dict.fromkeys(filter(None, names)))


def _parse_pairs(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: str(item) for key, item in value.items()}
    pairs = [item.partition("=") for item in _parse_names(to_tuple(value))]
    if not all(key and separator for key, separator, _ in pairs):
        raise ValueError("write each pair as NAME=VALUE")
    return {key.strip(): item.strip() for key, _, item in pairs}


def _parse_location(value: object, info: ValidationInfo) -> object:
    if not isinstance(value, str | os.PathLike):
        return value
    if str(value).startswith("s3://"):
        return S3Url(str(value))
    if "://" in str(value):
        raise ValueError("only local paths and s3:// URLs are supported")
    return Path(info.context or "", Path(value).expanduser()).absolute()


def _parse_region_sources(value: object, info: ValidationInfo) -> tuple[Any, ...]:
    """Keep each region as a string, and convert every other string to a location."""
    sources: list[object] = []
    for item in to_tuple(value):
        location = _parse_location(item, info)
        regions = split_region_list(item) if isinstance(item, str) else []
        if regions and all(map(is_region_string, regions)) and not os.path.isfile(str(location)):  # noqa: PTH113
            for region in regions:
                parse_region_string(region)  # Fail before the cohort is loaded.
            sources += regions
        else:
            sources.append(location)
    return tuple(sources)


def _parse_local_path(value: object, info: ValidationInfo) -> object:
    if isinstance(location := _parse_location(value, info), S3Url):
        raise ValueError("it must be on a local disk")
    return location


def _parse_store_location(value: object, info: ValidationInfo) -> object:
    location = _parse_location(value, info)
    if isinstance(location, Path) and RAY_JOB_VARIABLE in os.environ and "working_dir_files" in location.parts:
        raise ValueError("a Ray job's working directory is deleted when the job ends. Use an absolute path or s3://")
    if not isinstance(location, Location):
        raise ValueError("it must be a path or an s3:// URL")
    return location


_STRING = WithJsonSchema({"type": "string"})
_ONE_OR_MORE = WithJsonSchema({"type": ["string", "integer", "array"], "items": {"type": ["string", "integer"]}})
STRING_OR_ARRAY = WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}})
_OBJECT = WithJsonSchema({"type": ["object", "string", "array"]})

Fraction = Annotated[float, Field(ge=0, le=1)]
Names = Annotated[tuple[str, ...], BeforeValidator(_parse_names), _ONE_OR_MORE, InputForm("NamesInput", "append")]
Strings = Annotated[
    tuple[str, ...], BeforeValidator(to_tuple), STRING_OR_ARRAY, InputForm("str | Sequence[str]", "append")
]
"""Unlike `Names`, these are not split at commas."""
Pairs = Annotated[dict[str, str], BeforeValidator(_parse_pairs), _OBJECT, InputForm("PairsInput", "append")]
LocalPath = Annotated[Path, BeforeValidator(_parse_local_path), InputForm("str | PathLike[str]")]
StoreLocation = Annotated[Location, PlainValidator(_parse_store_location), _STRING, InputForm("PathInput")]
OutputStore = Annotated[StoreLocation | None, InputForm("PathInput", if_omitted="the store is temporary")]
Source = Annotated[Any, BeforeValidator(_parse_location), _STRING, InputForm("TableInput")]
"""A path, an s3:// URL or, in Python, a Polars, pandas or Arrow data frame."""
Sources = Annotated[tuple[Source, ...], BeforeValidator(to_tuple), _ONE_OR_MORE, InputForm("TablesInput", "extend")]
RegionSources = Annotated[
    tuple[Any, ...], BeforeValidator(_parse_region_sources), _ONE_OR_MORE, InputForm("TablesInput", "extend")
]
"""`Sources` and region strings such as `chr16:29650840-30200773`. Read them with `read_region_sources`."""
InputStore = Annotated[Source, InputForm("StoreInput")]
"""The location of an existing store or, in Python, a `Snapshot`."""
