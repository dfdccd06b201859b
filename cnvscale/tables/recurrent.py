"""The tables of `call-recurrent`."""

import polars as pl

from cnvscale.tables.association import HETEROGENEITY_COLUMNS, SCORE_COLUMNS
from cnvscale.tables.base import ANALYSIS, INTERVAL_COLUMNS, SAMPLE_ID, Column, declare_table

_CNV = Column("cnv", pl.String, "The name of the recurrent CNV.")


def _declare_estimate(name: str, description: str) -> tuple[Column, ...]:
    limits = (Column(f"{name}_{side}", pl.Float64, f"Its {side} 95% confidence limit.") for side in ("lower", "upper"))
    return Column(name, pl.Float64, description), *limits


RECURRENT_CARRIERS = declare_table(
    "recurrent_carriers",
    "One row for each carrier of a recurrent CNV after QC, from the latest run of each analysis.",
    SAMPLE_ID,
    _CNV,
    ANALYSIS,
    is_individual_level=True,
)
RECURRENT_CNVS = declare_table(
    "recurrent_cnvs",
    "One row for each recurrent CNV and trait, also if it has no carrier. `start` and `end` bound its critical region.",
    _CNV,
    Column("trait", pl.String, "The sample column that was tested. Null for a run without `--trait`."),
    *INTERVAL_COLUMNS,
    Column("rule", pl.String, "What a carrier's calls must cover."),
    Column("sample_count", pl.Int64, "The number of samples with a known genotype and, if there is one, trait value."),
    Column("case_count", pl.Int64, "The number of those that are cases, or that have the event."),
    Column("control_count", pl.Int64, "The number of those that are controls, or that are censored."),
    Column("carriers", pl.Int64, "The number of carriers among `sample_count`."),
    Column("case_carriers", pl.Int64, "The number of carriers among `case_count`."),
    Column("control_carriers", pl.Int64, "The number of carriers among `control_count`."),
    *_declare_estimate("frequency", "`carriers` / `sample_count`."),
    Column("beta", pl.Float64, "The log odds ratio, the log hazard ratio, or the mean shift in carriers."),
    Column("se", pl.Float64, "The standard error of `beta`."),
    Column("odds_ratio", pl.Float64, "exp(beta), for a binary trait."),
    Column("hazard_ratio", pl.Float64, "Cox's estimate for a survival trait. It is 0 if no carrier has the event."),
    Column("ci_lower", pl.Float64, "The lower 95% confidence limit of a ratio, or of a quantitative `beta`."),
    Column("ci_upper", pl.Float64, "The upper 95% confidence limit."),
    Column("p", pl.Float64, "The two-sided p-value, without the carriers of an enclosing CNV. Null with no carrier."),
    Column("neg_log10_p", pl.Float64, "-log10(p), which does not underflow."),
    Column("p_guarded", pl.Float64, "`p`, or a larger value if the number of calls depends on the trait."),
    Column("p_fwer", pl.Float64, "`p_guarded` adjusted for the family-wise error rate over the CNVs."),
    Column("p_study", pl.Float64, "`p_guarded` adjusted for the CNVs and all traits of the run."),
    Column("prevalence", pl.Float64, "The prevalence at which `penetrance` holds: `--prevalence`, or the cohort's."),
    *_declare_estimate("penetrance", "The probability that a carrier is a case, for a binary trait."),
    ANALYSIS,
    *SCORE_COLUMNS,
    *HETEROGENEITY_COLUMNS,
)
