"""The paths that a store writes. Any other file under its root belongs to the user."""

import re
from uuid import uuid4

from cnvscale.store.files.directories import Directory
from cnvscale.store.files.local import PARTIAL_SUFFIX
from cnvscale.tables import TABLES

MANIFESTS_DIRECTORY, TABLES_DIRECTORY, WORK_DIRECTORY = "manifests", "tables", "work"
MANIFEST_PATH = re.compile(rf"{MANIFESTS_DIRECTORY}/(\d{{8}})\.json")

_CHECKPOINTS = rf"{WORK_DIRECTORY}/[0-9a-f]{{32}}"
# Apart from manifests, every generated path contains a random ID or a digest, which no user's file has by chance.
_OWNED_PATH = re.compile(
    rf"(?:{MANIFEST_PATH.pattern}"
    rf"|(?:{_CHECKPOINTS}/)?{TABLES_DIRECTORY}/(?:{'|'.join(TABLES)})/[0-9a-f]{{12}}/part-\d{{5,}}\.parquet"
    rf"|{TABLES_DIRECTORY}/lease-[0-9a-f]{{12}}/lease"
    rf"|{_CHECKPOINTS}/[0-9a-f]{{16}}-\d+/\d{{9}}\.zip"
    rf"|{WORK_DIRECTORY}/training-[0-9a-f]{{32}}/.+"
    rf")(?:{PARTIAL_SUFFIX})?"
)


def generate_id() -> str:
    """Return 12 random hexadecimal digits, which identify a run, a table directory or a lease."""
    return uuid4().hex[:12]


def get_manifest_path(snapshot_number: int) -> str:
    """Return the path of a snapshot's manifest."""
    return f"{MANIFESTS_DIRECTORY}/{snapshot_number:08d}.json"


def get_part_path(table_name: str, directory_id: str, index: int) -> str:
    """Return the path of a part. File names sort by `index`."""
    return f"{TABLES_DIRECTORY}/{table_name}/{directory_id}/part-{index:08d}.parquet"


def generate_lease_path() -> str:
    """Return a new path for the marker file of a `PartLease`."""
    return f"{TABLES_DIRECTORY}/lease-{generate_id()}/lease"


def list_owned_files(directory: Directory, *prefixes: str) -> list[str]:
    """List the files that the store wrote under `prefixes` (by default, anywhere), including partial ones."""
    prefixes = prefixes or (MANIFESTS_DIRECTORY, TABLES_DIRECTORY, WORK_DIRECTORY)
    return [path for prefix in prefixes for path in directory.list_paths(prefix) if _OWNED_PATH.fullmatch(path)]
