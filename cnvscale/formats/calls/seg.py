"""Segmented log2 ratios (.seg): 1-based and inclusive. Column names vary, so columns default to their order."""

from cnvscale.formats.calls import table
from cnvscale.formats.calls.base import CallFormat, CallTable
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.options.ingest import ReadOptions


def _is_header(layout: Layout) -> bool:
    return len(layout.names) >= 5 and all(name and not name[0].isdigit() for name in layout.names[2:5])


def _is_seg_file(reader: TableReader) -> bool:
    names = "locstart", "segmean"
    return reader.extension == ".seg" or reader.find_header(lambda layout: layout.has_columns(*names)) is not None


def _plan_chunks(reader: TableReader, options: ReadOptions) -> CallTable:
    layout = reader.require_header(_is_header, "needs a header for its ID, chromosome, start, end and log2 ratio.")
    by_order = {"sample_id": 0, "chrom": 1, "start": 2, "end": 3, "log2": len(layout.names) - 1}
    by_name = layout.resolve_roles(table.ROLES, options.columns)
    if by_name.get("chrom") == 0:
        del by_order["sample_id"]  # GATK writes single-sample files, with no ID column.
    return CallTable(reader, layout, by_order | by_name)


FORMAT = CallFormat("seg", _is_seg_file, _plan_chunks)
