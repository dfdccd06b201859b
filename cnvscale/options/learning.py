"""Options of CNVDeep, and the training options that the screen shares."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from cnvscale.options.analysis import QUANTITATIVE_UNSUPPORTED, AnalysisOptions
from cnvscale.options.base import Requirement, Requirements, RunOptions
from cnvscale.options.fields import InputForm, InputStore, Names, OutputStore, Sources
from cnvscale.options.qc import QcOptions


class TrainingOptions(RunOptions):
    """Training"""

    workers: int = Field(1, ge=1, le=1024)
    """The number of Ray Train workers for the large fits. Above 1 and without `--ray`, a local cluster is started."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """The torch device: `cpu`, `cuda`, or `auto` for a GPU if one is available."""
    family: str | None = None
    """The sample column of groups that no split separates, or `none`. By default `family_id`, if present."""
    seed: int = Field(0, ge=0)
    """The random seed of the splits and the initial weights."""

    def resolve_ray_address(self) -> Self:
        """Return options with `ray="local"` if several workers are requested without a cluster."""
        return self.model_copy(update={"ray": "local"}) if self.workers > 1 and not self.ray_address else self


class DeepOptions(AnalysisOptions, TrainingOptions):
    """Run CNVDeep: select loci with a group-lasso network, and evaluate it on held-out samples."""

    command_name = "deep"
    study_order = 4
    can_model_relatives = False
    case_control_method = "CNVDeep"
    requirements: ClassVar[Requirements] = (
        QUANTITATIVE_UNSUPPORTED,
        Requirement(["pretrain_from"], "--transfer penalty", is_met=lambda options: options.transfer == "penalty"),
    )

    pretrain: Names = ()
    """Additional binary traits for pre-training. Each trait of `--trait` is pre-trained on these and on the others."""
    pretrain_from: Annotated[Sources, InputForm("StoreInput | Sequence[StoreInput]", "extend")] = ()
    """Results stores of `deep` on other cohorts, whose loci are added to those of pre-training."""
    transfer: Literal["penalty", "weights"] = "penalty"
    """What pre-training passes on: a lower `penalty` for its loci, or only initial `weights` as in the paper."""
    held_out: float = Field(0.2, gt=0, lt=1)
    """The fraction of families that is held out to evaluate the models."""
    min_carriers: int = Field(10, ge=1)
    """Use only regions with at least this many carriers among the training samples."""
    epochs: int = Field(100, ge=1)
    """The number of epochs of pre-training and of each final fit. An epoch is one full-batch step."""
    subsample_pairs: int = Field(10, ge=2, le=1000)
    """The number of pairs of complementary half-samples for stability selection."""
    stability: float = Field(0.6, gt=0.5, le=1)
    """The minimum fraction of half-samples in which a locus must be selected."""
    first_stage: Literal["group-lasso", "unpenalised"] = "group-lasso"
    """The fit that gives the adaptive weights: `group-lasso`, or `unpenalised` as in the paper."""
    exponent: float = Field(1, ge=0, le=2)
    """The exponent of the adaptive weights. The paper uses 1 in its equation 9, and 2 in equation 13."""
    baselines: bool = False
    """Also fit the paper's baselines: random forest, gradient boosting and permutation importance."""


class ScoreOptions(RunOptions, QcOptions):
    """Score the samples of a cohort with the networks that `deep` trained."""

    command_name = "score"
    positional = ("results", "cohort")

    results: InputStore
    """The results store that `deep` wrote."""
    cohort: InputStore
    """The cohort store to score, on the same build. The training's QC thresholds apply, unless you override them."""
    out: OutputStore = None
    """The directory of the results store for the scores."""

    @property
    def relatives_mode(self) -> Literal["remove", "ignore"]:
        """A score does not depend on other samples, so relatives are removed only on request."""
        return "remove" if self.relatives != "ignore" and (self.kinship or self.uses_pedigree) else "ignore"

    @property
    def uses_pedigree(self) -> bool:
        """Whether removal is requested by an option other than `--kinship`."""
        return self.relatives == "remove" or self.max_kinship is not None

    @model_validator(mode="after")
    def _validate_relatives(self) -> Self:
        if self.relatives == "model":
            raise ValueError("--relatives model has no effect, because `score` fits no model. Use remove or ignore.")
        return self
