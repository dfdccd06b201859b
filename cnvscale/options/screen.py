"""Options of the bi-stream screen."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from cnvscale.options.analysis import TraitOptions
from cnvscale.options.base import Requirement, Requirements, RunOptions
from cnvscale.options.fields import Fraction, InputForm, InputStore, Names, OutputStore, Source, Sources
from cnvscale.options.ingest import SampleFileOptions, TextOptions
from cnvscale.options.learning import TrainingOptions
from cnvscale.options.subgroup import SubgroupOptions


class ArrayOptions(TextOptions):
    """Array intensities"""

    intensities: Sources = Field(min_length=1)
    """Illumina FinalReports, PennCNV signal files or Parquet. Repeat the option, or pass a glob."""
    max_noise: float = Field(0.3, gt=0)
    """A sample gets no call if the robust standard deviation of its log2 ratios exceeds this."""
    max_missing: Fraction = 0.1
    """A sample gets no call if more than this fraction of the chromosome's probes is missing."""
    max_contamination: Fraction = 0.03
    """A sample gets no call if its fraction of foreign DNA is significantly above this. 1 disables the check."""


class ScreenTrainOptions(TraitOptions, ArrayOptions, SampleFileOptions, TrainingOptions, SubgroupOptions):
    """Train the bi-stream CNN to screen for a trisomy, and compare it with baselines. Research use only."""

    command_name = "screen train"
    study_order = 6

    samples: Sources = Field(min_length=1)
    """The sample table with the trait."""
    probes: Source = None
    """An Illumina manifest or a PFB file, if the intensity files lack probe positions."""
    chromosome: Annotated[str, InputForm("str | int")] = Field("21", coerce_numbers_to_str=True)
    """The chromosome to screen."""
    channels: Literal["lrr-baf", "x-y"] | None = None
    """The two input channels: `lrr-baf` or `x-y`. By default, the first of these that the files have."""
    genes: Sources = ()
    """Gene annotations (GTF, GFF3, BED or a table), for one map column per gene. By default columns follow position."""
    biotypes: Names = ()
    """Keep only genes of these biotypes."""
    build: str | None = None
    """The genome build of `--genes` and of the probes."""
    map: Literal["compact", "paper"] = "compact"
    """The map size: `compact` has 32 rows. `paper` is 642 x 642, with 202 million weights, and is far slower."""
    transform: Literal["imbalance", "raw"] = "imbalance"
    """The input: `imbalance` is smoothed dosage and |BAF - 0.5|. `raw` is the two channels, as in the paper."""
    augmentation: Literal["mosaic", "none"] = "mosaic"
    """`mosaic` adds simulated mosaics to controls. `none`, the paper's setting, is implied by `--transform raw`."""
    uncentred: bool = False
    """Train although no other autosome is present to center samples. A shifted batch is then misclassified."""
    splits: int = Field(10, ge=0, le=1000)
    """The number of 75/25 train/test splits on which the models are compared."""
    epochs: int = Field(6, ge=1)
    """The number of passes over the training samples. With augmentation, a pass has at least 384 examples."""
    prevalence: float = Field(0.001, gt=0, lt=1)
    """The prevalence at which the positive predictive value is reported."""

    requirements: ClassVar[Requirements] = (
        Requirement.from_options(["biotypes", "build"], "genes"),
        Requirement(["prevalence"], "--splits 1 or more", is_met=lambda options: options.splits),
    )


class ScreenPredictOptions(ArrayOptions, SampleFileOptions, RunOptions, SubgroupOptions):
    """Screen arrays with a trained model. Research use only."""

    command_name = "screen predict"
    positional = ("results",)

    results: InputStore
    """The results store that `screen train` wrote."""
    out: OutputStore = None
    """The directory of the results store for the calls."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """The torch device: `cpu`, `cuda`, or `auto` for a GPU if one is available."""

    requirements: ClassVar[Requirements] = (
        Requirement(["male_code"], "a sample table, which this command does not read", "use it in `screen train`"),
    )
