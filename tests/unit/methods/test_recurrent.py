"""The built-in recurrent CNVs, and the rules that make a sample a carrier."""

import gzip
from itertools import combinations

import polars as pl
import pytest

from cnvscale.errors import InputError
from cnvscale.formats.reference.chain import read_chains
from cnvscale.genome.builds import get_build
from cnvscale.genome.chromosomes import CHROMOSOMES
from cnvscale.methods.recurrent.carriers import classify_samples, find_builtin_carriers, find_carriers, match_rules
from cnvscale.methods.recurrent.catalog import BUILD_NAMES, EXONS, GENES, LOCI
from cnvscale.methods.recurrent.definitions import (
    define_by_fraction,
    find_builtin_definitions,
    get_builtin_definitions,
    is_builtin_name,
)

GRCH37, GRCH38 = map(get_build, BUILD_NAMES)
SCHEMA = {"sample_index": pl.Int32, "chrom": pl.Int8, "start": pl.Int32, "end": pl.Int32, "duplication": pl.Boolean}


def create_sample_calls(chrom, cnv_type, *megabase_intervals):
    rows = [
        (0, CHROMOSOMES.index(chrom), round(start * 1e6), round(end * 1e6), cnv_type == "DUP")
        for start, end in megabase_intervals
    ]
    return pl.DataFrame(rows, SCHEMA, orient="row")


@pytest.mark.parametrize("build", [GRCH37, GRCH38], ids=BUILD_NAMES)
def test_a_call_of_each_critical_region_carries_that_cnv_only(build):
    definitions = get_builtin_definitions(build)
    rows = [(index, cnv.chrom, cnv.start, cnv.end, cnv.type == "DUP") for index, cnv in enumerate(definitions)]
    carriers = find_carriers(pl.DataFrame(rows, SCHEMA, orient="row"), definitions, build)
    assert carriers.rows() == list(enumerate(cnv.name for cnv in definitions))
    assert all(cnv.end <= build.lengths[cnv.chrom] for cnv in definitions)
    assert {name for cnv in definitions for name in cnv.superseded_by} <= set(carriers["cnv"])


@pytest.mark.parametrize(
    ("chrom", "cnv_type", "intervals", "expected"),
    [
        ("16", "DEL", [(29.6, 29.9)], []),
        ("16", "DEL", [(29.6, 29.95)], ["16p11.2 del"]),
        ("16", "DUP", [(29.65, 29.8), (30.0, 30.2)], ["16p11.2 dup"]),
        ("16", "DEL", [(29.65, 29.85), (29.66, 29.84), (29.7, 29.9)], []),
        ("16", "DEL", [(28.4, 29.1)], ["16p11.2 distal del"]),
        ("16", "DEL", [(28.8, 30.2)], ["16p11.2 del"]),
        ("16", "DEL", [(21.5, 30.2)], ["16p12.2p11.2 del"]),
        ("16", "DEL", [(25.3, 30.2)], ["16p12.2p11.2 del"]),
        ("16", "DEL", [(15.5, 18.2)], ["16p13.11 del"]),
        ("16", "DEL", [(15.5, 16.3), (29.6, 30.2)], ["16p13.11 del", "16p11.2 del"]),
        ("1", "DEL", [(145.3, 147.9)], ["1q21.1 del"]),
        ("1", "DEL", [(0.1, 1.9)], []),
        ("1", "DEL", [(0.1, 2.0)], ["1p36 del"]),
        ("15", "DUP", [(31.96, 32.52)], ["15q13.3 CHRNA7 dup"]),
        ("15", "DUP", [(30.9, 32.52)], ["15q13.3 dup"]),
        ("15", "DUP", [(28.9, 32.52)], ["15q13 BP3-BP5 dup"]),
        ("15", "DUP", [(28.9, 30.9)], ["15q13 BP3-BP4 dup"]),
        ("15", "DEL", [(22.75, 28.5)], ["15q11.2q13 PWS/AS del"]),
        ("15", "DUP", [(22.75, 32.5)], ["15q11.2q13 PWS/AS dup"]),
        ("15", "DEL", [(22.75, 23.3)], ["15q11.2 del"]),
        ("22", "DEL", [(18.9, 21.5)], ["22q11.2 del"]),
        ("22", "DEL", [(18.9, 20.3), (20.7, 21.5)], ["22q11.2 del"]),
        ("22", "DEL", [(18.9, 20.3)], ["22q11.2 A-B del"]),
        ("22", "DEL", [(20.7, 21.5)], ["22q11.2 B-D del"]),
        ("22", "DEL", [(50.9, 51.2)], []),
        ("22", "DEL", [(50.1, 51.2)], ["22q13 del"]),
        ("2", "DEL", [(50.9, 51.1)], []),
        ("2", "DEL", [(51.1, 51.15)], ["NRXN1 del"]),
        ("2", "DUP", [(50.0, 51.3)], []),
        ("17", "DEL", [(1.3, 1.31)], ["17p13.3 YWHAE del"]),
        ("17", "DUP", [(1.25, 1.4)], []),
        ("17", "DEL", [(0.1, 3.0)], ["17p13.3 del"]),
        ("X", "DUP", [(2.7, 58.0), (62.0, 154.9)], []),
        ("22", "DUP", [(16.1, 51.2)], []),
    ],
)
def test_rules_and_nesting(chrom, cnv_type, intervals, expected):
    calls = create_sample_calls(chrom, cnv_type, *intervals)
    assert find_carriers(calls, get_builtin_definitions(GRCH37), GRCH37)["cnv"].to_list() == expected


@pytest.mark.parametrize("build", [GRCH37, GRCH38], ids=BUILD_NAMES)
def test_every_call_that_satisfies_a_rule_carries_a_cnv(build):
    megabase_ranges = {"1": (144, 149), "15": (22, 36), "16": (14, 32), "17": (0, 4), "22": (16, 26)}
    calls = [
        (CHROMOSOMES.index(chrom), *bounds, False)
        for chrom, (first, last) in megabase_ranges.items()
        for bounds in combinations(range(first * 10**6, last * 10**6, 100_000), 2)
    ]
    calls = pl.DataFrame([(index, *call) for index, call in enumerate(calls)], SCHEMA, orient="row")
    definitions = get_builtin_definitions(build)
    carriers = find_carriers(calls, definitions, build)
    assert set(carriers["sample_index"]) == set(match_rules(calls, definitions)["sample_index"])


def test_a_carrier_of_the_enclosing_cnv_is_not_a_non_carrier_of_the_nested_one():
    definitions = get_builtin_definitions(GRCH37)
    calls = create_sample_calls("15", "DUP", (31.1, 32.1))
    statuses = classify_samples(calls, definitions, GRCH37).select("cnv_index", "is_carrier").rows()
    assert [(definitions[index].name, is_carrier) for index, is_carrier in statuses] == [
        ("15q13.3 dup", True),
        ("15q13.3 CHRNA7 dup", False),
    ]
    whole = create_sample_calls("15", "DUP", (31.1, 32.5))
    assert find_builtin_carriers(whole, find_builtin_definitions("CHRNA7 dup", GRCH37), GRCH37).is_empty()


@pytest.mark.parametrize(
    ("start", "expected"), [(22.7, ["class 1", "class 1 again"]), (23.6, ["class 2"])], ids=["class 1", "class 2"]
)
def test_nesting_follows_from_coordinates(start, expected):
    regions = {"class 1": 22_750_000, "class 1 again": 22_800_000, "class 2": 23_620_000}
    definitions = [define_by_fraction(name, "DEL", 14, first, 28_440_000, 0.5) for name, first in regions.items()]
    calls = create_sample_calls("15", "DEL", (start, 28.5))
    assert find_carriers(calls, definitions, GRCH37)["cnv"].to_list() == expected


def test_an_aneuploidy_carries_only_a_definition_of_its_own_size():
    definitions = [
        define_by_fraction("trisomy 21", "DUP", 20, 14_000_000, 48_000_000, 0.5),
        define_by_fraction("APP", "DUP", 20, 27_250_000, 27_550_000, 0.5),
    ]
    calls = create_sample_calls("21", "DUP", (14.5, 48))
    assert find_carriers(calls, definitions, GRCH37)["cnv"].to_list() == ["trisomy 21"]
    assert find_carriers(calls.clear(), definitions, GRCH37).is_empty()
    assert find_carriers(calls, [], GRCH37).is_empty()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("16p11.2 del", ["16p11.2 del"]),
        ("16P11.2_Microdeletion", ["16p11.2 del"]),
        ("16p11.2distaldup", ["16p11.2 distal dup"]),
        ("15q13.3 del BP4-BP5", ["15q13.3 del"]),
        ("17q11.2 del (NF1)", ["17q11.2 del"]),
        ("Williams syndrome", ["7q11.23 del", "7q11.23 dup"]),
        ("NRXN1", ["NRXN1 del"]),
    ],
)
def test_lookup_by_name(name, expected):
    assert is_builtin_name(name)
    assert [cnv.name for cnv in find_builtin_definitions(name, GRCH38)] == expected


def test_every_name_and_alias_finds_its_own_locus():
    for locus in LOCI:
        for name in (locus.name, *locus.aliases):
            assert find_builtin_definitions(f"{name} del", GRCH37)[0].name == f"{locus.name} del"


def test_lookup_errors():
    with pytest.raises(InputError, match=r"'16p11.22 del' is not a built-in recurrent CNV. Did you mean '16p11.2 del'"):
        find_builtin_definitions("16p11.22 del", GRCH37)
    with pytest.raises(InputError, match="'NRXN1 dup' is not"):
        find_builtin_definitions("NRXN1 dup", GRCH37)
    with pytest.raises(InputError, match=r"the cohort is on NCBI36.*--definitions"):
        find_builtin_definitions("16p11.2 del", get_build("hg18"))


@pytest.mark.parametrize("build_index", [0, 1], ids=BUILD_NAMES)
def test_regions_equal_those_of_clingen(public_data, build_index):
    path = public_data / f"reference/disorders/ClinGen_region_curation_list_{BUILD_NAMES[build_index]}.tsv"
    rows = [line.split("\t") for line in path.read_text().splitlines() if not line.startswith("#")]
    locations = {row[0]: row[3] for row in rows}
    for locus in LOCI:
        if locus.clingen_id:
            assert locations[f"ISCA-{locus.clingen_id}"] == f"chr{locus.chrom}:{locus.regions[build_index]}"


def test_the_two_builds_agree_with_the_chain_file(public_data):
    chains = read_chains(public_data / "reference/chains/hg19ToHg38.over.chain.gz")
    schema = {"chrom": pl.Int8, "start": pl.Int64, "end": pl.Int64}
    for old, new in zip(get_builtin_definitions(GRCH37), get_builtin_definitions(GRCH38), strict=True):
        if old.type == "DUP":
            continue
        fragments = chains.lift_fragments(pl.DataFrame([(old.chrom, old.start, old.end)], schema, orient="row"))
        within = fragments.filter(chrom=old.chrom).select(pl.col("start", "end").clip(new.start, new.end))
        assert (within["end"] - within["start"]).sum() > 0.75 * max(old.length, new.length), old.name
        if old.targets:
            intervals = [(old.chrom, *interval) for target in old.targets for interval in target]
            lifted = chains.lift_intervals(pl.DataFrame(intervals, schema, orient="row"))
            assert lifted["start", "end"].rows() == [interval for target in new.targets for interval in target]


def test_genes_and_exons_equal_those_of_refseq(public_data):
    with gzip.open(public_data / "reference/genes/refGene_hg19.txt.gz", "rt") as file:
        transcripts = [row for row in (line.split("\t") for line in file) if row[1].startswith("NM_")]
    for gene, (region, _) in GENES.items():
        rows = [row for row in transcripts if row[12] == gene and "_" not in row[2]]
        assert region == f"{min(int(row[4]) for row in rows) + 1}-{max(int(row[5]) for row in rows)}"
    for gene, (exons, _) in EXONS.items():
        bounds = (
            zip(row[9].split(",")[:-1], row[10].split(","), strict=False) for row in transcripts if row[12] == gene
        )
        expected = {base for pairs in bounds for start, end in pairs for base in range(int(start) + 1, int(end) + 1)}
        intervals = (map(int, exon.split("-")) for exon in exons.split())
        assert {base for start, end in intervals for base in range(start, end + 1)} == expected
