"""Readers of CNV call files. Each format is one module with a `FORMAT`, and `normalize` holds the shared steps."""

import logging
from collections.abc import Iterable, Iterator

from cnvscale.errors import InputError
from cnvscale.formats.calls import bed, cnvkit, cnvnator, penncnv, plink, quantisnp, seg, table, vcf, xhmm
from cnvscale.formats.calls.base import CallChunk
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.options.ingest import ReadOptions
from cnvscale.store.files.sources import Source

log = logging.getLogger(__name__)

# Detection takes the first match, so the generic table, which matches every file, comes last.
_FORMAT_MODULES = (vcf, penncnv, bed, cnvnator, plink, quantisnp, xhmm, cnvkit, seg, table)
FORMATS = {module.FORMAT.name: module.FORMAT for module in _FORMAT_MODULES}

_SMALL_CHUNKS_PER_SHARD = 200


def iterate_call_files(
    sources: Iterable[Source], options: ReadOptions
) -> Iterator[tuple[TableReader, Iterable[CallChunk] | None]]:
    """Yield each source's reader with its unread chunks, or with None if the source is empty."""
    if options.format and options.format.lower() not in FORMATS:
        raise InputError(f"Unknown format {options.format!r}. Set --format to one of {', '.join(FORMATS)}.")
    for source in sources:
        reader = TableReader(source, options.encoding)
        if not vcf.FORMAT.matches_file(reader) and reader.is_empty:  # `is_empty` decodes text, and BCF is binary.
            yield reader, None
        else:
            name = options.format or next(name for name in FORMATS if FORMATS[name].matches_file(reader))
            yield reader, FORMATS[name.lower()].plan_chunks(reader, options)


def plan_shards(sources: Iterable[Source], options: ReadOptions) -> Iterator[list[CallChunk]]:
    """Yield groups of chunks that each fit in memory. Large files are read lazily, as the groups are consumed."""
    small_chunks: list[CallChunk] = []
    for reader, chunks in iterate_call_files(sources, options):
        if chunks is None:
            log.warning("%s is empty.", reader.label)  # CNV callers write an empty file for a sample with no calls.
            continue
        for chunk in chunks:
            if not chunk.is_small:
                yield [chunk]
            elif len(small_chunks := [*small_chunks, chunk]) == _SMALL_CHUNKS_PER_SHARD:
                yield small_chunks
                small_chunks = []
    if small_chunks:
        yield small_chunks
