"""Object store clients, glob matching on objects, and local copies of objects for the readers."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import cache
from itertools import pairwise
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile

from obstore.exceptions import BaseError
from obstore.store import ObjectStore, S3Store

from cnvscale.errors import InputError
from cnvscale.locations import S3Url
from cnvscale.store.files.temporary import create_temporary_directory

_CREDENTIAL_VARIABLES = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)

_get_download_directory = cache(create_temporary_directory)  # It is removed when the process ends.


def create_client(url: S3Url) -> ObjectStore:
    """Create a client for the objects under the prefix `url`."""
    # Without a complete pair, the client would query a cloud metadata address.
    if not any(all(map(os.environ.get, names)) for names in _CREDENTIAL_VARIABLES):
        raise InputError(f"{url} needs credentials. Set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION.")
    allow_http = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
    return S3Store(
        url.bucket,
        prefix=url.key or None,
        client_options={"allow_http": allow_http, "timeout": timedelta(hours=1)},  # It covers a whole download.
        retry_config={"max_retries": 5},
    )


@contextmanager
def open_client(url: S3Url, action: str) -> Iterator[ObjectStore]:
    """Yield a client for the prefix `url`, and convert its errors to an OSError that names `action`."""
    try:
        yield create_client(url)
    except BaseError as error:
        raise OSError(f"Could not {action} {url}: {str(error).splitlines()[0]}") from None


@dataclass(frozen=True)
class RemoteObject:
    """One version of an object."""

    url: S3Url
    version: str
    """Changes whenever the content does."""

    def download_file(self) -> Path:
        """Return a cached local copy. It keeps the object's name, from which formats and sample IDs are inferred."""
        version_digest = hashlib.sha256(self.version.encode()).hexdigest()[:16]
        path = Path(_get_download_directory().name, version_digest, self.url.bucket, self.url.key)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with (
                open_client(self.url.parent, f"read {self.url.name} from") as client,
                NamedTemporaryFile(dir=path.parent, delete=False) as partial_file,
            ):
                partial_file.writelines(client.get(self.url.name))
            Path(partial_file.name).replace(path)
        return path


def _has_objects(prefix: S3Url) -> bool:
    with open_client(prefix, "list") as client:
        return bool(next(iter(client.list(chunk_size=1)), None))


def match_objects(pattern: S3Url) -> list[RemoteObject]:
    """List the objects that match a glob, with the rules of a local glob.

    `*` stays within one directory and `**` does not. A name that exists is literal.
    """
    prefix, components = S3Url(f"s3://{pattern.bucket}"), pattern.key.split("/")
    while len(components) > 1 and (not re.search(r"[*?[]", components[0]) or _has_objects(prefix / components[0])):
        prefix /= components.pop(0)
    with open_client(prefix, "list") as client:
        is_recursive = len(components) > 1 or components == ["**"]
        entries = client.list().collect() if is_recursive else client.list_with_delimiter()["objects"]

    children: dict[PurePosixPath, set[PurePosixPath]] = defaultdict(set)
    for path in (PurePosixPath(entry["path"]) for entry in entries):
        for child, parent in pairwise([path, *path.parents]):
            children[parent].add(child)

    def match_component(parent: PurePosixPath, component: str) -> set[PurePosixPath]:
        if parent / component in children[parent]:
            return {parent / component}
        if component == "**":
            return {parent}.union(*(match_component(path, component) for path in children[parent]))
        return {path for path in children[parent] if fnmatchcase(path.name, component)}

    matches = {PurePosixPath()}
    for component in components:
        matches = {path for parent in matches for path in match_component(parent, component)}
    return [
        RemoteObject(prefix / entry["path"], f"{entry['size']} {entry['e_tag'] or entry['last_modified']}")
        for entry in sorted(entries, key=lambda entry: entry["path"])
        if PurePosixPath(entry["path"]) in matches
    ]
