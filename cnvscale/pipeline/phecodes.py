"""Map diagnosis records to phecodes: read the inputs, report what did not match, and write the tables."""

import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.calls.column_options import SAMPLE_ROLES, validate_columns
from cnvscale.formats.phecodes import output
from cnvscale.formats.phecodes.dates import BIRTH_ROLES, read_births
from cnvscale.formats.phecodes.maps import MAP_ROLES, read_phecode_map
from cnvscale.formats.phecodes.records import RECORD_ROLES, Records, read_records
from cnvscale.formats.samples.identifiers import SampleIndex, validate_no_respelled_ids
from cnvscale.formats.samples.reader import read_samples
from cnvscale.formats.samples.withdrawn import WithdrawnIds
from cnvscale.formats.tabular.tsv import escape_formulas
from cnvscale.methods.phecodes.matching import AMBIGUOUS, EXACT, PREFIX, UNMAPPED
from cnvscale.methods.phecodes.status import STATUSES, StatusBlock, count_statuses, iterate_status_blocks
from cnvscale.options.phecodes import MapPhecodesOptions
from cnvscale.store.files.sources import expand_sources, get_extension
from cnvscale.store.snapshot import Snapshot, is_store

log = logging.getLogger(__name__)

_MATCH_MESSAGES = {
    PREFIX: (logging.INFO, "are more specific than the map's, and were mapped by their longest prefix"),
    UNMAPPED: (logging.WARNING, "are not in the map"),
    AMBIGUOUS: (
        logging.WARNING,
        "may be ICD-9 or ICD-10, so they make a sample neither a case nor a control until --vocabulary or a column "
        "gives the version",
    ),
}


def map_records(options: MapPhecodesOptions) -> dict[str, Path]:
    """Write the traits and their companion tables, and return the path of each."""
    paths = output.get_output_paths(options.out)
    store = Snapshot.open(options.samples, "cohort").open_latest() if is_store(options.samples) else None
    record_sources, map_sources = expand_sources(options.records), expand_sources(options.map)
    stored_samples = store.samples if store else None
    sample_sources = expand_sources([options.samples]) if stored_samples is None else [stored_samples]
    output.validate_output_paths(paths, [*record_sources, *map_sources, *sample_sources])
    sample_roles = [*BIRTH_ROLES, *(() if store else SAMPLE_ROLES)]
    validate_columns(options, (record_sources, RECORD_ROLES), (map_sources, MAP_ROLES), (sample_sources, sample_roles))
    if (samples := stored_samples) is None:
        samples = read_samples(sample_sources, options, pl.Series(dtype=pl.String))
    else:
        options.reject_options(["male_code"], "a table for --samples", "pass the table")
    phecode_map = read_phecode_map(map_sources, options)
    phecodes = phecode_map.phecodes
    births = read_births(samples, options.columns, options.date_format)
    sample_index = SampleIndex.from_ids(samples["sample_id"])
    records = read_records(record_sources, sample_index, births, options)
    _report_samples(records, sample_index, WithdrawnIds.from_manifest(store.manifest if store else None))
    codes = phecode_map.match_codes(records.codes, exact=options.exact_codes)
    code_table = _build_code_table(codes, phecodes["phecode"])
    _report_codes(code_table, phecode_map.indices)
    sexes = samples["sex"] if "sex" in samples else pl.repeat(None, samples.height, dtype=pl.String, eager=True)
    _report_sexes(sexes, phecodes["sex"])
    stale_path = None if _report_ages(records) else paths.pop("ages")
    exclusions = phecode_map.group_exclusions() if options.exclusions else []
    blocks = iterate_status_blocks(records.rows, codes, phecodes["sex"], sexes, exclusions, options.min_records)
    labels = _write_tables(paths, blocks, samples["sample_id"], phecodes, code_table)
    if stale_path:
        stale_path.unlink(missing_ok=True)
    counts = (f"{count:,}" for count in (samples.height, labels.height, (labels["cases"] > 0).sum()))
    log.info("Wrote %s samples and %s phecodes, of which %s have a case, to %s.", *counts, options.out)
    log.info("Beside it are %s.", ", ".join(path.name for name, path in paths.items() if name != "traits"))
    return paths


def _write_tables(
    paths: dict[str, Path], blocks: Iterable[StatusBlock], ids: pl.Series, phecodes: pl.DataFrame, codes: pl.DataFrame
) -> pl.DataFrame:
    """Write every table, and return that of labels. An error before the last row leaves earlier outputs intact."""
    names, counts = phecodes["phecode"].to_list(), np.zeros((phecodes.height, len(STATUSES)), np.int64)
    age_names = [output.AGE_PREFIX + name for name in names]
    with ExitStack() as stack:
        writers = {name: stack.enter_context(output.open_table_writer(path)) for name, path in paths.items()}
        pool = stack.enter_context(ThreadPoolExecutor(1))  # Encoding dominates, and it releases the GIL.
        for block in blocks:
            ages = None if block.ages is None else output.build_wide_table(ids[block.samples], age_names, block.ages)
            pending = None if ages is None else pool.submit(writers["ages"], ages)
            writers["traits"](output.build_wide_table(ids[block.samples], names, block.status))
            counts += count_statuses(block.status)
            if pending:
                pending.result()
        labels = phecodes.hstack(pl.DataFrame(counts, list(STATUSES), orient="row")).select(output.LABEL_COLUMNS)
        for name, rows in (("labels", labels), ("codes", codes)):
            is_text = get_extension(paths[name]) != ".parquet"
            writers[name]((escape_formulas(rows.lazy()).collect() if is_text else rows).to_arrow())
    return labels


def _build_code_table(codes: pl.DataFrame, names: pl.Series) -> pl.DataFrame:
    """Return each code as the records spell it, with its phecodes. The most frequent is first."""
    phecodes = pl.col("phecodes").list.eval(pl.element().replace_strict(list(range(len(names))), names)).list.join(",")
    rows = codes.group_by("vocabulary", "code").agg(pl.col("records").sum(), pl.exclude("records").first())
    rows = rows.with_columns(phecodes.replace("", None)).select(output.CODE_COLUMNS)
    return rows.sort("records", "code", "vocabulary", descending=[True, False, False])


def _report_samples(records: Records, sample_index: SampleIndex, withdrawn: WithdrawnIds) -> None:
    """Log the samples that have no records and the records that have no sample. Withdrawn IDs are not shown."""
    is_withdrawn = pl.col("sample_id").is_in(withdrawn.find_ids(records.unknown_ids["sample_id"]))
    if withdrawn_count := records.unknown_ids.filter(is_withdrawn)["records"].sum():
        log.info("Skipped %s records of withdrawn samples.", f"{withdrawn_count:,}")
    ids, record_counts = records.unknown_ids.filter(~is_withdrawn)
    if records.rows.is_empty():
        raise sample_index.build_unknown_ids_error(ids, "--records")
    has_records = np.bincount(records.rows["sample_index"].to_numpy(), minlength=len(sample_index.ids)) > 0
    if len(ids):
        validate_no_respelled_ids(ids, sample_index.ids.filter(~has_records), "--records")
        message = "Skipped %s records of %s samples that are not in --samples: %s."
        log.warning(message, f"{record_counts.sum():,}", f"{len(ids):,}", format_values(ids))
    recorded_count = int(has_records.sum())
    counts = (f"{count:,}" for count in (records.rows.height, recorded_count, len(sample_index.ids) - recorded_count))
    log.info("Read %s records of %s samples. The %s samples with no record are controls.", *counts)


def _report_codes(codes: pl.DataFrame, map_entries: Iterable[tuple[str, str]]) -> None:
    """Log the codes that have no exact match, and raise if no code has any."""
    names = codes.select(pl.concat_str("vocabulary", "code", separator=" ", ignore_nulls=True)).to_series()
    if not codes["match"].is_in([EXACT, PREFIX]).any():
        raise InputError(
            f"No code of --records is in --map. The records have {format_values(names)}, and the map has "
            f"{format_values(sorted(map(' '.join, map_entries)))}. Check --columns code=NAME and --vocabulary."
        )
    for match, (level, outcome) in _MATCH_MESSAGES.items():
        if (is_selected := codes["match"] == match).any():
            counts = codes["records"].filter(is_selected)
            fraction = float(counts.sum()) / float(codes["records"].sum())
            summary = f"{len(counts):,} codes, in {counts.sum():,} records ({fraction:.1%}),"
            log.log(level, "%s %s. By frequency: %s.", summary, outcome, format_values(names.filter(is_selected)))


def _report_sexes(sample_sexes: pl.Series, phecode_sexes: pl.Series) -> None:
    if (restricted_count := (phecode_sexes != "both").sum()) and sample_sexes.has_nulls():
        message = "%s samples have no sex in --samples, so they are missing for the %s phecodes of one sex."
        log.warning(message, f"{sample_sexes.null_count():,}", f"{restricted_count:,}")
    elif not restricted_count:
        log.warning("--map restricts no phecode to one sex. To do so, add the phecodes' definitions as another --map.")


def _report_ages(records: Records) -> bool:
    """Log the records that have no age, and return whether any has one."""
    ages = records.rows["age"]
    if ages.count() and ages.has_nulls():
        log.warning("%s records have no valid age, and are not used for the first diagnosis.", f"{ages.null_count():,}")
    elif not ages.count():
        missing = "--samples has no birth_date or birth_year" if records.has_dates else "no record has a date or an age"
        log.info("The ages at first diagnosis are not written, because %s.", missing)
    return ages.count() > 0
