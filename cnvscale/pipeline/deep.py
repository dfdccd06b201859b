"""The CNVDeep pipeline: for each trait, pre-train on the others, select loci, fit a network and evaluate it."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from cnvscale import tables
from cnvscale.arrays import Floats, Mask
from cnvscale.association.phenotypes import Trait
from cnvscale.association.resampling.family_wise import derive_entropy
from cnvscale.association.resampling.labels import PermutationGroups
from cnvscale.errors import InputError
from cnvscale.genome.intervals import CHROM_AS_INDEX, CHROM_AS_NAME
from cnvscale.genome.overlaps import find_overlaps
from cnvscale.methods.cnvdeep import selection
from cnvscale.methods.cnvdeep.baselines import fit_paper_baselines
from cnvscale.methods.cnvdeep.fitting import predict_log_odds, train_network
from cnvscale.methods.cnvdeep.interactions import append_units, fit_interaction_units
from cnvscale.methods.cnvdeep.labels import Labels
from cnvscale.methods.cnvdeep.lasso import LassoTuner
from cnvscale.methods.cnvdeep.offsets import fit_predictive_offset
from cnvscale.methods.cnvdeep.stages import STABLE_PENALTY, FittedNetwork, NetworkFitter
from cnvscale.options.learning import DeepOptions
from cnvscale.pipeline.cohort import Cohort
from cnvscale.pipeline.deep_data import DeepData
from cnvscale.pipeline.saved_networks import encode_weights
from cnvscale.pipeline.skipped_traits import build_skipped_rows
from cnvscale.runtime.shards import Runtime
from cnvscale.runtime.training import Trainer
from cnvscale.stats.accuracy import compute_roc_curve, estimate_auc_difference, evaluate_log_odds

log = logging.getLogger(__name__)

_SUPPORT_DEVIANCE = 12
"""A locus spans the variants whose z^2 is within this of the lead's. With few carriers, 6 often misses the cause."""


def run_cnvdeep(
    cohort: Cohort, saved_loci: pl.DataFrame, options: DeepOptions, runtime: Runtime, trainer: Trainer
) -> tables.Tables:
    """Return all result tables of `deep`. `saved_loci` are those of the models in `--pretrain-from`."""
    tuner = _FineTuner(DeepData(cohort, options, runtime), saved_loci, options, runtime, trainer)
    by_trait = [tuner.analyze_trait(trait) for trait in tuner.data.targets]
    results = {table: pl.concat(table.conform_frame(frames[table]) for frames in by_trait) for table in by_trait[0]}
    results[tables.SKIPPED_TRAITS] = build_skipped_rows(tuner.data.plan.skip_reasons)
    return results | {tables.DEEP_LOCI: _add_shared_with(results[tables.DEEP_LOCI]), tables.QC: cohort.qc}


class _FineTuner:
    def __init__(
        self, data: DeepData, saved_loci: pl.DataFrame, options: DeepOptions, runtime: Runtime, trainer: Trainer
    ) -> None:
        self.data, self.options, self.runtime, self.trainer = data, options, runtime, trainer
        self.blocks = (2 * data.variants["chrom"] + data.variants["type"].to_physical()).to_numpy()
        """A code for each variant's chromosome and CNV type."""
        self.is_unpenalized, self.is_saved = options.first_stage == "unpenalised", data.find_variants(saved_loci)
        self.fitter = NetworkFitter(data.matrix, options.epochs, options.seed, partial(trainer.train, train_network))
        self.pretrained: FittedNetwork | None = None
        """With `--transfer weights`, the network that every fit starts from."""
        if options.transfer == "weights":
            self.pretrained = self.fitter.pretrain_network(data.build_labels(data.pool_traits()), self.is_unpenalized)

    def analyze_trait(self, trait: Trait) -> tables.Tables:
        """Select one trait's loci, fit the final network, and compare it with the baselines."""
        data, options, is_prior = self.data, self.options, self._find_prior_variants(trait)
        labels, entropy = data.build_labels(trait, is_prior), derive_entropy(options.seed, trait.name)
        z_scores = labels.compute_scores(data.matrix).z
        if not (variant_count := int(np.count_nonzero(z_scores))):
            raise InputError("No region passes the filter: none has a higher carrier rate in cases than in controls.")
        halves = selection.draw_complementary_halves(data.family, options.subsample_pairs, entropy)
        groups = PermutationGroups.from_codes(trait.design.assay_strata * 3 + trait.design.sex, labels.is_training)
        permuter = selection.LabelPermuter(data.matrix, labels, groups, entropy, is_prior & (labels.z_weights > 0))
        is_supported = data.find_supported_variants(trait)
        selected, path = self._select_loci(permuter, z_scores, halves, is_supported, trait)

        labels = replace(labels, offset=data.fit_covariates(trait, fit_predictive_offset))
        # The halves 0 and 2 are from different pairs, so their union has about 75% of the families.
        inner_mask = halves[0] | halves[2]
        tuner = LassoTuner(data.matrix, labels, inner_mask, is_prior)
        penalties = np.full(data.matrix.variant_count, np.inf)
        if selected.loci:  # Otherwise there is no evidence that any CNV predicts the trait.
            penalties = np.where(is_supported, tuner.fit_with_prior().penalties, np.inf)
        for locus in selected.loci:
            penalties[locus.variant_indices] = STABLE_PENALTY
        network, log_odds = self._fit_final_network(labels, penalties, tuner.lasso.scores.z)
        models = {"cnvdeep": log_odds, "lasso": tuner.plain_fit.log_odds}
        models |= self._fit_baselines(trait, labels, inner_mask)

        regions = data.variants[network.problem.variant_indices].select(CHROM_AS_NAME, "start", "end", "type")
        points = [(trait.name, step.penalty, len(step.loci), step.permuted_count, step is selected) for step in path]
        leads, guard = data.scan_variants(trait, [locus.lead_variant for locus in selected.loci])
        summary = {"test": "CNVDeep", "tests": variant_count, "significant": len(selected.loci)}
        summary |= {"calling_z": guard.z, "guarded": guard.is_active}
        results = _evaluate_models(models, trait, trait.is_observed & ~data.is_training) | {
            tables.DEEP_LOCI: self._describe_loci(selected.loci, leads, z_scores, is_prior),
            tables.DEEP_PATH: pl.DataFrame(points, tables.DEEP_PATH.schema, orient="row"),
            tables.TRAITS: tables.TRAITS.build_frame([data.plan.summarize_trait(trait) | summary]),
            tables.DEEP_REGIONS: regions.with_columns(frequency=network.problem.frequency),
            tables.DEEP_WEIGHTS: encode_weights(network.weights),
        }
        return tables.add_trait_column(results, trait.name)

    def _find_prior_variants(self, trait: Trait) -> Mask:
        """Return the mask of variants that the saved models, or networks for the run's other traits, select."""
        is_prior = self.is_saved.copy()
        if self.options.transfer == "weights":
            return is_prior
        for source in self.data.iterate_pretraining_traits(trait):
            is_prior[self.fitter.pretrain_network(self.data.build_labels(source)).find_selected_variants()] = True
        if is_prior.any() or self.options.pretrain or self.options.pretrain_from:
            log.info(f"{trait.name}: pre-training lowers the penalty of {is_prior.sum():,} regions.")
        return is_prior

    def _select_loci(
        self, permuter: selection.LabelPermuter, z_scores: Floats, halves: Mask, is_supported: Mask, trait: Trait
    ) -> tuple[selection.PathPoint, list[selection.PathPoint]]:
        options, indices = self.options, range(selection.PERMUTATION_COUNT)
        summaries = self.runtime.map_shards(selection.LabelPermuter.summarize_scores, permuter, indices, "Permuting")
        candidate_sets = permuter.build_candidate_sets(
            z_scores, list(summaries), self.blocks, is_supported, self.is_unpenalized
        )
        weights = self.pretrained.weights if self.pretrained else None
        selector = selection.Selector(
            candidate_sets, halves, weights, self.is_unpenalized, options.exponent, self.trainer.device
        )
        map_shards = self.trainer.shard_runtime.map_resumable_shards
        run_tasks = partial(
            map_shards, selection.Selector.select_variants, selector, label=f"Selecting for {trait.name}"
        )
        return selection.search_penalty(selector, options.stability, run_tasks)

    def _fit_final_network(self, labels: Labels, penalties: Floats, z_scores: Floats) -> tuple[FittedNetwork, Floats]:
        """Return the network on the variants with finite `penalties`, and all samples' log odds with the offset."""
        network, mask = self.fitter.fit_network(labels, penalties, self.pretrained), np.isfinite(penalties)
        matrix, frequency = self.data.matrix.select_variants(mask), network.problem.frequency
        additive = replace(labels, offset=labels.offset + predict_log_odds(network.weights, frequency, matrix))
        if (units := fit_interaction_units(matrix, self.blocks[mask], z_scores[mask], additive)) is None:
            return network, additive.offset
        log.info(f"Added {np.count_nonzero(units.thresholds)} hidden units for effects of two or more loci together.")
        network = replace(network, weights=append_units(network.weights, frequency, units))
        return network, labels.offset + predict_log_odds(network.weights, frequency, matrix)

    def _fit_baselines(self, trait: Trait, labels: Labels, inner_mask: Mask) -> dict[str, Floats]:
        burden = self.data.fit_covariates(trait, fit_predictive_offset, with_burden=True)
        models = {"burden": burden, "covariates": labels.offset}
        if self.options.baselines:
            models |= fit_paper_baselines(self.data.matrix, self.blocks, labels, inner_mask, self.options.seed)
        return models

    def _describe_loci(
        self, loci: list[selection.Locus], leads: list[pl.DataFrame], z_scores: Floats, is_prior: Mask
    ) -> pl.DataFrame:
        """Return each locus's extent and stability, with the scan's counts, p and effect for its lead variant."""
        rows = [tables.DEEP_LOCI.build_frame([])]
        for locus, lead in zip(loci, leads, strict=True):
            support = self._find_support(z_scores, locus.lead_variant)
            extent = self.data.variants[list(support)].select(pl.min("start"), pl.max("end"))
            row = lead.rename({"start": "best_start", "end": "best_end"}).hstack(extent)
            row = row.with_columns(stability=locus.stability, pretrained=is_prior[locus.lead_variant])
            rows.append(tables.DEEP_LOCI.conform_frame(row))
        return pl.concat(rows)

    def _find_support(self, z_scores: Floats, lead: int) -> tuple[int, int]:
        """Return the first and last of the contiguous variants around `lead` that could be causal instead of it."""
        start, end = (self.data.variants[name].to_numpy() for name in ("start", "end"))
        is_plausible = z_scores > np.sqrt(max(z_scores[lead] ** 2 - _SUPPORT_DEVIANCE, 1))
        is_joined = is_plausible[1:] & is_plausible[:-1] & (start[1:] == end[:-1]) & (np.diff(self.blocks) == 0)
        breaks = np.flatnonzero(~is_joined)
        return int(breaks[breaks < lead].max(initial=-1)) + 1, int(breaks[breaks >= lead].min(initial=len(is_joined)))


def _evaluate_models(models: dict[str, Floats], trait: Trait, is_test: Mask) -> tables.Tables:
    is_case, metrics, curves = trait.is_case[is_test], [], []
    # Samples with equal inputs must tie, whatever the summation order.
    models = {model: log_odds[is_test].round(9) for model, log_odds in models.items()}
    for model, log_odds in models.items():
        gain = estimate_auc_difference(models["cnvdeep"], log_odds, is_case)
        metrics.append((trait.name, model, len(is_case), is_case.sum(), *evaluate_log_odds(log_odds, is_case), *gain))
        curves.append(compute_roc_curve(log_odds, is_case).with_columns(model=pl.lit(model)))
    frame = pl.DataFrame(metrics, tables.DEEP_METRICS.schema, orient="row")
    return {tables.DEEP_METRICS: frame, tables.DEEP_ROC: pl.concat(curves)}


def _add_shared_with(loci: pl.DataFrame) -> pl.DataFrame:
    """List, for each locus, the other traits that have an overlapping locus of the same CNV type."""
    intervals = loci.with_columns(CHROM_AS_INDEX).with_row_index()
    left, right = find_overlaps(intervals, intervals)
    pairs = intervals[left].with_columns(other_trait=loci["trait"][right], other_type=loci["type"][right])
    shared = pairs.filter(pl.col("type") == pl.col("other_type"), pl.col("trait") != pl.col("other_trait"))
    other_traits = shared.group_by("index").agg(shared_with=pl.col("other_trait").unique().sort().str.join(","))
    return loci.drop("shared_with").with_row_index().join(other_traits, "index", "left", maintain_order="left")
