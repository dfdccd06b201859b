"""Options for quality control, which the analyses share."""

from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator

from cnvscale.options.base import Requirement, Requirements
from cnvscale.options.fields import Fraction, RegionSources, Sources
from cnvscale.options.subgroup import SubgroupOptions

DEFAULT_MAX_MISSING = 0.02
"""The limit where a missing genotype would count as a non-carrier."""
DEFAULT_MAX_KINSHIP = 0.0884
"""KING's lower bound for second-degree relatives."""
PRESETS: dict[str | None, dict[str, object]] = {
    None: {"min_length": 1000},
    "array": {
        "max_lrr_sd": 0.3,
        "max_baf_drift": 0.01,
        "max_waviness": 0.05,
        "max_calls": 200,
        "join_gap": 0.2,
        "min_probes": 10,
        "min_quality": 10,
        "min_length": 50_000,
        "max_frequency": 0.01,
    },
    "sequencing": {"join_gap": 0, "pass_only": True, "min_quality": 20, "min_length": 1000, "max_frequency": 0.01},
}


class QcOptions(SubgroupOptions):
    """Quality control"""

    can_model_relatives: ClassVar[bool] = True
    """If false, `--relatives model` removes them."""

    qc: Literal["array", "sequencing"] | None = None
    """A preset of QC thresholds, `array` or `sequencing`. Explicit options override it."""
    max_lrr_sd: float | None = Field(None, ge=0)
    """Keep samples whose `LRR_SD` is at most this."""
    max_baf_drift: float | None = Field(None, ge=0)
    """Keep samples whose `BAF_drift` is at most this."""
    max_waviness: float | None = Field(None, ge=0)
    """Keep samples whose absolute `WF` (waviness factor) is at most this."""
    max_calls: int | None = Field(None, ge=0)
    """Keep samples with at most this many calls."""
    join_gap: float | None = Field(None, ge=0, lt=1)
    """Merge a sample's calls of one type if the gap is at most this fraction of the merged span."""
    pass_only: bool | None = None
    """Keep calls that passed the caller's filters."""
    min_probes: int | None = Field(None, ge=0)
    """Keep calls with at least this many probes."""
    min_quality: float | None = None
    """Keep calls with at least this quality, on the caller's scale."""
    min_length: int | None = Field(None, ge=0)
    """Keep calls of at least this many bases. Without a preset, 1000."""
    max_length: int | None = Field(None, ge=0)
    """Keep calls of at most this many bases."""
    max_missing: Fraction | None = None
    """Keep CNVs with at most this fraction of genotypes missing. 0.02 if the cohort has only their counts."""
    blacklist: RegionSources = ()
    """BED files of unreliable regions, or regions such as `chr6:28477797-33448354`.

    A call is dropped if those of its type, or of none, cover over half of it.
    """
    spare: RegionSources = ()
    """BED files or regions of known disorder loci. A call is exempt from `--blacklist` if they cover over half."""
    max_frequency: Fraction | None = None
    """Keep calls with at most this carrier frequency, at 50% reciprocal overlap and before the call filters."""
    kinship: Sources = ()
    """Kinship estimates from KING, PLINK, GCTA or SAIGE. The sample table's parent columns are used without it."""
    relatives: Literal["model", "remove", "ignore"] | None = None
    """`model` relatives in a mixed model, `remove` one of each pair, or `ignore` them. By default `model` if kinship
    is known. `deep` and `paths` have no mixed model and remove them instead."""
    max_kinship: float | None = Field(None, gt=0)
    """Remove one sample of each pair with at least this kinship. It implies `--relatives remove`, whose default of
    0.0884 includes second-degree relatives."""

    requirements: ClassVar[Requirements] = (
        Requirement.from_options(["spare"], "blacklist"),
        Requirement(
            ["max_kinship"], "--relatives remove", is_met=lambda options: options.relatives in (None, "remove")
        ),
    )

    @field_validator("kinship", mode="before")
    @classmethod
    def _parse_no_kinship(cls, value: object) -> object:
        return () if value is None else value

    @property
    def relatives_mode(self) -> Literal["model", "remove", "ignore"]:
        """The value of `--relatives`, or its default."""
        return self.relatives or ("model" if self.max_kinship is None else "remove")

    @property
    def removal_threshold(self) -> float:
        """The value of `--max-kinship`, or its default."""
        return self.max_kinship or DEFAULT_MAX_KINSHIP

    @property
    def uses_pedigree(self) -> bool:
        """Whether the sample table's parent columns are a source of kinship."""
        return True

    def apply_preset(self) -> Self:
        """Return options in which the `--qc` preset fills each threshold that is None."""
        preset = {name: value for name, value in PRESETS[self.qc].items() if getattr(self, name) is None}
        return self.model_copy(update=preset)
