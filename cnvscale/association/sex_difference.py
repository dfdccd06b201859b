"""Test whether a variant's effect differs between males and females."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import polars as pl

from cnvscale.arrays import Floats
from cnvscale.association.guard import CallingGuard
from cnvscale.association.guarded_p import find_tilted_rows, tilt_valued_statistics
from cnvscale.association.models.base import NullModel
from cnvscale.association.models.independent import IndependentModel
from cnvscale.association.models.valued import scale_effects
from cnvscale.association.statistics import ScoreStatistics, Tilt
from cnvscale.genotypes.variants import VariantSet


def compare_sexes(
    sex_models: Sequence[NullModel], guards: Sequence[CallingGuard], variants: VariantSet
) -> pl.DataFrame:
    """Return a row for each variant that both sexes carry, with each sex's effect and the p of their difference.

    The sequences hold the males' item and then the females'. The models must be of unrelated samples.
    """
    models = [cast(IndependentModel, model.score_model) for model in sex_models]
    tilts = [guard.get_tilts(variants.chrom) for guard in guards]
    male_counts, female_counts = (variants.matrix.select_samples(model.is_tested).carrier_counts for model in models)
    is_shared, is_uniform = (male_counts > 0) & (female_counts > 0), variants.matrix.is_uniform
    rows = _compare_variants(models, tilts, variants.select_variants(is_shared & is_uniform), is_uniform=True)
    if (is_varied := is_shared & ~is_uniform).any():
        varied = _compare_variants(models, tilts, variants.select_variants(is_varied), is_uniform=False)
        indices = np.append(np.flatnonzero(is_shared & is_uniform), np.flatnonzero(is_varied))
        rows = pl.concat([rows, varied], how="vertical_relaxed")[np.argsort(indices)]
    return rows


def _compare_variants(
    models: Sequence[IndependentModel], tilts: Sequence[Mapping[str, Tilt]], variants: VariantSet, is_uniform: bool
) -> pl.DataFrame:
    """Return the rows of variants whose carriers all have one genotype, which are tested as 0 and 1, or of others."""
    matrix, rows = variants.matrix.drop_values() if is_uniform else variants.matrix, variants.to_frame()
    statistics = [model.compute_scores(matrix.select_samples(model.is_tested)) for model in models]
    for sex, model, scores in zip(("male", "female"), models, statistics, strict=True):
        effects = model.estimate_effects(scores, np.ones(rows.height, np.bool_), with_interval=False)
        effects = scale_effects(effects, variants.matrix.common_values) if is_uniform else effects
        sample_counts = int(np.count_nonzero(model.is_tested)) - scores.matrix.missing_counts
        effects = effects.with_columns(carriers=scores.matrix.carrier_counts, sample_count=sample_counts)
        rows = rows.hstack(effects.select(pl.all().name.prefix(f"{sex}_")))
    log_p = models[0].compare_effects(statistics[0], models[1], statistics[1])
    guarded_log_p, difference = log_p.copy(), rows["male_beta"] - rows["female_beta"]
    if is_uniform:
        for name in {*tilts[0], *tilts[1]}:
            is_tilted = find_tilted_rows(variants.matrix, rows["type"], name)
            plain = [scores.select_variants(is_tilted) for scores in statistics]
            tilted = [
                model.tilt_statistics(scores, by_type.get(name, Tilt()))
                for model, scores, by_type in zip(models, plain, tilts, strict=True)
            ]
            guarded_log_p[is_tilted] = np.maximum(guarded_log_p[is_tilted], _compare_tilted(models, plain, tilted))
    elif any(tilts):
        directions = difference.fill_null(0).to_numpy() * np.array([[1], [-1]])
        tilted = list(map(tilt_valued_statistics, models, statistics, tilts, directions, strict=True))
        guarded_log_p = np.maximum(log_p, _compare_tilted(models, statistics, tilted))
    return rows.with_columns(
        beta=difference,
        se=(pl.col("male_se") ** 2 + pl.col("female_se") ** 2).sqrt(),
        sample_count=pl.col("male_sample_count") + pl.col("female_sample_count"),
        p=np.exp(log_p),
        p_guarded=np.exp(guarded_log_p),
    )


def _compare_tilted(
    models: Sequence[IndependentModel], plain: Sequence[ScoreStatistics], tilted: Sequence[ScoreStatistics]
) -> Floats:
    """Return log p of the `tilted` statistics, or 0 where a smaller tilt would explain the whole difference."""
    before, after = (male.score / male.variance - female.score / female.variance for male, female in (plain, tilted))
    return np.where(before * after > 0, models[0].compare_effects(tilted[0], models[1], tilted[1]), 0)
