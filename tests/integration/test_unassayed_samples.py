"""A sample with no row is not assayed beside full segmentations, and is otherwise a non-carrier."""

import numpy as np
import pytest

import cnvscale
from cnvscale.genome.builds import get_build
from cnvscale.store.snapshot import Snapshot
from tests.support.cohorts import create_calls, create_samples, ingest_cohort
from tests.support.writers import build_vcf_header

HEADER = "chromosome\tstart\tend\tgene\tlog2\n"
STUDY = 'cohort = "cohort"\nresults = "results"\n[[ingest]]\ncalls = "*.cns"\nsamples = "samples.tsv"\nbuild = "hg19"\n'


def format_segments(chromosome_count=22):
    """Return a CNVkit file with one deletion, and a neutral segment for each of the first chromosomes."""
    lengths = enumerate(get_build("hg19").lengths[:chromosome_count], 1)
    return HEADER + "1\t0\t9000\t-\t-1\n" + "".join(f"{chrom}\t9000\t{length}\t-\t0\n" for chrom, length in lengths)


def get_assayed_flags(cohort):
    return (cohort.samples["assayed_chromosomes"] != "").to_list()


def test_real_segmentation_lacks_nine_samples(public_data, caplog):
    directory = public_data / "survival"
    files = directory / "LAML_CBS_segments.tsv.gz", directory / "tcga_laml_annot.tsv"
    cohort = ingest_cohort(*files)
    assert (cohort.samples.height, sum(get_assayed_flags(cohort))) == (200, 191)
    assert cohort.calls.equals(ingest_cohort(*files, format="seg").calls)
    assert "9 samples of the sample table are in no VCF or segmentation" in caplog.text


@pytest.mark.parametrize(
    ("chromosome_counts", "chromosomes", "is_assayed"),
    [((22, 22), (), False), ((22, 5), (), True), ((2, 2), (), True), ((2, 2), "1-2", False)],
)
def test_every_segmentation_must_cover_most_autosomes(write_file, chromosome_counts, chromosomes, is_assayed):
    paths = [write_file(f"p{index}.cns", format_segments(count)) for index, count in enumerate(chromosome_counts)]
    cohort = ingest_cohort([*paths, write_file("p2.cns", HEADER)], create_samples(4), chromosomes=chromosomes)
    assert get_assayed_flags(cohort) == [True, True, is_assayed, is_assayed]


def test_sample_is_assayed_when_its_rows_arrive(write_file, tmp_path):
    write_file("samples.tsv", create_samples(3).write_csv())
    for index, samples in enumerate((tmp_path / "samples.tsv", ())):
        cohort = ingest_cohort(write_file(f"p{index}.cns", format_segments()), samples, tmp_path / "manual")
        cnvscale.run(write_file("study.toml", STUDY))
        expected = [True, index == 1, False]
        assert get_assayed_flags(cohort) == get_assayed_flags(Snapshot.open(tmp_path / "cohort")) == expected


@pytest.mark.parametrize("copy_count", [1, 2])
@pytest.mark.parametrize("lost_count", [0, 300])
def test_warns_of_far_more_samples_without_a_call_than_by_chance(caplog, lost_count, copy_count):
    counts = np.random.default_rng(0).poisson(2.5, 1000 - lost_count)
    rows = [(f"p{index}", str(k + 1), 1, 5000, "DEL") for index, count in enumerate(counts) for k in range(count)]
    cohort = ingest_cohort(create_calls(*rows * copy_count), create_samples(1000))
    assert all(get_assayed_flags(cohort))
    assert ("samples have no call" in caplog.text) == bool(lost_count)


@pytest.mark.parametrize(("genotype", "is_absent"), [("./.", False), ("0/0", True)])
def test_sample_with_missing_genotypes_is_not_reported_as_having_no_call(write_file, caplog, genotype, is_absent):
    genotypes = np.where(np.random.default_rng(0).random((12, 500)) < 0.5, "0/1", "0/0")
    genotypes[:, :60] = genotype
    lines = (
        "\t".join([f"{chrom}\t1000\t.\tN\t<DEL>\t.\tPASS\tEND=9000\tGT", *row]) + "\n"
        for chrom, row in enumerate(genotypes, 1)
    )
    samples = create_samples(500, disease=np.arange(500) % 2)
    path = write_file("a.vcf", build_vcf_header(samples["sample_id"]) + "".join(lines))
    cnvscale.scan(ingest_cohort(path, samples), trait="disease", permutations=0)
    assert ("samples have no call" in caplog.text) == is_absent
