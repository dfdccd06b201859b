"""A cohort with nested recurrent CNVs, and a reading of the calling rules in SQL."""

import duckdb
import numpy as np
import polars as pl

from cnvscale.methods.recurrent.catalog import EXONS, GENES, LOCI
from tests.support.cohorts import create_carrier_calls, create_samples

BP4_BP5 = {"chrom": "15", "start": 30_950_001, "end": 32_500_000, "type": "DUP"}
CHRNA7 = {"chrom": "15", "start": 32_000_001, "end": 32_500_000, "type": "DUP"}
PROXIMAL_16P = {"chrom": "16", "start": 29_600_001, "end": 30_200_000, "type": "DEL"}


def simulate_nested_cohort(sample_count=3000, seed=0):
    """Return calls and samples. p0 to p59 carry BP4-BP5, which has an effect, and p60 to p119 CHRNA7, with none."""
    rng, has_effect = np.random.default_rng(seed), np.arange(sample_count) < 60
    onset = rng.exponential(np.where(has_effect, 1, 12))
    samples = create_samples(
        sample_count,
        sex=np.resize(["male", "female"], sample_count),
        age=rng.normal(50, 8, sample_count),
        disease=(onset < 1).astype(int),
        time=onset.clip(None, 1),
        height=rng.normal(size=sample_count) + 1.5 * has_effect,
    )
    calls = [create_carrier_calls(range(60), **BP4_BP5), create_carrier_calls(range(60, 120), **CHRNA7)]
    return pl.concat([*calls, create_carrier_calls(range(120, 125), **PROXIMAL_16P)]), samples


_CARRIERS_SQL = """
with bounds as (
    select sample_id, chrom, type, unnest([start, "end"]) as position from calls
), cuts as (
    select *, lead(position) over (partition by sample_id, chrom, type order by position) as next_position
    from (select distinct * from bounds)
), covered as (
    select distinct cuts.* from cuts join calls using (sample_id, chrom, type)
    where calls.start <= position and next_position <= calls."end"
), region_overlaps as (
    select sample_id, cnv, chrom, type, first, last, min_bases,
        sum(least(next_position, last) - greatest(position, first - 1)) as bases
    from covered join rules using (chrom, type) where position < last and next_position >= first group by all
), matches as (
    select *, last - first + 1 as length from region_overlaps as hit
    where bases >= min_bases and not exists (
        select gene from genes where genes.cnv = hit.cnv
        except
        select gene from genes join calls on calls.start < genes.last and calls."end" >= genes.first
        where genes.cnv = hit.cnv and (calls.sample_id, calls.chrom, calls.type) = (hit.sample_id, hit.chrom, hit.type)
    )
), pairs as (
    select a.sample_id, a.cnv, b.cnv as other, a.length as a_length, b.length as b_length,
        least(a.last, b.last) - greatest(a.first, b.first) + 1 as shared,
        a.length - 2 * a.bases as a_distance, b.length - 2 * b.bases as b_distance
    from matches as a join matches as b using (sample_id, chrom, type)
)
select sample_id, cnv from matches
except
select sample_id, cnv from pairs
where (a_length <= 0.9 * b_length and shared > a_length / 2 and b_distance <= a_distance)
    or (b_length <= 0.9 * a_length and shared > b_length / 2 and b_distance < a_distance and not exists (
        from adjacent join matches on matches.cnv = adjacent.other
        where adjacent.cnv = pairs.other and matches.sample_id = pairs.sample_id
    ))
    or exists (from adjacent where adjacent.cnv = pairs.cnv and adjacent.other = pairs.other)
"""


def query_builtin_carriers(calls):
    """Return the set of (sample ID, CNV) for stored calls on GRCh37 that include no aneuploidy."""
    rules, genes, adjacent = [], [], []
    for locus in LOCI:
        first, last = map(int, locus.regions[0].split("-"))
        for cnv_type in locus.types:
            cnv, length = f"{locus.name} {cnv_type.lower()}", last - first + 1
            min_bases = locus.min_bases or locus.min_fraction * length
            intervals = {gene: GENES[gene][0] for gene in locus.key_genes}
            if locus.exon_gene:
                min_bases, intervals = (1, {"exons": EXONS[locus.exon_gene][0]}) if cnv_type == "DEL" else (length, {})
            rules.append((cnv, locus.chrom, cnv_type, first, last, float(min_bases)))
            for gene, text in intervals.items():
                genes += [(cnv, gene, *map(int, interval.split("-"))) for interval in text.split()]
            adjacent += [(cnv, f"{other} {cnv_type.lower()}") for other in locus.superseded_by]
    with duckdb.connect() as connection:
        connection.register("calls", calls)
        for name, rows, columns in (
            ("rules", rules, "cnv chrom type first last min_bases"),
            ("genes", genes, "cnv gene first last"),
            ("adjacent", adjacent, "cnv other"),
        ):
            connection.register(name, pl.DataFrame(rows, columns.split(), orient="row"))
        return set(connection.sql(_CARRIERS_SQL).fetchall())
