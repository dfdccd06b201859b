"""Options of the analyses that test a cohort's calls."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from cnvscale.locations import Location
from cnvscale.options.base import Options, Requirement, Requirements, RunOptions
from cnvscale.options.condition import ConditionOptions
from cnvscale.options.fields import Fraction, InputForm, InputStore, Names, OutputStore, RegionSources, Source, Sources
from cnvscale.options.genes import GeneOptions
from cnvscale.options.models import ModelOptions
from cnvscale.options.names import NameOptions
from cnvscale.options.qc import QcOptions
from cnvscale.options.survival import SurvivalOptions

DEFAULT_MIN_CASES = 20
_QUANTITATIVE_METHOD = "a method that supports quantitative traits"
QUANTITATIVE_UNSUPPORTED = Requirement(["quantitative", "transform"], _QUANTITATIVE_METHOD, "use `scan` or `burden`")
_SAMPLES_REMEDY = "update the cohort's own table with `cnvscale ingest`. Samples whose trait is missing are not tested"


class TraitOptions(Options):
    """Traits and output"""

    trait: Names = Field(min_length=1)
    """The sample columns to test, as in `A,B`, or glob patterns such as `icd_*`."""
    out: OutputStore = None
    """The directory of the results store."""
    case: Names = ()
    """The trait values that code a case. By default: 1 with 0, 2 with 1, case, yes or true."""
    control: Names = ()
    """The trait values that code a control. By default all others, unless they are several numbers or non-answers."""
    missing_values: Names = ()
    """The codes for a missing trait or covariate, as in `-1,-3`. Include `none` if other negative values are real."""


class CovariateOptions(TraitOptions):
    """Strata and covariates"""

    covariates: Names = ()
    """The sample columns or terms to adjust for, as in `age^2*sex,pc*`. Text columns and site codes are categorical."""
    categorical: Names = ()
    """Numeric covariates to treat as categorical, such as a scanner number. They need not be in `--covariates`."""
    strata: Names | None = None
    """The sample columns to stratify by, or `none`. By default, those named for a plate, batch, array, chip or
    platform, and cohort and lifted_from."""


class AnalysisOptions(CovariateOptions, RunOptions, QcOptions):
    """Input and trait type"""

    positional = ("cohort",)
    case_control_method: ClassVar[str | None] = None
    """The method's name, if it does not support quantitative traits."""

    cohort: InputStore = None
    """The directory of the cohort store."""
    calls: Sources = ()
    """CNV call files to analyze without storing a cohort. Requires `--samples` and `--build`."""
    samples: Sources = ()
    """The sample tables for `--calls`."""
    build: str | None = None
    """The genome build of `--calls`. With a cohort, it must equal the cohort's."""
    phenotypes: Sources = ()
    """Tables or Parquet files of further sample columns, such as thousands of traits. They are not ingested."""
    min_cases: int | None = Field(None, ge=1)
    """Skip a trait with fewer cases, controls or events. By default 20, unless `--trait` names it exactly."""
    quantitative: bool = False
    """Treat the traits as quantitative even if they have few distinct values."""
    transform: Literal["inverse-normal", "none"] = "inverse-normal"
    """The transformation of a quantitative trait: `inverse-normal` (rank-based) or `none`."""

    requirements: ClassVar[Requirements] = (Requirement.from_options(["samples"], "calls", remedy=_SAMPLES_REMEDY),)

    @model_validator(mode="after")
    def _validate_trait_type(self) -> Self:
        if self.quantitative and (self.case or self.control):
            raise ValueError("--quantitative cannot be combined with --case or --control. Remove one of them.")
        return self


def validate_permutation_count(permutations: int, alpha: float) -> None:
    """Raise if the smallest attainable `p_fwer`, 1 / (1 + permutations), exceeds `alpha`."""
    if permutations and (min_p := 1 / (1 + permutations)) > alpha:
        raise ValueError(
            f"With --permutations {permutations}, p_fwer is at least {min_p:.3g}, so nothing could be significant at "
            f"--alpha {alpha:g}. Pass --permutations {math.ceil(1 / alpha) - 1} or more, or a larger --alpha."
        )


class AssociationTestOptions(AnalysisOptions):
    """Association test"""

    permutations: int = Field(10_000, ge=0, le=100_000_000)
    """The number of resamples for `p_fwer`. With 0, the default for a large phenome, `p_fwer` is a Bonferroni bound."""
    seed: int = Field(0, ge=0)
    """The random seed of the resamples."""
    alpha: float = Field(0.05, gt=0, lt=1)
    """The significance level for `p_fwer`."""
    loco: Annotated[Source, InputForm("PathInput")] = None
    """The `_pred.list` of REGENIE's step 1, or one trait's `.loco` file, to adjust for polygenic background."""

    @property
    @abstractmethod
    def is_two_sided(self) -> bool:
        """Whether the test of a binary trait also detects CNVs that are depleted in cases."""

    @field_validator("loco")
    @classmethod
    def _validate_loco(cls, value: object) -> object:
        if not isinstance(value, Location | None):
            raise ValueError("it must be a path or an s3:// URL")
        return value

    @model_validator(mode="after")
    def _validate_permutations(self) -> Self:
        if not getattr(self, "uncorrected", False):
            validate_permutation_count(self.permutations, self.alpha)
        return self


class ScanOptions(AssociationTestOptions, ModelOptions, GeneOptions, ConditionOptions, SurvivalOptions, NameOptions):
    """Test every segment, gene or region of the genome for association with one or more traits."""

    command_name = "scan"
    study_order = 1

    regions: RegionSources = ()
    """BED files of regions, or regions such as `chr16:29650840-30200773`, to test instead of segments."""
    windows: int | None = Field(None, ge=1)
    """Test sliding windows of this length, in bases, instead of segments."""
    window_step: int | None = Field(None, ge=1)
    """The step between windows, in bases. By default, half the window length."""
    max_p: Fraction = 1
    """Store only the rows with p at most this, and significant rows. For a large phenome the default is 1e-4."""
    one_sided: bool = False
    """Test a binary trait only for an excess of carriers in cases. A quantitative trait's test is always two-sided."""
    two_sided: bool | None = None
    """Also test for CNVs that are depleted in cases. This is the default, and its negation is `--one-sided`."""
    by_sex: bool = False
    """Also test for a difference in effect between males and females."""

    requirements: ClassVar[Requirements] = (
        Requirement.from_options(["window_step"], "windows"),
        Requirement.from_options(["min_overlap"], "genes", "regions", "windows"),
    )

    @property
    def is_two_sided(self) -> bool:
        """Whether the test of a binary trait also detects CNVs that are depleted in cases."""
        return not self.one_sided and self.two_sided is not False

    @property
    def unit(self) -> str:
        """The kind of interval that is tested: `segments`, `genes`, `windows` or `regions`."""
        return next((unit for unit in ("genes", "windows", "regions") if getattr(self, unit)), "segments")

    @property
    def analysis_name(self) -> str:
        """The name that keys the results: `--name`, or else a default for the unit."""
        unit = self.overlap_label or self.unit
        return self.name or self.add_conditions_to_name("scan" if unit == "segments" else f"scan {unit}")

    @model_validator(mode="after")
    def _validate_sides(self) -> Self:
        if self.one_sided and self.two_sided:
            raise ValueError("--one-sided and --two-sided are mutually exclusive. Choose one of them.")
        if not self.is_two_sided and {"mirror", "dosage"} & set(self.models):
            raise ValueError("The mirror and dosage models are two-sided. Remove --one-sided, or those --models.")
        return self

    @model_validator(mode="after")
    def _validate_unit(self) -> Self:
        if bool(self.genes) + bool(self.regions) + bool(self.windows) > 1:
            raise ValueError("--genes, --regions and --windows are mutually exclusive. Choose one of them.")
        return self


class PeaksOptions(AssociationTestOptions):
    """Run PeakCNV: cluster the significant regions, and select the most independent region of each cluster."""

    command_name = "peaks"
    study_order = 3
    case_control_method = "PeakCNV"
    requirements: ClassVar[Requirements] = (QUANTITATIVE_UNSUPPORTED,)

    two_sided: bool = False
    """Also test for CNVs that are depleted in cases. The paper's test is one-sided."""
    uncorrected: bool = False
    """Select segments by p < `--alpha`, as in the paper, instead of by `p_fwer`. Most are then false positives."""
    least_shared: Fraction = 0.1
    """The minimum fraction of the smaller region's case carriers that DBSCAN neighbors share. The paper uses 0."""
    flank_share: Fraction = 0.75
    """Reject a region if a more significant one has over this fraction of its case carriers. The paper uses 1."""
    merge_distance: int = Field(1000, ge=0)
    """Merge the selected regions across gaps of at most this many bases."""

    @property
    def is_two_sided(self) -> bool:
        """Whether the test also detects CNVs that are depleted in cases."""
        return self.two_sided
