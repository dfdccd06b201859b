"""Options of IHI-BMLLR."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from cnvscale.options.analysis import CovariateOptions, validate_permutation_count
from cnvscale.options.base import Requirement, Requirements, RunOptions
from cnvscale.options.fields import InputForm, Source, Sources
from cnvscale.options.ingest import SampleFileOptions
from cnvscale.options.prevalence import Prevalences
from cnvscale.options.qc import QcOptions


class PathsOptions(CovariateOptions, SampleFileOptions, RunOptions, QcOptions):
    """Run IHI-BMLLR: find mediation paths from a CNV through a gene's expression to a disease."""

    command_name = "paths"
    study_order = 5
    can_model_relatives = False

    cnv: Annotated[Source, InputForm("TableInput | Snapshot")]
    """A copy-number matrix, or a cohort store, to which the QC options then apply."""
    expression: Source
    """A matrix of normalized expression, on a log scale."""
    samples: Sources = ()
    """The sample table with the trait. If `--cnv` is a cohort, by default the cohort's."""
    genes: Sources = ()
    """Gene annotations (GTF, GFF3, BED or a table), to classify edges as cis or trans."""
    build: str | None = None
    """The genome build of `--genes`. If `--cnv` is a cohort, it must equal the cohort's."""
    cnv_unit: Literal["segment", "gene"] = "segment"
    """The CNV features of a cohort: each `segment`, or each `gene` of `--genes`."""
    cis_distance: int = Field(1_000_000, ge=0)
    """A CNV within this many bases of a gene is cis to it."""
    cis_only: bool = False
    """Consider only cis edges."""
    tuning: Literal["adaptive"] | Annotated[float, Field(ge=2)] = 9
    """The biweight tuning constant, in median absolute deviations, or `adaptive` for the paper's constant."""
    robust_cnvs: bool = False
    """Apply the biweight to the CNVs too, as in the paper. This can mask a rare CNV."""
    subsample_pairs: int = Field(100, ge=2, le=10_000)
    """The number of pairs of complementary half-samples (M in the paper)."""
    stability: float = Field(0.7, gt=0.5, le=1)
    """The minimum fraction of half-samples in which an edge must be selected (phi in the paper)."""
    cnvs_kept: int | None = Field(None, ge=1)
    """The number of CNVs selected per gene and half-sample. By default, it bounds expected false selections at 1."""
    prevalence: Prevalences = Field(default_factory=dict)
    """The population prevalence, for the indirect effects, as in `0.01` or `A=0.01,B=0.2`. By default their intervals
    cover both a case-control study of a rare trait and a random sample."""
    top: int = Field(2000, ge=1, le=100_000)
    """The number of paths to report (D in the paper)."""
    permutations: int = Field(5000, ge=1, le=10_000_000)
    """The number of permutations for `p` and `p_fwer`."""
    alpha: float = Field(0.05, gt=0, lt=1)
    """The significance level for `p_fwer`."""
    seed: int = Field(0, ge=0)
    """The random seed of the half-samples, the permutations and the sampler of `evidence`."""
    replication_samples: Sources = ()
    """The sample table of an independent cohort, in which to test the paths' CNVs and genes."""
    replication_cnv: Source = None
    """The copy-number matrix of the replication cohort."""
    replication_expression: Source = None
    """The expression matrix of the replication cohort."""

    requirements: ClassVar[Requirements] = (
        Requirement.from_options(["cnv_unit", "cis_distance", "cis_only"], "genes"),
        Requirement.from_options(["columns", "male_code"], "samples", "replication_samples"),
        Requirement.from_options(["replication_cnv", "replication_expression"], "replication_samples"),
        Requirement.from_options(["replication_samples"], "replication_cnv", "replication_expression"),
    )

    @model_validator(mode="after")
    def _validate_permutations(self) -> Self:
        validate_permutation_count(self.permutations, self.alpha)
        return self
