"""Scan a block of traits for only the rows that can be kept: one sweep for the block, and full tests of the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, groupby

import numpy as np

from cnvscale.arrays import Ints
from cnvscale.association.block_screen import MAX_BLOCK_SIZE, BlockScreen, TraitScreen
from cnvscale.association.call_counts import find_common_segments
from cnvscale.association.guard import SIGNAL_LOG_P, CallingGuard
from cnvscale.association.scan import ChromosomeScan
from cnvscale.genotypes.index import select_variants
from cnvscale.methods.loci.calls import find_locus_variants
from cnvscale.pipeline.scan import ChromosomeModels, ScanData, estimate_guard
from cnvscale.runtime.shards import Runtime

type Candidates = dict[int, Ints]
"""For each chromosome, the sorted indices of the variants that passed one trait's screen."""


def screen_traits(
    data: ScanData, models: Mapping[str, ChromosomeModels], thresholds: Mapping[str, float], runtime: Runtime
) -> dict[str, Candidates]:
    """Return the variants whose p can be within its threshold, for each trait whose models have a screen."""
    screens: dict[tuple[int, ...], dict[str, TraitScreen]] = {}
    for name, by_chromosome in models.items():
        threshold = max(thresholds[name], float(np.exp(SIGNAL_LOG_P)))  # The guard needs its signals.
        for model in dict.fromkeys(by_chromosome.values()):
            if screen := TraitScreen.from_model(model, threshold):
                chromosomes = tuple(chrom for chrom, other in by_chromosome.items() if other is model)
                screens.setdefault(chromosomes, {})[name] = screen
    candidates: dict[str, Candidates] = {}
    for chromosomes, by_name in screens.items():
        matrices = [data.indexes[chrom].variants.matrix for chrom in chromosomes]
        for names in batched(by_name, MAX_BLOCK_SIZE, strict=False):
            block = BlockScreen.from_traits([by_name[name] for name in names], matrices)
            results = runtime.map_shards(BlockScreen.find_candidates, block, matrices, "Screening")
            for chrom, by_trait in zip(chromosomes, results, strict=True):
                for name, variants in zip(names, by_trait, strict=True):
                    candidates.setdefault(name, {})[chrom] = variants
    return candidates


@dataclass(frozen=True)
class ScreenedGenome:
    """One trait's candidates, from which scans equal to parts of the whole genome's are computed."""

    data: ScanData
    models: ChromosomeModels
    candidates: Candidates

    def scan_candidates(self, runtime: Runtime) -> tuple[list[ChromosomeScan], CallingGuard]:
        """Test the candidates. Without tilts, chromosomes with one model are one scan, which has less overhead."""
        get_scan = self._scan_excludable if self.data.has_default_variants else None
        guard = estimate_guard(self.data, self.models, runtime, get_scan)
        chromosomes = sorted(chrom for chrom, variants in self.candidates.items() if len(variants))
        if guard.is_active:
            return [self._scan_variants(chrom, self.candidates[chrom], guard) for chrom in chromosomes], guard
        scans = []
        for model, group in groupby(chromosomes, self.models.__getitem__):
            variants = select_variants([(self.data.indexes[chrom], self.candidates[chrom]) for chrom in group])
            scans.append(ChromosomeScan.from_model(model, variants))
        return scans, guard

    def scan_loci(self, scans: Sequence[ChromosomeScan], guard: CallingGuard, threshold: float) -> list[ChromosomeScan]:
        """Return for each chromosome with a significant variant the scan of all that fine-mapping reads."""
        locus_scans = []
        for scan in scans:
            rows = scan.variants.table.filter(np.exp(scan.guarded_log_p) <= threshold)
            for (chrom,), significant in rows.partition_by("chrom", as_dict=True).items():
                variants = find_locus_variants(
                    self.data.indexes[chrom].variants, self.data.segments[chrom], significant
                )
                locus_scans.append(self._scan_variants(chrom, variants, guard))
        return locus_scans

    def _scan_excludable(self, chrom: int) -> ChromosomeScan:
        is_common = find_common_segments(self.data.segments[chrom], int(np.count_nonzero(self.models[chrom].is_tested)))
        return self._scan_variants(chrom, np.union1d(self.candidates[chrom], np.flatnonzero(is_common)), CallingGuard())

    def _scan_variants(self, chrom: int, variants: Ints, guard: CallingGuard) -> ChromosomeScan:
        scan = ChromosomeScan.from_model(
            model := self.models[chrom], select_variants([(self.data.indexes[chrom], variants)])
        )
        return scan.apply_tilts(model.score_model, guard.get_tilts(chrom)) if guard.is_active else scan
