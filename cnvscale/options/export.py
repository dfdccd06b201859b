"""Options of `export`."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from cnvscale.options.annotation import DisclosureOptions
from cnvscale.options.base import Requirement, Requirements, StoreOptions
from cnvscale.options.fields import LocalPath, Names
from cnvscale.options.pgen import PgenOptions

TABLE_FORMATS = "tsv", "bed", "parquet"
_TRAIT_FIELDS = (
    "case", "control", "min_cases", "quantitative", "transform", "covariates", "categorical", "strata", "exit_time",
)  # fmt: skip


class ExportOptions(DisclosureOptions, PgenOptions, StoreOptions):
    """Write a store's tables as TSV, BED or Parquet, or its results in a format for other tools."""

    command_name = "export"
    result = ("dict[str, Path]", "The output files, by table name or else by file name.")

    out: LocalPath
    """The output directory."""
    format: Literal["tsv", "bed", "parquet", "summary", "gwas-catalog", "pgen"] = "tsv"
    """The file format. `tsv` is 1-based and inclusive. `bed` and `parquet` are 0-based and half-open. `summary` is for
    `meta-analyze`, `gwas-catalog` for the GWAS Catalog, and `pgen` for PLINK 2, REGENIE and SAIGE. Only `pgen` has the
    options for variants, phenotypes, times, genes, models, QC and subgroups, and its STORE is a cohort."""
    tables: Names = ()
    """The tables to write. By default, all that the format can represent."""
    trait: Names = ()
    """The traits to write, as in `A,B`, or glob patterns. By default, all of a results store and none of a cohort."""
    analysis: Names = ()
    """The analysis names whose results to write, as in `scan genes`. By default, all that the format can represent."""
    overwrite: bool = False
    """Replace existing files."""

    requirements: ClassVar[Requirements] = (
        Requirement(["tables"], "--format tsv, bed or parquet", is_met=lambda options: options.format in TABLE_FORMATS),
        Requirement(
            ["trait", "analysis"],
            "--format summary, gwas-catalog or pgen",
            is_met=lambda options: options.format not in TABLE_FORMATS,
        ),
        Requirement(PgenOptions.model_fields, "--format pgen", is_met=lambda options: options.format == "pgen"),
        Requirement.from_options(_TRAIT_FIELDS, "trait"),
        Requirement(
            ["analysis"], "--results", is_met=lambda options: options.format != "pgen" or options.results is not None
        ),
    )

    @model_validator(mode="after")
    def _validate_disclosure(self) -> Self:
        if self.format == "pgen" and self.min_count > 1:
            raise ValueError(
                f"--format pgen writes individual-level data, which --min-count {self.min_count} forbids. "
                "Remove --min-count, or export results with --format tsv."
            )
        return self
