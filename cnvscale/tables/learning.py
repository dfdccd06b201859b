"""The tables of CNVDeep, and the columns that the bi-stream screen also uses."""

import polars as pl

from cnvscale.tables.association import ASSOCIATION_COLUMNS, LEAD_SEGMENT_COLUMNS, PRECISION_COLUMNS
from cnvscale.tables.base import INTERVAL_COLUMNS, SAMPLE_ID, TRAIT, Column, declare_table

TENSOR_COLUMNS = (
    Column("tensor", pl.String, "The name of a layer's weights or biases."),
    Column("shape", pl.List(pl.Int64), "The shape of the tensor."),
    Column("values", pl.List(pl.Float32), "The values, in row-major order."),
)


def declare_estimate(name: str, description: str) -> tuple[Column, ...]:
    """Return the columns of an estimate and of its two confidence limits."""
    limits = (Column(f"{name}_{end}", pl.Float64, f"The {end} 95% confidence limit.") for end in ("lower", "upper"))
    return Column(name, pl.Float64, description), *limits


_DEEP_MODEL = Column("model", pl.String, "`cnvdeep` or a baseline. Each includes the strata and covariates.")
DEEP_LOCI = declare_table(
    "deep_loci",
    "One row for each trait and locus that CNVDeep selected. Counts, p and effects are those of a scan of all samples.",
    TRAIT,
    *INTERVAL_COLUMNS,
    Column("stability", pl.Float64, "The fraction of half-samples in which the locus was selected."),
    *LEAD_SEGMENT_COLUMNS,
    *ASSOCIATION_COLUMNS[:5],
    Column("shared_with", pl.String, "The other traits that have an overlapping locus of this type."),
    *ASSOCIATION_COLUMNS[6:],
    *PRECISION_COLUMNS,
    Column("pretrained", pl.Boolean, "Whether pre-training lowered the penalty of the most often selected segment."),
)
DEEP_METRICS = declare_table(
    "deep_metrics",
    "One row for each trait and model, evaluated on the held-out samples.",
    TRAIT,
    _DEEP_MODEL,
    Column("people", pl.Int64, "The number of held-out samples."),
    Column("cases", pl.Int64, "The number of held-out cases."),
    *declare_estimate("auc", "The area under the ROC curve."),
    *declare_estimate("accuracy", "The fraction that is classified correctly at a probability threshold of 0.5."),
    *declare_estimate(
        "auc_gain", "The AUC of `cnvdeep` minus this model's. The limits are paired, by DeLong's method."
    ),
)
DEEP_ROC = declare_table(
    "deep_roc",
    "About 200 points of each ROC curve.",
    TRAIT,
    _DEEP_MODEL,
    Column("false_positive_rate", pl.Float64, "The fraction of controls at or above a score threshold."),
    Column("true_positive_rate", pl.Float64, "The fraction of cases at or above that threshold."),
    is_individual_level=True,
)
DEEP_PATH = declare_table(
    "deep_path",
    "The regularization path: one row for each trait and penalty.",
    TRAIT,
    Column("lambda", pl.Float64, "The penalty, in standard deviations of the gradient at a null region."),
    Column("loci", pl.Int64, "The number of stable loci."),
    Column("shuffled_loci", pl.Int64, "The number of stable loci in the first permutation that has any."),
    Column("chosen", pl.Boolean, "Whether this penalty was selected."),
)
DEEP_REGIONS = declare_table(
    "deep_regions",
    "The inputs of each trait's final network, in order.",
    TRAIT,
    *INTERVAL_COLUMNS,
    Column("frequency", pl.Float64, "The carrier frequency in training, used for standardization."),
    is_individual_level=True,
)
DEEP_WEIGHTS = declare_table(
    "deep_weights", "The parameters of each trait's final network.", TRAIT, *TENSOR_COLUMNS, is_individual_level=True
)
DEEP_SCORES = declare_table(
    "deep_scores",
    "From `score`: one row for each trait and sample.",
    TRAIT,
    SAMPLE_ID,
    Column("score", pl.Float64, "The log odds from CNVs alone, relative to the training mean. Null if not assayed."),
    is_individual_level=True,
)
