"""The definition of a recurrent CNV, the built-in definitions of a build, and lookup by name."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import polars as pl

from cnvscale.errors import InputError, format_suggestion
from cnvscale.genome.builds import Build
from cnvscale.genome.chromosomes import CHROMOSOMES
from cnvscale.methods.recurrent.catalog import BUILD_NAMES, EXONS, GENES, LOCI, Locus

_MAX_NESTED_LENGTH_RATIO = 0.9
"""Regions of more similar lengths are two descriptions of one CNV, and a sample counts for both."""
_TYPE_WORD = re.compile(r"(?:micro)?(del|dup)(?:etion|lication)?")

type Interval = tuple[int, int]


@dataclass(frozen=True)
class RecurrentCnv:
    """A CNV type, a critical region (0-based and half-open), and the rule that a carrier's calls satisfy."""

    name: str
    type: str
    """DEL or DUP."""
    chrom: int
    start: int
    end: int
    min_bases: int
    """The number of bases of the region that the calls must cover together."""
    rule: str
    """The rule in words."""
    targets: tuple[tuple[Interval, ...], ...] = ()
    """The calls must overlap an interval of each target: a key gene, or the exons of a gene."""
    superseded_by: tuple[str, ...] = ()
    """The names of adjacent CNVs. A sample that satisfies the rule of one of them is not a carrier of this CNV."""

    @property
    def length(self) -> int:
        """The length of the critical region."""
        return self.end - self.start

    def is_nested_in(self, other: RecurrentCnv) -> bool:
        """Return whether most of the region lies in the longer region of `other`, which has the same type."""
        overlap = min(self.end, other.end) - max(self.start, other.start)
        is_shorter = self.length <= _MAX_NESTED_LENGTH_RATIO * other.length
        return (self.chrom, self.type) == (other.chrom, other.type) and is_shorter and 2 * overlap > self.length


def define_by_fraction(name: str, cnv_type: str, chrom: int, start: int, end: int, fraction: float) -> RecurrentCnv:
    """Return the definition whose carriers cover `fraction` of a region, and at least one base."""
    return RecurrentCnv(name, cnv_type, chrom, start, end, *_build_fraction_rule(end - start, fraction))


def _build_fraction_rule(length: int, fraction: float) -> tuple[int, str]:
    rule = f"{100 * fraction:g}% of the region" if fraction else "any overlap"
    return max(1, math.ceil(length * fraction - 1e-6)), rule  # The tolerance absorbs the product's rounding error.


def has_builtin_definitions(build: Build) -> bool:
    """Return whether there are built-in definitions on `build`."""
    return build.name in BUILD_NAMES


@cache
def get_builtin_definitions(build: Build) -> tuple[RecurrentCnv, ...]:
    """Return the built-in definitions in genome order. Raise if `build` has none."""
    if not has_builtin_definitions(build):
        raise InputError(
            f"The built-in recurrent CNVs are defined on {' and '.join(BUILD_NAMES)}, but the cohort is on "
            f"{build.name}. Ingest it with --chain, or give coordinates on {build.name} (for call-recurrent, with "
            "--definitions FILE)."
        )
    build_index = BUILD_NAMES.index(build.name)
    return tuple(_define_locus(locus, cnv_type, build_index) for locus in LOCI for cnv_type in locus.types)


def _define_locus(locus: Locus, cnv_type: str, build_index: int) -> RecurrentCnv:
    ((start, end),) = _parse_intervals(locus.regions[build_index])
    targets = [GENES[gene][build_index] for gene in locus.key_genes]
    if locus.exon_gene and cnv_type == "DEL":
        min_bases, rule, targets = 1, f"an exon of {locus.exon_gene}", [EXONS[locus.exon_gene][build_index]]
    elif locus.exon_gene:
        min_bases, rule = end - start, f"the whole of {locus.exon_gene}"
    elif locus.min_bases:
        min_bases, rule = locus.min_bases, f"{locus.min_bases / 1e6:g} Mb of the region"
    else:
        min_bases, rule = _build_fraction_rule(end - start, locus.min_fraction)
    rule += f", with {' and '.join(locus.key_genes)}" if locus.key_genes else ""
    name, *superseded_by = (f"{name} {cnv_type.lower()}" for name in (locus.name, *locus.superseded_by))
    region = CHROMOSOMES.index(locus.chrom), start, end
    intervals = tuple(map(_parse_intervals, targets))
    return RecurrentCnv(name, cnv_type, *region, min_bases, rule, intervals, tuple(superseded_by))


def _parse_intervals(text: str) -> tuple[Interval, ...]:
    return tuple((int(start) - 1, int(end)) for start, end in (interval.split("-") for interval in text.split()))


def _split_name(name: str) -> tuple[str, str | None]:
    """Return the locus of a name without case, spaces or punctuation, and its type if it has one."""
    match = _TYPE_WORD.search(name := name.lower())
    return re.sub(r"syndrome|[^a-z0-9.]", "", _TYPE_WORD.sub("", name, 1)), match[1].upper() if match else None


@cache
def _index_loci() -> dict[str, Locus]:
    index = {}
    for locus in LOCI:
        for name in (locus.name, *locus.aliases, locus.name + "".join(locus.key_genes)):
            index[_split_name(name)[0]] = locus
    return index


def is_builtin_name(name: str) -> bool:
    """Return whether `name` is that of a built-in locus, with or without a type, on any build."""
    return _split_name(name)[0] in _index_loci()


def find_builtin_definitions(name: str, build: Build) -> list[RecurrentCnv]:
    """Return the built-in CNV with a name such as `16p11.2 del`, or both CNVs of a locus such as `16p11.2`.

    Case, spaces and punctuation are ignored, and common aliases are accepted. Any other name raises an InputError.
    """
    key, cnv_type = _split_name(name)
    locus = _index_loci().get(key)
    if locus and cnv_type in (None, *locus.types):
        names = [f"{locus.name} {each.lower()}" for each in locus.types if cnv_type in (None, each)]
        return [cnv for cnv in get_builtin_definitions(build) if cnv.name in names]
    choices = [f"{each.name} {each_type.lower()}" for each in LOCI for each_type in each.types]
    raise InputError(
        f"{name!r} is not a built-in recurrent CNV.{format_suggestion(name, choices)} "
        "The table recurrent_cnvs of `cnvscale call-recurrent` lists them all."
    )


def tabulate_definitions(definitions: Sequence[RecurrentCnv]) -> pl.DataFrame:
    """Return `cnv`, `chrom` (an index), `start`, `end`, `type` and `rule`, with a row for each definition."""
    schema = pl.Schema({"cnv": str, "chrom": pl.Int8, "start": int, "end": int, "type": str, "rule": str})
    rows = [(cnv.name, cnv.chrom, cnv.start, cnv.end, cnv.type, cnv.rule) for cnv in definitions]
    return pl.DataFrame(rows, schema, orient="row")
