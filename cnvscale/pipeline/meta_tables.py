"""The shards of `meta-analyze`: one trait's count of tests and its result rows on one chromosome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from cnvscale.arrays import Mask
from cnvscale.association.meta.alignment import AlignedRows, align_rows
from cnvscale.association.meta.combination import CohortNulls, Combination
from cnvscale.association.meta.correction import COUNTED_COLUMNS, ClusterCorrection
from cnvscale.association.meta.tables import compare_cohorts, describe_variants
from cnvscale.association.resampling.family_wise import Correction, StudyCorrection
from cnvscale.formats.summaries import NULL_MEMBER, SummaryManifest
from cnvscale.methods.loci.summary_loci import CombinedScan, find_summary_loci
from cnvscale.options.models import MODEL_TYPES
from cnvscale.pipeline.analysis import concatenate_tables
from cnvscale.pipeline.meta_inputs import CohortSummaries
from cnvscale.pipeline.recurrent import build_estimate_columns
from cnvscale.pipeline.scan_tables import MAX_REFINED_P
from cnvscale.stats.proportions import estimate_proportions
from cnvscale.tables import COHORT_EFFECTS, LOCI, RECURRENT_CNVS, REGIONS, SEGMENTS, TRAITS, Table, Tables

_GENE_UNITS = "genes", "exons", "whole genes"


def get_test_table(unit: str) -> Table:
    """Return the table that has a row for each test of this unit."""
    return {"segments": SEGMENTS, "recurrent": RECURRENT_CNVS}.get(unit, REGIONS)


@dataclass(frozen=True)
class MetaTrait:
    """One trait's summaries."""

    cohorts: CohortSummaries
    nulls: pl.DataFrame
    """The rows of `CohortNulls` for all chromosomes."""

    @classmethod
    def from_summaries(cls, cohorts: CohortSummaries) -> MetaTrait:
        """Read the null distributions."""
        frames = (each.read_table(NULL_MEMBER).with_columns(cohort=pl.lit(name)) for name, each in cohorts.items())
        return cls(cohorts, pl.concat(frames))

    @property
    def manifest(self) -> SummaryManifest:
        """The first cohort's, for the fields that all of them share."""
        return next(iter(self.cohorts.values())).manifest

    def iterate_types(self, chrom: str, columns: Sequence[str] | None = None) -> Iterator[AlignedRows]:
        """Yield each type's rows from the cohorts that tested it on this chromosome."""
        nulls = self.nulls.filter(chrom=chrom)
        frames = {name: self.cohorts[name].read_table(chrom, columns) for name in nulls["cohort"]}
        for variant_type in MODEL_TYPES.values():
            names = [name for name in frames if variant_type in self.cohorts[name].manifest.types]
            parts = [
                frames[name].filter(type=variant_type).with_columns(cohort=pl.lit(index, pl.Int32))
                for index, name in enumerate(names)
            ]
            if any(part.height for part in parts):
                rows = pl.concat(parts, rechunk=True)
                selected = CohortNulls(self.manifest.kind, nulls.filter(pl.col("cohort").is_in(names)))
                yield AlignedRows(variant_type, selected, rows, *align_rows(rows, self.manifest.unit in _GENE_UNITS))


def count_chromosome_tests(trait: MetaTrait, chrom: str) -> ClusterCorrection:
    """Return a chromosome's part of the genome-wide correction."""
    columns = ("type", "start", "end", *COUNTED_COLUMNS) if trait.manifest.unit == "segments" else None
    return ClusterCorrection.from_types(trait.iterate_types(chrom, columns))


@dataclass(frozen=True)
class MetaRowBuilder:
    """Builds one trait's rows."""

    trait: MetaTrait
    correction: Correction
    study_correction: StudyCorrection
    alpha: float
    max_p: float

    def build_tables(self, chrom: str) -> Tables:
        """Return a chromosome's rows. Those of `traits` have the counts of each type's tests."""
        manifest, scans, chunks = self.trait.manifest, {}, []
        threshold, study_threshold = (
            each.get_threshold(self.alpha) for each in (self.correction, self.study_correction)
        )
        for variant_type, nulls, rows, variants, matrix in self.trait.iterate_types(chrom):
            combination = Combination.from_rows(variant_type, nulls, rows, matrix)
            scan = CombinedScan(combination, variants, manifest.unit == "segments", *combination.compute_log_p())
            chunks.append(
                self._build_recurrent_rows(scan) if manifest.unit == "recurrent" else self._build_test_rows(scan)
            )
            p = np.exp(scan.guarded_log_p[scan.guarded_log_p < np.log(max(threshold, study_threshold) + 1e-300) + 1])
            counts = {
                "significant": np.count_nonzero(p < threshold),
                "significant_in_study": np.count_nonzero(p < study_threshold),
            }
            test_count = (
                np.count_nonzero(matrix.sum_over_samples(rows["carriers"].to_numpy()))
                if "name" in rows
                else variants.height
            )
            chunks.append({TRAITS: TRAITS.build_frame([counts | {"tests": test_count}])})
            if counts["significant"] and manifest.unit != "recurrent":
                scans[variant_type] = scan
        chunks += [
            self._build_locus_rows(scans[name], signals)
            for name, signals in find_summary_loci(scans, threshold).items()
        ]
        constants = {"trait": pl.lit(manifest.trait), "chrom": pl.lit(chrom)}
        return concatenate_tables(
            {table: rows.with_columns(**constants) for table, rows in each.items()} for each in chunks
        )

    def _describe_variants(self, scan: CombinedScan, is_selected: Mask, is_refined: Mask | bool = True) -> pl.DataFrame:
        combination = scan.combination
        # Selecting most of the variants would repeat each row for every variant that it covers.
        is_sparse = 4 * np.count_nonzero(is_selected) < len(is_selected)
        indices = is_selected if is_sparse else slice(None)
        rows = describe_variants(
            combination.select_variants(is_selected) if is_sparse else combination,
            scan.log_p[indices],
            scan.guarded_log_p[indices],
            (is_selected & is_refined)[indices],
        )
        rows = rows if is_sparse or is_selected.all() else rows.filter(is_selected)
        p_fwer = self.correction.adjust_p_values(rows["p_guarded"].to_numpy())
        return scan.table.filter(is_selected).hstack(rows).with_columns(type=pl.lit(combination.type), p_fwer=p_fwer)

    def _build_test_rows(self, scan: CombinedScan) -> Tables:
        unit = self.trait.manifest.unit
        is_significant = scan.guarded_log_p < np.log(self.correction.get_threshold(self.alpha) + 1e-300)
        is_kept = is_significant | (scan.log_p <= np.log(self.max_p + 1e-300))
        is_refined = is_significant | (scan.log_p <= np.log(MAX_REFINED_P)) | (self.max_p < 1 or unit == "regions")
        return {get_test_table(unit): self._describe_variants(scan, is_kept, is_refined)} if is_kept.any() else {}

    def _compare_cohorts(self, scan: CombinedScan, is_selected: Mask) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the selected variants' rows with their heterogeneity, and their rows of `cohort_effects`."""
        rows = self._describe_variants(scan, is_selected)
        heterogeneity, effects = compare_cohorts(scan.combination.select_variants(is_selected))
        effects = effects.hstack(rows.select("start", "end", "type", "^name$")[effects["variant"]])
        p_study = self.study_correction.adjust_p_values(rows["p_guarded"].to_numpy())
        return rows.hstack(heterogeneity).with_columns(p_study=p_study), effects

    def _build_locus_rows(self, scan: CombinedScan, signals: pl.DataFrame) -> Tables:
        leads, effects = self._compare_cohorts(scan, np.isin(np.arange(len(scan.log_p)), signals["lead"]))
        loci = signals.hstack(leads.rename({"start": "best_start", "end": "best_end"}))
        p_fwer = self.correction.adjust_p_values(loci["p_conditional"].to_numpy())
        return {LOCI: loci.with_columns(p_fwer_conditional=p_fwer), COHORT_EFFECTS: effects}

    def _build_recurrent_rows(self, scan: CombinedScan) -> Tables:
        rows, effects = self._compare_cohorts(scan, np.ones(len(scan.log_p), np.bool_))
        frequency = estimate_proportions(rows["carriers"].to_numpy(), rows["sample_count"].to_numpy())
        rows = rows.with_columns(*build_estimate_columns("frequency", frequency), cnv="name")
        if self.trait.manifest.kind != "quantitative":
            counts = scan.combination.matrix.sum_over_samples(scan.combination.rows["case_count"].to_numpy())
            rows = rows.with_columns(case_count=counts, control_count=rows["sample_count"] - counts)
        tested = pl.when(pl.col("carriers") > 0).then(pl.col("^(p(_.*)?|neg_log10_p|strongest_cohort)$"))
        return {RECURRENT_CNVS: rows.with_columns(tested), COHORT_EFFECTS: effects}
