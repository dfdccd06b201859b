"""Test gene sets and regions: the burden of each CNV type, and the variance component of both."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from cnvscale.arrays import Floats, Ints, split_range
from cnvscale.association.burden import BurdenModel, ResultRow
from cnvscale.association.gene_burden import ImputedBurden, SampleBurden
from cnvscale.association.region_cnvs import find_region_cnvs
from cnvscale.association.set_effects import Features, SetEffectsTest
from cnvscale.genome.intervals import CHROM_AS_NAME
from cnvscale.genotypes.codings import CALL_TYPES
from cnvscale.methods.annotation.gene_sets import build_incidence
from cnvscale.runtime.shards import Runtime
from cnvscale.tables import BURDEN_REGIONS, GENE_SETS, Table

_SETS_PER_SHARD = 100
_MIN_SIMILARITY = 0.5
"""Calls with this reciprocal overlap within a region are one feature."""
_MAX_CALL_FRACTION = 0.1
"""A region with more of a type's calls is left out of their total, which would otherwise absorb its effect."""

type BurdenParts = tuple[SampleBurden, ImputedBurden]
type Terms = dict[str, Floats]


def build_burden_parts(
    sample_count: int, observed: pl.DataFrame, imputed: pl.DataFrame, call_genes: sparse.csr_array | None
) -> BurdenParts:
    """Return the observed and the imputed burden. `call_genes` has a row for each call of one and then the other."""
    genes = (None, None) if call_genes is None else (call_genes[: observed.height], call_genes[observed.height :])
    burden = SampleBurden(sample_count, observed, genes[0])
    return burden, ImputedBurden(sample_count, imputed, genes[1], burden)


@dataclass(frozen=True)
class BurdenSets:
    """Gene sets, or regions as sets of one interval each, with what their tests need for every trait."""

    table: Table
    summary: pl.DataFrame
    """The columns that describe each set. A region's `type` is null if both are tested."""
    members: sparse.csr_array
    """Of shape (sets, intervals)."""
    carriers: Mapping[str, Sequence[sparse.csr_array]]
    """For each CNV type, the observed and the imputed matrix of intervals by samples."""
    terms: Mapping[str, Terms]
    """For each CNV type, the total burden."""
    features: Features
    feature_members: sparse.csr_array
    """Of shape (sets, features)."""

    @classmethod
    def from_gene_sets(cls, parts: BurdenParts, summary: pl.DataFrame, members: sparse.csr_array) -> Self:
        """Each gene has a feature for each CNV type."""
        carriers = {coding.name: _find_carriers(parts, coding.condition) for coding in CALL_TYPES}
        terms = {coding.name: _build_terms(parts, coding.condition, coding.name) for coding in CALL_TYPES}
        observed, imputed = (sparse.vstack(pair, "csr") for pair in zip(carriers["DEL"], carriers["DUP"], strict=True))
        features = Features(observed, imputed, np.repeat([False, True], members.shape[1]))
        summary = summary.with_columns(type=pl.lit(None, pl.String))
        return cls(GENE_SETS, summary, members, carriers, terms, features, sparse.hstack([members] * 2, "csr"))

    @classmethod
    def from_regions(cls, parts: BurdenParts, regions: pl.DataFrame, min_fraction: float) -> Self:
        """Each distinct CNV of a region is a feature."""
        observed, imputed = (part.calls for part in parts)
        columns = "chrom", "start", "end", "duplication"
        calls = pl.concat([observed.select(columns), imputed.select(columns)], how="vertical_relaxed")
        pairs = find_region_cnvs(calls, regions, _MIN_SIMILARITY, min_fraction)
        cnvs = pairs.unique("cnv").sort("cnv")

        def link_calls(indices: pl.Series, count: int) -> BurdenParts:
            incidence = build_incidence(pairs["call"].to_numpy(), indices.to_numpy(), (calls.height, count))
            return build_burden_parts(parts[0].sample_count, observed, imputed, incidence)

        region_parts, cnv_parts = link_calls(pairs["region"], regions.height), link_calls(pairs["cnv"], cnvs.height)
        carriers = {coding.name: _find_carriers(region_parts, coding.condition) for coding in CALL_TYPES}
        features = Features(*_find_carriers(cnv_parts, pl.lit(True)), cnvs["duplication"].to_numpy())
        shape = regions.height, cnvs.height
        feature_members = build_incidence(cnvs["region"].to_numpy(), np.arange(cnvs.height), shape)
        members = sparse.eye_array(regions.height, dtype=np.int32, format="csr")
        terms = _count_background_calls(parts, calls, pairs)
        summary = regions.with_columns(CHROM_AS_NAME)
        return cls(BURDEN_REGIONS, summary, members, carriers, terms, features, feature_members)

    def drop_terms(self) -> Self:
        """Return the sets with no adjustment for the total burden."""
        return replace(self, terms={name: {} for name in self.terms})

    def test_trait(self, fit_model: Callable[[Terms], BurdenModel], runtime: Runtime) -> pl.DataFrame:
        """Return the rows of one trait. `fit_model` gives its null model with further terms."""
        test = SetEffectsTest(fit_model(self.terms["DEL"] | self.terms["DUP"]), self.features)
        shards = _split_rows(self.feature_members)
        results = pl.DataFrame(
            chain(*runtime.map_shards(SetEffectsTest.test_sets, test, shards, "Variance components"))
        )
        summary = self.summary.with_columns(*results, fdr_variance=_adjust_p_values(results["p_variance"]))
        frames = []
        for call_type, carriers in self.carriers.items():
            is_tested = (summary["type"] == call_type).fill_null(True)
            shared, shards = (
                (fit_model(self.terms[call_type]), carriers),
                _split_rows(self.members[is_tested.to_numpy()]),
            )
            rows = chain(*runtime.map_shards(_test_burdens, shared, shards, f"Burden of sets, {call_type}"))
            described = summary.filter(is_tested).with_columns(type=pl.lit(call_type))
            frames.append(self.table.conform_frame(self.table.build_frame(list(rows)).with_columns(*described)))
        frame = pl.concat(frames)
        return frame.with_columns(fdr=_adjust_p_values(frame["p"]))


def _find_carriers(parts: BurdenParts, condition: pl.Expr) -> tuple[sparse.csr_array, sparse.csr_array]:
    observed, imputed = (part.find_genes(condition).T.tocsr() for part in parts)
    return observed, imputed


def _build_terms(parts: BurdenParts, condition: pl.Expr, call_type: str) -> Terms:
    observed, imputed = (part.compute_measures(condition) for part in parts)
    return {f"_{call_type} {name}": (values + imputed[name]) / (values.std() or 1) for name, values in observed.items()}


def _count_background_calls(parts: BurdenParts, calls: pl.DataFrame, pairs: pl.DataFrame) -> dict[str, Terms]:
    """Return each type's call count as a term. Bases and genes are not terms, as one long CNV can dominate them."""
    type_counts: Ints = np.bincount(calls["duplication"].to_numpy(), minlength=2)[pairs["duplication"].cast(pl.Int8)]
    is_background = np.ones(calls.height, np.bool_)
    is_dominant = pl.len().over("region", "duplication") > pl.Series(_MAX_CALL_FRACTION * type_counts)
    is_background[pairs.filter(is_dominant)["call"]] = False
    masks = np.split(is_background, [parts[0].calls.height])
    observed, imputed = (part.calls.filter(mask) for part, mask in zip(parts, masks, strict=True))
    background = build_burden_parts(parts[0].sample_count, observed, imputed, None)
    terms = {coding.name: _build_terms(background, coding.condition, coding.name) for coding in CALL_TYPES}
    return {name: {f"_{name} calls": measures[f"_{name} calls"]} for name, measures in terms.items()}


def _split_rows(members: sparse.csr_array) -> list[sparse.csr_array]:
    return [members[chunk] for chunk in split_range(members.shape[0], _SETS_PER_SHARD)]


def _test_burdens(shared: tuple[BurdenModel, Sequence[sparse.csr_array]], members: sparse.csr_array) -> list[ResultRow]:
    model, carriers = shared
    counts = (members @ part for part in carriers)
    vectors = ([(part.indices[a:b], part.data[a:b]) for a, b in pairwise(part.indptr)] for part in counts)
    return list(map(model.test_burden, *vectors, strict=True))


def _adjust_p_values(p: pl.Series) -> Floats:
    from scipy.stats import false_discovery_control  # It is slow to import, and only sets need it.

    return np.asarray(false_discovery_control(p.to_numpy())).reshape(-1)
