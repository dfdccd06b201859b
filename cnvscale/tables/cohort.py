"""The tables of a cohort, real or simulated."""

import polars as pl

from cnvscale.tables.base import INTERVAL_COLUMNS, SAMPLE_ID, Column, declare_table

SAMPLES = declare_table(
    "samples",
    "One row for each sample in a cohort, sorted by ID. User-defined columns follow these.",
    SAMPLE_ID,
    Column("sex", pl.String, "male, female, or null if unknown."),
    Column("assayed_chromosomes", pl.String, "The chromosomes on which the sample is tested, as in `1-22,X`."),
    allows_extra_columns=True,
    is_individual_level=True,
)
CALLS = declare_table(
    "calls",
    "One row for each deletion or duplication in a cohort, before QC.",
    SAMPLE_ID,
    *INTERVAL_COLUMNS,
    Column("copy_number", pl.Int32, "The copy number, if the caller reported it or a genotype or label gives it."),
    Column("probes", pl.Int32, "The number of probes, targets or bins in the call, if reported."),
    Column("quality", pl.Float64, "The quality score on the caller's scale, if reported."),
    Column("filter", pl.String, "The caller's filters that the call failed. Null if it passed."),
    Column("genes", pl.String, "The genes that the input listed for the call, if any."),
    is_individual_level=True,
)
_RECORD_FILTER = Column("filter", pl.String, "The caller's filters that the record failed. Null if it passed.")
MISSING_RUNS = declare_table(
    "missing_runs",
    "One row for each interval on which a sample's genotype for one CNV type is unknown. Absent if there is none.",
    SAMPLE_ID,
    *INTERVAL_COLUMNS,
    _RECORD_FILTER,
    is_individual_level=True,
)
MISSING_GENOTYPES = declare_table(
    "missing_genotypes",
    "Counts of missing genotypes by ingest batch and CNV, in cohorts that earlier versions wrote. See `missing_runs`.",
    *INTERVAL_COLUMNS,
    Column("people", pl.Int64, "The number of such samples. On Y, the excess over the number of non-male samples."),
    Column("delivered_people", pl.Int64, "The number of samples in the ingest batch. On Y, of males."),
)

STORED, DUPLICATE, WITHDRAWN = "stored", "duplicate of a stored call", "of people who withdrew"
REPLACED, ERASED = "replaced", "erased on withdrawal"
INTAKE = declare_table(
    "intake",
    "The number of input rows with each outcome, for each ingest batch of a cohort.",
    Column("delivery", pl.Int64, "The snapshot that the batch created or, in a study, its `[[ingest]]` number."),
    Column("outcome", pl.String, f"`{STORED}`, a reason to skip, or `{REPLACED}` or `{ERASED}` for earlier calls."),
    Column("rows", pl.Int64, "The number of rows."),
)
INGEST_DIGESTS = declare_table(
    "delivered",
    "One row for each ingest of a cohort, so that an identical repeat is not counted again.",
    Column("key", pl.String, "A digest of an ingest's files and options."),
)
STUDY_FILES = declare_table(
    "study_files",
    "The input files of one batch of a study.",
    Column("key", pl.String, "A digest of the file's content, its base name and the read options."),
    Column("content", pl.String, "A digest of its content, or its ETag, followed by its extension."),
    Column("locations", pl.List(pl.String), "Digests of its path, and then of each parent directory."),
    is_internal=True,
)
BATCH_SAMPLES = declare_table(
    "batch_samples",
    "The input rows of a batch of call files, counted by sample and outcome.",
    SAMPLE_ID,
    Column("sex", pl.Int8, "The sex code under which the rows were typed."),
    Column("outcome", pl.String, "As in `intake`, before deduplication. Null for a sample that is only listed."),
    Column("on_sex_chromosome", pl.Boolean, "Whether the rows are on X or Y."),
    Column("rows", pl.Int64, "The number of rows."),
    Column("autosome_fraction", pl.Float64, "The rows' total length on the assayed autosomes, as a fraction of those."),
    is_individual_level=True,
    is_internal=True,
)
_CALLSET = Column("callset", pl.UInt64, "A digest of a multi-sample VCF's names, or a single-sample VCF's `source`.")
_SOURCE = Column("source", pl.UInt64, "A digest of a run of VCF records and their missing genotypes. Null outside VCF.")
BATCH_CALLSETS = declare_table(
    "batch_callsets",
    "The samples of each callset in a batch of call files. A callset is VCFs with the same samples or the same sites.",
    SAMPLE_ID,
    _CALLSET,
    Column("is_joint", pl.Boolean, "Whether the VCFs have several samples each."),
    is_individual_level=True,
    is_internal=True,
)
BATCH_SITES = declare_table(
    "batch_sites",
    "The CNV records of each callset in a batch of call files, with one row for each type that a record can call.",
    *INTERVAL_COLUMNS,
    _RECORD_FILTER,
    _CALLSET,
    _SOURCE,
    Column("is_genotyped", pl.Boolean, "False in a merge of single-sample files, which omits non-carriers."),
    is_internal=True,
)
BATCH_MISSING_RUNS = declare_table(
    "batch_missing_runs",
    "The missing runs of a batch of call files, before deduplication and before sex is applied.",
    *MISSING_RUNS.columns,
    _SOURCE,
    is_individual_level=True,
    is_internal=True,
)
BATCH_MISSING = declare_table(
    "batch_missing",
    "The number of missing genotypes at each VCF record, in a batch that was parsed before `missing_runs` existed.",
    *INTERVAL_COLUMNS,
    Column("people", pl.Int64, "The number of samples with a missing genotype."),
    Column("sample_set", pl.String, "A digest of the VCF's sample names, so that a copy counts once."),
    is_internal=True,
)
TRUTH = declare_table(
    "truth",
    "The ground truth of `simulate`, which is 1-based in the file `truth` next to the calls.",
    Column("kind", pl.String, "`causal`, `protective`, or `artefact` for calls that occur in only one batch."),
    Column("trait", pl.String, "The trait that the region affects."),
    *INTERVAL_COLUMNS,
    Column("carriers", pl.Int64, "The number of samples with an overlapping call of this type, or a nonzero genotype."),
    Column("effect", pl.Float64, "The odds ratio, or the shift in a quantitative trait, for a genotype of 1."),
)
