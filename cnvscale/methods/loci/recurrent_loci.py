"""Name the loci that are known recurrent CNVs, and test each such CNV as a whole.

A lead segment falls wherever noise in the breakpoints favors it, so its carriers differ from trait to trait.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, Mask
from cnvscale.association.models.base import NullModel
from cnvscale.association.phenotypes import SampleDesign
from cnvscale.association.scan import ChromosomeScan
from cnvscale.genome.builds import Build
from cnvscale.genome.intervals import IS_DUPLICATION
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.genotypes.variant_types import PER_COPY_TYPES
from cnvscale.genotypes.variants import VariantSet
from cnvscale.methods.loci.calls import find_related_variants
from cnvscale.methods.loci.fine_mapping import exclude_samples
from cnvscale.methods.recurrent.definitions import get_builtin_definitions, has_builtin_definitions
from cnvscale.methods.recurrent.genotypes import RecurrentGenotypes

_MAX_DISTANCE = 2_000_000
"""From a lead to a critical region, in bases. Calls extend into the flanking segmental duplications."""


@dataclass(frozen=True)
class RecurrentLookup:
    """One cohort's genotypes of the built-in recurrent CNVs. A chromosome's are computed when a signal needs them."""

    build: Build
    _variants: dict[int, VariantSet] = field(default_factory=dict)

    def get_variants(self, segments: VariantSet, design: SampleDesign, significant: pl.DataFrame) -> VariantSet | None:
        """Return the recurrent CNVs of the chromosome of `segments`, if any is near a `significant` variant."""
        definitions = get_builtin_definitions(self.build) if has_builtin_definitions(self.build) else ()
        chrom, start, end = segments.chrom, significant["start"].to_numpy(), significant["end"].to_numpy()
        cnvs = [cnv for cnv in definitions if cnv.chrom == chrom]
        if not any(((start < cnv.end + _MAX_DISTANCE) & (end > cnv.start - _MAX_DISTANCE)).any() for cnv in cnvs):
            return None
        if chrom not in self._variants:
            calls, missing_runs = (
                replace(segments, matrix=matrix).list_calls().with_columns(IS_DUPLICATION, chrom=pl.lit(chrom, pl.Int8))
                for matrix in (segments.matrix, segments.matrix.get_missing())
            )
            genotypes = RecurrentGenotypes.from_calls(calls, missing_runs, design, cnvs, self.build)
            self._variants[chrom] = genotypes.build_variant_set(chrom)
        return self._variants[chrom]


def describe_recurrent_cnv(
    model: NullModel, scan: ChromosomeScan, lead: int, recurrent: VariantSet, threshold: float
) -> dict[str, object]:
    """Return the `cnv` columns of a row of `loci`, or none if the signal at `lead` is not one of `recurrent`.

    A small CNV inside a recurrent region shares its lead with the recurrent CNV's carriers, who may be the majority.
    So the whole CNV must be more significant than the lead without them, which must not be a signal of mostly others.
    """
    lead_variant = scan.variants.select_variants(np.arange(len(scan.log_p)) == lead)
    genotypes = lead_variant.matrix.get_genotypes(0)
    cnvs = _select_cnvs(model, scan, lead_variant, genotypes != 0, recurrent)
    if cnvs.table.is_empty():
        return {}
    matrix = _combine_cnvs(cnvs, lead_variant.table["type"][0], genotypes)
    whole = ChromosomeScan.from_model(model, replace(lead_variant, matrix=matrix))
    whole = whole.apply_tilts(model.score_model, scan.tilts) if scan.tilts else whole
    is_carrier = matrix.get_carriers(0)
    others, fraction = exclude_samples(lead_variant.matrix, is_carrier), float(is_carrier[genotypes != 0].mean())
    other_log_p = scan.test_matrix(model, others, lead_variant.table["type"])[0] if fraction < 1 else 0
    if whole.guarded_log_p[0] >= other_log_p or (fraction <= 0.5 and np.exp(other_log_p) < threshold):
        return {}
    statistics = {f"cnv_{name}": value for name, value in whole.to_frame(model).row(0, named=True).items()}
    return statistics | {"cnv": ", ".join(cnvs.table["cnv"]), "cnv_fraction": fraction}


def _select_cnvs(
    model: NullModel, scan: ChromosomeScan, lead_variant: VariantSet, is_carrier: Mask, recurrent: VariantSet
) -> VariantSet:
    """Return for each call type the most significant CNV that has over half of its or the lead's carriers in common."""
    start, end, lead_type = lead_variant.table["start", "end", "type"].row(0)
    is_near = find_related_variants(recurrent, start - _MAX_DISTANCE, end + _MAX_DISTANCE, lead_type)
    cnvs = recurrent.select_variants(is_near).select_samples(model.is_tested)
    min_counts = np.minimum(cnvs.matrix.carrier_counts, np.count_nonzero(is_carrier))
    cnvs = cnvs.select_variants(2 * cnvs.matrix.sum_over_samples(is_carrier) > min_counts)
    if cnvs.table["type"].is_unique().all():
        return cnvs
    rows = cnvs.table.with_columns(log_p=scan.test_matrix(model, cnvs.matrix, cnvs.table["type"]))
    return cnvs.select_variants(rows.select(pl.col("log_p").rank("ordinal").over("type") == 1).to_series().to_numpy())


def _combine_cnvs(cnvs: VariantSet, lead_type: str, lead_genotypes: Ints) -> GenotypeMatrix:
    """Return one variant that codes the carriers of `cnvs` as the lead's model does.

    A definition does not count copies. A carrier has the lead's genotype or, where that is 0, a change of one copy.
    """
    genotypes = np.zeros_like(lead_genotypes)
    for index, cnv_type in enumerate(cnvs.table["type"]):
        one_copy = -1 if lead_type in PER_COPY_TYPES and cnv_type == "DEL" else int(lead_type != "HOMDEL")
        is_carrier = cnvs.matrix.get_carriers(index)
        genotypes[is_carrier] = np.where(lead_genotypes, lead_genotypes, one_copy)[is_carrier]
    carriers = np.flatnonzero(genotypes)
    runs = Runs(carriers, np.zeros_like(carriers), np.ones_like(carriers))
    matrix = GenotypeMatrix.from_runs(
        len(genotypes), 1, runs, genotypes[carriers] if lead_type in PER_COPY_TYPES else None
    )
    is_missing = np.zeros(len(genotypes), np.bool_)
    is_missing[cnvs.matrix.get_missing().get_runs().sample_index] = True
    is_missing[carriers] = False
    return exclude_samples(matrix, is_missing) if is_missing.any() else matrix
