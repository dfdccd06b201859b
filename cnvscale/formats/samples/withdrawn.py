"""Read lists of withdrawn samples, and recognize those samples by salted digests of their IDs."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.samples.id_columns import ColumnKind, classify_column
from cnvscale.formats.samples.identifiers import ID_COLUMNS, SampleIndex, build_compound_ids
from cnvscale.formats.tabular.delimited import LINE
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.formats.tabular.values import to_text
from cnvscale.store.manifest import Manifest
from cnvscale.tables.headings import FAMILY_COLUMNS

PSEUDONYM_PREFIX = "withdrawn-"
_MAX_WORDS_PER_ID = 8
_MAX_SHORT_ID_LENGTH = 4
"""An ID of up to this many characters can also be a grade, a code, or part of a date or a quantity."""


@dataclass(frozen=True)
class WithdrawnIds:
    """A set of sample IDs that stores only their digests."""

    salt: str
    digests: frozenset[str]

    @classmethod
    def from_manifest(cls, manifest: Manifest | None) -> Self:
        """Return the withdrawals of a cohort, or none."""
        return cls("", frozenset()) if manifest is None else cls(manifest.salt or "", frozenset(manifest.withdrawn))

    def compute_digest(self, sample_id: str) -> str:
        """Return the salted SHA-256 digest of `sample_id`, in hexadecimal."""
        return hashlib.sha256(f"{self.salt}{sample_id}".encode()).hexdigest()

    def add_ids(self, sample_ids: Iterable[str]) -> WithdrawnIds:
        """Return a copy that also contains `sample_ids`."""
        return WithdrawnIds(self.salt, self.digests | set(map(self.compute_digest, sample_ids)))

    def find_ids(self, candidates: pl.Series) -> list[str]:
        """Return the distinct candidates that are withdrawn IDs."""
        distinct = candidates.drop_nulls().unique() if self.digests else ()
        return [name for name in distinct if self.compute_digest(name) in self.digests]

    def pseudonymize_ids(self, ids: pl.Series) -> pl.Series:
        """Replace the withdrawn IDs in a column of single IDs, as `erase_samples` does."""
        text = to_text(ids)
        pseudonyms = {name: self._build_pseudonym(name) for name in self.find_ids(text)}
        return text.replace(pseudonyms) if pseudonyms else ids

    def _build_pseudonym(self, sample_id: str) -> str:
        return PSEUDONYM_PREFIX + self.compute_digest(sample_id)[:16]

    def erase_samples(self, samples: pl.DataFrame, sample_ids: Sequence[str] | None = None) -> pl.DataFrame:
        """Remove the rows of withdrawn samples, and replace their IDs in other rows by pseudonyms.

        A pseudonym preserves the links between relatives. Without `sample_ids`, IDs are matched by digest.
        """
        if not self.digests:
            return samples
        all_ids = samples["sample_id"]
        sample_index = SampleIndex.from_ids(all_ids)
        kinds = {values.name: classify_column(values, sample_index) for values in samples}
        columns = [to_text(samples[name]) for name, kind in kinds.items() if kind != ColumnKind.MEASUREMENT]
        if sample_ids is None:
            sample_ids = self.find_ids(pl.concat([all_ids, _list_tokens(columns, all_ids)]))
        if not sample_ids:
            return samples
        is_kept = ~all_ids.is_in(list(sample_ids))
        # A longer ID that contains a withdrawn one, as P1-2 contains P1, must match first and stay.
        longer_ids = all_ids.filter(all_ids.str.contains_any(list(sample_ids)) & all_ids.str.contains(r"\W")).to_list()
        erased = [self._replace_ids(text.filter(is_kept), kinds[text.name], sample_ids, longer_ids) for text in columns]
        return samples.filter(is_kept).with_columns([values for values in erased if values is not None])

    def _replace_ids(
        self, values: pl.Series, kind: ColumnKind, sample_ids: Sequence[str], longer_ids: Sequence[str]
    ) -> pl.Series | None:
        """Replace each whole token that is one of `sample_ids`. Return None if there is none."""
        texts = values.filter(values.str.contains_any(list(sample_ids))).value_counts(name="__count__")
        if texts.is_empty():
            return None
        matches = texts.to_series().str.extract_many([*sample_ids, *longer_ids], overlapping=True).explode().unique()
        names = sorted(matches.drop_nulls(), key=len, reverse=True)
        pattern = re.compile("|".join(_build_token_pattern(name, kind) for name in names))
        pseudonyms = {name: self._build_pseudonym(name) for name in sample_ids}

        def replace_tokens(text: str, count: int) -> str:
            # A value that occurs in many samples is a category, and so is one that is not a phrase, such as "type 2".
            is_prose = kind != ColumnKind.TEXT or (count <= 2 and len(re.findall(r"\b[^\W\d]{2,}\b", text)) >= 2)

            def replace_token(match: re.Match[str]) -> str:
                name = match[match.lastindex or 0]
                return pseudonyms.get(name, match[0]) if is_prose or len(name) > _MAX_SHORT_ID_LENGTH else match[0]

            return pattern.sub(replace_token, text)

        changes = {text: new for text, count in texts.iter_rows() if (new := replace_tokens(text, count)) != text}
        return values.replace(changes) if changes else None


def list_columns_with_ids(samples: pl.DataFrame, sample_ids: Sequence[str]) -> list[str]:
    """Return the integer columns in which a value equals one of the IDs that are too long to match by chance."""
    numbers = [int(name) for name in sample_ids if name.isdecimal() and _MAX_SHORT_ID_LENGTH < len(name) < 19]
    return [values.name for values in samples if numbers and values.dtype == pl.Int64 and values.is_in(numbers).any()]


def _build_token_pattern(sample_id: str, kind: ColumnKind) -> str:
    """Return a regular expression whose only group is the ID as a whole token."""
    if not sample_id.isdecimal():
        return rf"(?<!\w)({re.escape(sample_id)})(?!\w)"
    # Outside a column of IDs, a short number joined to another is in a date or a ratio, unless both are longer.
    if kind != ColumnKind.IDS and len(sample_id) <= _MAX_SHORT_ID_LENGTH:
        digits = r"\d" if len(sample_id) < _MAX_SHORT_ID_LENGTH else r"\d{1,2}\b"
        before = r"(?<!\d[-/:,])" if len(sample_id) < _MAX_SHORT_ID_LENGTH else r"(?<!\b\d[-/:,])(?<!\b\d\d[-/:,])"
        return rf"(?<!\w)(?<!\d\.){before}({sample_id})(?!\w|\.\d|[-/:,]{digits})"
    return rf"(?<!\w)(?<!\d\.)({sample_id})(?:\.0)?(?!\w|\.\d)"


def _list_tokens(columns: list[pl.Series], all_ids: pl.Series) -> pl.Series:
    """Return every distinct value, and every run of as many words as a sample ID has."""
    texts = pl.concat([all_ids.clear(), *(values.unique().drop_nulls() for values in columns)]).unique()
    chunks = texts.str.join("\n").str.extract_all(r"\w+|\W+").explode().to_frame("chunk")
    word_count = all_ids.to_frame().select(pl.first().str.count_matches(r"\w+").max().fill_null(1)).item()
    shifted = [pl.col("chunk").shift(-offset) for offset in range(2 * min(word_count, _MAX_WORDS_PER_ID))]
    runs = (chunks.select(pl.concat_str(shifted[:length])).to_series() for length in range(1, len(shifted), 2))
    return pl.concat([texts, *(run.filter(run.str.contains(r"^\w[^\n]*$")) for run in runs)])


def read_ids(reader: TableReader, is_known: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Read a file with one ID on each line, or a table with an ID column. `is_known` tests for existing IDs."""
    if reader.is_empty:
        return pl.Series(dtype=pl.String)
    aliases = {"sample_id": ID_COLUMNS, "family_id": FAMILY_COLUMNS}
    has_several_columns = reader.find_headerless_layout(lambda row: len(row) > 1) is not None
    if layout := reader.find_header(lambda layout: layout.find_column(ID_COLUMNS) is not None):
        rows = reader.read_columns(layout, layout.resolve_roles(aliases))
    elif (layout := reader.find_headerless_layout(lambda row: len(row) == 1)) and not has_several_columns:
        rows = reader.read_columns(layout, {"sample_id": 0})
    else:
        raise InputError(f"{reader.label} must have one ID on each line, or a header with the column `sample_id`.")
    title_words = pl.Series(re.split(r"[\s,;\"]+", " ".join(reader.head_lines[: max(layout.skip_row_count - 1, 0)])))
    if layout.has_header and is_known(title_words).any():
        raise InputError(f"{reader.label} has IDs above its header. Move the header to the top.")
    # In concatenated lists, an invisible character would otherwise keep a sample in the cohort.
    ids = to_text(rows["sample_id"]).str.strip_chars("\ufeff")
    if ids.has_nulls():
        raise InputError(f"{reader.label} has a row with no ID, at line {rows[LINE].filter(ids.is_null())[0]}.")
    if "family_id" in rows:
        # A sample that is not yet ingested may later be stored as IID or as FID_IID, so both are withdrawn.
        compound = build_compound_ids(to_text(rows["family_id"]), ids).fill_null(ids)
        is_compound_known, is_plain_known = is_known(compound), is_known(ids)
        ids = pl.concat([ids.filter(~is_compound_known), compound.filter(is_compound_known | ~is_plain_known)])
    return ids
