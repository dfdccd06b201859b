"""Options that restrict an analysis to a subgroup of its samples."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

from cnvscale.locations import S3Url
from cnvscale.options.base import Options
from cnvscale.options.fields import STRING_OR_ARRAY, InputForm, Source, Strings

_PATH_SYNTAX = re.compile(r"(?i)[/\\*]|\.(txt|[tc]sv|fam|psam|ids?|keep|list|xlsx?|parquet|gz)$")


def _is_file_or_frame(value: object) -> bool:
    return isinstance(value, os.PathLike | S3Url) or hasattr(type(value), "columns")


def _parse_id_sources(value: object, info: ValidationInfo) -> tuple[Any, ...]:
    """Return files and data frames as they are, and a collection of IDs as one data frame."""
    if isinstance(value, str) or _is_file_or_frame(value):
        return (value,)
    items = list(value) if isinstance(value, Iterable) else [value]
    if items and isinstance(value, list | tuple):
        names = (item for item in items if isinstance(item, str))
        has_paths = any(map(_is_file_or_frame, items)) or any(map(_PATH_SYNTAX.search, names))
        is_study = info.context is not None  # A study depends only on its files.
        if has_paths or is_study or all(isinstance(item, str) and Path(item).is_file() for item in items):
            return tuple(items)
    import polars as pl

    ids = [str(item).removesuffix(".0") if isinstance(item, float) else str(item) for item in items]
    return (pl.DataFrame({"sample_id": ids}, {"sample_id": pl.String}),)


_IdSources = Annotated[
    tuple[Source, ...],
    BeforeValidator(_parse_id_sources),
    STRING_OR_ARRAY,
    InputForm("TablesInput | NamesInput | pl.Series", "extend"),
]


class SubgroupOptions(Options):
    """Subgroup"""

    where: Strings = ()
    """Keep the samples for which a SQL condition on sample columns is true, as in `age >= 50 and sex = 'female'`."""
    keep: _IdSources | None = None
    """Keep only the samples in these files: one ID per line, PLINK's FID and IID, or a table with an ID column."""
    remove: _IdSources | None = None
    """Remove the samples in these files, which have the formats of `--keep`."""

    @property
    def has_subgroup(self) -> bool:
        """Whether any of the three options is set."""
        return bool(self.where) or self.keep is not None or self.remove is not None
