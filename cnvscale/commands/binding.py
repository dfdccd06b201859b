"""The input types of the Python API, and the decorator that binds its generated functions to the commands."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from os import PathLike
from typing import Any, Protocol, cast

import polars as pl

from cnvscale.commands.registry import execute_command
from cnvscale.errors import InputError
from cnvscale.locations import S3Url
from cnvscale.options.base import Options
from cnvscale.options.ingest import InfoOptions
from cnvscale.store.snapshot import Snapshot


class ArrowStream(Protocol):
    """A data frame that implements the Arrow PyCapsule interface, as those of pandas and PyArrow do."""

    def __arrow_c_stream__(self) -> object: ...


type PathInput = str | PathLike[str] | S3Url
type StoreInput = PathInput | Snapshot
type TableInput = PathInput | pl.DataFrame | pl.LazyFrame | ArrowStream
type TablesInput = TableInput | Sequence[TableInput]
type NamesInput = str | int | Sequence[str | int]
type PairsInput = Mapping[str, str | int | float] | str | Sequence[str]


def bind_command[Function: Callable[..., Any]](model: type[Options]) -> Callable[[Function], Function]:
    """Return a decorator that implements a function as the command of `model`.

    The function supplies only its signature and docstring. The model receives just the arguments that were passed,
    so that an omitted option is absent from `model_fields_set` and an unknown keyword raises `InputError`.
    """

    def bind_declaration(declaration: Function) -> Function:
        @wraps(declaration)
        def call_command(*arguments: Any, **keywords: Any) -> Any:
            names = [name for name in model.positional if name not in keywords]
            if len(arguments) > len(names):
                raise InputError(
                    f"{declaration.__name__}() got {len(arguments)} positional arguments, but takes only "
                    f"{' and '.join(names) or 'keywords'} here. Pass the other options by keyword."
                )
            return execute_command(model.from_keywords(**dict(zip(names, arguments, strict=False)), **keywords))

        return cast("Function", call_command)

    return bind_declaration


def open_store(path: PathInput) -> Snapshot:
    """Open the latest snapshot of a cohort or results store.

    Parameters
    ----------
    path : path
        The directory of the store, or its s3:// URL.

    Returns
    -------
    Snapshot
        The tables of the store. Each is read on access.

    Raises
    ------
    InputError
        If there is no store at `path`, or its manifest is damaged.
    """
    return Snapshot.open(InfoOptions.from_keywords(store=path).store)
