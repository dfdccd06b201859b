"""Options for reading calls and samples."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from cnvscale.options.base import Options, Requirement, Requirements, RunOptions, StoreOptions
from cnvscale.options.fields import InputForm, InputStore, Names, OutputStore, Pairs, Source, Sources


class TextOptions(Options):
    """Table parsing"""

    columns: Pairs = Field(default_factory=dict)
    """The names of columns that are not detected automatically, as in `sample_id=Patient,start=From`."""
    id_pattern: str | None = None
    """A regular expression whose first group extracts the sample ID from a sample name in a file."""
    male_code: Annotated[Literal["0", "1", "2"] | None, InputForm("Literal[0, 1, 2, '0', '1', '2']")] = None
    """The numeric code for male, if sex does not follow the PLINK coding (1 male, 2 female)."""
    encoding: str = "utf-8"
    """The encoding of text files, such as `cp1252` or `utf-16`."""

    @field_validator("male_code", "type", mode="before", check_fields=False)
    @classmethod
    def _to_uppercase_string(cls, value: object) -> object:
        return value if value is None else str(value).upper()

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("it is not a known encoding") from None
        return name


class SampleFileOptions(TextOptions):
    """Withdrawn samples"""

    withdrawn_from: InputStore = None
    """A cohort store whose withdrawn samples are excluded from the inputs."""


class ReadOptions(TextOptions):
    """Call parsing"""

    format: str | None = None
    """The format of the call files. By default it is detected from each file's content."""
    zero_based: bool | None = None
    """Whether starts are 0-based. By default the format decides, and a generic data frame is 0-based."""
    type: Literal["DEL", "DUP"] | None = None
    """The CNV type of every call, `DEL` or `DUP`, for files that specify none."""
    loss_log2: float = Field(-0.25, lt=0)
    """In a file with only log2 ratios, a segment with a ratio at or below this is a deletion."""
    gain_log2: float = Field(0.2, gt=0)
    """In a file with only log2 ratios, a segment with a ratio above this is a duplication."""


class IngestBatchOptions(Options):
    """Ingest batch"""

    calls: Sources = ()
    """CNV call files. Repeat the option, or pass a glob."""
    samples: Sources = ()
    """Tables of all assayed samples, with or without a call. Several tables are joined by sample ID."""
    build: str | None = None
    """The genome build of the calls: NCBI36, GRCh37 or GRCh38 (or hg18, hg19, hg38)."""
    chain: Annotated[Source, InputForm("PathInput")] = None
    """A UCSC chain file that lifts the calls from `--build` to the cohort's build."""
    chromosomes: Names = ()
    """The assayed chromosomes, as in `1-22,X`. By default all, unless X or Y was evidently not assayed."""
    samples_from_calls: bool = False
    """Add the samples that the calls name. This is valid only if every assayed sample has a call."""
    assign: Pairs = Field(default_factory=dict)
    """Set a sample column for all samples of this ingest batch, as in `status=case` or `array=Axiom`."""


class IngestOptions(RunOptions, ReadOptions, IngestBatchOptions):
    """Add calls and samples to a cohort store, creating it if necessary."""

    command_name = "ingest"
    result = ("Snapshot", "The cohort store.")
    positional = ("cohort",)

    cohort: OutputStore = None
    """The directory of the cohort store."""
    replace: bool = False
    """First remove the stored calls of every sample of this ingest, on `--chromosomes` and of `--type`."""
    append: bool = False
    """Also add calls that overlap a different stored call of the same sample and type."""

    requirements: ClassVar[Requirements] = (
        Requirement.from_options(["format", "zero_based", "type", "loss_log2", "gain_log2", "id_pattern"], "calls"),
        Requirement.from_options(["chain", "chromosomes", "samples_from_calls", "replace", "append"], "calls"),
        Requirement(
            ["male_code"],
            "--samples or --assign sex=CODE",
            is_met=lambda options: options.samples or "sex" in map(str.lower, options.assign),
        ),
    )

    @model_validator(mode="after")
    def _validate_conflict_policy(self) -> Self:
        if self.replace and self.append:
            raise ValueError("--replace and --append are mutually exclusive.")
        return self


class InfoOptions(StoreOptions):
    """Summarize a cohort or results store."""

    command_name = "info"
    result = ("dict[str, pl.DataFrame]", "The summary tables, by title.")


class QueryOptions(StoreOptions):
    """Run DuckDB SQL on the current tables of a cohort or results store."""

    command_name = "query"
    result = ("pl.DataFrame", "The result of the statement.")
    positional = ("store", "sql")

    sql: str
    """One SELECT, DESCRIBE or SUMMARIZE statement."""
