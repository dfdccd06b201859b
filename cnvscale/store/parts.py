"""Encode and write Parquet parts, in the driver or in a worker."""

import io
from dataclasses import dataclass

import polars as pl

from cnvscale.locations import Location
from cnvscale.store.checksums import compute_checksum
from cnvscale.store.files.directories import Directory, open_directory
from cnvscale.store.layout import get_part_path
from cnvscale.store.manifest import Part
from cnvscale.tables import ZERO_BASED_METADATA, Table


def encode_part(table: Table, rows: pl.DataFrame, path: str) -> tuple[Part, bytes]:
    """Return the manifest record and the Parquet content of `rows`, which must already conform to `table`."""
    rows.write_parquet(buffer := io.BytesIO(), compression="snappy", metadata=ZERO_BASED_METADATA)
    content = buffer.getvalue()
    # The schema decides, because the values of a user's own `trait` column must stay out of the manifest.
    traits = rows["trait"].unique(maintain_order=True).drop_nulls().to_list() if "trait" in table.schema else []
    return Part(path=path, rows=rows.height, checksum=compute_checksum(content), traits=traits), content


def write_encoded_part(directory: Directory, part: Part, content: bytes) -> Part:
    """Create the file of a part, and return the record of the file that then exists.

    A retried task or request may find the same rows already written. That file is kept, so that a late attempt
    cannot change a part whose checksum has been recorded.
    """
    try:
        directory.write_file(part.path, content)
    except FileExistsError:
        return part.replace_fields(checksum=compute_checksum(directory.read_file(part.path)))
    return part


@dataclass(frozen=True)
class PartLease:
    """A picklable range of part indexes that workers may write while the marker file exists."""

    root: Location
    marker_path: str
    directory_id: str
    first_index: int

    def get_part_path(self, table_name: str, offset: int) -> str:
        """Return the path of a table's part at `offset` in the range."""
        return get_part_path(table_name, self.directory_id, self.first_index + offset)

    def write_part(self, part: Part, content: bytes) -> Part:
        """Write a part with the marker's permissions, which reflect the driver's umask.

        Raise OSError if the marker is unreadable: the lease has ended, or `root` is another directory on this node.
        """
        directory = open_directory(self.root, self.marker_path)
        directory.read_file(self.marker_path)
        return write_encoded_part(directory, part, content)
