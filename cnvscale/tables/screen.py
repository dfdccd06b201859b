"""The tables of the bi-stream screen."""

import polars as pl

from cnvscale.tables.base import SAMPLE_ID, TRAIT, Column, declare_table
from cnvscale.tables.learning import TENSOR_COLUMNS, declare_estimate

_USE = Column("use", pl.String, "Always `research use only`.")
_MODEL = Column(
    "model", pl.String, "`bistream`, a baseline, `dosage` for the dosage classifier, or `plain` for the plain screen."
)
_METRIC_COLUMNS = (
    Column("accuracy", pl.Float64, "The fraction of held-out samples that are classified correctly."),
    Column("precision", pl.Float64, "The fraction of positive calls that are correct."),
    Column("recall", pl.Float64, "The fraction of cases that are called positive."),
    Column("f_score", pl.Float64, "The harmonic mean of precision and recall."),
    Column("false_positive_rate", pl.Float64, "The fraction of controls that are called positive."),
    Column("false_negative_rate", pl.Float64, "The fraction of cases that are called negative."),
    *(
        Column(f"{truth}_{call}", pl.Int64, f"The number of {truth} {call}.")
        for truth in ("true", "false")
        for call in ("positives", "negatives")
    ),
)

SCREEN_METRICS = declare_table(
    "screen_metrics",
    "One row for each model. Rates are means over the splits, and counts are sums.",
    TRAIT,
    _MODEL,
    *_METRIC_COLUMNS,
    Column("accuracy_sd", pl.Float64, "The standard deviation of the accuracy over the splits."),
    Column("prevalence", pl.Float64, "The prevalence that `ppv` assumes."),
    *declare_estimate("ppv", "The positive predictive value."),
    _USE,
)
SCREEN_SPLITS = declare_table(
    "screen_splits",
    "One row for each split and model.",
    TRAIT,
    Column("split", pl.Int64, "The split number, from 1."),
    _MODEL,
    *_METRIC_COLUMNS,
    _USE,
)
SCREEN_CALLS = declare_table(
    "screen_calls",
    "From `screen predict`: one row for each sample.",
    TRAIT,
    SAMPLE_ID,
    Column("probability", pl.Float64, "The network's output, which is not adjusted for prevalence. Null for no call."),
    Column("call", pl.String, "`positive`, `negative` or `no call`."),
    Column("reason", pl.String, "The reason for `no call`."),
    Column("dosage", pl.Float64, "The chromosome's median log2 ratio, relative to other autosomes and to controls."),
    Column("dosage_call", pl.String, "The call of the dosage classifier."),
    Column("split_alleles", pl.Float64, "The fraction of heterozygous SNPs with BAF nearer 1/3 or 2/3 than 1/2."),
    Column("noise", pl.Float64, "The robust standard deviation of the log2 ratios."),
    _USE,
    Column("plain_call", pl.String, "The call of the plain screen, which tests dosage and BAF without a network."),
    Column("baf_z", pl.Float64, "The z-score of |BAF - 0.5| at heterozygous SNPs, against the other autosomes."),
    Column("imbalance", pl.String, "`gain`, `loss`, `copy-neutral` or `partial`. Null if the plain screen finds none."),
    *declare_estimate("mosaic_fraction", "The fraction of affected cells. Null for no call or another imbalance."),
    Column("contamination", pl.Float64, "The estimated fraction of the DNA that is from another individual."),
    is_individual_level=True,
)
SCREEN_FILTERS = declare_table(
    "screen_filters",
    "The convolution filters of the final network's first layer.",
    Column("stream", pl.String, "A (dosage) or B (BAF). With `--transform raw`, LRR or X, and BAF or Y."),
    Column("filter", pl.Int64, "The filter number, from 1 to 16."),
    Column("weights", pl.List(pl.Float32), "The 3 x 3 kernel, in row-major order."),
    Column("feature_map", pl.List(pl.Float32), "The mean activation over the cases, in row-major order."),
    Column("width", pl.Int64, "The row length of `feature_map`."),
    _USE,
    is_individual_level=True,
)
SCREEN_SALIENCY = declare_table(
    "screen_saliency",
    "The saliency of each gene in the final network.",
    Column("gene", pl.String, "The gene symbol or, without `--genes`, the column of the map."),
    Column("position", pl.Int64, "The position of the gene's first probe."),
    Column("probes", pl.Int64, "The number of the gene's probes."),
    Column("saliency", pl.Float64, "The mean absolute gradient of the log odds at those probes, over the cases."),
    _USE,
    is_individual_level=True,
)
SCREEN_MODEL = declare_table(
    "screen_model",
    "The final model's settings, in one row.",
    TRAIT,
    Column("chrom", pl.String, "The chromosome that is screened."),
    Column("channels", pl.String, "`lrr-baf` or `x-y`."),
    Column("height", pl.Int64, "The number of rows of the map."),
    Column("width", pl.Int64, "The number of columns of the map."),
    *(Column(f"spread_{stream}", pl.Float32, f"The scale of stream {stream.upper()}.") for stream in "ab"),
    Column("threshold", pl.Float64, "The threshold of the dosage classifier."),
    Column("direction", pl.Float64, "1 if cases lie above the threshold, and -1 if below."),
    _USE,
    Column("transform", pl.String, "The network's input: `imbalance` or `raw`.", default="raw"),
    Column("response", pl.Float64, "The change in log2 ratio when the copy number doubles, as the cases show it."),
    Column("wave_sd", pl.Float64, "The standard deviation of the controls' dosage beyond sampling error."),
    Column("baf_noise", pl.Float64, "The controls' typical mean |BAF - 0.5| at heterozygous SNPs."),
    Column("baf_ratio", pl.Float64, "The median ratio of that deviation to the one on the other autosomes."),
    Column("baf_ratio_sd", pl.Float64, "The standard deviation of the ratio's logarithm beyond sampling error."),
    is_individual_level=True,
)
SCREEN_PROBES = declare_table(
    "screen_probes",
    "The final model's probes. Of those on other autosomes, only the reference probes for BAF have more than a name.",
    Column("probe", pl.String, "The probe name."),
    Column("position", pl.Int64, "The probe position, as in the input."),
    Column("gene", pl.String, "The gene to which the probe is assigned."),
    Column("row", pl.Int64, "The probe's row in the map."),
    Column("column", pl.Int64, "The probe's column in the map."),
    *(Column(f"centre_{stream}", pl.Float32, f"The offset of stream {stream.upper()}.") for stream in "ab"),
    Column("normal_dosage", pl.Float32, "The controls' mean log2 ratio."),
    *(
        Column(f"cluster_{genotype.lower()}", pl.Float32, f"The B allele fraction of the controls' {genotype} cluster.")
        for genotype in ("AA", "AB", "BB")
    ),
    Column("baf_weight", pl.Float32, "The reciprocal of the AB cluster's relative noise, or 0 if it is unusable."),
    Column("b_frequency", pl.Float32, "The frequency of the B allele in the controls."),
    is_individual_level=True,
)
SCREEN_WEIGHTS = declare_table(
    "screen_weights", "The parameters of the final network.", *TENSOR_COLUMNS, is_individual_level=True
)
