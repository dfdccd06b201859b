"""Classify each row as a deletion, a duplication or neither, from its type label, copy number or log2 ratio."""

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.tabular import values
from cnvscale.formats.tabular.values import FILE, nullify_missing, parse_number_column, reject_rows, to_text
from cnvscale.options.ingest import ReadOptions
from cnvscale.tables.headings import normalize_column_name

# Values of `outcome` in the stored `intake` table.
NEUTRAL = "normal copy number"
NOT_A_CNV = "not a deletion or duplication"
SEX_UNKNOWN = "on X or Y with sex unknown"
NO_GENOTYPE = "no genotype or copy number"

TYPE_ROLES = frozenset({"type", "copy_number", "log2"})
"""The roles of the columns that can determine a call's type."""

_LOSS, _NORMAL, _GAIN, _OTHER = -1, 0, 1, 2
_MAX_COPY_NUMBER = 1_000_000
_MIN_BASELINE_LENGTH = 10_000_000
_HOMOZYGOUS = ("homdel", "homozygousdeletion", "homozygousloss", "homozygouscopyloss")
_HETEROZYGOUS = ("hetdel", "heterozygousdeletion", "heterozygousloss")
_COPIES_BY_LABEL = {
    "diploid_copies": dict.fromkeys(_HOMOZYGOUS, 0) | dict.fromkeys(_HETEROZYGOUS, 1) | {"triplication": 4},
    "haploid_copies": dict.fromkeys(_HOMOZYGOUS, 0) | {"triplication": 3},
}
"""The copy number that a type label states, for a ploidy of 2 and of 1."""
_LABELS = {
    _LOSS: "del deletion deleted loss cnloss copynumberloss " + " ".join([*_HOMOZYGOUS, *_HETEROZYGOUS]),
    _GAIN: "dup duplication duplicated gain cngain copynumbergain amp amplification triplication duptandem",
    _NORMAL: "neutral normal ref reference diploid loh cnloh roh aoh",
    _OTHER: "ins insertion inv inversion bnd breakend tra translocation ctx cpx complex",
}
_DIRECTION_BY_LABEL = {label: direction for direction, labels in _LABELS.items() for label in labels.split()}
_COPY_NUMBER, _LABEL_DIRECTION, _EXPECTED = pl.col("copies"), pl.col("label_direction"), pl.col("expected")
_COPY_NUMBER_DIRECTION = (_COPY_NUMBER.round() - _EXPECTED).sign()


def is_type_label(value: str) -> bool:
    """Return whether `value` is a known label of a variant type, such as `DEL`, `gain` or `inversion`."""
    return normalize_column_name(value) in _DIRECTION_BY_LABEL


def reject_type_codes(types: pl.Series, file_name: str) -> None:
    """Raise if `types` has several of 0, 1 and 2 and no other value, as they may be codes for loss and gain."""
    distinct = nullify_missing(to_text(types.unique())).drop_nulls().str.strip_suffix(".0").unique().sort()
    if len(distinct) > 1 and distinct.is_in(["0", "1", "2"]).all():
        raise InputError(
            f"{file_name} has only {format_values(distinct)} as types, which may be codes or copy numbers. Write codes "
            "as DEL and DUP. If they are copy numbers, name their column, as in --columns copy_number=type."
        )


def classify_calls(rows: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    """Add `duplication`, `copy_number`, and `skip`, the reason why a row is neither a deletion nor a duplication.

    `rows` must have `expected` (the normal copy number, null if sex is needed and unknown), `sex` and
    `on_sex_chromosome`. An integer copy number takes precedence over a type label, because callers that ignore sex
    label every male X as a loss. It takes precedence over a genotype only where `expected` is below 2.
    """
    rows = _add_label_and_copy_number(rows, options)
    problem = "{copies:g} is not a copy number. Write losses and gains as DEL and DUP."
    reject_rows(rows, ~_COPY_NUMBER.is_between(0, _MAX_COPY_NUMBER), problem.format_map)
    is_contradictory = (_COPY_NUMBER_DIRECTION * _LABEL_DIRECTION == -1) & ~pl.col("on_sex_chromosome")
    reject_rows(rows, is_contradictory, "the type {type!r} contradicts the copy number {copies:g}.".format_map)
    is_decisive = _COPY_NUMBER.round().eq(_COPY_NUMBER) & _LABEL_DIRECTION.ne_missing(_OTHER)
    evidence = [pl.when(is_decisive).then(_COPY_NUMBER_DIRECTION), _LABEL_DIRECTION, _COPY_NUMBER_DIRECTION]
    if "log2" in rows.columns:
        evidence.append(_classify_log2_ratios(rows, options))
    rows, direction = rows.with_columns(direction=pl.coalesce(evidence).cast(pl.Int8)), pl.col("direction")
    hint = "Name its column, as in --columns type=NAME or copy_number=NAME. If all calls are of one type, pass --type."
    remedy = hint if TYPE_ROLES.isdisjoint(rows.columns) else "Add the value, or remove the row."
    is_untyped = direction.is_null() & _EXPECTED.is_not_null()
    reject_rows(rows, is_untyped, f"the call has no type or copy number. {remedy}")
    if options.type:
        opposite, name = (_GAIN, "duplication") if options.type == "DEL" else (_LOSS, "deletion")
        problem = f"the call is a {name}, but --type is {options.type}. Omit --type for files that have types."
        reject_rows(rows, direction == opposite, problem)
    skip_reasons = {_NORMAL: NEUTRAL, _OTHER: NOT_A_CNV, None: SEX_UNKNOWN}
    return rows.with_columns(
        duplication=direction == _GAIN,
        copy_number=pl.coalesce(_COPY_NUMBER.round(), _get_implied_copy_number(rows)).cast(pl.Int32),
        skip=direction.replace_strict(skip_reasons, default=None, return_dtype=pl.String),
    )


def _get_implied_copy_number(rows: pl.DataFrame) -> pl.Expr:
    """Return the copy number that a genotype or a label gives. It never decides the type."""
    if "diploid_copies" not in rows.columns:
        return pl.lit(None, pl.Float64)
    diploid, haploid = pl.col("diploid_copies"), pl.col("haploid_copies")
    return pl.when((_EXPECTED == 2) | (diploid == 0)).then(diploid).when(_EXPECTED == 1).then(haploid)


def _add_label_and_copy_number(rows: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    """Add `label_direction`, from the type label or the genotype, and `copies`, the unrounded copy number."""
    label_direction, copy_number = pl.lit(None, pl.Int8), pl.lit(None, pl.Float64)
    if "type" in rows.columns:
        # The column holds labels, or copy numbers as in PLINK's TYPE and in <CN3>.
        types = to_text(rows["type"])
        distinct = nullify_missing(types.unique()).drop_nulls()
        copy_numbers = values.parse_numbers(distinct.str.replace(r"(?i)^<?CN[= ]?(\d+)>?$", "${1}"))
        labels = list(map(normalize_column_name, distinct))
        directions = pl.Series([_DIRECTION_BY_LABEL.get(label) for label in labels], dtype=pl.Int8)
        if len(unknown := distinct.filter(copy_numbers.is_null() & directions.is_null())):
            problem = "the type {type!r} is not DEL, DUP, loss, gain or a copy number."
            reject_rows(rows, types.is_in(unknown.implode()), problem.format_map)
        if directions.is_not_null().any():
            label_direction = pl.lit(types.replace_strict(distinct, directions, default=None))
        if not _COPIES_BY_LABEL["diploid_copies"].keys().isdisjoint(labels):
            for name, copies_by_label in _COPIES_BY_LABEL.items():
                stated = pl.Series(list(map(copies_by_label.get, labels)), dtype=pl.Float64)
                rows = rows.with_columns(types.replace_strict(distinct, stated, default=None).alias(name))
        if copy_numbers.is_not_null().any():
            copy_number = pl.lit(types.replace_strict(distinct, copy_numbers, default=None))
    if "copy_number" in rows.columns:
        copy_number = pl.coalesce(pl.lit(parse_number_column(rows, "copy_number")), copy_number)
    if options.type and TYPE_ROLES.isdisjoint(rows.columns):
        label_direction = pl.lit(_GAIN if options.type == "DUP" else _LOSS, pl.Int8)
    rows = rows.with_columns(label_direction=label_direction, copies=copy_number)
    if "genotype" not in rows.columns:
        return rows
    expected = pl.coalesce("normal_copies", _EXPECTED)
    rows = rows.with_columns(label_direction=pl.col("genotype").sign(), expected=expected)
    is_usable = _LABEL_DIRECTION.is_null() | (_COPY_NUMBER_DIRECTION == _LABEL_DIRECTION) | (_EXPECTED < 2)
    return rows.with_columns(pl.when(is_usable).then(_COPY_NUMBER))


def _classify_log2_ratios(rows: pl.DataFrame, options: ReadOptions) -> pl.Expr:
    """Return each row's direction under `--loss-log2` and `--gain-log2`."""
    ratio = pl.lit(parse_number_column(rows, "log2"))
    # Against a reference of the other sex, a normal X has a ratio of -1 or +1. Long segments give that baseline.
    is_long = pl.col("on_sex_chromosome") & (pl.col("end") - pl.col("start") > _MIN_BASELINE_LENGTH)
    long_segments = rows.select(FILE, "chrom", "sex", ratio=pl.when(is_long).then(ratio))
    baselines = long_segments.select(pl.median("ratio").over(FILE, "chrom", "sex")).to_series()
    ratio -= baselines.round().clip(-1, 1).fill_null(0)
    direction = (ratio > options.gain_log2).cast(pl.Int8) - (ratio <= options.loss_log2).cast(pl.Int8)
    return pl.when(_EXPECTED == 0).then(_NORMAL).when(_EXPECTED > 0).then(direction)
