"""The result columns of a combination: over all cohorts, and for each cohort."""

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Mask
from cnvscale.association.meta.combination import Combination
from cnvscale.association.meta.effects import compute_heterogeneity, estimate_effects
from cnvscale.association.meta.terms import read_column


def describe_variants(combination: Combination, log_p: Floats, guarded_log_p: Floats, is_refined: Mask) -> pl.DataFrame:
    """Return each variant's counts, p-values and effect. A cohort with no row there counts with all its samples."""
    rows, sample_counts = combination.rows, combination.nulls.rows["sample_count"].to_numpy()
    missing_counts = sample_counts[combination.terms.cohort] - rows["sample_count"].to_numpy()
    columns = [rows["carriers"].to_numpy(), rows["case_carriers"].fill_null(0).to_numpy(), missing_counts]
    carriers, case_carriers, missing_counts = combination.matrix.sum_over_samples(np.column_stack(columns)).T
    cases = {"case_carriers": case_carriers, "control_carriers": carriers - case_carriers}
    p = pl.Series(np.exp(log_p))
    return estimate_effects(combination, is_refined).with_columns(
        **({} if combination.nulls.kind == "quantitative" else cases),
        carriers=carriers,
        sample_count=sample_counts.sum() - missing_counts,
        p=p,
        p_guarded=p if np.array_equal(log_p, guarded_log_p) else np.exp(guarded_log_p),
        neg_log10_p=np.abs(log_p) / np.log(10),
    )


def compare_cohorts(combination: Combination) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return each variant's heterogeneity columns, and a row for each `variant` and cohort.

    Each variant's rows must be adjacent, as `Combination.select_variants` leaves them.
    """
    from scipy import special  # It is slow to import.

    matrix, names = combination.matrix, combination.nulls.rows["cohort"]
    row_indices, variants = combination.list_pairs()
    separate = combination.select_pairs(row_indices, row_indices, len(row_indices))
    log_p = -np.log(10) * read_column(combination.rows, "neg_log10_p")
    plain_log_p, guarded_log_p, _ = separate.compute_log_p()
    guarded_log_p = np.where(guarded_log_p > plain_log_p, np.maximum(guarded_log_p, log_p), log_p)
    effects = describe_variants(separate, log_p, guarded_log_p, np.ones(len(log_p), np.bool_))
    effects = effects.with_columns(combination.rows["sample_count", "cohort"], variant=variants)

    score = combination.terms.score
    is_opposite = score * (total_scores := matrix.sum_over_samples(score))[variants] <= 0
    order = np.lexsort((guarded_log_p, is_opposite, variants))
    strongest = order[np.cumsum(matrix.carrier_counts) - matrix.carrier_counts]
    others = combination.select_pairs(np.delete(row_indices, strongest), np.delete(variants, strongest), len(strongest))
    _, others_log_p, others_scores = others.compute_log_p()
    cohort_counts = matrix.sum_over_samples(read_column(combination.rows, "score_variance") > 0)
    degrees, statistic = np.where(cohort_counts > 1, cohort_counts - 1, np.nan), compute_heterogeneity(combination)
    columns = {
        "cohorts": matrix.sum_over_samples(combination.rows["carriers"].to_numpy() > 0),
        "p_heterogeneity": special.chdtrc(degrees, statistic),
        "i_squared": (1 - degrees / statistic.clip(1e-300)).clip(0),
        "strongest_cohort": names.gather(combination.terms.cohort[strongest]),
        # An opposite effect in the other cohorts must not read as a replication.
        "p_without_strongest": np.where(others_scores * total_scores < 0, 1, np.exp(others_log_p)),
    }
    return pl.DataFrame(columns, nan_to_null=True), _add_absent_cohorts(effects, combination)


def _add_absent_cohorts(effects: pl.DataFrame, combination: Combination) -> pl.DataFrame:
    cohorts = combination.nulls.rows.select(name="cohort", total="sample_count").with_row_index("cohort")
    pairs = pl.DataFrame({"variant": np.arange(combination.matrix.variant_count)}).join(cohorts, how="cross")
    rows = pairs.cast({key: effects[key].dtype for key in ("variant", "cohort")})
    rows = rows.join(effects, ["variant", "cohort"], "left").sort("variant", "cohort")
    counts = pl.col("^.*carriers$").fill_null(0)
    return rows.with_columns(counts, pl.col("sample_count").fill_null(pl.col("total")), cohort="name").drop(
        "name", "total"
    )
