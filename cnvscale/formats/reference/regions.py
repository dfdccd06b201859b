"""Read genomic regions from BED, a table with a header, a data frame or a string."""

import logging
import re
from collections.abc import Sequence

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.calls.bed import is_bed_file, is_bed_row
from cnvscale.formats.reference.cnv_types import find_type_column, get_filename_type, parse_cnv_type, parse_name_type
from cnvscale.formats.tabular.intervals import INTERVAL_ROLES, has_interval, parse_intervals, validate_build
from cnvscale.formats.tabular.quoting import WHITESPACE
from cnvscale.formats.tabular.reader import Aliases, Layout, TableReader
from cnvscale.formats.tabular.values import FILE, nullify_missing, parse_numbers, to_text
from cnvscale.genome.builds import Build
from cnvscale.genome.chromosomes import CHROMOSOMES
from cnvscale.genome.region_strings import is_region_string, parse_region_string
from cnvscale.store.files.sources import expand_sources

log = logging.getLogger(__name__)

_NO_ROLES: Aliases = {}
_NAME_ROLE = {"name": ("name", "syndrome", "iscaregionname", "gd", "disorder", "label", "id", "region")}
_TYPES = ("cnvtype", "svtype", "type", "cnv")
_BAND_OR_EMPTY = re.compile(r"([\dXY]+[pq][\d.pq-]*)?\s*")
_TYPED_SCHEMA = pl.Schema({"chrom": pl.Int8, "start": pl.Int64, "end": pl.Int64, "name": pl.String, "type": pl.String})


def parse_regions(
    rows: pl.DataFrame, build: Build, *, zero_based: bool, allow_unknown_contigs: bool = True, remedy: str = ""
) -> pl.DataFrame:
    """Parse the intervals of `rows` and validate them against `build`.

    Rows on patches and other contigs are dropped and counted in the log. An unrecognized contig name is an error
    unless `allow_unknown_contigs` is set. `remedy` tells the user how to declare 0-based coordinates.
    """
    regions = parse_intervals(rows, zero_based=zero_based, allow_unknown_contigs=allow_unknown_contigs, remedy=remedy)
    if (dropped := rows.filter(regions["chrom"].is_null())).height:
        contigs = format_values(dropped["chrom" if "chrom" in rows else "locus"].unique(maintain_order=True), 3)
        count, file = f"{dropped.height:,}", dropped[0, FILE]
        log.info("Skipped %s rows of %s that are not on chromosomes 1 to 22, X or Y: %s.", count, file, contigs)
    regions = regions.drop_nulls("chrom")
    validate_build(regions, build)
    return regions


def _is_region_header(layout: Layout) -> bool:
    """Return whether the row names interval columns. A BED record with a name such as "locus" does not."""
    columns = layout.resolve_roles(INTERVAL_ROLES)
    return has_interval(columns) and not (is_bed_row(layout.names) and min(columns.values()) > 2)


def _is_delimited_region_header(layout: Layout) -> bool:
    """Exclude a title such as "#ClinGen Region Curation Results", which names an interval if split at spaces."""
    return layout.separator != WHITESPACE and _is_region_header(layout)


def read_regions(
    reader: TableReader, build: Build, roles: Aliases = _NAME_ROLE, *, allow_unknown_contigs: bool = False
) -> pl.DataFrame:
    """Read `chrom` (an index), `start`, `end` and each column of `roles` that the file has.

    `roles` maps an output column to its accepted header names. The fourth column of BED takes the first role.
    """
    return _read_rows(reader, build, *_find_columns(reader, roles), allow_unknown_contigs)


def read_typed_regions(
    reader: TableReader, build: Build, roles: Aliases = _NO_ROLES, *, use_names: bool = True
) -> pl.DataFrame:
    """Read regions with `name`, `type` and the `roles` that the file has. `type` is DEL, DUP or null for both.

    The type is in a column that is named for it or that holds only type labels, or else, with `use_names`, in the
    name of the file or of the row.
    """
    layout, columns = _find_columns(reader, {**_NAME_ROLE, "type": _TYPES, **roles})
    is_candidate = [not layout.has_header or layout.names.count(name) == 1 for name in layout.names]
    others = {str(index): index for index, keep in enumerate(is_candidate) if keep and index not in columns.values()}
    rows = _read_rows(reader, build, layout, columns | others, allow_unknown_contigs=False)
    text = pl.DataFrame([nullify_missing(to_text(values)) for values in rows.drop("chrom", "start", "end")])
    type_column = find_type_column(text, [*others, "name"] if layout.has_header else ["name", *others])
    name_column = "name"
    if type_column == "name" and not layout.has_header and "4" in text and parse_numbers(text["4"]).is_null().all():
        name_column = "4" if text["4"].count() else "name"  # BED with the type before the name.
    no_value = pl.lit(None, pl.String)
    name = pl.lit(text[name_column]) if name_column in text else no_value
    default_type = (
        pl.coalesce(pl.lit(get_filename_type(reader.label)), parse_name_type(name)) if use_names else no_value
    )
    return rows.select(
        "chrom",
        "start",
        "end",
        *(role for role in roles if role in rows),
        name=name,
        type=parse_cnv_type(pl.lit(text[type_column])) if type_column else default_type,
    )


def parse_region(text: str, build: Build) -> pl.DataFrame | None:
    """Return a region such as `chr16:29650840-30200773` as one row of `read_typed_regions`, with no name or type.

    Return None if `text` does not have the form of a region. Raise InputError if it is an invalid one.
    """
    if not is_region_string(text):
        return None
    chrom, start, end = parse_region_string(text)
    if end > build.lengths[chrom]:
        raise InputError(
            f"Region {text!r} ends past the {build.lengths[chrom]:,} bases of chromosome {CHROMOSOMES[chrom]}. "
            f"Use the coordinates of {build.name}."
        )
    return pl.DataFrame([(chrom, start, end, None, None)], _TYPED_SCHEMA, orient="row")


def read_region_sources(sources: Sequence[object], build: Build, *, use_names: bool = True) -> pl.DataFrame:
    """Read the files, frames and strings of a `RegionSources` option, with the columns of `read_typed_regions`."""
    tables = [read_typed_regions(TableReader(source), build, use_names=use_names) for source in expand_sources(sources)]
    regions = (parse_region(source, build) for source in sources if isinstance(source, str))
    return pl.concat([pl.DataFrame(schema=_TYPED_SCHEMA), *tables, *(row for row in regions if row is not None)])


def _is_locus(value: str) -> bool:
    """Exclude the `chr3:1` that is left if a region is split at its thousands separators."""
    return "-" in value and is_region_string(value)


def _find_columns(reader: TableReader, roles: Aliases) -> tuple[Layout, dict[str, int]]:
    if layout := reader.find_header(_is_delimited_region_header) or reader.find_header(_is_region_header):
        return layout, layout.resolve_roles({**INTERVAL_ROLES, **roles})
    if layout := reader.find_headerless_layout(lambda row: is_bed_row(row) and not is_region_string(row[0])):
        return layout, dict(zip(("chrom", "start", "end", next(iter(roles))), range(len(layout.names)), strict=False))
    if layout := reader.find_headerless_layout(lambda row: row[0].isdecimal() and is_bed_row(row[1:])):
        return layout, {"chrom": 1, "start": 2, "end": 3}  # UCSC tables begin with a bin column.
    if layout := reader.find_headerless_layout(lambda row: any(map(_is_locus, row))):
        locus = next(index for index, value in enumerate(layout.names) if _is_locus(value))
        # A band or an empty column is the name only if there is no other.
        indices = (index for index in range(len(layout.names)) if index != locus)
        others = sorted(indices, key=lambda index: bool(_BAND_OR_EMPTY.fullmatch(layout.names[index])))
        return layout, {"locus": locus} | dict(zip([next(iter(roles))], others, strict=False))
    raise reader.build_header_error("is neither BED nor a table with columns for chrom, start and end.")


def _read_rows(
    reader: TableReader, build: Build, layout: Layout, columns: dict[str, int], allow_unknown_contigs: bool
) -> pl.DataFrame:
    rows = reader.read_columns(layout, columns)
    if is_text := "locus" in rows and "chrom" not in rows:
        # ClinGen lists regions whose location is "tbd", and papers start a terminal region at 0.
        locus = pl.col("locus").cast(pl.String)
        rows = rows.filter(locus != "tbd").with_columns(locus.str.replace(":0-", ":1-", literal=True))
    if rows.is_empty():
        raise InputError(f"{reader.label} has no regions.")
    is_bed = is_bed_file(reader) or not (layout.has_header or is_text)
    zero_based = is_bed or reader.has_zero_based_starts(layout, columns)
    remedy = "end its name with .bed"
    rows = parse_regions(rows, build, zero_based=zero_based, allow_unknown_contigs=allow_unknown_contigs, remedy=remedy)
    if rows.is_empty():
        raise InputError(f"{reader.label} has no regions on chromosomes 1 to 22, X or Y.")
    return rows.select("chrom", "start", "end", *(role for role in columns if role not in INTERVAL_ROLES))
