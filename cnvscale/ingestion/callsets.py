"""Which samples the VCFs of an ingest batch genotype at which sites."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cnvscale import limits
from cnvscale.formats.calls.normalize import GenotypeRows
from cnvscale.genome.intervals import CHROM_AS_INDEX
from cnvscale.ingestion.cohort_state import read_table, write_table
from cnvscale.ingestion.part_buffer import PartBuffer
from cnvscale.store.manifest import Part, PartsByTable
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import Transaction
from cnvscale.tables import BATCH_CALLSETS, BATCH_MISSING_RUNS, BATCH_SITES, MISSING_RUNS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Genotypes:
    """A sample is genotyped at each site of each of its callsets, unless it has a missing run from that `source`."""

    callsets: pl.DataFrame
    """Rows of `batch_callsets`."""
    sites: list[Part]
    """Parts of `batch_sites`."""
    missing_runs: list[Part]
    """Parts of `batch_missing_runs`, which also has the calls that liftover dropped."""

    @classmethod
    def from_parts(cls, store: Snapshot, tables: PartsByTable) -> Self:
        """Load the result of `write_tables`."""
        sites, missing_runs = (tables.get(table.name, []) for table in (BATCH_SITES, BATCH_MISSING_RUNS))
        return cls(read_table(store, tables, BATCH_CALLSETS), sites, missing_runs)

    @classmethod
    def from_batches(cls, batches: Sequence[Self]) -> Self:
        """Return the union of `batches`."""
        return cls(
            pl.concat(batch.callsets for batch in batches).unique(),
            [part for batch in batches for part in batch.sites],
            [part for batch in batches for part in batch.missing_runs],
        )

    def write_tables(self, writer: Transaction) -> PartsByTable:
        """Write `callsets`, and return the parts of all three tables."""
        parts = {BATCH_SITES.name: self.sites, BATCH_MISSING_RUNS.name: self.missing_runs}
        return parts | write_table(writer, BATCH_CALLSETS, self.callsets)

    def read_sites(self, store: Snapshot, keys: pl.DataFrame) -> pl.DataFrame:
        """Return the distinct rows of `batch_sites` that equal a row of `keys` in its columns."""
        matches = (store.read_part(part).join(keys, keys.columns, "semi") for part in self.sites)
        return pl.concat([BATCH_SITES.build_frame([]), *matches]).unique()

    def write_absent_runs(self, writer: Transaction) -> list[Part]:
        """Write a missing run for each site of a multi-sample VCF and each sample that should be in it but is not."""
        buffer, row_count = PartBuffer(writer, BATCH_MISSING_RUNS), 0
        if absent_ids := self._find_absent_samples(writer.base):
            sites = self.read_sites(writer.base, pl.DataFrame({"callset": list(absent_ids)}, {"callset": pl.UInt64}))
            for (callset,), rows in sites.group_by("callset"):
                row_count += rows.height * len(absent_ids[callset])
                limits.validate_cohort_size(limits.MAX_CALL_COUNT, row_count, "missing runs")
                buffer.add_product(
                    rows.select(list(MISSING_RUNS.schema)[1:]).unique().sort(pl.all()), absent_ids[callset]
                )
            count = pl.concat(absent_ids.values()).n_unique()
            log.warning("%s samples are absent from some of their batch's VCFs, and are missing there.", f"{count:,}")
        return buffer.flush_parts()

    def _find_absent_samples(self, store: Snapshot) -> dict[int, pl.Series]:
        """Return, by joint callset, the IDs of the samples that it lacks and that a related callset has.

        Two callsets are related if they share most samples of the smaller, as when one callset is split by chromosome.
        Unrelated ones, such as a VCF of cases and one of controls, each omit the sites at which they have no carrier.
        So a sample is not absent if it has a single-sample VCF, or an unrelated one on any of the same chromosomes.
        """
        members = self.callsets.filter("is_joint")
        if members["callset"].n_unique() < 2 or not members["sample_id"].is_duplicated().any():
            return {}
        from scipy.sparse import csr_array  # Few ingests need it, and it is slow to import.

        sample_ids, callsets = (members[name].unique().sort() for name in ("sample_id", "callset"))
        indices = tuple((members[name].rank("dense") - 1).to_numpy() for name in ("sample_id", "callset"))
        membership = csr_array((np.ones(members.height, np.int32), indices))
        shared_counts = (membership.T @ membership).tocsr()
        sizes, masks = shared_counts.diagonal(), self._read_chromosome_masks(store, callsets)
        has_own_file = sample_ids.is_in(self.callsets.filter(~pl.col("is_joint"))["sample_id"].implode()).to_numpy()
        absent_ids = {}
        for index, callset in enumerate(callsets):
            is_related = 2 * shared_counts[index].toarray() > np.minimum(sizes, sizes[index])
            if is_related.sum() > 1:
                is_alternative = ~is_related & (masks & masks[index] != 0) | (np.arange(len(sizes)) == index)
                is_absent = (membership @ is_related > 0) & (membership @ is_alternative == 0) & ~has_own_file
                if masks[index] and is_absent.any():
                    absent_ids[callset] = sample_ids.filter(is_absent)
        return absent_ids

    def _read_chromosome_masks(self, store: Snapshot, callsets: pl.Series) -> NDArray[np.int64]:
        """Return the bit mask of the chromosomes on which each of `callsets` has a site."""
        pairs = (store.read_part(part, ["callset", "chrom"]).unique() for part in self.sites)
        rows = pl.concat([BATCH_SITES.build_frame([])["callset", "chrom"], *pairs])
        masks = rows.group_by("callset").agg(mask=pl.lit(2, pl.Int64).pow(CHROM_AS_INDEX).unique().sum())
        return callsets.replace_strict(masks["callset"], masks["mask"], default=0, return_dtype=pl.Int64).to_numpy()


class GenotypeWriter:
    """Collects the `GenotypeRows` of a batch's shards, which must come in file order."""

    def __init__(self, writer: Transaction) -> None:
        self._sites, self._missing_runs = PartBuffer(writer, BATCH_SITES), PartBuffer(writer, BATCH_MISSING_RUNS)
        self._callsets = [BATCH_CALLSETS.build_frame([])]
        self._callset_keys: set[int] = set()
        self._source_keys: set[int] = set()

    def add_rows(self, rows: GenotypeRows) -> None:
        """Add a shard's rows, without those that repeat an earlier shard's."""
        for members in rows.callsets:
            is_repeat = members["is_joint"] & _match_keys(members["callset"], self._callset_keys)
            self._callsets.append(BATCH_CALLSETS.conform_frame(members.filter(~is_repeat)))
            self._callset_keys.update(members["callset"].unique())
        for sites in rows.sites:
            has_samples = _match_keys(sites["callset"], self._callset_keys)  # They may all have withdrawn.
            self._sites.add_rows(new := sites.filter(has_samples & ~_match_keys(sites["source"], self._source_keys)))
            self._source_keys.update(new["source"].unique())
        for runs in rows.missing_runs:
            self._missing_runs.add_sample_lists(runs)

    def flush_genotypes(self) -> Genotypes:
        """Write the buffered rows, and return the batch's genotypes."""
        callsets = pl.concat(self._callsets).unique()
        return Genotypes(callsets, self._sites.flush_parts(), self._missing_runs.flush_parts())


def _match_keys(values: pl.Series, keys: set[int]) -> pl.Series:
    """Flag the `values` that are in `keys`, in a time that does not depend on the size of `keys`."""
    return values.is_in(pl.Series(list(keys.intersection(values.unique())), dtype=pl.UInt64).implode())
