"""Digests that identify an ingest by its files and options. Manifests store them, so their values must not change."""

from cnvscale.locations import Location
from cnvscale.options.ingest import IngestOptions
from cnvscale.store.files.sources import compute_text_digest, list_file_versions

_MERGE_OPTIONS = ("assign", "replace", "append", "samples_from_calls")
"""The options that take effect only after parsing."""


def compute_ingest_key(options: IngestOptions) -> str | None:
    """Return a digest of all the files and options, or None if there are no calls or an input is a data frame."""
    calls, samples, chain = map(list_file_versions, (options.calls, options.samples, filter(None, [options.chain])))
    if not calls or samples is None or chain is None:
        return None
    settings = serialize_settings(options)
    file_keys = sorted(compute_file_key(settings, path, version) for path, version in calls.items())
    return compute_text_digest(settings, *file_keys, "samples", *samples.values())


def compute_parsing_digest(options: IngestOptions) -> str:
    """Return a digest of the options that determine how a call file is parsed."""
    return compute_text_digest(serialize_settings(options, *_MERGE_OPTIONS))


def serialize_settings(options: IngestOptions, *excluded: str) -> str:
    """Serialize the non-default options that are not `excluded`, followed by the digest of the chain file."""
    settings = options.drop_data_options().model_dump_json(exclude={"threads", "ray", *excluded}, exclude_defaults=True)
    return settings + "".join((list_file_versions(filter(None, [options.chain])) or {}).values())


def compute_file_key(settings: str, path: Location, version: str) -> str:
    """Return a digest of a file's settings, content version and base name, from which some formats take the ID."""
    return compute_text_digest(settings, path.name, version)
