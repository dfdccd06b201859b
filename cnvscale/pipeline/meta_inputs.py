"""Find the summaries of `meta-analyze`, group them by unit and trait, and check that they can be combined."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from cnvscale.errors import InputError, format_values
from cnvscale.formats.summaries import SUFFIX, Summary, SummaryManifest
from cnvscale.options.base import format_flag
from cnvscale.options.meta import MetaAnalyzeOptions
from cnvscale.pipeline.meta_overlap import OverlapDetector
from cnvscale.pipeline.summary_sources import name_directories, resolve_summary_source
from cnvscale.reporting.result_selection import TraitResult, list_results, match_names
from cnvscale.reporting.summary_export import SUMMARIZED_COMMANDS, write_summaries
from cnvscale.store.files.temporary import create_temporary_directory
from cnvscale.store.snapshot import Snapshot

log = logging.getLogger(__name__)

_MIN_DISTINCTIVE_ROW_COUNT = 10
"""With fewer rows at which a call starts, two cohorts can have the same counts by chance."""

type CohortSummaries = dict[str, Summary]
"""One trait's summaries, by the name of their cohort."""


@dataclass(frozen=True)
class MetaAnalysis:
    """The summaries of one unit, such as segments, under one definition of a carrier."""

    name: str
    traits: dict[str, CohortSummaries]
    has_temporary_files: bool

    @property
    def summaries(self) -> list[Summary]:
        """Those of all traits."""
        return [summary for cohorts in self.traits.values() for summary in cohorts.values()]


@dataclass(frozen=True)
class _Input:
    summary: Summary
    directory: str
    """The directory that holds the file, or the results store that it came from."""
    is_temporary: bool = False

    @property
    def label(self) -> str:
        return self.directory if self.is_temporary else str(self.summary.location)

    @property
    def cohort_key(self) -> tuple[str, str | None, str | None]:
        """Equal for the traits of one scan."""
        return self.directory, self.summary.manifest.cohort_digest, self.summary.manifest.analysis


@contextmanager
def open_meta_analyses(options: MetaAnalyzeOptions) -> Iterator[list[MetaAnalysis]]:
    """Yield the analyses that have at least two cohorts. Raise if there is none, or if any summaries conflict."""
    with create_temporary_directory() as directory:
        inputs = list(_open_inputs(options, Path(directory)))
        _validate_equal(inputs, "genome builds", lambda each: each.build, "Lift one cohort over with `ingest --chain`.")
        analyses = _group_inputs(inputs, options)
        for analysis in analyses[1:]:  # Each analysis is a commit, so damage must be found before the first.
            for summary in analysis.summaries:
                summary.verify_tables()
        yield analyses


def _open_inputs(options: MetaAnalyzeOptions, scratch_directory: Path) -> Iterator[_Input]:
    """Yield the summaries that --analysis and --trait select. Those of a results store are written first."""
    sources = [_list_candidates(value) for value in options.summaries]
    names = [_get_names(each) for source in sources for each in source]
    analyses = match_names([analysis for analysis, _ in names], options.analysis, "--analysis")
    traits = match_names([trait for analysis, trait in names if analysis in analyses], options.trait, "--trait")
    for number, source in enumerate(sources, 1):
        selected = [each for each in source if (pair := _get_names(each))[0] in analyses and pair[1] in traits]
        if not selected:
            log.warning("Skipped input %d of SUMMARIES, in which --analysis and --trait select nothing.", number)
        yield from (_Input(each, str(each.location.parent)) for each in selected if isinstance(each, Summary))
        if results := [each for each in selected if isinstance(each, TraitResult)]:
            label = f"cohort_{number}" if results[0].store.temporary else str(results[0].store.root)
            paths = write_summaries(results, scratch_directory / str(number), False)
            yield from (_Input(Summary.from_location(path), label, True) for path in paths)


def _list_candidates(value: object) -> Sequence[Summary | TraitResult]:
    if isinstance(source := resolve_summary_source(value), Snapshot):
        return list_results(source, SUMMARIZED_COMMANDS)
    return [Summary.from_location(location) for location in source]


def _get_names(candidate: Summary | TraitResult) -> tuple[str, str]:
    """Return the names of the analysis and the trait."""
    if isinstance(candidate, Summary):
        return candidate.manifest.analysis, candidate.manifest.trait
    return candidate.run.analysis, candidate.trait


def _group_inputs(inputs: Sequence[_Input], options: MetaAnalyzeOptions) -> list[MetaAnalysis]:
    groups = defaultdict[tuple[str, str], dict[str, list[_Input]]](dict)
    for each in inputs:
        manifest = each.summary.manifest
        rule = ", ".join(f"{format_flag(name)} {value}" for name, value in sorted(manifest.rule.items()))
        groups[manifest.unit, rule].setdefault(manifest.trait, []).append(each)
    descriptions = {key: key[0] + f" ({key[1]})" * bool(key[1]) for key in groups}
    shared = {key: traits for key, traits in sorted(groups.items()) if any(len(each) > 1 for each in traits.values())}
    if not shared:
        found = [f"{trait} by {descriptions[key]}" for key, traits in groups.items() for trait in traits]
        raise InputError(
            "A meta-analysis needs two cohorts with the same trait name, unit and definition of a carrier. "
            f"There is one summary each of {format_values(found, 8)}."
        )
    for key in (key for key in groups if key not in shared):
        directories = dict.fromkeys(each.directory for members in groups[key].values() for each in members)
        log.warning(
            "Skipped the summaries by %s in %s, as no other cohort has their traits with that unit and those options.",
            descriptions[key],
            ", ".join(directories),
        )
    labels, analyses = name_directories({each.directory for each in inputs}), []
    for (unit, rule), traits in shared.items():
        for members in traits.values():
            _validate_trait(members, options)
        _validate_disjoint_samples(traits.values())
        if names := [trait for trait, members in traits.items() if len(members) == 1]:
            log.warning("Only one cohort has a summary by %s of %s.", descriptions[unit, rule], format_values(names))
        words = [
            options.analysis_name,
            *[unit] * (unit != "segments" and (len(shared) > 1 or not options.name)),
        ]
        words += [rule.replace("--", "").replace(",", "")] * (bool(rule) and sum(key[0] == unit for key in shared) > 1)
        by_trait = {trait: _name_cohorts(members, labels) for trait, members in sorted(traits.items())}
        is_temporary = any(each.is_temporary for members in traits.values() for each in members)
        analyses.append(MetaAnalysis(" ".join(words), by_trait, is_temporary))
    return sorted(analyses, key=lambda each: each.summaries[0].manifest.unit == "segments")  # Printed last.


def _name_cohorts(members: Sequence[_Input], labels: dict[str, str]) -> CohortSummaries:
    names = [labels[each.directory] for each in members]
    suffixes = [each.summary.manifest.analysis for each in members]
    if len(set(zip(names, suffixes, strict=True))) < len(members):
        suffixes = [each.summary.location.name.removesuffix(SUFFIX) for each in members]
    names = [f"{name}/{end}" if names.count(name) > 1 else name for name, end in zip(names, suffixes, strict=True)]
    return dict(sorted(zip(names, (each.summary for each in members), strict=True), key=lambda pair: pair[0]))


def _validate_trait(members: Sequence[_Input], options: MetaAnalyzeOptions) -> None:
    trait = repr(members[0].summary.manifest.trait)
    _validate_equal(members, f"kinds of the trait {trait}", lambda each: each.kind, "Scan it as one kind in all.")
    _validate_equal(members, f"transforms of {trait}", lambda each: each.transform, "Scan with one --transform in all.")
    if not options.mixed_case_codes:
        remedy = "Check --case in each scan. If these values all mean a case, pass --mixed-case-codes."
        _validate_equal(members, f"case codings of {trait}", lambda each: (each.case_value or "").lower(), remedy)
    for first, second in combinations(members, 2):
        if _is_same_cohort(first.summary, second.summary):
            raise _build_duplicate_error(first, second)


def _validate_disjoint_samples(traits: Iterable[Sequence[_Input]]) -> None:
    """Raise if one cohort contains another, and warn if two intersect. Each pair is compared on one trait."""

    def count_informative_samples(members: Sequence[_Input]) -> int:
        counts = ((each.summary.manifest.sample_count, each.summary.manifest.case_count) for each in members)
        return min(total // 2 if cases is None else min(cases, total - cases) for total, cases in counts)

    compared_pairs = set[frozenset[tuple[str, str | None, str | None]]]()
    for members in sorted(traits, key=count_informative_samples, reverse=True):
        detector = OverlapDetector()
        for first, second in combinations(members, 2):
            if (pair := frozenset((first.cohort_key, second.cohort_key))) in compared_pairs:
                continue
            compared_pairs.add(pair)
            if (overlap := detector.classify_overlap(first.summary, second.summary)) == "nested":
                raise _build_duplicate_error(first, second)
            if overlap == "partial":
                log.warning(
                    "%s and %s appear to share samples: calls with the same start have carriers with similar values "
                    "of the trait. Shared samples make p too small, so scan one cohort again with --remove.",
                    first.label,
                    second.label,
                )


def _build_duplicate_error(first: _Input, second: _Input) -> InputError:
    analyses = dict.fromkeys(each.summary.manifest.analysis for each in (first, second))
    return InputError(
        f"{first.label} and {second.label} are summaries of {first.summary.manifest.trait!r} in the same cohort "
        f"(analysis {format_values(analyses)}), whose samples would count twice. Pass only one of them"
        f"{', or select one with --analysis' * (len(analyses) > 1)}."
    )


def _is_same_cohort(first_summary: Summary, second_summary: Summary) -> bool:
    """Compare the digests. Two different subgroups of one store are left to `_validate_disjoint_samples`."""
    first, second = first_summary.manifest, second_summary.manifest
    if not first.row_counts.keys() & second.row_counts.keys():
        return first == second
    if first.counts_digest == second.counts_digest:
        columns = (first_summary.read_table(chrom, ["new_carriers"]).to_series() for chrom in first.row_counts)
        if sum(column.gt(0).sum() for column in columns) >= _MIN_DISTINCTIVE_ROW_COUNT:
            return True
    subgroups = {first.subgroup_digest, second.subgroup_digest}
    is_same_store = first.cohort_digest is not None and first.cohort_digest == second.cohort_digest
    return is_same_store and (len(subgroups) == 1 or None in subgroups)


def _validate_equal(
    inputs: Sequence[_Input], subject: str, get_value: Callable[[SummaryManifest], object], remedy: str
) -> None:
    examples = {get_value(each.summary.manifest): each.label for each in reversed(inputs)}
    if len(examples) > 1:
        listed = ", and ".join(f"{value!r} in {label}" for value, label in reversed(examples.items()))
        raise InputError(f"The summaries have different {subject}: {listed}. {remedy}")
