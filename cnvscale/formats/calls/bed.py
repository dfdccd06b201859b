"""BED: 0-based and half-open, with or without a header."""

from collections.abc import Mapping, Sequence

from cnvscale.errors import InputError
from cnvscale.formats.calls import table
from cnvscale.formats.calls.base import CallFormat, CallTable
from cnvscale.formats.calls.copies import TYPE_ROLES, is_type_label
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.options.ingest import ReadOptions


def is_bed_row(row: Sequence[str]) -> bool:
    """Return whether the second and third fields begin with a digit, as a start and an end do."""
    return len(row) >= 3 and row[1][:1].isdigit() and row[2][:1].isdigit()


def is_bed_file(reader: TableReader) -> bool:
    """Return whether the extension or a track line indicates BED. The rows do not show that starts are 0-based."""
    return reader.extension == ".bed" or any(line.startswith("track ") for line in reader.head_lines[:5])


def _reject_unassigned_integer_column(reader: TableReader, layout: Layout, columns: Mapping[str, int]) -> None:
    """Raise if a file with no call types has an unread column that may hold copy numbers."""
    for index, value in enumerate(layout.names):
        if value.isdecimal() and index not in columns.values():
            raise InputError(
                f"{reader.label} has no column of call types. If column {index + 1} (first value {value}) holds copy "
                f"numbers, pass --columns copy_number={index + 1}. Pass --type only if all its calls are of one type."
            )


def _plan_chunks(reader: TableReader, options: ReadOptions) -> CallTable:
    if layout := reader.find_headerless_layout(is_bed_row):
        columns = {"chrom": 0, "start": 1, "end": 2}
        # A number in column 5 is the BED score, so it is read as a copy number only through --columns.
        for index, value in enumerate(layout.names[3:], 3):
            if is_type_label(value):
                columns.setdefault("type", index)
            elif index == 3 or (index == 4 and columns.get("type") == 3 and not value.isdecimal()):
                columns["sample_id"] = index
        if layout.skip_row_count == 0 or not table.find_header(reader, options):
            columns |= layout.resolve_roles(dict.fromkeys(table.ROLES, ()), options.columns)
            if not options.type and TYPE_ROLES.isdisjoint(columns):
                _reject_unassigned_integer_column(reader, layout, columns)
            return CallTable(reader, layout, columns, zero_based=True)
    if layout := table.find_header(reader, options):
        roles = table.ROLES | {"sample_id": (*table.ROLES["sample_id"], "name")}
        return CallTable(reader, layout, layout.resolve_roles(roles, options.columns), zero_based=True)
    raise reader.build_header_error("is not BED: rows must begin with chromosome, start and end.", options.columns)


FORMAT = CallFormat("bed", is_bed_file, _plan_chunks)
