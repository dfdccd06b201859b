"""The study file, and the options of the commands that update studies and maintain stores."""

import os
import re
import tomllib
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cnvscale.errors import InputError, format_suggestion
from cnvscale.options.analysis import AnalysisOptions, ScanOptions
from cnvscale.options.annotation import DisclosureOptions
from cnvscale.options.base import Options, RunOptions, StoreOptions, format_flag
from cnvscale.options.fields import STRING_OR_ARRAY, InputForm, InputStore, LocalPath, Sources, StoreLocation, to_tuple
from cnvscale.options.ingest import IngestOptions
from cnvscale.options.meta import MetaAnalyzeOptions
from cnvscale.options.names import NameOptions
from cnvscale.options.recurrent import CallRecurrentOptions

STUDY_LEVEL_OPTIONS = ("cohort", "out", "results", "withdrawn_from", "threads", "ray")
_META_NAME_SUFFIX = r" (genes|exons|whole genes|windows|regions|recurrent|condition|definitions|min-overlap)( .*)?"
"""What `meta-analyze` can append to an analysis name: a unit or a carrier definition."""


def _parse_literal_paths(value: object) -> tuple[Any, ...]:
    if any(re.search("[*?]", str(path)) for path in to_tuple(value)):
        raise ValueError("list files or directories, not patterns, because the cohort keeps only digests of paths")
    return to_tuple(value)


_SampleIds = Annotated[tuple[str, ...], BeforeValidator(lambda value: tuple(map(str, to_tuple(value))))]
_Paths = Annotated[tuple[StoreLocation, ...], BeforeValidator(_parse_literal_paths), STRING_OR_ARRAY]
_Tables = Annotated[tuple[dict[str, Any], ...], BeforeValidator(to_tuple)]


class DiffOptions(Options):
    """List the loci that are new, lost or changed since the previous run."""

    command_name = "diff"
    result = ("pl.DataFrame", "The `changes` table.")
    positional = ("results",)

    results: InputStore
    """The directory of the results store."""


class WithdrawOptions(Options):
    """Erase samples from every snapshot of a cohort, and exclude them from later ingests. This is irreversible."""

    command_name = "withdraw"
    result = ("Snapshot", "The cohort store.")
    positional = ("cohort",)

    cohort: InputStore
    """The directory of the cohort store."""
    id: Annotated[_SampleIds, InputForm("NamesInput", "append")] = ()
    """A sample ID. For several, repeat the option or write `A,B`."""
    ids: Sources = ()
    """Files with one sample ID per line, or with an ID column."""
    results: Annotated[Sources, InputForm("StoreInput | Sequence[StoreInput]", "extend")] = ()
    """Results stores from which to delete models, checkpoints and individual-level rows."""
    allow_unknown: bool = False
    """Accept IDs that are not in the cohort, and exclude them from later ingests."""
    encoding: str = "utf-8"
    """The encoding of the `--ids` files."""


class CleanOptions(StoreOptions):
    """Delete the files of a cohort or results store that no retained snapshot references."""

    command_name = "clean"
    result = ("int", "The number of deleted files.")

    keep: int | None = Field(None, ge=1)
    """Retain only this many of the latest distinct snapshots. By default, all."""


class VerifyStoreOptions(StoreOptions):
    """Verify every file of a cohort or results store against its checksum."""

    command_name = "verify-store"
    result = ("int", "The number of verified parts.")


class StudyOptions(RunOptions):
    """Update a study: ingest new files, rerun the analyses whose inputs changed, and write the report."""

    command_name = "run"
    positional = ("study",)

    study: LocalPath
    """The study's TOML file."""


class StudySettings(DisclosureOptions):
    """A study for `cnvscale run`."""

    cohort: StoreLocation | None = None
    """The directory of the cohort store."""
    results: StoreLocation
    """The directory of the results store."""
    report: StoreLocation | None = None
    """The HTML file to write. By default, `report.html` in the results directory."""
    withdrawn: Sources = ()
    """Files with the IDs of withdrawn samples."""
    archived: _Paths = ()
    """Call files, or directories of them, whose calls stay in the cohort after the files are deleted."""
    retracted: _Paths = ()
    """Input files, or directories of them, whose data are removed from the cohort, even if the files exist."""
    corrected: _Paths = ()
    """Call files, or directories of them, whose new content replaces the old however many carriers it loses."""
    untracked_data: Literal["keep", "drop"] | None = None
    """Whether to `keep` or `drop` cohort data that no study file accounts for, as after a manual `ingest`."""
    ingest: _Tables = ()


@dataclass(frozen=True)
class Study:
    """A validated study file."""

    settings: StudySettings
    ingests: list[IngestOptions]
    analyses: list[tuple[str, RunOptions]]
    """Each table's name and options, in the order of execution."""
    path: Path


def find_study_analyses() -> dict[str, type[RunOptions]]:
    """Return the model of each analysis table of a study file, by table name, in the order of execution."""
    models = sorted(RunOptions.find_command_models(), key=lambda model: (model.study_order or 0, model.command_name))
    return {model.get_function_name(): model for model in models if model.study_order}


def is_repeatable(model: type[Options]) -> bool:
    """Return whether a study can have several tables of this command, which needs `--name` to tell them apart."""
    return issubclass(model, NameOptions)


def read_study(path: Path, run_options: RunOptions | None = None) -> Study:
    """Parse a study file and validate all of it. Every table gets the `threads` and `ray` of `run_options`."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    document, models = _expand_variables(document, path), find_study_analyses()
    for key in document.keys() - (keys := [*StudySettings.model_fields, *models]):
        raise InputError(f"{path}: There is no option {key!r}.{format_suggestion(key, keys)}")
    tables = {name: document.pop(name) for name in models if name in document}

    def validate_values[Model: Options](model: type[Model], values: dict[str, Any], section: str) -> Model:
        try:
            return model.from_mapping(path.absolute().parent, values, "`{}`".format)
        except InputError as error:
            raise InputError(f"{path}{section}: {format_flags_as_keys(str(error))}") from None

    settings = validate_values(StudySettings, document, "")
    shared = {"cohort": settings.cohort, "out": settings.results, "results": settings.results}
    shared |= {name: getattr(run_options, name, None) for name in RunOptions.model_fields}

    def validate_table[Model: Options](model: type[Model], values: object) -> Model:
        name = model.get_function_name()
        if not isinstance(values, dict):
            raise InputError(f"{path}: `{name}` must be a table, written [{name}], not {values!r:.80}.")
        for key in values.keys() & STUDY_LEVEL_OPTIONS:
            raise InputError(f"{path}, [{name}]: `{key}` is set for the whole study, not in one table.")
        if "cohort" in model.model_fields and settings.cohort is None:
            raise InputError(f"{path}: [{name}] needs `cohort`, the cohort's directory, at the top of the file.")
        inherited = {key: value for key, value in shared.items() if key in model.model_fields}
        return validate_values(model, values | inherited, f", [{name}]")

    if settings.withdrawn and settings.cohort is None:
        raise InputError(f"{path}: `withdrawn` needs `cohort`, the store that records the withdrawals.")
    if settings.report and not settings.report.name.lower().endswith((".html", ".htm")):
        raise InputError(f"{path}: `report` must be an .html file, not {settings.report.name!r}.")
    for key in ("archived", "retracted", "corrected", "untracked_data"):
        if getattr(settings, key) and not settings.ingest:
            raise InputError(f"{path}: `{key}` has no effect without an [[ingest]] table.")
    repeats = {name: to_tuple(value) if is_repeatable(models[name]) else (value,) for name, value in tables.items()}
    analyses = [(name, validate_table(models[name], values)) for name in tables for values in repeats[name]]
    _validate_distinct_keys([options for _, options in analyses if isinstance(options, AnalysisOptions)], path)
    _validate_meta_analyses([options for _, options in analyses], path)
    return Study(settings, [validate_table(IngestOptions, values) for values in settings.ingest], analyses, path)


def format_flags_as_keys(message: str) -> str:
    """Return `message`, followed by the study key of each declared flag that it names."""
    keys = {format_flag(field): field for model in RunOptions.find_command_models() for field in model.model_fields}
    words = dict.fromkeys(word.rstrip(".,:;") for word in message.split())
    translations = ", ".join(f"{word} is `{keys[word]}`" for word in words if word in keys)
    return f"{message} In a study file, {translations}." if translations else message


def _validate_distinct_keys(analyses: list[AnalysisOptions], path: Path) -> None:
    for first, second in combinations(analyses, 2):
        may_overlap = _may_share_trait(first.trait, second.trait)
        has_rows_without_trait = isinstance(first, CallRecurrentOptions)
        if first.analysis_name == second.analysis_name and (may_overlap or has_rows_without_trait):
            raise InputError(
                f"{path}: two [[{first.get_function_name()}]] tables are named {first.analysis_name!r}, so one could "
                "replace the other's results. Give each its own `name`."
            )


def _may_share_trait(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    traits = [trait.lower() for trait in (*first, *second)]
    return len(set(traits)) < len(traits) or bool(re.search(r"[*?[]", "".join(traits)))


def _validate_meta_analyses(analyses: list[RunOptions], path: Path) -> None:
    """Raise if two meta-analyses could have the same key, or if one needs rows that a scan's `max_p` drops."""
    tables = [options for options in analyses if isinstance(options, MetaAnalyzeOptions)]
    for first, second in combinations(sorted(tables, key=lambda options: options.analysis_name), 2):
        may_share_name = re.fullmatch(f"{re.escape(first.analysis_name)}({_META_NAME_SUFFIX})?", second.analysis_name)
        if may_share_name and _may_share_trait(first.trait or ("*",), second.trait or ("*",)):
            raise InputError(
                f"{path}: two [[meta_analyze]] tables can write an analysis named {second.analysis_name!r}, so one "
                "could replace the other's results. Give each its own `name`."
            )
    if any(not options.trait and not options.analysis for options in tables):
        for scan in (options for options in analyses if isinstance(options, ScanOptions) and options.max_p < 1):
            raise InputError(
                f"{path}: [meta_analyze] needs every row of {scan.analysis_name!r}, which has `max_p` = "
                f"{scan.max_p:g}. Set it to 1, or select other scans with `analysis` in [meta_analyze]."
            )


def _expand_variables(value: Any, path: Path) -> Any:
    def get_variable(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise InputError(f"{path} uses {match[0]}, but that environment variable is not set.")
        return os.environ[match[1]]

    if isinstance(value, dict):
        return {key: _expand_variables(item, path) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand_variables(item, path) for item in value]
    return re.sub(r"\$\{(\w+)\}", get_variable, value) if isinstance(value, str) else value
