"""Locations of files and stores: a local path or an S3 URL."""

from pathlib import Path, PurePosixPath


class S3Url:
    """The URL of an object, a prefix or a glob on S3, with the part of `Path`'s interface that stores need."""

    def __init__(self, url: str) -> None:
        self.bucket, _, key = url.removeprefix("s3://").partition("/")
        self.key = key.strip("/")
        if not self.bucket or {".", ".."} & set(key.split("/")) or "//" in self.key:
            raise ValueError("write it as s3://BUCKET/KEY")

    def __truediv__(self, path: str) -> S3Url:
        return S3Url(f"{self}/{path}")

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".rstrip("/")

    @property
    def name(self) -> str:
        """The last component of the key."""
        return PurePosixPath(self.key).name

    @property
    def parent(self) -> S3Url:
        """The URL without the last component of the key."""
        return S3Url(f"s3://{self.bucket}/{self.key.rpartition('/')[0]}")


Location = Path | S3Url
