"""Write a stream of rows as parts of bounded size."""

from dataclasses import dataclass, field

import polars as pl

from cnvscale.store.manifest import Part
from cnvscale.store.transaction import Transaction
from cnvscale.tables import Table

_ROWS_PER_PART = 1_000_000


@dataclass
class PartBuffer:
    """The parts of `table` that have been written, and the rows that have not."""

    writer: Transaction
    table: Table
    _parts: list[Part] = field(default_factory=list)
    _frames: list[pl.DataFrame] = field(default_factory=list)
    _row_count: int = 0

    def add_rows(self, rows: pl.DataFrame) -> None:
        """Buffer `rows`, and write a part if the buffer is full."""
        self._frames.append(self.table.conform_frame(rows))
        self._row_count += rows.height
        if self._row_count >= _ROWS_PER_PART:
            self.flush_parts()

    def add_sample_lists(self, rows: pl.DataFrame) -> None:
        """Add a row for each ID in the lists of `sample_id`, expanding about one part at a time."""
        rows = rows.filter(pl.col("sample_id").list.len() > 0)
        part_index = pl.col("sample_id").list.len().cast(pl.Int64).cum_sum() // _ROWS_PER_PART
        for _, chunk in rows.group_by(part_index.alias("part"), maintain_order=True):
            self.add_rows(chunk.explode("sample_id"))

    def add_product(self, rows: pl.DataFrame, sample_ids: pl.Series) -> None:
        """Add each of `rows` once for each of `sample_ids`, which must not be empty."""
        for chunk in rows.iter_slices(max(1, _ROWS_PER_PART // len(sample_ids))):
            self.add_rows(chunk.join(sample_ids.to_frame("sample_id"), how="cross"))

    def flush_parts(self) -> list[Part]:
        """Write the buffered rows, and return all the parts."""
        if self._row_count:
            self._parts.append(self.writer.write_part(self.table, pl.concat(self._frames)))
        self._frames, self._row_count = [], 0
        return self._parts
