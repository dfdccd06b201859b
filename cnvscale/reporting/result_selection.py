"""Select the results that an export writes as one file for each analysis and trait."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.options.export import ExportOptions
from cnvscale.store.files.sources import compute_text_digest
from cnvscale.store.manifest import Run
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import RECURRENT_CNVS, REGIONS, SEGMENTS, TRAITS, Table

_TEST_TABLES = SEGMENTS, REGIONS, RECURRENT_CNVS
_MAX_STEM_LENGTH = 100


@dataclass(frozen=True)
class TraitResult:
    """One trait's tests under one analysis name."""

    store: Snapshot
    run: Run
    table: Table
    """`segments`, `regions` or `recurrent_cnvs`."""
    summary: dict[str, Any]
    """The trait's row of `traits`."""

    @property
    def trait(self) -> str:
        """The trait's name."""
        return str(self.summary["trait"])

    @property
    def file_stem(self) -> str:
        """A file name without a suffix, which no other trait or analysis has on any file system."""
        names = self.trait, self.run.analysis.replace(" ", "-")
        stem = ".".join(re.sub(r"^-|[^a-z0-9_-]", "_", name.lower()) for name in names)[:_MAX_STEM_LENGTH]
        is_unique = stem == ".".join(names) and ("-" not in self.run.analysis.removeprefix(self.run.command))
        return stem if is_unique else f"{stem}.{compute_text_digest(self.trait, self.run.analysis)[:8]}"

    def read_rows(self, table: Table | None = None) -> pl.DataFrame:
        """Read the trait's rows of `table`, by default those of its tests. Other traits' parts are not opened."""
        parts = self.store.manifest.tables.get((table := table or self.table).name, [])
        frames = (
            self.store.read_part(part) for part in parts if part.run_id == self.run.id and self.trait in part.traits
        )
        return pl.concat(
            [table.build_frame([]), *(table.conform_frame(rows.filter(trait=self.trait)) for rows in frames)]
        )


def list_results(store: Snapshot, commands: Collection[str]) -> list[TraitResult]:
    """Return each trait's tests by one of `commands`. Raise if there are none."""
    if store.manifest.format_version == 1:
        raise InputError(f"The results in {store.root} predate the columns that this needs. Run the scan again.")
    rows = store[TRAITS.name].filter(pl.col("trait").is_not_null()).to_dicts() if TRAITS.name in store else []
    summaries, results = {(row["analysis"], row["trait"]): row for row in rows}, []
    for run in (run for run in store.manifest.runs if run.command in commands):
        table = next((each for each in _TEST_TABLES if each.name in run.tables), None)
        keys = (key for trait in run.traits if (key := (run.analysis, trait)) in summaries)
        results += [TraitResult(store, run, table, summaries[key]) for key in keys] if table else []
    if not results:
        raise InputError(f"{store.root} has no tests of a trait by {' or '.join(f'`{name}`' for name in commands)}.")
    return results


def select_results(options: ExportOptions, commands: Collection[str]) -> list[TraitResult]:
    """Return the tests of `commands` that `--trait` and `--analysis` select. Raise if a name matches none."""
    results = list_results(Snapshot.open(options.store, "results"), commands)
    analyses = match_names([each.run.analysis for each in results], options.analysis, "--analysis")
    results = [each for each in results if each.run.analysis in analyses]
    traits = match_names([each.trait for each in results], options.trait, "--trait")
    return [each for each in results if each.trait in traits]


def match_names(names: Sequence[str], patterns: Sequence[str], flag: str | None) -> set[str]:
    """Return the names that any pattern matches, or all. With the option's `flag`, each pattern must match one."""
    selected = set() if patterns else set(names)
    for pattern in patterns:
        matches = {pattern} & set(names) or {name for name in names if fnmatchcase(name.lower(), pattern.lower())}
        if flag and not matches:
            raise InputError(f"{flag} {pattern!r} matches nothing. Choose from {format_values(dict.fromkeys(names))}.")
        selected |= matches
    return selected


def validate_new_files(paths: Iterable[Path], overwrite: bool) -> None:
    """Raise if writing `paths` would replace a file without `--overwrite`."""
    if not overwrite and (existing := next((path for path in paths if path.exists()), None)):
        raise InputError(f"{existing} exists. Use another --out, or pass --overwrite.")
