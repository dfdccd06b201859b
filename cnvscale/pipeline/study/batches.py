"""Cache the parsed call files of a study, so that a run parses only new and changed ones."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from itertools import chain
from typing import Self

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.calls.column_options import validate_ingest_columns
from cnvscale.formats.calls.normalize import ReadContext, ReadTotals
from cnvscale.ingestion.call_batch import CallBatch, read_batch
from cnvscale.ingestion.call_merge import count_rows, merge_calls
from cnvscale.ingestion.callsets import Genotypes
from cnvscale.ingestion.cohort_state import read_table, write_table
from cnvscale.ingestion.fingerprints import compute_parsing_digest
from cnvscale.ingestion.sex_chromosomes import list_mistyped_ids
from cnvscale.pipeline.study.files import MISSING_FILE_REMEDY, FileRecord, StudyFiles, list_paths
from cnvscale.store.files.sources import expand_sources
from cnvscale.store.manifest import PARSER_VERSION, Batch, Part, PartsByTable
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import Transaction
from cnvscale.tables import BATCH_MISSING, BATCH_SAMPLES, CALLS, STUDY_FILES

log = logging.getLogger(__name__)

_MAX_LOST_FRACTION_OF_COHORT, _MAX_LOST_FRACTION_OF_BATCH = 0.05, 0.5
"""A rewritten file that loses more of the carriers is more likely a new batch under an old name than a correction."""


@dataclass(frozen=True, eq=False)
class StudyBatch:
    """Call files that were parsed together, with their parsed content and their manifest record."""

    record: Batch
    calls: CallBatch
    files: list[FileRecord]

    @classmethod
    def from_record(cls, store: Snapshot, record: Batch) -> Self:
        """Load a stored batch. Its files have no `path` yet."""
        parts = [part for part in record.tables.get(CALLS.name, []) if part.rows]
        samples, missing = (read_table(store, record.tables, table) for table in (BATCH_SAMPLES, BATCH_MISSING))
        totals = ReadTotals(**{field.name: getattr(record, field.name) for field in fields(ReadTotals)})
        rows = read_table(store, record.tables, STUDY_FILES)["key", "content", "locations"].iter_rows()
        genotypes = Genotypes.from_parts(store, record.tables)
        calls = CallBatch(parts, BATCH_SAMPLES.conform_frame(samples), genotypes, missing, totals)
        return cls(record, calls, [FileRecord(*row) for row in rows])

    @property
    def has_archived_files(self) -> bool:
        """Whether a file has no current path, so that the batch cannot be parsed again."""
        return any(file.path is None for file in self.files)


class BatchCache:
    """The batches of one derivation of a study's cohort.

    Each stored batch claims the current files that it was parsed from, or is invalidated. The files that remain
    unclaimed in an `[[ingest]]` table are parsed as one new batch. `index` is the position of that table.
    """

    def __init__(self, store: Snapshot, writer: Transaction, files: StudyFiles) -> None:
        self._writer, self._files = writer, files
        self._parsing_digests = [compute_parsing_digest(options) for options in files.ingests]
        state = store.manifest.study
        self.previous = [StudyBatch.from_record(store, record) for record in state.batches] if state else []
        stored_files = [file for batch in self.previous for file in batch.files]
        self._stored_path_digests = {file.path_digest for file in stored_files}
        if state:
            files.validate_new_retractions(set(state.retracted).union(*(file.path_digests for file in stored_files)))
        self._batches: list[list[StudyBatch]] = [[] for _ in files.ingests]
        self._unclaimed: list[dict[str, list[FileRecord]]] = [defaultdict(list) for _ in files.ingests]
        for index, current_files in enumerate(files.by_ingest):
            self._add_unclaimed_files(index, current_files)
        self._invalidated = [batch for batch in self.previous if not self._claim_files(batch)]

    @property
    def current(self) -> list[StudyBatch]:
        """The reused and newly parsed batches, in the order of their `[[ingest]]` tables."""
        return [batch for batches in self._batches for batch in batches]

    def list_new_parts(self) -> list[Part]:
        """Return the calls that this derivation parsed, apart from those that an earlier parser version had."""
        timestamps = {batch.record.finished for batch in self.previous}
        new = [part for batch in self.current if batch.record.finished not in timestamps for part in batch.calls.parts]
        if not (outdated := [batch.calls for batch in self.previous if batch.record.parser_version != PARSER_VERSION]):
            return new
        carriers = pl.concat(batch.list_carriers() for batch in outdated)
        return merge_calls(self._writer, [part for batch in outdated for part in batch.parts], new, carriers).incoming

    def _add_unclaimed_files(self, index: int, files: list[FileRecord]) -> None:
        for file in files:
            self._unclaimed[index][file.key].append(file)

    def _claim_files(self, batch: StudyBatch) -> bool:
        """Attach `batch` to an `[[ingest]]` that matches all its unarchived files unchanged, or return False."""
        indices = [index for index, digest in enumerate(self._parsing_digests) if digest == batch.record.options_digest]
        expected_files = self._resolve_renames(batch, indices)
        required = Counter(file.key for file in expected_files if not self._files.is_archived(file))
        for index in sorted(indices, key=lambda index: index != batch.record.ingest_index):
            unclaimed = self._unclaimed[index]
            if all(len(unclaimed[key]) >= count for key, count in required.items()):
                files = [unclaimed[file.key].pop(0) if unclaimed[file.key] else file for file in expected_files]
                tables = batch.record.tables | ({} if files == batch.files else self._write_files(files))
                record = batch.record.replace_fields(ingest_index=index, tables=tables)
                self._batches[index].append(StudyBatch(record, batch.calls, files))
                return True
        if archived_count := sum(map(self._files.is_archived, expected_files)):
            raise InputError(
                f"{archived_count:,} `archived` files, ingested on {batch.record.finished:%Y-%m-%d}, must be parsed "
                "again, because their [[ingest]] options or another file of their batch changed. Restore "
                "them for one run, or revert that change."
            )
        return False

    def _resolve_renames(self, batch: StudyBatch, indices: list[int]) -> list[FileRecord]:
        """Replace each missing file with a new file of equal content, unless sample IDs are derived from paths."""
        if batch.calls.totals.has_ids_from_paths or not any(map(self._files.is_missing, batch.files)):
            return batch.files
        unclaimed = (file for index in indices for group in self._unclaimed[index].values() for file in group)
        new_files = (file for file in unclaimed if file.path_digest not in self._stored_path_digests)
        by_content = {file.content: replace(file, path=None) for file in new_files}  # Only a claim sets `path`.
        return [by_content.pop(file.content, file) if self._files.is_missing(file) else file for file in batch.files]

    def _write_files(self, files: list[FileRecord]) -> PartsByTable:
        rows = [{"key": file.key, "content": file.content, "locations": file.path_digests} for file in files]
        return write_table(self._writer, STUDY_FILES, STUDY_FILES.build_frame(rows))

    def load_calls(self, index: int, context: ReadContext) -> CallBatch | None:
        """Return the equivalent of parsing all the files of an `[[ingest]]`, or None if it has no file."""
        batches = self._batches[index]
        self._release_batches(index, [batch for batch in batches if not self._is_reusable(batch, context)])
        if not batches and (paths := list_paths(self._files.by_ingest[index])):
            # Only when all the files are parsed: a later batch need not use every column option.
            validate_ingest_columns(self._files.ingests[index].model_copy(update={"calls": paths}))
        if (new_batch := self._read_unclaimed_files(index, context)) and new_batch.calls.totals.has_ids_from_paths:
            # Two paths with the same base name are detected only if they are parsed together.
            new_ids = new_batch.calls.samples["sample_id"].implode()
            readable = (batch for batch in batches[:-1] if not batch.has_archived_files)
            if overlapping := [batch for batch in readable if batch.calls.samples["sample_id"].is_in(new_ids).any()]:
                self._release_batches(index, [*overlapping, new_batch])
                new_batch = self._read_unclaimed_files(index, context)
        if len(batches) < 2:
            return batches[0].calls if batches else None
        *earlier, last = (batch.calls for batch in batches)
        carriers = pl.concat(batch.list_carriers() for batch in earlier)
        parts = [part for batch in earlier for part in batch.parts]
        parts = merge_calls(self._writer, [], parts, carriers.filter(carriers.is_duplicated())).incoming
        shared_ids = carriers.filter(carriers.is_in(last.list_carriers().implode()))
        merged = merge_calls(self._writer, parts, last.parts, shared_ids)
        if new_batch and merged.overlap_count and not context.options.append:
            problem = f"{merged.overlap_count:,} new calls overlap earlier ones: {merged.overlap_example}"
            remedy = "To make a file replace earlier calls, move it to a later [[ingest]] with `replace = true`."
            log.warning("%s. The calls of one [[ingest]] are all kept. %s", problem, remedy)
        return CallBatch.from_batches([*earlier, last], merged.stored + merged.incoming)

    def _is_reusable(self, batch: StudyBatch, context: ReadContext) -> bool:
        """Return whether the parse is current, and valid for the sample IDs in `context` and their sex on X and Y."""
        sample_ids = batch.calls.samples.filter(pl.col("rows") > 0)["sample_id"]
        unknown_ids = sample_ids.filter(context.sample_index.get_indices(sample_ids).is_null())
        has_unknown_ids = len(unknown_ids) > 0 and not context.options.samples_from_calls
        if batch.has_archived_files and has_unknown_ids:
            raise context.sample_index.build_unknown_ids_error(unknown_ids, "An `archived` file")
        is_outdated = has_unknown_ids or batch.record.parser_version != PARSER_VERSION
        return batch.has_archived_files or not (is_outdated or len(list_mistyped_ids(batch.calls, context)))

    def _release_batches(self, index: int, batches: list[StudyBatch]) -> None:
        """Discard `batches`, so that their files are parsed again."""
        for batch in batches:
            self._batches[index].remove(batch)
            self._add_unclaimed_files(index, batch.files)

    def _read_unclaimed_files(self, index: int, context: ReadContext) -> StudyBatch | None:
        """Parse the unclaimed files as a new batch and attach it. Return None if there are none."""
        if not (files := sorted(chain(*self._unclaimed[index].values()), key=lambda file: str(file.path))):
            return None
        self._unclaimed[index].clear()
        log.info("Reading %s call files.", f"{len(files):,}")
        paths, context = list_paths(files), replace(context, allows_unknown_non_carriers=True)
        calls = read_batch(expand_sources(paths), context, self._writer, paths)
        tables = {CALLS.name: calls.parts} | self._write_files(files)
        tables |= write_table(self._writer, BATCH_SAMPLES, calls.samples)
        tables |= calls.genotypes.write_tables(self._writer)
        digest, now = self._parsing_digests[index], datetime.now(UTC)
        values = vars(calls.totals) | {"parser_version": PARSER_VERSION}
        record = Batch(ingest_index=index, options_digest=digest, finished=now, tables=tables, **values)
        self._batches[index].append(batch := StudyBatch(record, calls, files))
        return batch

    def validate_no_unexplained_loss(self, sample_ids: pl.Series) -> None:
        """Raise if a missing or rewritten file loses data and has no disposition. `sample_ids` are the cohort's."""
        if not self._invalidated:
            return
        no_ids = pl.Series("sample_id", dtype=pl.String)
        parts = [part for batch in self.current for part in batch.calls.parts]
        named_ids = pl.concat([no_ids, *(batch.calls.samples["sample_id"] for batch in self.current)]).implode()
        current_carriers = pl.concat([no_ids, *(batch.calls.list_carriers() for batch in self.current)]).implode()
        carrier_count = pl.concat(batch.calls.list_carriers() for batch in self.previous).n_unique()
        retracted_carrier_count = 0
        for batch in self._invalidated:
            date, carriers = f"{batch.record.finished:%Y-%m-%d}", batch.calls.list_carriers()
            lost_carriers = carriers.filter(~carriers.is_in(current_carriers))
            if missing_count := sum(map(self._files.is_missing, batch.files)):
                lost_parts = merge_calls(self._writer, parts, batch.calls.parts, carriers).incoming
                has_lost_samples = not batch.calls.samples["sample_id"].is_in(named_ids).all()
                if lost_parts or (has_lost_samples and batch.calls.has_complete_sample_list):
                    raise InputError(
                        f"{missing_count:,} of the call files that were ingested on {date} are missing, and the cohort "
                        f"would lose {count_rows(lost_parts):,} calls. Each needs a disposition. {MISSING_FILE_REMEDY}"
                    )
            rewritten = next(filter(self._files.is_rewritten, batch.files), None)
            limit = min(_MAX_LOST_FRACTION_OF_COHORT * carrier_count, _MAX_LOST_FRACTION_OF_BATCH * len(carriers))
            if rewritten and len(lost_carriers) > max(1, limit):
                raise InputError(
                    f"{self._files.by_path_digest[rewritten.path_digest].path} has changed since {date}, and "
                    f"{len(lost_carriers):,} samples would lose all their calls. If it is a new batch, restore the "
                    "earlier file and rename the new one. If it is a correction, list it under `corrected`."
                )
            is_retracted = any(self._files.is_listed(file.path_digests, "retracted") for file in batch.files)
            if is_retracted and not batch.calls.has_complete_sample_list:
                retracted_carrier_count += int(lost_carriers.is_in(sample_ids.implode()).sum())
        if retracted_carrier_count:
            problem = f"{retracted_carrier_count:,} samples have lost all their calls with `retracted` files"
            remedy = "If they were not assayed, remove them from the sample table."
            log.warning("%s, and now count as non-carriers. %s", problem, remedy)
