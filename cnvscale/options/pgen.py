"""Options of `export --format pgen`."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator, model_validator

from cnvscale.options.analysis import AnalysisOptions
from cnvscale.options.base import Options, Requirement, Requirements, format_flag
from cnvscale.options.fields import InputStore, Names, RegionSources, Sources, to_tuple
from cnvscale.options.genes import GeneOptions
from cnvscale.options.models import ModelOptions
from cnvscale.options.qc import QcOptions
from cnvscale.options.survival import SurvivalOptions

SELECT_ALL = ("all",)
"""The value of `--segments` or `--recurrent` that selects every variant."""
_EXCLUSIVE_GROUPS = (
    ("recurrent", "segments", "genes", "regions"),
    ("definitions", "segments", "genes", "regions"),
    ("results", "recurrent"),
    ("results", "definitions"),
    ("results", "segments"),
)


def _is_all(value: object) -> bool:
    # `==` on a data frame is elementwise.
    return tuple(item if isinstance(item, str) else None for item in to_tuple(value)) == SELECT_ALL


def _copy_field(name: str) -> Any:
    """Return a field of `AnalysisOptions`, which as a base class would also add `--calls` and `--ray`."""
    field = AnalysisOptions.model_fields[name]
    return Field(field.default, description=field.description)


class PgenPhenotypeOptions(Options):
    """Phenotypes of the pgen format"""

    phenotypes: Sources = _copy_field("phenotypes")
    case: Names = _copy_field("case")
    control: Names = _copy_field("control")
    missing_values: Names = _copy_field("missing_values")
    min_cases: int | None = _copy_field("min_cases")
    quantitative: bool = _copy_field("quantitative")
    transform: Literal["inverse-normal", "none"] = _copy_field("transform")
    covariates: Names = _copy_field("covariates")
    categorical: Names = _copy_field("categorical")
    strata: Names | None = _copy_field("strata")


class PgenOptions(PgenPhenotypeOptions, SurvivalOptions, GeneOptions, ModelOptions, QcOptions):
    """Variants of the pgen format"""

    recurrent: Names = ()
    """The recurrent CNVs to write, as in `16p11.2 del,22q11.2`. If no option selects variants, all are written."""
    definitions: Sources = ()
    """Lists of regions to use instead of the built-in recurrent CNVs. `--min-overlap` is then 0.5 unless passed."""
    segments: RegionSources = ()
    """Write the segments that overlap these BED files or regions such as `chr16:29650840-30200773`, or `all`."""
    regions: RegionSources = ()
    """BED files or regions to write as one variant for each model."""
    gene_names: Names = ()
    """The symbols or IDs of the genes of `--genes` to write. By default, all."""
    results: InputStore = None
    """A results store. Write the segments, `--genes` or `--regions` that overlap its loci, in each locus's model."""
    threads: int | None = _copy_field("threads")

    requirements: ClassVar[Requirements] = (
        Requirement.from_options(["gene_names"], "genes"),
        Requirement.from_options(["min_overlap"], "genes", "regions", "definitions"),
        Requirement(
            ["models"],
            "--segments, --genes or --regions",
            "pass one of those. A recurrent CNV or a locus of --results has its own model",
            lambda options: options.results is None and (options.segments or options.genes or options.regions),
        ),
        Requirement(
            ["kinship", "relatives"],
            "--relatives remove",
            is_met=lambda options: options.relatives_mode == "remove",
        ),
    )

    @property
    def has_all_segments(self) -> bool:
        """Whether `--segments` is `all`."""
        return _is_all(self.segments)

    @field_validator("segments", mode="wrap")
    @classmethod
    def _parse_all_segments(cls, value: object, handler: ValidatorFunctionWrapHandler) -> object:
        return SELECT_ALL if _is_all(value) else handler(value)

    @model_validator(mode="after")
    def _validate_selection(self) -> Self:
        for names in _EXCLUSIVE_GROUPS:
            if len(flags := [format_flag(name) for name in names if not self.has_default(name)]) > 1:
                raise ValueError(f"{' and '.join(flags)} are mutually exclusive. Export each to its own --out.")
        return self
