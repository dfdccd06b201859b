"""Test loci for enrichment in gene sets, and in the phenotypes of patients with overlapping CNVs.

Brain-expressed genes are long, so the hypergeometric test finds even random regions enriched for them. The primary
p-value, `p_matched`, therefore comes from random placements of regions with the loci's lengths. The hypergeometric
statistics of the papers are reported beside it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse, stats

from cnvscale.arrays import Floats, Ints, Mask, split_range
from cnvscale.genome.chromosomes import Y
from cnvscale.genome.intervals import count_covered_bases
from cnvscale.genome.overlaps import find_overlaps
from cnvscale.methods.annotation.gene_sets import build_incidence
from cnvscale.methods.annotation.overlaps import HAS_COMPATIBLE_TYPE, join_overlaps

_PLACEMENTS_PER_SHARD = 500
_MAX_PLACEMENT_ATTEMPTS = 20
_TARGET_FDR = 0.05


@dataclass(frozen=True)
class Background:
    """The genes against which enrichment is evaluated, and the assembly gaps that random placements avoid."""

    genes: pl.DataFrame
    gaps: pl.DataFrame

    def find_hits(self, regions: pl.DataFrame, group: Ints, group_count: int) -> sparse.csr_array:
        """Return a (groups, genes) matrix that is 1 where any region of the group overlaps the gene."""
        region_rows, gene_rows = find_overlaps(regions, self.genes)
        return build_incidence(group[region_rows], gene_rows, (group_count, self.genes.height)).astype(np.float32)

    def draw_regions(self, lengths: Ints, rng: np.random.Generator) -> pl.DataFrame:
        """Draw regions of these lengths, centered uniformly between each chromosome's first and last gene.

        Y is excluded, and a region that lies more than half in assembly gaps is redrawn.
        """
        spans = self.genes.filter(pl.col("chrom") != Y).group_by("chrom").agg(pl.min("start"), pl.max("end"))
        chrom, first, last = (column.to_numpy() for column in spans.sort("chrom"))
        positions, pending = np.zeros((2, len(lengths)), np.int64), np.arange(len(lengths))
        for _ in range(_MAX_PLACEMENT_ATTEMPTS):
            span = rng.choice(len(chrom), len(pending), p=(last - first) / (last - first).sum())
            centers = rng.integers(first[span], last[span])
            positions[:, pending] = chrom[span], np.maximum(centers - lengths[pending] // 2, 0)
            regions = pl.DataFrame({"chrom": positions[0], "start": positions[1], "end": positions[1] + lengths})
            if not len(pending := np.flatnonzero(2 * count_covered_bases(regions, self.gaps) > lengths)):
                break
        return regions


type PlacementMapper = Callable[[PlacementTest, list[range]], Iterable[Ints]]
"""Applies `PlacementTest.count_exceedances` to each shard of placements."""


@dataclass(frozen=True)
class PlacementTest:
    """The enrichment test of one group of loci."""

    background: Background
    loci: pl.DataFrame
    membership: sparse.csr_array
    """A 0/1 matrix of shape (background genes, sets)."""
    entropy: tuple[int, int]

    def _compute_excess(self, regions: pl.DataFrame) -> Floats:
        """Return observed minus expected hits, of shape (placements, sets), for `loci.height` regions per placement.

        Without the expected count, gene-dense loci would be enriched for every set.
        """
        placement = np.arange(regions.height) // self.loci.height
        hits = self.background.find_hits(regions, placement, regions.height // self.loci.height)
        set_fractions = self.membership.sum(axis=0) / self.background.genes.height
        return (hits @ self.membership).toarray() - np.outer(hits.sum(axis=1), set_fractions)

    def count_exceedances(self, placements: range) -> Ints:
        """Count, for each set, the random placements whose excess is at least that of the loci."""
        rng = np.random.default_rng([*self.entropy, placements.start])
        lengths = np.tile((self.loci["end"] - self.loci["start"]).to_numpy(), len(placements))
        excess = self._compute_excess(self.background.draw_regions(lengths, rng))
        return (excess >= self._compute_excess(self.loci) - 1e-4).sum(axis=0)

    def compute_hypergeometric_statistics(self) -> pl.DataFrame:
        """Return each set's gene counts, representation factor and upper hypergeometric tail `p`."""
        locus_count, gene_count = self.loci.height, self.background.genes.height
        hits = self.background.find_hits(self.loci, np.zeros(locus_count, np.int64), 1)
        shared, sizes = (hits @ self.membership).toarray()[0].astype(int), self.membership.sum(axis=0).astype(int)
        p, is_hit = np.ones(len(sizes)), shared > 0
        # Many sets have the same pair of counts, and each tail is slow to evaluate.
        pairs, inverse = np.unique([shared[is_hit], sizes[is_hit]], axis=1, return_inverse=True)
        p[is_hit] = stats.hypergeom.sf(pairs[0] - 1, gene_count, pairs[1], hits.nnz)[inverse]
        locus_hits = self.background.find_hits(self.loci, np.arange(locus_count), locus_count) @ self.membership
        return pl.DataFrame({"set_genes": sizes, "locus_genes": hits.nnz, "shared_genes": shared, "p": p}).with_columns(
            shared_loci=(locus_hits > 0).sum(axis=0),
            percent=100 * pl.col("shared_genes") / hits.nnz,
            representation_factor=(pl.col("shared_genes") / hits.nnz) / (pl.col("set_genes") / gene_count),
        )

    def compute_matched_p_values(
        self, is_hit: Mask, collection: Ints, min_placements: int, map_shards: PlacementMapper
    ) -> Floats:
        """Return each set's Monte Carlo p-value, which is 1 unless `is_hit`. `collection` indexes the sets' FDR family.

        A set with no exceedance continues, doubling its placements each round, until its p-value could pass the FDR
        threshold of its collection (Besag and Clifford, "Sequential Monte Carlo p-values").
        """
        collection_sizes = np.bincount(collection)
        exceedances, placement_counts = np.zeros((2, len(collection)), np.int64)
        active, total = np.flatnonzero(is_hit), 0
        while len(active):
            placements = range(total, total := max(min_placements, 2 * total))
            shards = [placements[part] for part in split_range(len(placements), _PLACEMENTS_PER_SHARD)]
            exceedances[active] += sum(map_shards(replace(self, membership=self.membership[:, active]), shards))
            placement_counts[active] = total
            active = active[exceedances[active] == 0]
            tie_counts = np.maximum(np.bincount(collection[active], minlength=len(collection_sizes)), 1)
            active = active[(collection_sizes / tie_counts > _TARGET_FDR * (1 + total))[collection[active]]]
        return (1 + exceedances) / (1 + placement_counts)

    def compute_enrichment(self, sets: pl.DataFrame, min_placements: int, map_shards: PlacementMapper) -> pl.DataFrame:
        """Return the statistics of each set that the loci hit. `sets` has a row for each column of `membership`.

        `fdr` and `fdr_matched` are Benjamini-Hochberg adjustments over all the sets of one `collection`.
        """
        rows = self.compute_hypergeometric_statistics().hstack(sets)
        is_hit, collection = rows["shared_genes"].to_numpy() > 0, rows["collection"].rank("dense").to_numpy()
        p = np.array([rows["p"], self.compute_matched_p_values(is_hit, collection, min_placements, map_shards)])
        fdr = np.empty_like(p)
        for index in np.unique(collection):
            fdr[:, collection == index] = stats.false_discovery_control(p[:, collection == index], axis=1)
        return rows.with_columns(p_matched=p[1], fdr=fdr[0], fdr_matched=fdr[1]).filter(is_hit)


def compute_phenotype_enrichment(loci: pl.DataFrame, patients: pl.DataFrame) -> pl.DataFrame:
    """Test each phenotype among the patients whose CNV overlaps a locus and has a compatible type.

    As in CNVDeep's DECIPHER analysis, `p` is the upper hypergeometric tail against all patients. `fdr` is its
    Benjamini-Hochberg adjustment over all phenotypes and all loci with a patient. Pairs with no patient are omitted.
    """
    phenotypes = patients.select("patient", phenotype="phenotypes").explode("phenotype").unique()
    totals = phenotypes.group_by("phenotype").agg(phenotype_patients=pl.len())
    carriers = join_overlaps(loci.with_row_index("locus"), patients.drop("phenotypes")).filter(HAS_COMPATIBLE_TYPE)
    carriers = carriers.select("locus", "patient").unique().with_columns(locus_patients=pl.len().over("locus"))
    counts = carriers.join(phenotypes, "patient").group_by("locus", "locus_patients", "phenotype").len("patients")
    counts = counts.join(totals, "phenotype").sort("locus", "phenotype")
    observed, affected, drawn = counts["patients", "phenotype_patients", "locus_patients"].to_numpy().astype(int).T
    patient_count = patients["patient"].n_unique()
    p = stats.hypergeom.sf(observed - 1, patient_count, affected, drawn)
    # A phenotype that no overlapping patient has still counts as a test, with p = 1.
    test_count = carriers["locus"].n_unique() * totals.height
    fdr = stats.false_discovery_control(np.append(p, np.ones(test_count - len(p))))[: len(p)]
    return loci[counts["locus"]].hstack(counts).with_columns(expected=affected * drawn / patient_count, p=p, fdr=fdr)
