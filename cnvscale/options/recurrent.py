"""Options of `call-recurrent`."""

from typing import ClassVar

from pydantic import Field

from cnvscale.options.analysis import AssociationTestOptions
from cnvscale.options.base import Requirement, Requirements
from cnvscale.options.fields import Fraction, Names, Sources
from cnvscale.options.names import NameOptions
from cnvscale.options.prevalence import Prevalences
from cnvscale.options.survival import SurvivalOptions

_TRAIT_FIELDS = (
    "case", "control", "covariates", "categorical", "strata", "min_cases", "quantitative", "transform", "permutations",
    "alpha", "loco", "exit_time", "prevalence",
)  # fmt: skip


class CallRecurrentOptions(AssociationTestOptions, SurvivalOptions, NameOptions):
    """Find the carriers of known recurrent CNVs, and estimate each CNV's frequency, effect and penetrance."""

    command_name = "call-recurrent"
    study_order = 2

    trait: Names = ()
    """The sample columns to test, as in `A,B`, or glob patterns. Without it, only the carriers are counted."""
    definitions: Sources = ()
    """Lists of regions to use instead of the built-in CNVs: BED, a table, or ClinGen's region curation list."""
    min_overlap: Fraction = 0.5
    """The fraction of a region of `--definitions` that a carrier's calls cover. With 0, one base suffices."""
    prevalence: Prevalences = Field(default_factory=dict)
    """The population prevalence at which to state penetrance, as in `0.01` or `A=0.01,B=0.2`. By default the cohort's
    fraction of cases, which is right only if samples were not selected by the trait."""
    permutations: int = Field(0, ge=0, le=100_000_000)
    """The number of resamples for `p_fwer`. With 0, it is a Bonferroni bound over the CNVs that have a carrier."""

    requirements: ClassVar[Requirements] = (
        Requirement.from_options(_TRAIT_FIELDS, "trait"),
        Requirement.from_options(["min_overlap"], "definitions"),
        Requirement.from_options(["seed"], "permutations"),
    )

    @property
    def is_two_sided(self) -> bool:
        """Whether the test also detects CNVs that are depleted in cases, which it always does."""
        return True

    @property
    def analysis_name(self) -> str:
        """The name that keys the results: `--name`, or else a default that separates `--definitions`."""
        return self.name or self.command_name + " definitions" * bool(self.definitions)
