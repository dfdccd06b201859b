"""Keep a study's report up to date. A trailing comment has the digest of its inputs and marks it as cnvscale's."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from cnvscale.errors import InputError
from cnvscale.locations import Location, S3Url
from cnvscale.options.study import StudySettings
from cnvscale.store.files.directories import open_directory
from cnvscale.store.files.sources import compute_text_digest
from cnvscale.store.provenance import compute_code_digest, compute_store_digest
from cnvscale.store.result_upgrade import upgrade_results
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import open_transaction

log = logging.getLogger(__name__)

_DEFAULT_NAME = "report.html"
_TITLE = b"<title>CNV association report</title>"
_DIGEST_COMMENT = re.compile(rb"<!-- [0-9a-f]{64} -->\n")
_DIGEST_COMMENT_LENGTH = 74
_HIDDEN_COUNTS = re.compile(rb'<p class="warning">Counts from 1 to (\d+) are hidden')


def validate_report_path(settings: StudySettings) -> None:
    """Raise if the default path holds a file that is not a report. An explicit `report` path may be overwritten."""
    location = settings.results / _DEFAULT_NAME
    if settings.report is None and (page := _read_page(location)) and _TITLE not in page:
        raise InputError(f"{location} exists and is not a cnvscale report. Move it, or set `report` to another file.")


def update_report(results: Snapshot, settings: StudySettings) -> Snapshot:
    """Write the report if it is stale, or delete it if there are no runs. Return the latest snapshot.

    A non-default location is committed to the manifest, so that a withdrawal can find the report.
    """
    location = settings.report or settings.results / _DEFAULT_NAME
    if not results.manifest.runs:
        if _is_study_report(_read_page(location)):
            open_directory(location.parent).delete_files([location.name])
        return results
    if (name := _format_location(location, results.root)) not in (_DEFAULT_NAME, *results.manifest.reports):
        results = upgrade_results(results)
        with open_transaction(results) as writer:
            results = writer.commit(results, {}, reports=[*results.manifest.reports, name])
    _write_report(results, location, settings.min_count)
    return results


def clear_study_reports(results: Snapshot) -> None:
    """Overwrite each study report, as it plots individual calls, with a stub that keeps its mode and `min_count`."""
    for location, min_count in _find_reports(results):
        notice = "<p>A withdrawal has cleared this report. Run the study again.</p>"
        notice += f'<p class="warning">Counts from 1 to {min_count - 1} are hidden.</p>' * (min_count > 1)
        _write_page(results, location, _TITLE + f"{notice}<!-- {'0' * 64} -->\n".encode())


def rewrite_study_reports(results: Snapshot) -> None:
    """Regenerate each study report of `results`, with the `min_count` that it had."""
    for location, min_count in _find_reports(results):
        _write_report(results, location, min_count)


def _write_report(results: Snapshot, location: Location, min_count: int) -> None:
    """Write the page unless its digest comment matches the current code, store and `min_count`."""
    run_ids = (run.id for run in results.manifest.runs)
    digest = compute_text_digest(compute_code_digest(), compute_store_digest(results), str(min_count), *run_ids)
    comment = f"<!-- {digest} -->\n".encode()
    if not (is_current := _read_page(location).endswith(comment)):
        from cnvscale.reporting.report import render_report

        _write_page(results, location, render_report(results, min_count)[0].encode() + comment)
    log.info("The report is %s: %s", "up to date" if is_current else "written", location)


def _format_location(location: Location, root: Location) -> str:
    """Return `location` relative to `root` if possible, so that it stays valid when a study is moved or copied."""
    if isinstance(location, Path) and isinstance(root, Path):
        return os.path.relpath(location.parent.resolve() / location.name, root.resolve())
    return str(location).removeprefix(f"{root}/")


def _find_reports(results: Snapshot) -> Iterator[tuple[Location, int]]:
    """Yield the location and `min_count` of each page that a study wrote from these results."""
    for name in (_DEFAULT_NAME, *results.manifest.reports):
        is_url, is_absolute = name.startswith("s3://"), name.startswith("/")
        location = S3Url(name) if is_url else Path(name) if is_absolute else results.root / name
        if _is_study_report(page := _read_page(location)):
            yield location, int(match[1]) + 1 if (match := _HIDDEN_COUNTS.search(page)) else 1
        elif name != _DEFAULT_NAME:
            log.warning("A study's report is no longer at %s. If it was moved, delete the moved file.", location)


def _is_study_report(page: bytes) -> bool:
    return _TITLE in page and _DIGEST_COMMENT.fullmatch(page[-_DIGEST_COMMENT_LENGTH:]) is not None


def _write_page(results: Snapshot, location: Location, content: bytes) -> None:
    is_new_in_store = isinstance(location, Path) and location.parent == results.root and not location.exists()
    directory = results.directory if is_new_in_store else open_directory(location.parent, location.name)
    directory.write_file(location.name, content, replace=True)


def _read_page(location: Location) -> bytes:
    try:
        return open_directory(location.parent).read_file(location.name)
    except OSError:
        return b""
