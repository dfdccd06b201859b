"""A generic table with a header: CSV, TSV, Parquet, a workbook or a data frame. Only a frame is 0-based by default."""

from cnvscale.formats.calls.base import CallFormat, CallTable
from cnvscale.formats.samples.identifiers import ID_COLUMNS
from cnvscale.formats.tabular.intervals import INTERVAL_ROLES, has_interval
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.options.ingest import ReadOptions
from cnvscale.tables.headings import FAMILY_COLUMNS

ROLES = INTERVAL_ROLES | {
    "sample_id": ID_COLUMNS,
    "family_id": FAMILY_COLUMNS,
    "type": ("type", "cnvtype", "svtype", "calltype", "varianttype", "cnv", "call", "event"),
    "copy_number": ("copynumber", "cn", "copies", "cnvvalue", "totalcn"),
    "log2": ("log2", "log2ratio", "segmean", "segmentmean", "segcn"),  # GISTIC's Seg.CN is a log2 ratio.
    "probes": (
        *("probes", "sites", "numsnp", "numsnps", "nsnps", "numprobes", "nprobes"),
        *("nummark", "markers", "nummarkers"),
    ),
    "quality": ("quality", "qual", "conf", "confidence", "qs", "score"),
    "filter": ("filter",),
    "genes": ("genes", "geneid", "geneids", "gene", "genesymbols"),
}


def find_header(reader: TableReader, options: ReadOptions) -> Layout | None:
    """Return the layout of the first row that names interval columns, or None if no row does."""
    return reader.find_header(lambda layout: has_interval(layout.resolve_roles(ROLES, options.columns)))


def _plan_chunks(reader: TableReader, options: ReadOptions) -> CallTable:
    layout = find_header(reader, options)
    columns = layout.resolve_roles(ROLES, options.columns) if layout else {}
    if layout is None or "sample_id" not in columns:
        missing = "a column of sample IDs" if layout else "columns for chrom, start and end"
        raise reader.build_header_error(
            f"is in no known format and, as a table, lacks a header with {missing}. Name them as in "
            "--columns sample_id=Patient,start=From, or name the format with --format.",
            options.columns,
        )
    return CallTable(reader, layout, columns, zero_based=reader.has_zero_based_starts(layout, columns))


FORMAT = CallFormat("table", lambda _: True, _plan_chunks)
