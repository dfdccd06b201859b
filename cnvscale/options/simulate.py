"""Options for simulated data."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from cnvscale.options.base import Options, Requirement, Requirements, RunOptions, format_flag
from cnvscale.options.fields import Fraction, InputForm, InputStore, LocalPath

_COMMON_FIELDS = ("build", "people")
_DEFAULT_SAMPLE_COUNTS = {"expression": 500, "trisomy": 378}


def _require_mode(fields: Iterable[str], *modes: str) -> Requirement:
    return Requirement(fields, f"--mode {' or '.join(modes)}", is_met=lambda options: options.mode in modes)


def _require_positive(fields: Iterable[str], *names: str) -> Requirement:
    prerequisite = f"a positive {' or '.join(map(format_flag, names))}"
    return Requirement(fields, prerequisite, is_met=lambda options: any(getattr(options, name) for name in names))


class CohortSimulationOptions(Options):
    """Cohort simulation"""

    build: str = "GRCh37"
    """The genome build."""
    people: int = Field(20_000, ge=10, le=20_000_000)
    """The number of samples. The default is 500 for `--mode expression`, and 378 for `trisomy`."""
    calls_per_person: float = Field(3.0, ge=0, le=10_000)
    """The mean number of null calls (calls with no effect) per sample."""
    call_length: int = Field(80_000, ge=1000, le=20_000_000)
    """The median length of null calls, in bases."""
    recurrent_fraction: Fraction = 0.5
    """The fraction of null calls that lie at hotspots. The others are private."""
    hot_spots: int = Field(3000, ge=1, le=1_000_000)
    """The number of hotspots."""
    common_cnvs: int = Field(0, ge=0, le=10_000)
    """The number of additional null CNVs, each with a carrier frequency of 5% to 50%."""
    probe_spacing: int = Field(4000, ge=1, le=100_000)
    """The distance between probes, in bases. Calls start and end on probes."""
    traits: int = Field(1, ge=1, le=5000)
    """The number of binary traits. One is named `disease`. Several are `disease_1` and so on."""
    quantitative_traits: int = Field(0, ge=0, le=5000)
    """The number of quantitative traits. One is named `measure`. Several are `measure_1` and so on."""
    case_fraction: float = Field(0.5, gt=0, lt=1)
    """The fraction of samples that are cases."""
    cores: int = Field(5, ge=0, le=500)
    """The number of causal regions per trait. A call of the same type that overlaps one has the effect."""
    protective_cores: int = Field(0, ge=0, le=500)
    """The number of additional regions with the opposite effect, common to all traits."""
    pair_gap: int | None = Field(None, ge=0, le=1_000_000)
    """Simulate the causal regions in pairs of one type, this many bases apart."""
    shared_fraction: Fraction = 0.5
    """The fraction of a trait's causal regions that is common to all traits."""
    core_length: int = Field(40_000, ge=1000, le=1_000_000)
    """The length of a causal region, in bases."""
    core_carriers: int = Field(100, ge=1)
    """The mean number of samples that get a call over each causal region."""
    odds_ratio: float = Field(5.0, gt=0)
    """The odds ratio of a causal region for a binary trait."""
    effect_size: float = 0.8
    """The effect of a causal region on a quantitative trait, in standard deviations of the noise."""
    causal_model: Literal["carrier", "mirror", "any", "dosage", "homozygous", "two-hit"] = "carrier"
    """The genotype that has the effect: `carrier` of the region's type, a model of `scan --models`, or `two-hit`.

    With `mirror`, `any` and `dosage`, a region has calls of both types. With `homozygous`, it has deletions.
    With `two-hit`, a trait's causal regions form pairs, and only a carrier of both has the effect.
    """
    homozygous_fraction: Fraction | None = None
    """The fraction of calls that lose or gain two copies. The default is 0.25 for `dosage` and `homozygous`, or 0."""
    skewed: bool = False
    """Write the exponential of each quantitative trait."""
    principal_components: int = Field(5, ge=0, le=100)
    """The number of covariates besides `age` and `sex`, named `pc1` and so on."""
    confounding: float = Field(0.0, ge=0, le=5)
    """The effect of `pc1`, per standard deviation, on the traits and on carrying a tenth of the hotspots."""
    batches: int = Field(1, ge=1, le=10_000)
    """The number of batches, which differ in case fraction. With several, there is a `batch` column."""
    artefacts: int = Field(0, ge=0, le=500)
    """The number of regions called only in the batch with the most cases, in 2% to 10% of its samples."""

    requirements: ClassVar[Requirements] = (
        _require_positive(["recurrent_fraction", "hot_spots"], "calls_per_person"),
        _require_positive(["hot_spots"], "recurrent_fraction"),
        _require_positive(["call_length"], "calls_per_person", "common_cnvs"),
        _require_positive(["core_carriers", "odds_ratio", "effect_size", "causal_model"], "cores", "protective_cores"),
        _require_positive(["core_length"], "cores", "protective_cores", "artefacts"),
        _require_positive(["shared_fraction"], "cores"),
        Requirement(["shared_fraction"], "at least two traits", "add traits", lambda self: self.trait_count > 1),
        Requirement(["pair_gap"], "two causal regions", "increase --cores", lambda self: self.causal_region_count > 1),
        Requirement.from_options(["effect_size", "skewed"], "quantitative_traits"),
    )

    @model_validator(mode="after")
    def _validate_pairs(self) -> Self:
        if self.causal_model == "two-hit" and self.cores % 2:
            raise ValueError(f"--causal-model two-hit requires an even number of --cores, not {self.cores}.")
        return self

    @property
    def trait_count(self) -> int:
        """The number of binary and quantitative traits."""
        return self.traits + self.quantitative_traits

    @property
    def region_model(self) -> str:
        """The genotype coding of a single planted region."""
        return "carrier" if self.causal_model == "two-hit" else self.causal_model

    @property
    def two_copy_fraction(self) -> float:
        """`homozygous_fraction`, or its default."""
        default = 0.25 * (self.causal_model in ("dosage", "homozygous"))
        return default if self.homozygous_fraction is None else self.homozygous_fraction

    @property
    def shared_region_count(self) -> int:
        """The number of causal regions that are common to all traits."""
        return round(self.cores * self.shared_fraction)

    @property
    def causal_region_count(self) -> int:
        """The number of distinct causal regions over all traits."""
        return self.shared_region_count + (self.cores - self.shared_region_count) * self.trait_count


class SimulateOptions(CohortSimulationOptions):
    """Simulate input data for any of the methods, together with the ground truth."""

    command_name = "simulate"
    result = ("dict[str, pl.DataFrame]", "The simulated tables, by name.")
    positional = ("out",)

    out: Annotated[LocalPath | None, InputForm("str | PathLike[str]", if_omitted="no files are written")] = None
    """The output directory."""
    mode: Literal["cohort", "perturbed", "expression", "trisomy"] = "cohort"
    """The data: `cohort`, `perturbed` (CNVDeep's synthetic data), `expression` (`paths`) or `trisomy` (`screen`)."""
    format: Literal["tsv", "parquet"] = "tsv"
    """The file format: `tsv` or `parquet`."""
    seed: int = Field(0, ge=0)
    """The random seed."""
    source: InputStore = None
    """The cohort store to perturb."""
    source_trait: str = "disease"
    """The binary trait of `--source`."""
    cnv_features: int = Field(1000, ge=100)
    """The number of CNVs in `--mode expression`, of which 100 are causal."""
    gene_features: int = Field(100, ge=10)
    """The number of genes in `--mode expression`, of which 10 are causal."""
    mosaic_fraction: Fraction = 1
    """In `--mode trisomy`, the fraction of trisomic cells in a case. One sixth of the samples are cases."""
    array_noise: float = Field(0.18, ge=0)
    """The standard deviation of the log R ratio (LRR) across a sample's probes."""
    batch_shift: float = 0
    """An offset that is added to every LRR."""

    requirements: ClassVar[Requirements] = (
        _require_mode([name for name in CohortSimulationOptions.model_fields if name not in _COMMON_FIELDS], "cohort"),
        _require_mode(["build"], "cohort", "perturbed"),
        _require_mode(["people"], "cohort", "expression", "trisomy"),
        _require_mode(["source", "source_trait"], "perturbed"),
        _require_mode(["cnv_features", "gene_features"], "expression"),
        _require_mode(["mosaic_fraction", "array_noise", "batch_shift"], "trisomy"),
        Requirement(["format"], "an output directory", is_met=lambda options: options.out),
    )

    @model_validator(mode="before")
    @classmethod
    def _set_default_sample_count(cls, values: dict[str, Any]) -> dict[str, Any]:
        sample_count = _DEFAULT_SAMPLE_COUNTS.get(str(values.get("mode")))
        return {"people": sample_count} | values if sample_count else values

    def get_default(self, field: str) -> object:
        """Return the default value of a field. That of `people` depends on the mode."""
        default = super().get_default(field)
        return _DEFAULT_SAMPLE_COUNTS.get(self.mode, default) if field == "people" else default


class DemoOptions(RunOptions):
    """Simulate data, run every method on them and write the report."""

    command_name = "demo"
    positional = ("folder",)

    folder: LocalPath = Field(Path("cnvscale-demo"), validate_default=True)
    """The directory for the simulated files, the cohort and the results."""
