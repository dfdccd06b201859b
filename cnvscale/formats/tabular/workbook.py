"""Read Excel workbooks."""

from functools import partial
from pathlib import Path

import fastexcel
import polars as pl

from cnvscale.errors import InputError, format_values


def read_workbook(path: Path) -> pl.DataFrame:
    """Return the only worksheet that holds a table, as strings, with one row for each worksheet row."""
    try:
        workbook = fastexcel.read_excel(path.read_bytes())
        load_sheet = partial(workbook.load_sheet, header_row=None, skip_rows=0, dtypes="string")
        nonempty = {sheet.name: sheet.to_polars() for sheet in map(load_sheet, workbook.sheet_names) if sheet.height}
    except fastexcel.FastExcelError as error:
        raise InputError(f"{path} is not a readable Excel workbook ({str(error).splitlines()[0]}).") from None
    tables = {name: table for name, table in nonempty.items() if table.width > 1} or nonempty
    if not tables:
        raise InputError(f"{path} is empty.")
    if len(tables) > 1:
        raise InputError(f"{path} has tables on several worksheets ({format_values(tables)}). Save one as a file.")
    return next(iter(tables.values())).select(pl.all().str.strip_chars().replace("", None))
