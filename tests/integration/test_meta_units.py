"""`meta-analyze` on each unit and scan option, against the scan of the pooled samples."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.loco import simulate_polygenic_cohort
from tests.support.split_cohorts import (
    CAUSAL_END,
    CAUSAL_START,
    COHORT_NAMES,
    GENES,
    SAMPLE_COUNT,
    export_all_summaries,
    export_summaries,
    get_cohort,
    ingest_with_missing_genotypes,
    simulate_sample,
)

KEYS = ["trait", "chrom", "start", "end", "type"]
TRAITS = {"binary": {"trait": "disease"}, "quantitative": {"trait": "measure"}}
TRAITS["survival"] = {"trait": "event", "entry_time": "age", "exit_time": "exit_age"}


def assert_matches_pooled(combined, pooled, keys=KEYS):
    """Counts must be equal, and strong signals must have nearly the same log p."""
    rows = pooled.join(combined, keys, "full", suffix="_meta", nulls_equal=True)
    assert rows.height == pooled.height == combined.height
    for name in ("carriers", "case_carriers", "sample_count"):
        assert rows[name].to_list() == rows[f"{name}_meta"].to_list()
    strong = rows.filter(pl.col("p") < 1e-4)
    assert strong.height
    np.testing.assert_allclose(strong["neg_log10_p_meta"], strong["neg_log10_p"], rtol=0.1)
    np.testing.assert_allclose(strong["beta_meta"], strong["beta"], rtol=0.15)


def scan_pooled(**options):
    return cnvscale.scan(get_cohort(None), **{"trait": "disease", "permutations": 0} | options)


@pytest.mark.parametrize(
    "options",
    [
        *TRAITS.values(),
        {"models": "del,dup,any,mirror"},
        {"trait": "measure", "models": "mirror", "covariates": "age"},
        {"genes": GENES},
        {"genes": GENES, "gene_overlap": "whole", **TRAITS["survival"]},
        {"genes": GENES, "min_overlap": 0.5, "trait": "measure"},
        {"windows": 1_000_000, "window_step": 500_000},
        {"regions": GENES.drop("symbol")},
    ],
    ids=lambda options: ",".join(
        f"{name}={value}" if isinstance(value, str) else name for name, value in options.items()
    ),
)
def test_unit_matches_pooled_scan(tmp_path, options):
    combined, pooled = cnvscale.meta_analyze(export_all_summaries(tmp_path, **options)), scan_pooled(**options)
    table = "segments" if "segments" in pooled else "regions"
    assert_matches_pooled(combined[table], pooled[table])
    (locus,) = combined.loci.to_dicts()
    assert (locus["chrom"], locus["cohorts"]) == ("16", 3)
    assert max(CAUSAL_START, locus["start"]) < min(CAUSAL_END, locus["end"])
    assert combined.cohort_effects["cohort"].to_list() == list(COHORT_NAMES)
    assert combined.cohort_effects["carriers"].sum() == locus["carriers"]


def test_exons_match_pooled_scan(tmp_path, write_file):
    lines = [
        f'chr16\t.\t{feature}\t{start + 1}\t{start + length}\t.\t+\t.\tgene_id "ID{name}"; gene_name "{name}";\n'
        for _, start, _, name in GENES.rows()
        for feature, length in (("gene", 40_000), ("exon", 500))
    ]
    options = {"genes": write_file("genes.gtf", "".join(lines)), "gene_overlap": "exon"}
    combined = cnvscale.meta_analyze(export_all_summaries(tmp_path, **options))
    assert_matches_pooled(combined.regions, scan_pooled(**options).regions, [*KEYS, "name", "gene_id"])
    assert combined.traits["analysis"].to_list() == ["meta-analyze exons"]


def test_genes_of_different_releases_are_combined_by_name(tmp_path):
    releases = [GENES.with_columns(pl.col("start") + 100 * index, pl.col("end") - 10 * index) for index in range(3)]
    directories = [
        export_summaries(get_cohort(name), tmp_path / name, genes=genes)
        for name, genes in zip(COHORT_NAMES, releases, strict=True)
    ]
    combined = cnvscale.meta_analyze(directories)
    assert_matches_pooled(combined.regions, scan_pooled(genes=GENES).regions, ["name", "type"])


def test_renamed_genes_are_combined_by_id(tmp_path):
    directories = []
    for index, name in enumerate(COHORT_NAMES):
        gene_id = pl.format(f"ENSG{{}}.{index}", pl.int_range(pl.len()))
        genes = GENES.with_columns(pl.col("symbol") + "X" * index, gene_id=gene_id)
        directories.append(export_summaries(get_cohort(name), tmp_path / name, genes=genes))
    assert_matches_pooled(cnvscale.meta_analyze(directories).regions, scan_pooled(genes=GENES).regions)


def test_regions_with_different_names_are_combined(tmp_path):
    regions = GENES.drop("symbol")
    variants = regions, GENES.rename({"symbol": "name"}), regions.with_columns(name=pl.format("at {}", "start"))
    directories = [
        export_summaries(get_cohort(name), tmp_path / name, regions=each)
        for name, each in zip(COHORT_NAMES, variants, strict=True)
    ]
    assert_matches_pooled(cnvscale.meta_analyze(directories).regions, scan_pooled(regions=regions).regions)


@pytest.mark.parametrize("kind", TRAITS)
def test_recurrent_cnvs_match_pooled_analysis(tmp_path, kind):
    combined = cnvscale.meta_analyze(export_all_summaries(tmp_path, "call_recurrent", **TRAITS[kind]))
    pooled = cnvscale.call_recurrent(get_cohort(None), **TRAITS[kind])
    assert_matches_pooled(combined.recurrent_cnvs, pooled.recurrent_cnvs, ["cnv"])


def test_one_sided_scans_give_the_two_sided_result(tmp_path):
    one_sided = cnvscale.meta_analyze(export_all_summaries(tmp_path / "one", one_sided=True))
    assert_matches_pooled(one_sided.segments, scan_pooled().segments)


def test_each_model_combines_the_cohorts_that_tested_it(tmp_path):
    models = dict(zip(COHORT_NAMES, ("del", "del,dup", "del,dup,any"), strict=True))
    directories = [export_summaries(get_cohort(name), tmp_path / name, models=models[name]) for name in models]
    rows = cnvscale.meta_analyze(directories).segments.filter(chrom="1")
    assert dict(rows["type", "sample_count"].unique().rows()) == {"DEL": 2400, "DUP": 1600, "ANY": 800}


def test_conditioned_scans_are_combined_only_with_each_other(tmp_path, caplog):
    condition = f"16:{CAUSAL_START + 100_000}-{CAUSAL_START + 100_001}"
    directories = export_all_summaries(tmp_path, condition=condition)
    combined = cnvscale.meta_analyze(directories)
    assert combined.loci.is_empty()
    assert combined.traits["condition"].null_count() == 0
    export_summaries(get_cohort("west"), tmp_path / "plain")
    assert cnvscale.meta_analyze([*directories[:2], tmp_path / "plain"]).traits["cohorts"].item() == "east,north"
    assert "Skipped" in caplog.text


@pytest.mark.parametrize("kind", ["binary", "quantitative"])
def test_missing_genotypes_match_pooled_scan(tmp_path, kind):
    cohorts = {name: ingest_with_missing_genotypes(name, tmp_path) for name in (*COHORT_NAMES, None)}
    directories = [export_summaries(cohorts[name], tmp_path / name, **TRAITS[kind]) for name in COHORT_NAMES]
    rows = cnvscale.meta_analyze(directories).segments
    assert_matches_pooled(rows, cnvscale.scan(cohorts[None], permutations=0, **TRAITS[kind]).segments)
    assert rows.filter(chrom="2")["sample_count"].item() == SAMPLE_COUNT * 24 // 25


@pytest.mark.parametrize("trait", ["height", "disease"])
def test_loco_predictions_carry_through(tmp_path, trait):
    data, options = simulate_polygenic_cohort(tmp_path), {"trait": trait, "permutations": 0}
    cohort, halves = ingest_cohort(data.calls, data.samples), [data.samples[index::2] for index in range(2)]
    directories = [
        export_summaries(cohort, tmp_path / str(index), keep=half["sample_id"].to_list(), loco=data.loco, **options)
        for index, half in enumerate(halves)
    ]
    pooled = cnvscale.scan(cohort, loco=data.loco, **options)
    assert_matches_pooled(cnvscale.meta_analyze(directories).segments, pooled.segments)


def test_cohort_is_left_out_of_a_chromosome_and_a_trait_that_it_lacks(tmp_path, caplog):
    partial = simulate_sample().ingest_subset(pl.col("cohort") == "west", call_predicate=pl.col("chrom") != "16")
    directories = [
        export_summaries(get_cohort("east"), tmp_path / "east", trait="disease,measure,event"),
        export_summaries(get_cohort("north"), tmp_path / "north", trait="disease,measure"),
        export_summaries(partial, tmp_path / "west"),
    ]
    results = cnvscale.meta_analyze(directories)
    assert dict(results.traits["trait", "people"].rows()) == {"disease": 2400, "event": 800, "measure": 1600}
    counts = results.segments.filter(pl.col("chrom").is_in(["1", "16"]), trait="disease")["chrom", "sample_count"]
    assert dict(counts.unique().rows()) == {"1": 2400, "16": 1600}
    assert "Only one cohort has a summary by segments of 'event'" in caplog.text


@pytest.mark.parametrize("trait", ["disease", "measure"])
def test_trait_that_is_constant_on_y_does_not_change_p(tmp_path, trait):
    sample = simulate_sample()
    samples = sample.samples.filter(cohort="west")
    samples = samples.with_columns(pl.when(sex="female").then(trait).otherwise(0))
    constant = ingest_cohort(sample.calls.join(samples, "sample_id", "semi"), samples)
    directories = [export_summaries(get_cohort("east"), tmp_path / "east", trait=trait)]
    rows = cnvscale.meta_analyze([*directories, export_summaries(constant, tmp_path / "west", trait=trait)]).segments
    assert rows["p"].is_between(0, 1).all()
    expected = cnvscale.scan(get_cohort("east"), trait=trait, permutations=0).segments.filter(chrom="Y")
    rows = expected.join(rows, KEYS, suffix="_meta")
    assert rows.height > 10
    np.testing.assert_allclose(rows["neg_log10_p_meta"], rows["neg_log10_p"], atol=0.3)


@pytest.mark.parametrize("options", [{}, {"trait": "measure"}, {"genes": GENES}, {"command": "call_recurrent"}])
def test_tiny_cohorts_have_valid_p_values_and_no_loci(tmp_path, options):
    directories = []
    for index, carriers in enumerate(([0], [0], [1, 2], list(range(8)))):
        samples = create_samples(8, disease=[0, 1] * 4, measure=np.random.default_rng(index).normal(size=8))
        calls = create_carrier_calls(carriers, "16", CAUSAL_START + 1, CAUSAL_END)
        directories.append(export_summaries(ingest_cohort(calls, samples), tmp_path / str(index), **options))
    results = cnvscale.meta_analyze(directories)
    (table,) = {"segments", "regions", "recurrent_cnvs"} & set(results)
    p = results[table]["p"].drop_nulls()
    assert 0.001 < p.min() <= p.max() <= 1
    assert results.traits["significant"].item() == 0


def test_traits_as_shards_match_chromosomes_as_shards(tmp_path):
    directories = export_all_summaries(tmp_path, trait="disease,measure,event,age")
    by_trait, by_chromosome = (cnvscale.meta_analyze(directories, threads=threads) for threads in (1, 2))
    assert set(by_trait) == set(by_chromosome)
    for table, rows in by_trait.items():
        assert_frame_equal(rows, by_chromosome[table], check_exact=True)
