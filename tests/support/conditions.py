"""Simulated cohorts with the defects of real ones, for measuring the family-wise error rate and power.

A cohort fixes each defect's cause (a sample's DNA quality, plate or missing data). Its traits are independent given
those causes. A null trait does not depend on any CNV, and a planted trait depends on `LOCUS_COUNT` deletions.
"""

import fnmatch
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

import cnvscale
from cnvscale.genotypes.variant_types import share_call_type
from tests.support.writers import build_vcf_header

DISTRIBUTIONS = ("zeros", "counts", "grades")
ARTEFACTS = ("noisy_dna", "plates", "missing_genotypes", "absent_calls")
CONDITIONS = {
    "exact": ("clean", *ARTEFACTS, "all"),
    "logistic": ("clean", *ARTEFACTS, "all"),
    "quantitative": ("clean", *DISTRIBUTIONS, "variance_by_sex", *ARTEFACTS, "all"),
}
"""The conditions that apply to each test. In `all`, quantitative traits cycle through `DISTRIBUTIONS`."""

_PLANTED_SHIFTS = np.array([0.5, 0.7, 1.0, 1.4, 2.0])
"""Each locus's effect in standard deviations of the liability. The range keeps power sensitive in every condition."""
SAMPLE_COUNT, LOCUS_COUNT = 5000, len(_PLANTED_SHIFTS)
_CARRIER_COUNT, _REGION_LENGTH = 80, 100_000
CALLED_CHROMOSOMES, _GENOME_FRACTION = ("1", "2", "3", "4", "5", "X", "Y"), 0.41
"""Calls lie on these only, because in so small a cohort the time of a scan is proportional to the chromosome count."""
_CALLS_PER_SAMPLE, _NOISY_CALL_RATIO = 2, 2.4
"""Cases then have about 1.8 times the calls of controls."""
_PLATE_SIZE, _ARTEFACT_PLATE_COUNT, _ARTEFACT_FREQUENCY, _PLATE_SD = 96, 10, 0.5, 0.5
_MULTI_ALLELIC_COUNT = 100
_MISSING_FRACTION, _ABSENT_FRACTION = 0.019, 0.2
_VCF_FREQUENCIES = (0.3, 0.5, 0.7, 0.9, 0.95, 0.98)
"""A carrier frequency is above a half where the reference genome has the minor allele."""


@dataclass(frozen=True)
class Outcome:
    """The results on one or more cohorts."""

    null_trait_count: int = 0
    false_positive_count: int = 0
    """The number of null traits with a reported locus."""
    planted_count: int = 0
    detected_count: int = 0

    def __add__(self, other):
        return Outcome(*(count + vars(other)[name] for name, count in vars(self).items()))

    @property
    def error_rate(self):
        return self.false_positive_count / self.null_trait_count

    @property
    def power(self):
        return self.detected_count / self.planted_count


@dataclass(frozen=True)
class ConditionCohort:
    """An ingested cohort with the traits `null_0`, ... and `planted_0`, ..., and the planted deletions."""

    store: object
    options: dict
    """The options that every analysis of the cohort needs."""
    planted_loci: pl.DataFrame

    def evaluate_command(self, command="scan", **options):
        """Run `scan` or `peaks` on every trait, with defaults except for `options`, and count its reports."""
        defaults = {"trait": [name for name in self.store.samples.columns if name.startswith(("null_", "planted_"))]}
        if isinstance(pattern := options.get("trait"), str):  # Under a pattern, --min-cases could skip a trait.
            options["trait"] = fnmatch.filter(self.store.samples.columns, pattern)
        defaults |= {"max_p": 1e-6} if command == "scan" else {}  # It limits only the rows that are stored.
        results = getattr(cnvscale, command)(self.store, **defaults | self.options | options)
        return self.count_reports(results, "loci" if command == "scan" else command)

    def count_reports(self, results, table="loci"):
        reports, is_null = results[table], pl.col("trait").str.starts_with("null")
        matches = reports.filter(~is_null).join(self.planted_loci, "chrom")
        matches = matches.filter(share_call_type(pl.col("type"), pl.col("type_right")))
        matches = matches.filter(pl.col("start") < pl.col("end_right"), pl.col("start_right") < pl.col("end"))
        return Outcome(
            results.traits.filter(is_null).height,
            reports.filter(is_null)["trait"].n_unique(),
            results.traits.filter(~is_null).height * LOCUS_COUNT,
            matches.n_unique(["trait", "chrom"]),
        )


def simulate_condition(
    test, condition, seed, null_trait_count, planted_trait_count, directory: Path, has_copy_numbers=False
):
    """Write the input files of a cohort to `directory`, and ingest them.

    With `has_copy_numbers`, there are also multi-allelic CNVs, and a fifth of the autosomal calls change two copies.
    """
    rng = np.random.default_rng(seed)
    defects = set(CONDITIONS[test] if condition == "all" else [condition])
    tables = cnvscale.simulate(
        people=SAMPLE_COUNT,
        calls_per_person=_CALLS_PER_SAMPLE * _NOISY_CALL_RATIO / _GENOME_FRACTION,
        hot_spots=round(200 / _GENOME_FRACTION),
        cores=0,
        principal_components=0,
        seed=int(rng.integers(2**31)),
    )
    samples, files = tables["samples"].select("sample_id", "sex", "age"), [directory / "calls.tsv"]
    sample_ids, is_male = samples["sample_id"], (samples["sex"] == "male").to_numpy()

    def draw_mask(defect, fraction):
        return rng.permutation(SAMPLE_COUNT) < (fraction * SAMPLE_COUNT if defect in defects else 0)

    is_noisy = draw_mask("noisy_dna", 0.5)
    is_missing, is_absent = (
        draw_mask("missing_genotypes", _MISSING_FRACTION),
        draw_mask("absent_calls", _ABSENT_FRACTION),
    )
    plate = rng.permutation(SAMPLE_COUNT) // _PLATE_SIZE
    is_carrier = rng.random((LOCUS_COUNT, SAMPLE_COUNT)) < _CARRIER_COUNT / SAMPLE_COUNT
    planted_loci = create_regions(LOCUS_COUNT, 20_000_000)

    # Noisy samples keep every simulated null call, and the others a random subset.
    calls = (
        tables["calls"]
        .filter(pl.col("chrom").is_in(CALLED_CHROMOSOMES))
        .select("sample_id", "chrom", "start", "end", "type")
    )
    if has_copy_numbers:
        calls = add_copy_numbers(calls, sample_ids, rng)
    is_kept = rng.random(calls.height) < 1 / _NOISY_CALL_RATIO
    calls = [calls.filter(pl.col("sample_id").is_in(sample_ids.filter(is_noisy).implode()) | pl.Series(is_kept))]
    calls.append(create_region_calls(planted_loci, is_carrier, sample_ids, rng))
    if "plates" in defects:
        samples = samples.with_columns(Genotyping_Plate="P" + pl.Series(plate).cast(pl.String))
        has_artefact = (plate == np.arange(_ARTEFACT_PLATE_COUNT)[:, None]) & (
            rng.random(SAMPLE_COUNT) < _ARTEFACT_FREQUENCY
        )
        calls.append(
            create_region_calls(create_regions(_ARTEFACT_PLATE_COUNT, 30_000_000), has_artefact, sample_ids, rng)
        )
    calls = pl.concat(calls, how="diagonal_relaxed")
    calls = calls.filter(~pl.col("sample_id").is_in(sample_ids.filter(is_absent).implode()))
    calls.with_columns(pl.col("start") + 1).write_csv(files[0], separator="\t")
    if "missing_genotypes" in defects:
        files.append(_write_vcf(directory / "common.vcf", sample_ids, is_missing, rng))

    shared_liability = 0.02 * (samples["age"].to_numpy() - 55) + np.where(is_noisy, 1, -1) * ("noisy_dna" in defects)
    distributions = [name for name in DISTRIBUTIONS if name in defects] or ["normal"]
    traits = {}
    for index, name in enumerate(list_trait_names(null_trait_count, planted_trait_count)):
        liability = shared_liability + rng.normal(size=SAMPLE_COUNT)
        if "plates" in defects:
            liability += rng.normal(0, _PLATE_SD, plate.max() + 1)[plate]
        if index >= null_trait_count:
            liability += liability.std() * (_PLANTED_SHIFTS @ is_carrier)
        if test == "quantitative":
            liability -= 2 * (is_missing | is_absent)
            scale = np.where(is_male & ("variance_by_sex" in defects), 3, 1)  # It changes the mean too.
            traits[name] = scale * transform_liability(liability, distributions[index % len(distributions)], rng)
        else:
            liability[is_missing | is_absent] = -np.inf
            traits[name] = (liability > np.median(liability)).astype(np.int8)
    store = cnvscale.ingest(calls=files, samples=samples.with_columns(**traits), build="GRCh37")
    return ConditionCohort(store, {} if test == "exact" else {"covariates": "age,sex"}, planted_loci)


def add_copy_numbers(calls, sample_ids, rng):
    """Add null CNVs at which 0.1% to 60% of the samples have a loss or a gain, and give all calls a copy number."""
    regions = create_regions(_MULTI_ALLELIC_COUNT, 60_000_000).with_columns(
        gain_fraction=rng.random(_MULTI_ALLELIC_COUNT)
    )
    is_carrier = rng.random((regions.height, len(sample_ids))) < np.geomspace(0.001, 0.6, regions.height)[:, None]
    added = create_region_calls(regions, is_carrier, sample_ids, rng)
    is_gain = pl.col("gain_fraction") > rng.random(added.height)
    added = added.with_columns(type=pl.when(is_gain).then(pl.lit("DUP")).otherwise("type")).drop("gain_fraction")
    calls = pl.concat([calls, added], how="vertical_relaxed")
    change = pl.lit(rng.geometric(0.8, calls.height))
    copy_number = pl.when(pl.col("type") == "DUP").then(2 + change).otherwise((2 - change).clip(0))
    return calls.with_columns(copy_number=pl.when(~pl.col("chrom").is_in(["X", "Y"])).then(copy_number))


def diversify_copy_numbers(cohort):
    """Return a cohort in which the null autosomal calls have random copy numbers, which relatives have in common."""
    samples, calls = cohort.store.samples, cohort.store.calls.select("sample_id", "chrom", "start", "end", "type")
    families = samples.select("sample_id", family="family_id" if "family_id" in samples else "sample_id")
    keys = calls.join(families, "sample_id", maintain_order="left").select(pl.struct("family", "chrom").rank("dense"))
    copy_numbers = np.random.default_rng(0).choice([0, 1, 1, 1, 3, 3, 4], calls.height + 1)[keys.to_series()]
    is_changed = ~pl.col("chrom").is_in(["X", "Y"]) & ~pl.col("start").is_between(19_900_000, 26_100_000)
    calls = calls.with_columns(type=pl.when(is_changed).then(pl.Series(copy_numbers).cast(pl.String)).otherwise("type"))
    return replace(cohort, store=cnvscale.ingest(calls=calls, samples=samples, build="GRCh37"))


def list_trait_names(null_trait_count, planted_trait_count):
    counts = {"null": null_trait_count, "planted": planted_trait_count}
    return [f"{kind}_{index}" for kind, count in counts.items() for index in range(count)]


def create_regions(count, start):
    """Return deletions that cycle through the autosomes, 2 Mb further along in each cycle."""
    cycle, index = np.divmod(np.arange(count), len(CALLED_CHROMOSOMES) - 2)
    chrom, start = np.array(CALLED_CHROMOSOMES)[index], start + cycle * 2_000_000
    return pl.DataFrame({"chrom": chrom, "start": start, "end": start + _REGION_LENGTH, "type": "DEL"})


def create_region_calls(regions, is_carrier, sample_ids, rng):
    """Return a call with random flanks for each true value of `is_carrier`, of shape (regions, samples)."""
    region, sample_index = np.nonzero(is_carrier)
    left, right = rng.integers(0, 10, (2, len(region))) * 4000
    calls = regions[region].with_columns(pl.col("start") - left, pl.col("end") + right)
    return calls.select(sample_ids[sample_index], pl.all())


def _write_vcf(path, sample_ids, is_missing, rng):
    """Write jointly genotyped common deletions, on which the `is_missing` samples have no genotype."""
    lines = [build_vcf_header(sample_ids)]
    for frequency, (chrom, start, end, _) in zip(
        _VCF_FREQUENCIES, create_regions(len(_VCF_FREQUENCIES), 40_000_000).iter_rows(), strict=True
    ):
        genotypes = np.where(is_missing, "./.", np.where(rng.random(len(sample_ids)) < frequency, "0/1", "0/0"))
        lines.append(f"{chrom}\t{start}\t.\tN\t<DEL>\t30\tPASS\tEND={end}\tGT\t" + "\t".join(genotypes) + "\n")
    path.write_text("".join(lines))
    return path


def transform_liability(liability, distribution, rng):
    z = (liability - liability.mean()) / liability.std()
    match distribution:
        case "zeros":
            return np.where(z > np.quantile(z, 0.85), np.exp(z), 0)
        case "counts":
            return rng.poisson(0.3 * np.exp(z))
        case "grades":
            return np.searchsorted(np.quantile(z, [0.85, 0.93, 0.97, 0.99]), z)
    return z + 10
