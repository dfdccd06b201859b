"""Options of `list-carriers`."""

from typing import Annotated, ClassVar, Self

from pydantic import field_validator, model_validator

from cnvscale.genome.region_strings import split_regions_and_names
from cnvscale.options.base import Requirement, Requirements
from cnvscale.options.fields import InputForm, InputStore, LocalPath, Names, Source, Sources, Strings
from cnvscale.options.genes import GeneOptions
from cnvscale.options.models import MODEL_TYPES
from cnvscale.options.qc import QcOptions

_TYPES = MODEL_TYPES | {"deletion": "DEL", "loss": "DEL", "duplication": "DUP", "gain": "DUP", "homdel": "HOMDEL"}
_OUTPUT_SUFFIXES = (".tsv", ".txt", ".csv", ".parquet")


class ListCarriersOptions(GeneOptions, QcOptions):
    """List the carriers of a region, a gene, a recurrent CNV or a locus, after QC."""

    command_name = "list-carriers"
    result = ("pl.DataFrame", "One row for each carrier of each region.")
    positional = ("cohort",)

    cohort: InputStore
    """The directory of the cohort store."""
    region: Strings = ()
    """A region such as `chr16:29650840-30200773`, a recurrent CNV such as `16p11.2 del`, or a gene of `--genes`."""
    type: str | None = None
    """List only the carriers under one model of `scan`, such as `del`, `dup` or `homozygous`."""
    results: InputStore = None
    """A results store. List the carriers of its loci that match `--region`, with the QC and samples of their scan."""
    trait: Names = ()
    """With `--results`, select the loci of these traits. Otherwise the same as `--sample-columns`."""
    analysis: str | None = None
    """Select the loci of this analysis of `--results`, such as `scan genes`."""
    sample_columns: Names = ()
    """The sample columns to add to the table, as in `sex,age`, or glob patterns."""
    phenotypes: Sources = ()
    """Tables or Parquet files of further sample columns."""
    missing_values: Names = ()
    """The codes for a missing value in the columns of `--where`, as in `-1,-3`."""
    loco: Annotated[Source, InputForm("PathInput")] = None
    """The `--loco` of the scan in `--results`, which tested only the samples that have a prediction."""
    out: LocalPath | None = None
    """A file to write the table to: `.tsv`, `.txt`, `.csv` or `.parquet`."""
    overwrite: bool = False
    """Replace `--out` if it exists."""

    requirements: ClassVar[Requirements] = (
        Requirement.from_options(["analysis", "loco"], "results"),
        Requirement.from_options(["overwrite"], "out"),
    )

    @field_validator("region")
    @classmethod
    def _split_regions(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        return split_regions_and_names(texts)

    @field_validator("type")
    @classmethod
    def _normalize_type(cls, name: str | None) -> str | None:
        if name is not None and name.lower() not in _TYPES:
            raise ValueError(f"choose one of {', '.join(MODEL_TYPES)}")
        return name and _TYPES[name.lower()]

    @model_validator(mode="after")
    def _validate_selection(self) -> Self:
        if self.results is None and not self.region:
            raise ValueError("Pass --region, as in --region chr16:29650840-30200773, or --results for a scan's loci.")
        if self.out and self.out.suffix.lower() not in _OUTPUT_SUFFIXES:
            raise ValueError(f"--out {self.out} must be a file that ends in one of {', '.join(_OUTPUT_SUFFIXES)}.")
        return self
