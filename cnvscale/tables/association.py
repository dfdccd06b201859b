"""The tables of `scan` and `peaks`, and those that every analysis adds to."""

import polars as pl

from cnvscale.tables.base import ANALYSIS, INTERVAL_COLUMNS, TRAIT, VARIANT_COLUMNS, Column, declare_table

ASSOCIATION_COLUMNS = (
    Column("carriers", pl.Int64, "The number of tested samples whose genotype under `type` is not 0."),
    Column("case_carriers", pl.Int64, "The number of carriers that are cases, or that have the event."),
    Column("control_carriers", pl.Int64, "The number of carriers that are controls, or that are censored."),
    Column("p", pl.Float64, "The p-value. It underflows to 0 below about 1e-308, where `neg_log10_p` is still valid."),
    Column("neg_log10_p", pl.Float64, "-log10(p)."),
    Column(
        "p_fwer",
        pl.Float64,
        "`p_guarded` adjusted for the genome-wide family-wise error rate, over all models of the run.",
    ),
    Column(
        "beta",
        pl.Float64,
        "For a quantitative trait, the mean shift in carriers. For a binary trait, the log odds ratio: Firth's "
        "estimate with a profile-likelihood interval for `--regions` rows, for p <= 0.001, for significant rows and "
        "under `--max-p`, and otherwise a score-based approximation with a Wald interval. For a survival trait, the "
        "log hazard ratio, or null if that is infinite. For MIRROR and DOSAGE, every effect is per copy gained.",
    ),
    Column("odds_ratio", pl.Float64, "exp(beta), on every row of a binary trait."),
    Column("ci_lower", pl.Float64, "The lower 95% confidence limit of a ratio, or of a quantitative `beta`."),
    Column("ci_upper", pl.Float64, "The upper 95% confidence limit. Both limits are on every row."),
)
SAMPLE_COUNT = Column(
    "sample_count", pl.Int32, "The number of samples in this row's test, less any with a missing genotype."
)
STANDARD_ERROR = Column("se", pl.Float64, "The standard error of `beta`.")
_GUARDED_P = Column("p_guarded", pl.Float64, "`p`, or a larger value if the number of calls depends on the trait.")
PRECISION_COLUMNS = (SAMPLE_COUNT, STANDARD_ERROR, _GUARDED_P)
"""These come last in each table, because the parts of earlier stores lack them."""
_HAZARD_RATIO = Column(
    "hazard_ratio", pl.Float64, "Cox's estimate for a survival trait. It is 0 if no carrier has the event."
)
SCORE_COLUMNS = (
    Column("score", pl.Float32, "The score: case carriers or events less those expected, or summed residuals in SDs."),
    Column("score_variance", pl.Float32, "The null variance of `score`. It is 0 for a variant that cannot be tested."),
    Column("leverage", pl.Float32, "The fraction of the genotype's variance that the strata and covariates explain."),
    Column("skewness", pl.Float32, "sum(x^3) / sum(x^2) over the genotypes x after any folding, from -1 to 1."),
    Column("expected_cases", pl.Float32, "The null mean of `case_carriers`, if they determine a logistic `score`."),
)
"""What a summary needs besides the counts and effects. They are null in the results of `meta-analyze`."""
HETEROGENEITY_COLUMNS = (
    Column("cohorts", pl.Int32, "In a meta-analysis or with a `cohort` stratum, the number of cohorts with a carrier."),
    Column("p_heterogeneity", pl.Float64, "The p-value for a difference between those cohorts' effects."),
    Column("i_squared", pl.Float64, "The fraction of the variation between their effects that exceeds chance."),
    Column("strongest_cohort", pl.String, "The cohort with the smallest p in the direction of the effect."),
    Column(
        "p_without_strongest", pl.Float64, "`p_guarded` from the other cohorts alone. 1 if their effect is opposite."
    ),
)
_NAME = Column("name", pl.String, "The gene symbol or the region name, if any.")
LEAD_SEGMENT_COLUMNS = (
    Column("best_start", pl.Int64, "The start of the lead segment or interval, which has the counts, p and effect."),
    Column("best_end", pl.Int64, "The end of the lead segment or interval."),
)
PEAK_COLUMNS = (
    Column("cluster", pl.Int64, "The cluster number, within the trait."),
    Column("ir_score", pl.Float64, "The independence ranking score within the cluster. 0 for a singleton cluster."),
    Column("region_cases", pl.Int64, "The number of cases with a call that overlaps the region."),
    Column("region_controls", pl.Int64, "The number of controls with a call that overlaps the region."),
    Column("case_control_ratio", pl.Float64, "The carrier frequency in cases over that in controls. May be infinite."),
)
_LOCUS_COLUMNS = (TRAIT, *INTERVAL_COLUMNS, *LEAD_SEGMENT_COLUMNS, *ASSOCIATION_COLUMNS)

QC = declare_table(
    "qc",
    "The counts after each filter, from the input rows to the calls that an analysis used.",
    ANALYSIS,
    Column("step", pl.String, "The filter, in the order of application."),
    Column("people", pl.Int64, "The number of samples that remain."),
    Column("calls", pl.Int64, "The number of rows or calls that remain."),
    Column("people_removed", pl.Int64, "The number of samples that this step removed."),
    Column("calls_removed", pl.Int64, "The number of rows or calls that this step removed."),
    Column("traits", pl.String, "The traits that the row applies to, if the analysis's traits differ in their QC."),
)
TRAITS = declare_table(
    "traits",
    "One row for each trait that an analysis tested.",
    ANALYSIS,
    TRAIT,
    Column("test", pl.String, "The name of the statistical test."),
    Column("case_value", pl.String, "The trait value that codes a case."),
    Column("transform", pl.String, "The transformation of a quantitative trait."),
    Column("people", pl.Int64, "The number of tested samples."),
    Column("cases", pl.Int64, "The number of tested cases."),
    Column("controls", pl.Int64, "The number of tested controls."),
    *(
        Column(f"{group}_{measure}", pl.Float64, f"Mean {measure} per {group}, standardized to the cases' strata.")
        for measure in ("calls", "megabases")
        for group in ("case", "control")
    ),
    Column("calls_p", pl.Float64, "The two-sided p-value for a case/control difference in calls per sample."),
    Column("strata", pl.String, "The sample columns that defined the strata."),
    Column("covariates", pl.String, "The sample columns that were adjusted for."),
    Column("dropped_covariates", pl.String, "The covariates that were dropped as constant or collinear."),
    Column("tests", pl.Int64, "The number of tested segments, regions or burden measures."),
    Column("permutations", pl.Int64, "The number of resamples for `p_fwer`. With 0 it is a Bonferroni bound."),
    Column("p_threshold", pl.Float64, "The genome-wide threshold: any smaller `p_guarded` has `p_fwer` <= `--alpha`."),
    Column("significant", pl.Int64, "The number of segments or regions with `p_fwer` <= `--alpha`."),
    Column("p_study_threshold", pl.Float64, "The study-wide threshold, over all traits of the run."),
    Column(
        "significant_in_study",
        pl.Int64,
        "The number of segments or regions with `p_guarded` below `p_study_threshold`.",
    ),
    Column("calling_z", pl.Float64, "The z score for the trait's association with calls, less those of any signals."),
    Column("guarded", pl.Boolean, "Whether calling is uneven, so that `p_guarded` can exceed `p`."),
    Column("no_call_samples", pl.Int64, "The number of tested samples with no call."),
    Column("expected_no_call_samples", pl.Float64, "The number that the other samples' call counts imply."),
    Column("heritability", pl.Float64, "The mixed model's fitted h. For a binary trait it is on the 0/1 scale."),
    Column("related_samples", pl.Int64, "The number of samples in the mixed model that have a relative in it."),
    Column(
        "sex",
        pl.String,
        "`male` or `female` if the trait was tested in that sex only, as the other has almost no case.",
    ),
    Column("exit_time", pl.String, "The columns with the exit times of a survival trait, whose cases are its events."),
    Column("entry_time", pl.String, "The column with its entry times."),
    Column(
        "invalid_time_samples", pl.Int64, "The number excluded for a time that is missing, infinite or not after entry."
    ),
    Column(
        "condition", pl.String, "The regions, recurrent CNVs and columns of `--condition`, separated by semicolons."
    ),
    Column("cohorts", pl.String, "The cohorts of a meta-analysis that have the trait, separated by commas."),
)
SEGMENTS = declare_table(
    "segments",
    "One row for each trait and segment with at least one carrier, sorted by chromosome, type and start.",
    TRAIT,
    *VARIANT_COLUMNS,
    *ASSOCIATION_COLUMNS,
    ANALYSIS,
    *PRECISION_COLUMNS,
    _HAZARD_RATIO,
    *SCORE_COLUMNS,
)
LOCI = declare_table(
    "loci",
    "One row for each independent signal of a scan, with its best-fitting model as `type`. `start` and `end` bound its "
    "95% credible interval or, in a scan of genes, windows or regions, its `intervals`.",
    TRAIT,
    *VARIANT_COLUMNS,
    *LEAD_SEGMENT_COLUMNS,
    *ASSOCIATION_COLUMNS,
    Column("p_conditional", pl.Float64, "The p-value after excluding the carriers of the other nearby signals."),
    Column("p_fwer_conditional", pl.Float64, "`p_conditional` adjusted for the family-wise error rate."),
    ANALYSIS,
    *PRECISION_COLUMNS,
    Column("p_study", pl.Float64, "`p_guarded` adjusted for the whole genome and all traits of the run."),
    _HAZARD_RATIO,
    Column("models", pl.String, "The models under which this signal is significant, separated by commas."),
    Column("name", pl.String, "The name of the lead gene or region, if any."),
    Column("intervals", pl.Int64, "The number of genes, windows or regions in the locus. Null for segments."),
    Column("names", pl.String, "The names of those genes or regions, by position."),
    Column(
        "cnv", pl.String, "The known recurrent CNV that the locus is, if any. Under a model of both types, up to two."
    ),
    Column("cnv_fraction", pl.Float64, "The fraction of the lead's carriers who meet the definition of `cnv`."),
    *(
        Column(f"cnv_{column.name}", column.dtype, f"`{column.name}` of the whole `cnv`.")
        for column in (*ASSOCIATION_COLUMNS, STANDARD_ERROR, _GUARDED_P, _HAZARD_RATIO)
        if column.name != "p_fwer"
    ),
    *HETEROGENEITY_COLUMNS,
)
COHORT_EFFECTS = declare_table(
    "cohort_effects",
    "One row for each cohort at each locus or recurrent CNV of `meta-analyze`, and for each `cohort` stratum at each "
    "locus of a scan. `start` and `end` are the locus's `best_start` and `best_end`.",
    TRAIT,
    *VARIANT_COLUMNS,
    Column("name", pl.String, "The name of the lead gene or region, or of the recurrent CNV."),
    Column("cohort", pl.String, "The name of the summary's directory, or the value of the `cohort` column."),
    *(column for column in ASSOCIATION_COLUMNS if column.name != "p_fwer"),
    ANALYSIS,
    *PRECISION_COLUMNS,
    _HAZARD_RATIO,
)
NULL_DISTRIBUTIONS = declare_table(
    "null_distributions",
    "For summaries: one row for each trait and tested chromosome, with the null distribution of one carrier's score.",
    TRAIT,
    INTERVAL_COLUMNS[0],
    Column("sample_count", pl.Int64, "The number of tested samples."),
    Column("is_exact", pl.Boolean, "Whether the test is an exact one."),
    Column("is_two_sided", pl.Boolean, "Whether it is two-sided."),
    Column("probability", pl.Float64, "For a binary trait, the mean case probability, weighted by its variance."),
    Column("values", pl.List(pl.Float32), "For other traits, the mean residual in each bin of a histogram."),
    Column("counts", pl.List(pl.Float32), "The number of samples in each bin."),
    Column("new_carriers", pl.List(pl.Int32), "For each row of a scan with no `--max-p`, the carriers that it adds."),
    Column("step", pl.Float64, "The continuity correction, in the units of `score`."),
    *(
        column
        for name in ("del", "dup")
        for column in (
            Column(f"{name}_tilt", pl.Float64, f"The guard's tilt for {name.upper()} calls, or 0 if calling is even."),
            Column(f"{name}_tilt_error", pl.Float64, "Its standard error."),
        )
    ),
    ANALYSIS,
    is_individual_level=True,
    is_internal=True,
)
LOCUS_CALLS = declare_table(
    "locus_calls",
    "For the report: up to 150 calls of cases and of controls that overlap each locus, without sample IDs.",
    TRAIT,
    Column("locus_start", pl.Int64, "The `best_start` of the locus."),
    *INTERVAL_COLUMNS,
    Column("is_case", pl.Boolean, "Whether the carrier is a case. Null for a quantitative trait."),
    ANALYSIS,
    Column("locus_end", pl.Int64, "The `best_end` of the locus."),
    Column("locus_type", pl.String, "The `type` of the locus."),
    is_individual_level=True,
)
PEAKS = declare_table(
    "peaks", "One row for each final region of PeakCNV.", *_LOCUS_COLUMNS, *PEAK_COLUMNS, *PRECISION_COLUMNS
)
PEAK_REGIONS = declare_table(
    "peak_regions",
    "One row for each significant region, from which PeakCNV selects the peaks.",
    *_LOCUS_COLUMNS,
    *PEAK_COLUMNS,
    Column("flank", pl.Boolean, "Whether most of its case carriers also carry a more significant region."),
    Column("selected", pl.Boolean, "Whether it is the top-ranked region of its cluster."),
    *PRECISION_COLUMNS,
)
REGIONS = declare_table(
    "regions",
    "As `segments`, for scans of genes, windows or regions.",
    TRAIT,
    *VARIANT_COLUMNS,
    _NAME,
    Column("gene_id", pl.String, "The gene ID, if the gene file has one."),
    *ASSOCIATION_COLUMNS,
    ANALYSIS,
    *PRECISION_COLUMNS,
    _HAZARD_RATIO,
    *SCORE_COLUMNS,
)
SEX_DIFFERENCES = declare_table(
    "sex_differences",
    "From `scan --by-sex`: one row for each trait and segment or region with carriers of both sexes.",
    TRAIT,
    *VARIANT_COLUMNS,
    _NAME,
    *(
        column
        for sex in ("male", "female")
        for column in (
            Column(f"{sex}_carriers", pl.Int64, f"The number of {sex} carriers."),
            Column(f"{sex}_case_carriers", pl.Int64, f"The number of {sex} carriers that are cases."),
            Column(f"{sex}_beta", pl.Float64, f"Firth's log odds ratio, or the shift in the trait, in {sex}s."),
        )
    ),
    Column("p", pl.Float64, "The two-sided p-value for a difference between the two effects."),
    Column("p_fwer", pl.Float64, "The Bonferroni bound on `p_guarded` over the trait's tests."),
    ANALYSIS,
    SAMPLE_COUNT,
    Column("beta", pl.Float64, "`male_beta` - `female_beta`."),
    STANDARD_ERROR,
    _GUARDED_P,
)
