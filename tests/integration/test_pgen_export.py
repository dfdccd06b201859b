"""`export --format pgen`, read back with PLINK 2."""

import subprocess
from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from cnvscale.formats import pgen
from cnvscale.pipeline import pgen_export, pgen_phenotypes
from tests.support.cohorts import create_calls, create_carrier_calls, create_samples, ingest_cohort, read_directory
from tests.support.copy_numbers import encode_models, ingest_copy_numbers
from tests.support.recurrent import simulate_nested_cohort
from tests.support.writers import build_vcf_header

SAMPLE_COUNT = 400
REGION_ID = pl.format("chr{}:{}-{}:{}", "chrom", pl.col("start") + 1, "end", "type").alias("ID")
GENES = pl.DataFrame(
    [
        (chrom, start, start + length, f"G{chrom}_{start}_{length}")
        for chrom in ("1", "2", "X", "Y")
        for start in (2_600_000, 2_680_000, 2_800_000)
        for length in (5_000, 90_000)
    ],
    ["chrom", "start", "end", "symbol"],
    orient="row",
)


class Fileset:
    """An export, and what PLINK 2 reads from it."""

    def __init__(self, plink2, directory):
        self._plink2, self.directory = plink2, directory

    def read_table(self, suffix):
        return pl.read_csv(self.directory / f"cnvs.{suffix}", separator="\t", comment_prefix="##", null_values="NA")

    def run_plink(self, report_suffix, *arguments):
        prefix = self.directory.with_name("plink")
        command = [self._plink2, "--pfile", self.directory / "cnvs", "--out", prefix, "--memory", 640, *arguments]
        result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return pl.read_csv(f"{prefix}.{report_suffix}", separator="\t", null_values="NA", infer_schema_length=None)

    def count_genotypes(self):
        """Return each variant's numbers of carriers and of genotyped samples."""
        counts = self.run_plink("gcount", "--geno-counts", "cols=+nobs,-ref,-alt")
        nonzero = pl.col("HET_REF_ALT_CTS") + pl.col("TWO_ALT_GENO_CTS") + pl.col("HAP_ALT_CTS")
        is_per_copy = pl.col("ID").str.contains(":(MIRROR|DOSAGE)")
        carriers = pl.when(is_per_copy).then(pl.col("OBS_CT") - pl.col("HET_REF_ALT_CTS")).otherwise(nonzero)
        return sorted(counts.select("ID", carriers, sample_count="OBS_CT").rows())

    def read_dosages(self):
        """Return each variant's ALT dosages, by ID."""
        rows = self.run_plink("traw", "--export", "A-transpose")
        return dict(zip(rows["SNP"], 2 - rows[:, 6:].cast(pl.Float64).to_numpy(), strict=True))


@pytest.fixture
def export_pgen(find_program, tmp_path):
    def export_cohort(cohort, **options):
        cnvscale.export(cohort, format="pgen", out=tmp_path / "export", overwrite=True, **options)
        return Fileset(find_program("plink2"), tmp_path / "export")

    return export_cohort


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Calls around the end of PAR1, with missing genotypes, unknown sexes and a batch that lacks chromosome 2."""
    rng, index = np.random.default_rng(0), np.arange(SAMPLE_COUNT)
    samples = create_samples(
        SAMPLE_COUNT,
        sex=np.where(index % 40 == 7, None, np.where(index % 2, "female", "male")).tolist(),
        age=rng.normal(50, 8, SAMPLE_COUNT),
        site=rng.choice(["north site", "A+", "A-"], SAMPLE_COUNT),
        batch=index % 3,
        disease=pl.Series(np.where(index % 9 == 0, np.nan, 1 + (rng.random(SAMPLE_COUNT) < 0.3)), nan_to_null=True),
        height=rng.normal(size=SAMPLE_COUNT) + 3 * (index < 30),
    )
    rows = [(f"p{sample}", "3", 1_000_001 + 1000 * (sample % 3), 1_100_000, "DEL") for sample in range(30)]
    for chrom, candidates in {"1": index, "2": index[:300], "X": index, "Y": index[::2]}.items():
        for sample in rng.choice(candidates, 60, replace=False):
            start = 2_550_001 + 10_000 * int(rng.integers(30))
            end = start + 10_000 * int(rng.integers(1, 9)) - 1
            rows.append((f"p{sample}", chrom, start, end, str(rng.choice(["DEL", "DUP"]))))
    calls, directory = create_calls(*rows), tmp_path_factory.mktemp("pgen")
    genotypes = ["0/1"] * 20 + ["./."] * 40 + ["0/0"] * 240
    record = "\t".join(["2\t2600000\t.\tN\t<DEL>\t.\tPASS\tEND=2650000;SVTYPE=DEL\tGT", *genotypes])
    (vcf := directory / "calls.vcf").write_text(build_vcf_header(samples["sample_id"][:300]) + record + "\n")
    is_first = pl.col("sample_id").is_in(samples["sample_id"][:300].implode())
    ingest_cohort([calls.filter(is_first), vcf], samples[:300], directory / "cohort")
    return ingest_cohort(calls.filter(~is_first), samples[300:], directory / "cohort", chromosomes="1,3,X,Y")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"models": "del,dup,any,mirror,homozygous"},
        {"genes": GENES, "models": "del,dup,any,mirror"},
        {"genes": GENES, "gene_overlap": "whole", "where": "age > 45", "min_length": 30_000},
        {"regions": ["chr2:2550001-2700000", "chrX:2700001-2800000"], "min_overlap": 0.2},
    ],
)
def test_counts_equal_those_of_scan(cohort, export_pgen, options):
    options, has_intervals = options | {"trait": "disease"}, {"genes", "regions"} & {*options}
    tested = cnvscale.scan(cohort, permutations=0, **options)["regions" if has_intervals else "segments"]
    variant_id = pl.concat_str(REGION_ID, pl.col("name").str.replace_all(r"[^\w.-]+", "_"), separator=":")
    expected = tested.select(variant_id if "genes" in options else REGION_ID, "carriers", "sample_count")
    counts = export_pgen(cohort, **options, segments=() if has_intervals else "all").count_genotypes()
    if "regions" in options:
        counts = [(":".join(name.split(":")[:3]), *numbers) for name, *numbers in counts]
    assert counts == sorted(expected.rows())
    assert expected["sample_count"].n_unique() > 1


def test_default_is_the_recurrent_cnvs_with_the_counts_of_call_recurrent(export_pgen):
    cohort = ingest_cohort(*simulate_nested_cohort(300))
    called = cnvscale.call_recurrent(cohort).recurrent_cnvs.filter(pl.col("carriers") > 0)
    variant_id = pl.concat_str(REGION_ID, pl.col("cnv").str.replace_all(r"[^\w.-]+", "_"), separator=":")
    counts = export_pgen(cohort).count_genotypes()
    assert [row[:2] for row in counts] == sorted(called.select(variant_id, "carriers").rows())
    # The 60 carriers of the enclosing CNV are not non-carriers of CHRNA7.
    (nested,) = (row for row in counts if "CHRNA7" in row[0])
    assert nested[1:] == (60, 240)
    name = called.filter(pl.col("cnv").str.contains("CHRNA7"))["cnv"].item()
    assert export_pgen(cohort, recurrent=name).count_genotypes() == [nested]


def test_definitions_need_not_be_sorted(cohort, export_pgen):
    definitions = GENES.rename({"symbol": "name"}).reverse()
    called = cnvscale.call_recurrent(cohort, definitions=definitions).recurrent_cnvs.filter(pl.col("carriers") > 0)
    counts = export_pgen(cohort, definitions=definitions).count_genotypes()
    expected = sorted(called.select(REGION_ID, "carriers").rows())
    assert [(":".join(name.split(":")[:3]), carriers) for name, carriers, _ in counts] == expected


def test_genotypes_of_each_model(export_pgen):
    copies = np.full((3, 40), 2)
    copies[0, :4], copies[1, :3], copies[2, :4] = (1, 1, 3, 3), (0, 1, 3), (0, 1, 5, 8)
    samples = create_samples(40).sort("sample_id")
    fileset = export_pgen(ingest_copy_numbers(copies, samples), segments="all", models="all")
    dosages, scales = fileset.read_dosages(), []
    for variant in fileset.read_table("pvar").iter_rows(named=True):
        model, values = variant["ALT"].strip("<>"), dosages[variant["ID"]]
        if model == "DOSAGE":
            scales.append(int(variant["INFO"].partition("SCALE=")[2]))
        genotypes = (values - 1) * scales[-1] if model == "DOSAGE" else values - (model == "MIRROR")
        assert genotypes == pytest.approx(encode_models(copies)[model][variant["POS"] // 10**6 - 1], abs=1e-3)
    assert (scales, len(dosages)) == ([1, 2, 8], 17)


def test_male_carriers_are_homozygous_outside_the_pseudoautosomal_regions(export_pgen):
    samples = create_samples(5, sex=["male", "female", None, "male", "female"])
    calls = [create_carrier_calls(range(3), "X", start, start + 9_999) for start in (100_001, 10**7 + 1, 155_000_001)]
    calls.append(create_carrier_calls([0], "Y", 10**7 + 1, 10**7 + 10_000))
    fileset = export_pgen(ingest_cohort(pl.concat(calls), samples), segments="all", models="del,mirror")
    reader, rows = pgen.pgenlib.PgenReader(bytes(fileset.directory / "cnvs.pgen")), []
    for index, code in enumerate(fileset.read_table("pvar")["#CHROM"]):
        reader.read(index, genotypes := np.empty(5, np.int8))
        rows.append((code, genotypes.tolist()))
    diploid, mirror = [1, 1, -9, 0, 0], [0, 0, -9, 1, 1]
    assert rows == [
        *(("PAR1", diploid), ("PAR1", mirror), ("X", [2, 1, -9, 0, 0]), ("PAR2", diploid), ("PAR2", mirror)),
        *(("Y", [2, -9, -9, 0, -9]), ("XY", mirror), ("XY", [0, -9, -9, 1, -9])),
    ]


def test_ids_are_unique_and_positions_sorted(cohort, export_pgen):
    regions = pl.concat([GENES.with_columns(name=pl.lit(name)) for name in ("a b", "a;b")]).drop("symbol")
    variants = export_pgen(cohort, regions=regions, models="del,dup,mirror").read_table("pvar")
    assert variants["ID"].is_unique().all()
    assert variants["#CHROM"].rle_id().n_unique() == variants["#CHROM"].n_unique()
    assert variants.select((pl.col("POS").diff().over("#CHROM") >= 0).all()).item()


def test_plink_regression_equals_that_of_scan(cohort, export_pgen):
    options = {"trait": "height", "covariates": "age^2,site", "regions": "chr3:1000001-1100000"}
    (expected,) = cnvscale.scan(cohort, permutations=0, **options).regions.to_dicts()
    fileset = export_pgen(cohort, **options)
    assert fileset.read_table("covariates.tsv").columns[2:] == ["age", "site_A_", "site_north_site", "age_2", "stratum"]
    files = {name: fileset.directory / f"cnvs.{name}.tsv" for name in ("quantitative", "covariates")}
    arguments = "--pheno", files["quantitative"], "--covar", files["covariates"], "--glm", "hide-covar", "omit-ref"
    (actual,) = fileset.run_plink("height.glm.linear", *arguments).to_dicts()
    assert (actual["BETA"], actual["SE"]) == pytest.approx((expected["beta"], expected["se"]), rel=1e-4)


def test_binary_traits_are_0_and_1(cohort, export_pgen):
    fileset = export_pgen(cohort, trait="disease,height", segments="chrX:2700001-2800000", strata="none")
    expected = cohort.samples.sort("sample_id").select(IID="sample_id", disease=pl.col("disease").cast(pl.Int64) - 1)
    assert fileset.read_table("binary.tsv").drop("FID").equals(expected)
    assert fileset.read_table("covariates.tsv").columns == ["FID", "IID", "is_male"]
    arguments = "--pheno", fileset.directory / "cnvs.binary.tsv", "--1", "--make-just-psam"
    assert (fileset.run_plink("psam", *arguments)["disease"] == 2).sum() == expected["disease"].sum()


def test_traits_are_split_into_files_and_renamed(cohort, export_pgen, monkeypatch):
    monkeypatch.setattr(pgen_phenotypes, "_MAX_TRAITS_PER_FILE", 2)
    columns = {name: pl.col("age") > age for age, name in enumerate(("t 1", "t_1", "t/2"), 48)}
    fileset = export_pgen(cohort, segments="all", trait="t*", phenotypes=cohort.samples.select("sample_id", **columns))
    assert [fileset.read_table(f"{name}.tsv").columns[2:] for name in ("binary", "binary_2")] == [
        ["t_1_2", "t_1"],
        ["t_2"],
    ]


def test_survival_times_are_durations(cohort, export_pgen, caplog):
    days = np.arange(SAMPLE_COUNT)  # p0 has no follow-up.
    entry = [date(2010, 1, 1) + timedelta(int(day) % 7) for day in days]
    exit = [start + timedelta(int(day)) for start, day in zip(entry, days, strict=True)]
    phenotypes = create_samples(SAMPLE_COUNT, stroke=days % 2, entry=entry, exit=exit)
    options = {"trait": "stroke", "phenotypes": phenotypes, "entry_time": "entry", "exit_time": "exit"}
    rows = export_pgen(cohort, segments="all", **options).read_table("survival.tsv").sort("stroke_time")
    assert rows["stroke_time"].to_list() == days[1:].tolist()
    assert rows["stroke"].to_list() == (days[1:] % 2).tolist()
    assert "no delayed entry" in caplog.text


def test_segments_of_a_region_or_of_loci(cohort, export_pgen, caplog):
    expected = ["chr3:1000001-1001000:DEL", "chr3:1001001-1002000:DEL", "chr3:1002001-1100000:DEL"]
    assert export_pgen(cohort, segments="chr3:1001001-1002001").read_table("pvar")["ID"].to_list() == expected[1:]
    results = cnvscale.scan(cohort, trait="height", permutations=0)
    overlaps = results.segments.join(results.loci, ["chrom", "type"]).filter(
        pl.col("start") < pl.col("end_right"), pl.col("start_right") < pl.col("end")
    )
    variant_ids = export_pgen(cohort, results=results).read_table("pvar")["ID"]
    assert expected[-1] in variant_ids
    assert sorted(variant_ids) == sorted(overlaps.select(REGION_ID)["ID"])
    assert "Pass the same QC" not in caplog.text
    export_pgen(cohort, results=cnvscale.scan(cohort, trait="height", permutations=0, max_calls=3))
    assert "ran with --max-calls, and" in caplog.text
    with pytest.raises(InputError, match="--trait 'disease' matches nothing in the loci of --results"):
        export_pgen(cohort, results=results, trait="disease")
    with pytest.raises(InputError, match=r"is a results store\. For its loci, run `cnvscale export COHORT"):
        export_pgen(results)


def test_invalid_sample_ids_are_renamed(export_pgen):
    ids = ["#1", "0", "a b", "o'k", "\u00e9"]
    calls = create_calls(("a b", "1", 10_001, 20_000, "DEL"))
    samples = pl.DataFrame({"sample_id": ids, "family_id": [None, None, "f 1", "f 1", "f2"]})
    fileset = export_pgen(ingest_cohort(calls, samples), segments="all")
    expected = [("_1", "_1"), ("_0", "_0"), ("f_1", "a_b"), ("f_1", "o_k"), ("f2", "\u00e9")]
    assert fileset.run_plink("psam", "--make-just-psam")["#FID", "IID"].rows() == expected
    assert fileset.read_table("renamed_samples.tsv")["sample_id"].to_list() == ids[:4]
    with pytest.raises(InputError, match="'a b' and 'a_b' both become 'a_b'"):
        export_pgen(ingest_cohort(calls, pl.DataFrame({"sample_id": ["a b", "a_b"]})), segments="all")


def test_overwrite_leaves_no_withdrawn_sample(export_pgen, tmp_path):
    samples = create_samples(50, height=np.arange(50) / 3, age=np.arange(50) % 11 / 2)
    cohort = ingest_cohort(create_carrier_calls([1, 33]), samples["sample_id",], tmp_path / "cohort")
    options = {"segments": "all", "phenotypes": samples, "trait": "height"}
    export_pgen(cohort, **options, covariates="age")
    fileset = export_pgen(cnvscale.withdraw(cohort.root, id="p33"), **options)
    assert fileset.count_genotypes() == [("chr1:10001-20000:DEL", 1, 49)]
    assert not any(b"p33" in content for content in read_directory(fileset.directory).values())
    with pytest.raises(InputError, match="pass --overwrite"):
        cnvscale.export(cohort.root, format="pgen", out=fileset.directory)


def test_relatives_are_removed_only_on_request(export_pgen):
    samples = create_samples(4, father_id=[None, "p0", None, None], sex=["male"] * 4)
    cohort = ingest_cohort(create_carrier_calls([2]), samples)
    assert export_pgen(cohort, segments="all").read_table("psam").height == 4
    assert export_pgen(cohort, segments="all", relatives="remove").read_table("psam").height == 3


def test_error_leaves_no_partial_output(cohort, export_pgen, monkeypatch, tmp_path):
    def raise_disk_full(*_):
        raise OSError("No space left on device")

    directory = export_pgen(cohort, segments="all").directory
    expected = read_directory(directory)
    monkeypatch.setattr(pgen_export, "write_rows", raise_disk_full)
    for out in (directory, tmp_path / "new"):
        with pytest.raises(OSError, match="No space"):
            cnvscale.export(cohort, format="pgen", out=out, overwrite=True, genes=GENES)
    assert read_directory(directory) == expected
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_count": 21}, "individual-level data, which --min-count 21 forbids"),
        ({"segments": "all", "genes": GENES}, "--segments and --genes are mutually exclusive"),
        ({"recurrent": "16p11.2 del"}, "None of the selected recurrent CNVs has a carrier"),
        ({"recurrent": "16p11.22"}, "not a built-in recurrent CNV"),
        ({"segments": "chr9:1-1000"}, "None of the selected variants has a carrier"),
        ({"regions": "chr1:1-1000", "models": "all"}, "None of the selected variants has a carrier"),
        ({"genes": GENES, "gene_names": "ABSENT"}, "--gene-names 'ABSENT' is not a gene of --genes"),
        ({"segments": "all", "models": "mirror"}, "variants of the mirror and dosage models need about"),
    ],
)
def test_invalid_selection_is_rejected(cohort, tmp_path, monkeypatch, options, message):
    monkeypatch.setattr(pgen.shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(InputError, match=message):
        cnvscale.export(cohort, format="pgen", out=tmp_path / "new", **options)
    assert not (tmp_path / "new").exists()
