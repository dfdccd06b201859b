"""Options for mapping diagnosis records to phecodes."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from cnvscale.options.fields import InputForm, LocalPath, Source, Sources
from cnvscale.options.ingest import TextOptions


class MapPhecodesOptions(TextOptions):
    """Convert ICD diagnosis records to a table of case-control traits, with one column for each phecode."""

    command_name = "map-phecodes"
    result = ("dict[str, Path]", "The files `traits`, `labels`, `codes` and, if the records give ages, `ages`.")

    records: Sources = Field(min_length=1)
    """Tables with one row for each diagnosis: a sample ID, an ICD-9 or ICD-10 code and optionally a date or an age."""
    map: Sources = Field(min_length=1)
    """Tables that map ICD codes to phecodes, or that give the phecodes' labels, sexes and exclusion ranges."""
    samples: Annotated[Source, InputForm("TableInput | Snapshot")]
    """A table of all samples whose records were searched, with their sex, or a cohort store."""
    out: LocalPath
    """The table of traits to write: `.parquet`, `.tsv` or `.csv`. Its companion files are written beside it."""
    min_records: int = Field(1, ge=1)
    """The number of distinct dates with a phecode that makes a case. A sample with fewer, but not none, is missing."""
    vocabulary: Literal["ICD9", "ICD10"] | None = None
    """The ICD version, `ICD9` or `ICD10`, of records that state none. By default it is inferred from the codes."""
    date_format: str | None = None
    """The format of dates that are not YYYY-MM-DD, such as `%d/%m/%Y`. By default it is inferred from the dates."""
    exact_codes: bool = False
    """Leave a code that the map lacks unmapped. By default it maps as its longest prefix in the map does."""
    exclusions: bool = True
    """Whether a record in a phecode's exclusion range, if the map has one, makes a control missing."""

    @field_validator("vocabulary", mode="before")
    @classmethod
    def _normalize_vocabulary(cls, value: object) -> object:
        return value and "ICD" + str(value).upper().replace("-", "").removeprefix("ICD").removesuffix("CM")
