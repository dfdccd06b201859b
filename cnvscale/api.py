# Generated from the option models by `make generate`. Do not edit.
# mypy: disable-error-code="empty-body"
"""The Python API: one function for each command. `bind_command` supplies the implementations."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

import polars as pl

from cnvscale.commands.binding import (
    NamesInput,
    PairsInput,
    PathInput,
    StoreInput,
    TableInput,
    TablesInput,
    bind_command,
    open_store,
)
from cnvscale.errors import InputError
from cnvscale.options.analysis import PeaksOptions, ScanOptions
from cnvscale.options.annotation import AnnotateOptions, FetchOptions, ReportOptions
from cnvscale.options.burden import BurdenOptions
from cnvscale.options.carriers import ListCarriersOptions
from cnvscale.options.export import ExportOptions
from cnvscale.options.ingest import InfoOptions, IngestOptions, QueryOptions
from cnvscale.options.learning import DeepOptions, ScoreOptions
from cnvscale.options.meta import MetaAnalyzeOptions
from cnvscale.options.paths import PathsOptions
from cnvscale.options.phecodes import MapPhecodesOptions
from cnvscale.options.recurrent import CallRecurrentOptions
from cnvscale.options.screen import ScreenPredictOptions, ScreenTrainOptions
from cnvscale.options.simulate import DemoOptions, SimulateOptions
from cnvscale.options.study import CleanOptions, DiffOptions, StudyOptions, VerifyStoreOptions, WithdrawOptions
from cnvscale.store.snapshot import Snapshot

__all__ = [
    "InputError",
    "Snapshot",
    "annotate",
    "burden",
    "call_recurrent",
    "clean",
    "deep",
    "demo",
    "diff",
    "export",
    "info",
    "ingest",
    "list_carriers",
    "map_phecodes",
    "meta_analyze",
    "open_store",
    "paths",
    "peaks",
    "query",
    "reference_fetch",
    "report",
    "run",
    "scan",
    "score",
    "screen_predict",
    "screen_train",
    "simulate",
    "verify_store",
    "withdraw",
]


@bind_command(DemoOptions)
def demo(
    folder: str | PathLike[str] = "cnvscale-demo", *, threads: int | None = None, ray: str | None = None
) -> Snapshot:
    """Simulate data, run every method on them and write the report.

    Parameters
    ----------
    folder : str or PathLike[str], default cnvscale-demo
        The directory for the simulated files, the cohort and the results.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.

    Returns
    -------
    Snapshot
        The results store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(IngestOptions)
def ingest(
    cohort: PathInput | None = None,
    *,
    replace: bool = False,
    append: bool = False,
    threads: int | None = None,
    ray: str | None = None,
    format: str | None = None,
    zero_based: bool | None = None,
    type: Literal["DEL", "DUP"] | None = None,
    loss_log2: float = -0.25,
    gain_log2: float = 0.2,
    columns: PairsInput = (),
    id_pattern: str | None = None,
    male_code: Literal[0, 1, 2, "0", "1", "2"] | None = None,
    encoding: str = "utf-8",
    calls: TablesInput = (),
    samples: TablesInput = (),
    build: str | None = None,
    chain: PathInput | None = None,
    chromosomes: NamesInput = (),
    samples_from_calls: bool = False,
    assign: PairsInput = (),
) -> Snapshot:
    """Add calls and samples to a cohort store, creating it if necessary.

    Parameters
    ----------
    cohort : path, optional
        The directory of the cohort store. If omitted, the store is temporary.
    replace : bool, optional
        First remove the stored calls of every sample of this ingest, on `chromosomes` and of `type`.
    append : bool, optional
        Also add calls that overlap a different stored call of the same sample and type.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.
    format : str, optional
        The format of the call files. By default it is detected from each file's content.
    zero_based : bool, optional
        Whether starts are 0-based. By default the format decides, and a generic data frame is 0-based.
    type : Literal["DEL", "DUP"], optional
        The CNV type of every call, `DEL` or `DUP`, for files that specify none.
    loss_log2 : float, default -0.25
        In a file with only log2 ratios, a segment with a ratio at or below this is a deletion.
    gain_log2 : float, default 0.2
        In a file with only log2 ratios, a segment with a ratio above this is a duplication.
    columns : dict or str, optional
        The names of columns that are not detected automatically, as in `sample_id=Patient,start=From`.
    id_pattern : str, optional
        A regular expression whose first group extracts the sample ID from a sample name in a file.
    male_code : Literal[0, 1, 2, "0", "1", "2"], optional
        The numeric code for male, if sex does not follow the PLINK coding (1 male, 2 female).
    encoding : str, default utf-8
        The encoding of text files, such as `cp1252` or `utf-16`.
    calls : path, data frame or a list of them, optional
        CNV call files. Repeat the option, or pass a glob.
    samples : path, data frame or a list of them, optional
        Tables of all assayed samples, with or without a call. Several tables are joined by sample ID.
    build : str, optional
        The genome build of the calls: NCBI36, GRCh37 or GRCh38 (or hg18, hg19, hg38).
    chain : path, optional
        A UCSC chain file that lifts the calls from `build` to the cohort's build.
    chromosomes : str or list of str, optional
        The assayed chromosomes, as in `1-22,X`. By default all, unless X or Y was evidently not assayed.
    samples_from_calls : bool, optional
        Add the samples that the calls name. This is valid only if every assayed sample has a call.
    assign : dict or str, optional
        Set a sample column for all samples of this ingest batch, as in `status=case` or `array=Axiom`.

    Returns
    -------
    Snapshot
        The cohort store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(MapPhecodesOptions)
def map_phecodes(
    *,
    records: TablesInput,
    map: TablesInput,
    samples: TableInput | Snapshot,
    out: str | PathLike[str],
    min_records: int = 1,
    vocabulary: Literal["ICD9", "ICD10"] | None = None,
    date_format: str | None = None,
    exact_codes: bool = False,
    exclusions: bool = True,
    columns: PairsInput = (),
    id_pattern: str | None = None,
    male_code: Literal[0, 1, 2, "0", "1", "2"] | None = None,
    encoding: str = "utf-8",
) -> dict[str, Path]:
    """Convert ICD diagnosis records to a table of case-control traits, with one column for each phecode.

    Parameters
    ----------
    records : path, data frame or a list of them
        Tables with one row for each diagnosis: a sample ID, an ICD-9 or ICD-10 code and optionally a date or an age.
    map : path, data frame or a list of them
        Tables that map ICD codes to phecodes, or that give the phecodes' labels, sexes and exclusion ranges.
    samples : path or data frame or Snapshot
        A table of all samples whose records were searched, with their sex, or a cohort store.
    out : str or PathLike[str]
        The table of traits to write: `.parquet`, `.tsv` or `.csv`. Its companion files are written beside it.
    min_records : int, default 1
        The number of distinct dates with a phecode that makes a case. A sample with fewer, but not none, is missing.
    vocabulary : Literal["ICD9", "ICD10"], optional
        The ICD version, `ICD9` or `ICD10`, of records that state none. By default it is inferred from the codes.
    date_format : str, optional
        The format of dates that are not YYYY-MM-DD, such as `%d/%m/%Y`. By default it is inferred from the dates.
    exact_codes : bool, optional
        Leave a code that the map lacks unmapped. By default it maps as its longest prefix in the map does.
    exclusions : bool, default True
        Whether a record in a phecode's exclusion range, if the map has one, makes a control missing.
    columns : dict or str, optional
        The names of columns that are not detected automatically, as in `sample_id=Patient,start=From`.
    id_pattern : str, optional
        A regular expression whose first group extracts the sample ID from a sample name in a file.
    male_code : Literal[0, 1, 2, "0", "1", "2"], optional
        The numeric code for male, if sex does not follow the PLINK coding (1 male, 2 female).
    encoding : str, default utf-8
        The encoding of text files, such as `cp1252` or `utf-16`.

    Returns
    -------
    dict[str, Path]
        The files `traits`, `labels`, `codes` and, if the records give ages, `ages`.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(ScanOptions)
def scan(
    cohort: StoreInput | None = None,
    *,
    trait: NamesInput,
    regions: TablesInput = (),
    windows: int | None = None,
    window_step: int | None = None,
    max_p: float = 1,
    one_sided: bool = False,
    two_sided: bool | None = None,
    by_sex: bool = False,
    permutations: int = 10000,
    seed: int = 0,
    alpha: float = 0.05,
    loco: PathInput | None = None,
    calls: TablesInput = (),
    samples: TablesInput = (),
    build: str | None = None,
    phenotypes: TablesInput = (),
    min_cases: int | None = None,
    quantitative: bool = False,
    transform: Literal["inverse-normal", "none"] = "inverse-normal",
    covariates: NamesInput = (),
    categorical: NamesInput = (),
    strata: NamesInput | None = None,
    out: PathInput | None = None,
    case: NamesInput = (),
    control: NamesInput = (),
    missing_values: NamesInput = (),
    threads: int | None = None,
    ray: str | None = None,
    qc: Literal["array", "sequencing"] | None = None,
    max_lrr_sd: float | None = None,
    max_baf_drift: float | None = None,
    max_waviness: float | None = None,
    max_calls: int | None = None,
    join_gap: float | None = None,
    pass_only: bool | None = None,
    min_probes: int | None = None,
    min_quality: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    max_missing: float | None = None,
    blacklist: TablesInput = (),
    spare: TablesInput = (),
    max_frequency: float | None = None,
    kinship: TablesInput = (),
    relatives: Literal["model", "remove", "ignore"] | None = None,
    max_kinship: float | None = None,
    where: str | Sequence[str] = (),
    keep: TablesInput | NamesInput | pl.Series | None = None,
    remove: TablesInput | NamesInput | pl.Series | None = None,
    models: NamesInput = ("del", "dup"),
    genes: TablesInput = (),
    biotypes: NamesInput = (),
    gene_overlap: Literal["any", "exon", "whole"] = "any",
    min_overlap: float = 0,
    condition: NamesInput = (),
    exit_time: NamesInput = (),
    entry_time: str | None = None,
    name: str | None = None,
) -> Snapshot:
    """Test every segment, gene or region of the genome for association with one or more traits.

    Parameters
    ----------
    cohort : path or Snapshot, optional
        The directory of the cohort store.
    trait : str or list of str
        The sample columns to test, as in `A,B`, or glob patterns such as `icd_*`.
    regions : path, data frame or a list of them, optional
        BED files of regions, or regions such as `chr16:29650840-30200773`, to test instead of segments.
    windows : int, optional
        Test sliding windows of this length, in bases, instead of segments.
    window_step : int, optional
        The step between windows, in bases. By default, half the window length.
    max_p : float, default 1
        Store only the rows with p at most this, and significant rows. For a large phenome the default is 1e-4.
    one_sided : bool, optional
        Test a binary trait only for an excess of carriers in cases. A quantitative trait's test is always two-sided.
    two_sided : bool, optional
        Also test for CNVs that are depleted in cases. This is the default, and its negation is `one_sided`.
    by_sex : bool, optional
        Also test for a difference in effect between males and females.
    permutations : int, default 10000
        The number of resamples for `p_fwer`. With 0, the default for a large phenome, `p_fwer` is a Bonferroni bound.
    seed : int, default 0
        The random seed of the resamples.
    alpha : float, default 0.05
        The significance level for `p_fwer`.
    loco : path, optional
        The `_pred.list` of REGENIE's step 1, or one trait's `.loco` file, to adjust for polygenic background.
    calls : path, data frame or a list of them, optional
        CNV call files to analyze without storing a cohort. Requires `samples` and `build`.
    samples : path, data frame or a list of them, optional
        The sample tables for `calls`.
    build : str, optional
        The genome build of `calls`. With a cohort, it must equal the cohort's.
    phenotypes : path, data frame or a list of them, optional
        Tables or Parquet files of further sample columns, such as thousands of traits. They are not ingested.
    min_cases : int, optional
        Skip a trait with fewer cases, controls or events. By default 20, unless `trait` names it exactly.
    quantitative : bool, optional
        Treat the traits as quantitative even if they have few distinct values.
    transform : Literal["inverse-normal", "none"], default inverse-normal
        The transformation of a quantitative trait: `inverse-normal` (rank-based) or `none`.
    covariates : str or list of str, optional
        The sample columns or terms to adjust for, as in `age^2*sex,pc*`. Text columns and site codes are categorical.
    categorical : str or list of str, optional
        Numeric covariates to treat as categorical, such as a scanner number. They need not be in `covariates`.
    strata : str or list of str, optional
        The sample columns to stratify by, or `none`. By default, those named for a plate, batch, array, chip or
        platform, and cohort and lifted_from.
    out : path, optional
        The directory of the results store. If omitted, the store is temporary.
    case : str or list of str, optional
        The trait values that code a case. By default: 1 with 0, 2 with 1, case, yes or true.
    control : str or list of str, optional
        The trait values that code a control. By default all others, unless they are several numbers or non-answers.
    missing_values : str or list of str, optional
        The codes for a missing trait or covariate, as in `-1,-3`. Include `none` if other negative values are real.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.
    qc : Literal["array", "sequencing"], optional
        A preset of QC thresholds, `array` or `sequencing`. Explicit options override it.
    max_lrr_sd : float, optional
        Keep samples whose `LRR_SD` is at most this.
    max_baf_drift : float, optional
        Keep samples whose `BAF_drift` is at most this.
    max_waviness : float, optional
        Keep samples whose absolute `WF` (waviness factor) is at most this.
    max_calls : int, optional
        Keep samples with at most this many calls.
    join_gap : float, optional
        Merge a sample's calls of one type if the gap is at most this fraction of the merged span.
    pass_only : bool, optional
        Keep calls that passed the caller's filters.
    min_probes : int, optional
        Keep calls with at least this many probes.
    min_quality : float, optional
        Keep calls with at least this quality, on the caller's scale.
    min_length : int, optional
        Keep calls of at least this many bases. Without a preset, 1000.
    max_length : int, optional
        Keep calls of at most this many bases.
    max_missing : float, optional
        Keep CNVs with at most this fraction of genotypes missing. 0.02 if the cohort has only their counts.
    blacklist : path, data frame or a list of them, optional
        BED files of unreliable regions, or regions such as `chr6:28477797-33448354`.  A call is dropped if those of its
        type, or of none, cover over half of it.
    spare : path, data frame or a list of them, optional
        BED files or regions of known disorder loci. A call is exempt from `blacklist` if they cover over half.
    max_frequency : float, optional
        Keep calls with at most this carrier frequency, at 50% reciprocal overlap and before the call filters.
    kinship : path, data frame or a list of them, optional
        Kinship estimates from KING, PLINK, GCTA or SAIGE. The sample table's parent columns are used without it.
    relatives : Literal["model", "remove", "ignore"], optional
        `model` relatives in a mixed model, `remove` one of each pair, or `ignore` them. By default `model` if kinship
        is known. `deep` and `paths` have no mixed model and remove them instead.
    max_kinship : float, optional
        Remove one sample of each pair with at least this kinship. It implies `relatives="remove"`, whose default of
        0.0884 includes second-degree relatives.
    where : str or Sequence[str], optional
        Keep the samples for which a SQL condition on sample columns is true, as in `age >= 50 and sex = 'female'`.
    keep : path, data frame or a list of them or str or list of str or pl.Series, optional
        Keep only the samples in these files: one ID per line, PLINK's FID and IID, or a table with an ID column.
    remove : path, data frame or a list of them or str or list of str or pl.Series, optional
        Remove the samples in these files, which have the formats of `keep`.
    models : str or list of str, default ('del', 'dup')
        The genotypes to test under one `p_fwer`: `del`, `dup`, `mirror` (deletion -1, duplication +1), `any` (either
        type), `dosage` (copies less those expected), `homozygous` (no copy left), or `all`.
    genes : path, data frame or a list of them, optional
        Genes as GTF, GFF3, refGene, BED or a table. If several files have a gene, the first takes precedence.
    biotypes : str or list of str, optional
        Keep only genes of these biotypes, as in `protein_coding`.
    gene_overlap : Literal["any", "exon", "whole"], default any
        What a carrier's calls must overlap: `any` part of the gene, an `exon`, or the `whole` gene.
    min_overlap : float, default 0
        The minimum fraction to cover of a gene (or of its exons), window or region. With 0, one base suffices.
    condition : str or list of str, optional
        What to condition on: regions such as `chr16:29650840-30200773`, recurrent CNVs such as `16p11.2 del`, or sample
        columns. Samples are compared only with those that have the same CNVs there, or the same value.
    exit_time : str or list of str, optional
        The column of the time or date of the event or of censoring, which makes each trait an event for a Cox model.
        With `A,B`, A is the time of the event and B that of censoring. `{trait}` stands for each trait's name.
    entry_time : str, optional
        The column of the time or date after which a sample is at risk. By default, time 0.
    name : str, optional
        The analysis name, which keeps these results beside others for the same trait. Except in `scan`, it follows the
        command's, as in `burden women`. The default describes the test, as in `scan exons` or `burden given apoe`.

    Returns
    -------
    Snapshot
        The results store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(BurdenOptions)
def burden(
    cohort: StoreInput | None = None,
    *,
    trait: NamesInput,
    gene_sets: TablesInput = (),
    regions: TablesInput = (),
    adjust_burden: bool = True,
    calls: TablesInput = (),
    samples: TablesInput = (),
    build: str | None = None,
    phenotypes: TablesInput = (),
    min_cases: int | None = None,
    quantitative: bool = False,
    transform: Literal["inverse-normal", "none"] = "inverse-normal",
    covariates: NamesInput = (),
    categorical: NamesInput = (),
    strata: NamesInput | None = None,
    out: PathInput | None = None,
    case: NamesInput = (),
    control: NamesInput = (),
    missing_values: NamesInput = (),
    threads: int | None = None,
    ray: str | None = None,
    qc: Literal["array", "sequencing"] | None = None,
    max_lrr_sd: float | None = None,
    max_baf_drift: float | None = None,
    max_waviness: float | None = None,
    max_calls: int | None = None,
    join_gap: float | None = None,
    pass_only: bool | None = None,
    min_probes: int | None = None,
    min_quality: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    max_missing: float | None = None,
    blacklist: TablesInput = (),
    spare: TablesInput = (),
    max_frequency: float | None = None,
    kinship: TablesInput = (),
    relatives: Literal["model", "remove", "ignore"] | None = None,
    max_kinship: float | None = None,
    where: str | Sequence[str] = (),
    keep: TablesInput | NamesInput | pl.Series | None = None,
    remove: TablesInput | NamesInput | pl.Series | None = None,
    genes: TablesInput = (),
    biotypes: NamesInput = (),
    gene_overlap: Literal["any", "exon", "whole"] = "any",
    min_overlap: float = 0,
    condition: NamesInput = (),
    exit_time: NamesInput = (),
    entry_time: str | None = None,
    name: str | None = None,
) -> Snapshot:
    """Test a trait against the burden of calls, bases or genes, genome-wide and in gene sets or regions.

    Parameters
    ----------
    cohort : path or Snapshot, optional
        The directory of the cohort store.
    trait : str or list of str
        The sample columns to test, as in `A,B`, or glob patterns such as `icd_*`.
    gene_sets : path, data frame or a list of them, optional
        GMT files of gene sets. Without `genes`, each call's genes are those that its input file listed.
    regions : path, data frame or a list of them, optional
        BED files of regions, or regions such as `chr16:29650840-30200773`, to test as gene sets are.
    adjust_burden : bool, default True
        Adjust a gene set's tests for the sample's total calls, bases and genes, and a region's for its total calls.
    calls : path, data frame or a list of them, optional
        CNV call files to analyze without storing a cohort. Requires `samples` and `build`.
    samples : path, data frame or a list of them, optional
        The sample tables for `calls`.
    build : str, optional
        The genome build of `calls`. With a cohort, it must equal the cohort's.
    phenotypes : path, data frame or a list of them, optional
        Tables or Parquet files of further sample columns, such as thousands of traits. They are not ingested.
    min_cases : int, optional
        Skip a trait with fewer cases, controls or events. By default 20, unless `trait` names it exactly.
    quantitative : bool, optional
        Treat the traits as quantitative even if they have few distinct values.
    transform : Literal["inverse-normal", "none"], default inverse-normal
        The transformation of a quantitative trait: `inverse-normal` (rank-based) or `none`.
    covariates : str or list of str, optional
        The sample columns or terms to adjust for, as in `age^2*sex,pc*`. Text columns and site codes are categorical.
    categorical : str or list of str, optional
        Numeric covariates to treat as categorical, such as a scanner number. They need not be in `covariates`.
    strata : str or list of str, optional
        The sample columns to stratify by, or `none`. By default, those named for a plate, batch, array, chip or
        platform, and cohort and lifted_from.
    out : path, optional
        The directory of the results store. If omitted, the store is temporary.
    case : str or list of str, optional
        The trait values that code a case. By default: 1 with 0, 2 with 1, case, yes or true.
    control : str or list of str, optional
        The trait values that code a control. By default all others, unless they are several numbers or non-answers.
    missing_values : str or list of str, optional
        The codes for a missing trait or covariate, as in `-1,-3`. Include `none` if other negative values are real.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.
    qc : Literal["array", "sequencing"], optional
        A preset of QC thresholds, `array` or `sequencing`. Explicit options override it.
    max_lrr_sd : float, optional
        Keep samples whose `LRR_SD` is at most this.
    max_baf_drift : float, optional
        Keep samples whose `BAF_drift` is at most this.
    max_waviness : float, optional
        Keep samples whose absolute `WF` (waviness factor) is at most this.
    max_calls : int, optional
        Keep samples with at most this many calls.
    join_gap : float, optional
        Merge a sample's calls of one type if the gap is at most this fraction of the merged span.
    pass_only : bool, optional
        Keep calls that passed the caller's filters.
    min_probes : int, optional
        Keep calls with at least this many probes.
    min_quality : float, optional
        Keep calls with at least this quality, on the caller's scale.
    min_length : int, optional
        Keep calls of at least this many bases. Without a preset, 1000.
    max_length : int, optional
        Keep calls of at most this many bases.
    max_missing : float, optional
        Keep CNVs with at most this fraction of genotypes missing. 0.02 if the cohort has only their counts.
    blacklist : path, data frame or a list of them, optional
        BED files of unreliable regions, or regions such as `chr6:28477797-33448354`.  A call is dropped if those of its
        type, or of none, cover over half of it.
    spare : path, data frame or a list of them, optional
        BED files or regions of known disorder loci. A call is exempt from `blacklist` if they cover over half.
    max_frequency : float, optional
        Keep calls with at most this carrier frequency, at 50% reciprocal overlap and before the call filters.
    kinship : path, data frame or a list of them, optional
        Kinship estimates from KING, PLINK, GCTA or SAIGE. The sample table's parent columns are used without it.
    relatives : Literal["model", "remove", "ignore"], optional
        `model` relatives in a mixed model, `remove` one of each pair, or `ignore` them. By default `model` if kinship
        is known. `deep` and `paths` have no mixed model and remove them instead.
    max_kinship : float, optional
        Remove one sample of each pair with at least this kinship. It implies `relatives="remove"`, whose default of
        0.0884 includes second-degree relatives.
    where : str or Sequence[str], optional
        Keep the samples for which a SQL condition on sample columns is true, as in `age >= 50 and sex = 'female'`.
    keep : path, data frame or a list of them or str or list of str or pl.Series, optional
        Keep only the samples in these files: one ID per line, PLINK's FID and IID, or a table with an ID column.
    remove : path, data frame or a list of them or str or list of str or pl.Series, optional
        Remove the samples in these files, which have the formats of `keep`.
    genes : path, data frame or a list of them, optional
        Genes as GTF, GFF3, refGene, BED or a table. If several files have a gene, the first takes precedence.
    biotypes : str or list of str, optional
        Keep only genes of these biotypes, as in `protein_coding`.
    gene_overlap : Literal["any", "exon", "whole"], default any
        What a carrier's calls must overlap: `any` part of the gene, an `exon`, or the `whole` gene.
    min_overlap : float, default 0
        The minimum fraction to cover of a gene (or of its exons), window or region. With 0, one base suffices.
    condition : str or list of str, optional
        What to condition on: regions such as `chr16:29650840-30200773`, recurrent CNVs such as `16p11.2 del`, or sample
        columns. Samples are compared only with those that have the same CNVs there, or the same value.
    exit_time : str or list of str, optional
        The column of the time or date of the event or of censoring, which makes each trait an event for a Cox model.
        With `A,B`, A is the time of the event and B that of censoring. `{trait}` stands for each trait's name.
    entry_time : str, optional
        The column of the time or date after which a sample is at risk. By default, time 0.
    name : str, optional
        The analysis name, which keeps these results beside others for the same trait. Except in `scan`, it follows the
        command's, as in `burden women`. The default describes the test, as in `scan exons` or `burden given apoe`.

    Returns
    -------
    Snapshot
        The results store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(CallRecurrentOptions)
def call_recurrent(
    cohort: StoreInput | None = None,
    *,
    trait: NamesInput = (),
    definitions: TablesInput = (),
    min_overlap: float = 0.5,
    prevalence: float | PairsInput = (),
    permutations: int = 0,
    seed: int = 0,
    alpha: float = 0.05,
    loco: PathInput | None = None,
    calls: TablesInput = (),
    samples: TablesInput = (),
    build: str | None = None,
    phenotypes: TablesInput = (),
    min_cases: int | None = None,
    quantitative: bool = False,
    transform: Literal["inverse-normal", "none"] = "inverse-normal",
    covariates: NamesInput = (),
    categorical: NamesInput = (),
    strata: NamesInput | None = None,
    out: PathInput | None = None,
    case: NamesInput = (),
    control: NamesInput = (),
    missing_values: NamesInput = (),
    threads: int | None = None,
    ray: str | None = None,
    qc: Literal["array", "sequencing"] | None = None,
    max_lrr_sd: float | None = None,
    max_baf_drift: float | None = None,
    max_waviness: float | None = None,
    max_calls: int | None = None,
    join_gap: float | None = None,
    pass_only: bool | None = None,
    min_probes: int | None = None,
    min_quality: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    max_missing: float | None = None,
    blacklist: TablesInput = (),
    spare: TablesInput = (),
    max_frequency: float | None = None,
    kinship: TablesInput = (),
    relatives: Literal["model", "remove", "ignore"] | None = None,
    max_kinship: float | None = None,
    where: str | Sequence[str] = (),
    keep: TablesInput | NamesInput | pl.Series | None = None,
    remove: TablesInput | NamesInput | pl.Series | None = None,
    exit_time: NamesInput = (),
    entry_time: str | None = None,
    name: str | None = None,
) -> Snapshot:
    """Find the carriers of known recurrent CNVs, and estimate each CNV's frequency, effect and penetrance.

    Parameters
    ----------
    cohort : path or Snapshot, optional
        The directory of the cohort store.
    trait : str or list of str, optional
        The sample columns to test, as in `A,B`, or glob patterns. Without it, only the carriers are counted.
    definitions : path, data frame or a list of them, optional
        Lists of regions to use instead of the built-in CNVs: BED, a table, or ClinGen's region curation list.
    min_overlap : float, default 0.5
        The fraction of a region of `definitions` that a carrier's calls cover. With 0, one base suffices.
    prevalence : float or dict or str, optional
        The population prevalence at which to state penetrance, as in `0.01` or `A=0.01,B=0.2`. By default the cohort's
        fraction of cases, which is right only if samples were not selected by the trait.
    permutations : int, default 0
        The number of resamples for `p_fwer`. With 0, it is a Bonferroni bound over the CNVs that have a carrier.
    seed : int, default 0
        The random seed of the resamples.
    alpha : float, default 0.05
        The significance level for `p_fwer`.
    loco : path, optional
        The `_pred.list` of REGENIE's step 1, or one trait's `.loco` file, to adjust for polygenic background.
    calls : path, data frame or a list of them, optional
        CNV call files to analyze without storing a cohort. Requires `samples` and `build`.
    samples : path, data frame or a list of them, optional
        The sample tables for `calls`.
    build : str, optional
        The genome build of `calls`. With a cohort, it must equal the cohort's.
    phenotypes : path, data frame or a list of them, optional
        Tables or Parquet files of further sample columns, such as thousands of traits. They are not ingested.
    min_cases : int, optional
        Skip a trait with fewer cases, controls or events. By default 20, unless `trait` names it exactly.
    quantitative : bool, optional
        Treat the traits as quantitative even if they have few distinct values.
    transform : Literal["inverse-normal", "none"], default inverse-normal
        The transformation of a quantitative trait: `inverse-normal` (rank-based) or `none`.
    covariates : str or list of str, optional
        The sample columns or terms to adjust for, as in `age^2*sex,pc*`. Text columns and site codes are categorical.
    categorical : str or list of str, optional
        Numeric covariates to treat as categorical, such as a scanner number. They need not be in `covariates`.
    strata : str or list of str, optional
        The sample columns to stratify by, or `none`. By default, those named for a plate, batch, array, chip or
        platform, and cohort and lifted_from.
    out : path, optional
        The directory of the results store. If omitted, the store is temporary.
    case : str or list of str, optional
        The trait values that code a case. By default: 1 with 0, 2 with 1, case, yes or true.
    control : str or list of str, optional
        The trait values that code a control. By default all others, unless they are several numbers or non-answers.
    missing_values : str or list of str, optional
        The codes for a missing trait or covariate, as in `-1,-3`. Include `none` if other negative values are real.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.
    qc : Literal["array", "sequencing"], optional
        A preset of QC thresholds, `array` or `sequencing`. Explicit options override it.
    max_lrr_sd : float, optional
        Keep samples whose `LRR_SD` is at most this.
    max_baf_drift : float, optional
        Keep samples whose `BAF_drift` is at most this.
    max_waviness : float, optional
        Keep samples whose absolute `WF` (waviness factor) is at most this.
    max_calls : int, optional
        Keep samples with at most this many calls.
    join_gap : float, optional
        Merge a sample's calls of one type if the gap is at most this fraction of the merged span.
    pass_only : bool, optional
        Keep calls that passed the caller's filters.
    min_probes : int, optional
        Keep calls with at least this many probes.
    min_quality : float, optional
        Keep calls with at least this quality, on the caller's scale.
    min_length : int, optional
        Keep calls of at least this many bases. Without a preset, 1000.
    max_length : int, optional
        Keep calls of at most this many bases.
    max_missing : float, optional
        Keep CNVs with at most this fraction of genotypes missing. 0.02 if the cohort has only their counts.
    blacklist : path, data frame or a list of them, optional
        BED files of unreliable regions, or regions such as `chr6:28477797-33448354`.  A call is dropped if those of its
        type, or of none, cover over half of it.
    spare : path, data frame or a list of them, optional
        BED files or regions of known disorder loci. A call is exempt from `blacklist` if they cover over half.
    max_frequency : float, optional
        Keep calls with at most this carrier frequency, at 50% reciprocal overlap and before the call filters.
    kinship : path, data frame or a list of them, optional
        Kinship estimates from KING, PLINK, GCTA or SAIGE. The sample table's parent columns are used without it.
    relatives : Literal["model", "remove", "ignore"], optional
        `model` relatives in a mixed model, `remove` one of each pair, or `ignore` them. By default `model` if kinship
        is known. `deep` and `paths` have no mixed model and remove them instead.
    max_kinship : float, optional
        Remove one sample of each pair with at least this kinship. It implies `relatives="remove"`, whose default of
        0.0884 includes second-degree relatives.
    where : str or Sequence[str], optional
        Keep the samples for which a SQL condition on sample columns is true, as in `age >= 50 and sex = 'female'`.
    keep : path, data frame or a list of them or str or list of str or pl.Series, optional
        Keep only the samples in these files: one ID per line, PLINK's FID and IID, or a table with an ID column.
    remove : path, data frame or a list of them or str or list of str or pl.Series, optional
        Remove the samples in these files, which have the formats of `keep`.
    exit_time : str or list of str, optional
        The column of the time or date of the event or of censoring, which makes each trait an event for a Cox model.
        With `A,B`, A is the time of the event and B that of censoring. `{trait}` stands for each trait's name.
    entry_time : str, optional
        The column of the time or date after which a sample is at risk. By default, time 0.
    name : str, optional
        The analysis name, which keeps these results beside others for the same trait. Except in `scan`, it follows the
        command's, as in `burden women`. The default describes the test, as in `scan exons` or `burden given apoe`.

    Returns
    -------
    Snapshot
        The results store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(ListCarriersOptions)
def list_carriers(
    cohort: StoreInput,
    *,
    region: str | Sequence[str] = (),
    type: str | None = None,
    results: StoreInput | None = None,
    trait: NamesInput = (),
    analysis: str | None = None,
    sample_columns: NamesInput = (),
    phenotypes: TablesInput = (),
    missing_values: NamesInput = (),
    loco: PathInput | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    genes: TablesInput = (),
    biotypes: NamesInput = (),
    gene_overlap: Literal["any", "exon", "whole"] = "any",
    min_overlap: float = 0,
    qc: Literal["array", "sequencing"] | None = None,
    max_lrr_sd: float | None = None,
    max_baf_drift: float | None = None,
    max_waviness: float | None = None,
    max_calls: int | None = None,
    join_gap: float | None = None,
    pass_only: bool | None = None,
    min_probes: int | None = None,
    min_quality: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    max_missing: float | None = None,
    blacklist: TablesInput = (),
    spare: TablesInput = (),
    max_frequency: float | None = None,
    kinship: TablesInput = (),
    relatives: Literal["model", "remove", "ignore"] | None = None,
    max_kinship: float | None = None,
    where: str | Sequence[str] = (),
    keep: TablesInput | NamesInput | pl.Series | None = None,
    remove: TablesInput | NamesInput | pl.Series | None = None,
) -> pl.DataFrame:
    """List the carriers of a region, a gene, a recurrent CNV or a locus, after QC.

    Parameters
    ----------
    cohort : path or Snapshot
        The directory of the cohort store.
    region : str or Sequence[str], optional
        A region such as `chr16:29650840-30200773`, a recurrent CNV such as `16p11.2 del`, or a gene of `genes`.
    type : str, optional
        List only the carriers under one model of `scan`, such as `del`, `dup` or `homozygous`.
    results : path or Snapshot, optional
        A results store. List the carriers of its loci that match `region`, with the QC and samples of their scan.
    trait : str or list of str, optional
        With `results`, select the loci of these traits. Otherwise the same as `sample_columns`.
    analysis : str, optional
        Select the loci of this analysis of `results`, such as `scan genes`.
    sample_columns : str or list of str, optional
        The sample columns to add to the table, as in `sex,age`, or glob patterns.
    phenotypes : path, data frame or a list of them, optional
        Tables or Parquet files of further sample columns.
    missing_values : str or list of str, optional
        The codes for a missing value in the columns of `where`, as in `-1,-3`.
    loco : path, optional
        The `loco` of the scan in `results`, which tested only the samples that have a prediction.
    out : str or PathLike[str], optional
        A file to write the table to: `.tsv`, `.txt`, `.csv` or `.parquet`.
    overwrite : bool, optional
        Replace `out` if it exists.
    genes : path, data frame or a list of them, optional
        Genes as GTF, GFF3, refGene, BED or a table. If several files have a gene, the first takes precedence.
    biotypes : str or list of str, optional
        Keep only genes of these biotypes, as in `protein_coding`.
    gene_overlap : Literal["any", "exon", "whole"], default any
        What a carrier's calls must overlap: `any` part of the gene, an `exon`, or the `whole` gene.
    min_overlap : float, default 0
        The minimum fraction to cover of a gene (or of its exons), window or region. With 0, one base suffices.
    qc : Literal["array", "sequencing"], optional
        A preset of QC thresholds, `array` or `sequencing`. Explicit options override it.
    max_lrr_sd : float, optional
        Keep samples whose `LRR_SD` is at most this.
    max_baf_drift : float, optional
        Keep samples whose `BAF_drift` is at most this.
    max_waviness : float, optional
        Keep samples whose absolute `WF` (waviness factor) is at most this.
    max_calls : int, optional
        Keep samples with at most this many calls.
    join_gap : float, optional
        Merge a sample's calls of one type if the gap is at most this fraction of the merged span.
    pass_only : bool, optional
        Keep calls that passed the caller's filters.
    min_probes : int, optional
        Keep calls with at least this many probes.
    min_quality : float, optional
        Keep calls with at least this quality, on the caller's scale.
    min_length : int, optional
        Keep calls of at least this many bases. Without a preset, 1000.
    max_length : int, optional
        Keep calls of at most this many bases.
    max_missing : float, optional
        Keep CNVs with at most this fraction of genotypes missing. 0.02 if the cohort has only their counts.
    blacklist : path, data frame or a list of them, optional
        BED files of unreliable regions, or regions such as `chr6:28477797-33448354`.  A call is dropped if those of its
        type, or of none, cover over half of it.
    spare : path, data frame or a list of them, optional
        BED files or regions of known disorder loci. A call is exempt from `blacklist` if they cover over half.
    max_frequency : float, optional
        Keep calls with at most this carrier frequency, at 50% reciprocal overlap and before the call filters.
    kinship : path, data frame or a list of them, optional
        Kinship estimates from KING, PLINK, GCTA or SAIGE. The sample table's parent columns are used without it.
    relatives : Literal["model", "remove", "ignore"], optional
        `model` relatives in a mixed model, `remove` one of each pair, or `ignore` them. By default `model` if kinship
        is known. `deep` and `paths` have no mixed model and remove them instead.
    max_kinship : float, optional
        Remove one sample of each pair with at least this kinship. It implies `relatives="remove"`, whose default of
        0.0884 includes second-degree relatives.
    where : str or Sequence[str], optional
        Keep the samples for which a SQL condition on sample columns is true, as in `age >= 50 and sex = 'female'`.
    keep : path, data frame or a list of them or str or list of str or pl.Series, optional
        Keep only the samples in these files: one ID per line, PLINK's FID and IID, or a table with an ID column.
    remove : path, data frame or a list of them or str or list of str or pl.Series, optional
        Remove the samples in these files, which have the formats of `keep`.

    Returns
    -------
    pl.DataFrame
        One row for each carrier of each region.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(MetaAnalyzeOptions)
def meta_analyze(
    summaries: StoreInput | Sequence[StoreInput],
    *,
    out: PathInput | None = None,
    trait: NamesInput = (),
    analysis: NamesInput = (),
    alpha: float = 0.05,
    max_p: float = 1,
    mixed_case_codes: bool = False,
    threads: int | None = None,
    ray: str | None = None,
    name: str | None = None,
) -> Snapshot:
    """Combine the summaries of several cohorts, whose samples cannot be pooled.

    Parameters
    ----------
    summaries : path or Snapshot or Sequence[StoreInput]
        The files or directories that `export --format summary` wrote, or a cohort's results store.
    out : path, optional
        The directory of the results store. If omitted, the store is temporary.
    trait : str or list of str, optional
        The traits to combine, as in `A,B`, or glob patterns. By default, all.
    analysis : str or list of str, optional
        The cohorts' analyses to combine, as in `scan,scan genes`, or glob patterns. By default, all.
    alpha : float, default 0.05
        The significance level for `p_fwer`.
    max_p : float, default 1
        Store only the rows with p at most this, and significant rows. For a large phenome the default is 1e-4.
    mixed_case_codes : bool, optional
        Accept cohorts in which different values code a case, as with 0/1 in one and 1/2 in another.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.
    name : str, optional
        The analysis name, which keeps these results beside others for the same trait. Except in `scan`, it follows the
        command's, as in `burden women`. The default describes the test, as in `scan exons` or `burden given apoe`.

    Returns
    -------
    Snapshot
        The results store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(PeaksOptions)
def peaks(
    cohort: StoreInput | None = None,
    *,
    trait: NamesInput,
    two_sided: bool = False,
    uncorrected: bool = False,
    least_shared: float = 0.1,
    flank_share: float = 0.75,
    merge_distance: int = 1000,
    permutations: int = 10000,
    seed: int = 0,
    alpha: float = 0.05,
    loco: PathInput | None = None,
    calls: TablesInput = (),
    samples: TablesInput = (),
    build: str | None = None,
    phenotypes: TablesInput = (),
    min_cases: int | None = None,
    quantitative: bool = False,
    transform: Literal["inverse-normal", "none"] = "inverse-normal",
    covariates: NamesInput = (),
    categorical: NamesInput = (),
    strata: NamesInput | None = None,
    out: PathInput | None = None,
    case: NamesInput = (),
    control: NamesInput = (),
    missing_values: NamesInput = (),
    threads: int | None = None,
    ray: str | None = None,
    qc: Literal["array", "sequencing"] | None = None,
    max_lrr_sd: float | None = None,
    max_baf_drift: float | None = None,
    max_waviness: float | None = None,
    max_calls: int | None = None,
    join_gap: float | None = None,
    pass_only: bool | None = None,
    min_probes: int | None = None,
    min_quality: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    max_missing: float | None = None,
    blacklist: TablesInput = (),
    spare: TablesInput = (),
    max_frequency: float | None = None,
    kinship: TablesInput = (),
    relatives: Literal["model", "remove", "ignore"] | None = None,
    max_kinship: float | None = None,
    where: str | Sequence[str] = (),
    keep: TablesInput | NamesInput | pl.Series | None = None,
    remove: TablesInput | NamesInput | pl.Series | None = None,
) -> Snapshot:
    """Run PeakCNV: cluster the significant regions, and select the most independent region of each cluster.

    Parameters
    ----------
    cohort : path or Snapshot, optional
        The directory of the cohort store.
    trait : str or list of str
        The sample columns to test, as in `A,B`, or glob patterns such as `icd_*`.
    two_sided : bool, optional
        Also test for CNVs that are depleted in cases. The paper's test is one-sided.
    uncorrected : bool, optional
        Select segments by p < `alpha`, as in the paper, instead of by `p_fwer`. Most are then false positives.
    least_shared : float, default 0.1
        The minimum fraction of the smaller region's case carriers that DBSCAN neighbors share. The paper uses 0.
    flank_share : float, default 0.75
        Reject a region if a more significant one has over this fraction of its case carriers. The paper uses 1.
    merge_distance : int, default 1000
        Merge the selected regions across gaps of at most this many bases.
    permutations : int, default 10000
        The number of resamples for `p_fwer`. With 0, the default for a large phenome, `p_fwer` is a Bonferroni bound.
    seed : int, default 0
        The random seed of the resamples.
    alpha : float, default 0.05
        The significance level for `p_fwer`.
    loco : path, optional
        The `_pred.list` of REGENIE's step 1, or one trait's `.loco` file, to adjust for polygenic background.
    calls : path, data frame or a list of them, optional
        CNV call files to analyze without storing a cohort. Requires `samples` and `build`.
    samples : path, data frame or a list of them, optional
        The sample tables for `calls`.
    build : str, optional
        The genome build of `calls`. With a cohort, it must equal the cohort's.
    phenotypes : path, data frame or a list of them, optional
        Tables or Parquet files of further sample columns, such as thousands of traits. They are not ingested.
    min_cases : int, optional
        Skip a trait with fewer cases, controls or events. By default 20, unless `trait` names it exactly.
    quantitative : bool, optional
        Treat the traits as quantitative even if they have few distinct values.
    transform : Literal["inverse-normal", "none"], default inverse-normal
        The transformation of a quantitative trait: `inverse-normal` (rank-based) or `none`.
    covariates : str or list of str, optional
        The sample columns or terms to adjust for, as in `age^2*sex,pc*`. Text columns and site codes are categorical.
    categorical : str or list of str, optional
        Numeric covariates to treat as categorical, such as a scanner number. They need not be in `covariates`.
    strata : str or list of str, optional
        The sample columns to stratify by, or `none`. By default, those named for a plate, batch, array, chip or
        platform, and cohort and lifted_from.
    out : path, optional
        The directory of the results store. If omitted, the store is temporary.
    case : str or list of str, optional
        The trait values that code a case. By default: 1 with 0, 2 with 1, case, yes or true.
    control : str or list of str, optional
        The trait values that code a control. By default all others, unless they are several numbers or non-answers.
    missing_values : str or list of str, optional
        The codes for a missing trait or covariate, as in `-1,-3`. Include `none` if other negative values are real.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.
    qc : Literal["array", "sequencing"], optional
        A preset of QC thresholds, `array` or `sequencing`. Explicit options override it.
    max_lrr_sd : float, optional
        Keep samples whose `LRR_SD` is at most this.
    max_baf_drift : float, optional
        Keep samples whose `BAF_drift` is at most this.
    max_waviness : float, optional
        Keep samples whose absolute `WF` (waviness factor) is at most this.
    max_calls : int, optional
        Keep samples with at most this many calls.
    join_gap : float, optional
        Merge a sample's calls of one type if the gap is at most this fraction of the merged span.
    pass_only : bool, optional
        Keep calls that passed the caller's filters.
    min_probes : int, optional
        Keep calls with at least this many probes.
    min_quality : float, optional
        Keep calls with at least this quality, on the caller's scale.
    min_length : int, optional
        Keep calls of at least this many bases. Without a preset, 1000.
    max_length : int, optional
        Keep calls of at most this many bases.
    max_missing : float, optional
        Keep CNVs with at most this fraction of genotypes missing. 0.02 if the cohort has only their counts.
    blacklist : path, data frame or a list of them, optional
        BED files of unreliable regions, or regions such as `chr6:28477797-33448354`.  A call is dropped if those of its
        type, or of none, cover over half of it.
    spare : path, data frame or a list of them, optional
        BED files or regions of known disorder loci. A call is exempt from `blacklist` if they cover over half.
    max_frequency : float, optional
        Keep calls with at most this carrier frequency, at 50% reciprocal overlap and before the call filters.
    kinship : path, data frame or a list of them, optional
        Kinship estimates from KING, PLINK, GCTA or SAIGE. The sample table's parent columns are used without it.
    relatives : Literal["model", "remove", "ignore"], optional
        `model` relatives in a mixed model, `remove` one of each pair, or `ignore` them. By default `model` if kinship
        is known. `deep` and `paths` have no mixed model and remove them instead.
    max_kinship : float, optional
        Remove one sample of each pair with at least this kinship. It implies `relatives="remove"`, whose default of
        0.0884 includes second-degree relatives.
    where : str or Sequence[str], optional
        Keep the samples for which a SQL condition on sample columns is true, as in `age >= 50 and sex = 'female'`.
    keep : path, data frame or a list of them or str or list of str or pl.Series, optional
        Keep only the samples in these files: one ID per line, PLINK's FID and IID, or a table with an ID column.
    remove : path, data frame or a list of them or str or list of str or pl.Series, optional
        Remove the samples in these files, which have the formats of `keep`.

    Returns
    -------
    Snapshot
        The results store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(DeepOptions)
def deep(
    cohort: StoreInput | None = None,
    *,
    trait: NamesInput,
    pretrain: NamesInput = (),
    pretrain_from: StoreInput | Sequence[StoreInput] = (),
    transfer: Literal["penalty", "weights"] = "penalty",
    held_out: float = 0.2,
    min_carriers: int = 10,
    epochs: int = 100,
    subsample_pairs: int = 10,
    stability: float = 0.6,
    first_stage: Literal["group-lasso", "unpenalised"] = "group-lasso",
    exponent: float = 1,
    baselines: bool = False,
    calls: TablesInput = (),
    samples: TablesInput = (),
    build: str | None = None,
    phenotypes: TablesInput = (),
    min_cases: int | None = None,
    quantitative: bool = False,
    transform: Literal["inverse-normal", "none"] = "inverse-normal",
    covariates: NamesInput = (),
    categorical: NamesInput = (),
    strata: NamesInput | None = None,
    out: PathInput | None = None,
    case: NamesInput = (),
    control: NamesInput = (),
    missing_values: NamesInput = (),
    workers: int = 1,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    family: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    ray: str | None = None,
    qc: Literal["array", "sequencing"] | None = None,
    max_lrr_sd: float | None = None,
    max_baf_drift: float | None = None,
    max_waviness: float | None = None,
    max_calls: int | None = None,
    join_gap: float | None = None,
    pass_only: bool | None = None,
    min_probes: int | None = None,
    min_quality: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    max_missing: float | None = None,
    blacklist: TablesInput = (),
    spare: TablesInput = (),
    max_frequency: float | None = None,
    kinship: TablesInput = (),
    relatives: Literal["model", "remove", "ignore"] | None = None,
    max_kinship: float | None = None,
    where: str | Sequence[str] = (),
    keep: TablesInput | NamesInput | pl.Series | None = None,
    remove: TablesInput | NamesInput | pl.Series | None = None,
) -> Snapshot:
    """Run CNVDeep: select loci with a group-lasso network, and evaluate it on held-out samples.

    Parameters
    ----------
    cohort : path or Snapshot, optional
        The directory of the cohort store.
    trait : str or list of str
        The sample columns to test, as in `A,B`, or glob patterns such as `icd_*`.
    pretrain : str or list of str, optional
        Additional binary traits for pre-training. Each trait of `trait` is pre-trained on these and on the others.
    pretrain_from : path or Snapshot or Sequence[StoreInput], optional
        Results stores of `deep` on other cohorts, whose loci are added to those of pre-training.
    transfer : Literal["penalty", "weights"], default penalty
        What pre-training passes on: a lower `penalty` for its loci, or only initial `weights` as in the paper.
    held_out : float, default 0.2
        The fraction of families that is held out to evaluate the models.
    min_carriers : int, default 10
        Use only regions with at least this many carriers among the training samples.
    epochs : int, default 100
        The number of epochs of pre-training and of each final fit. An epoch is one full-batch step.
    subsample_pairs : int, default 10
        The number of pairs of complementary half-samples for stability selection.
    stability : float, default 0.6
        The minimum fraction of half-samples in which a locus must be selected.
    first_stage : Literal["group-lasso", "unpenalised"], default group-lasso
        The fit that gives the adaptive weights: `group-lasso`, or `unpenalised` as in the paper.
    exponent : float, default 1
        The exponent of the adaptive weights. The paper uses 1 in its equation 9, and 2 in equation 13.
    baselines : bool, optional
        Also fit the paper's baselines: random forest, gradient boosting and permutation importance.
    calls : path, data frame or a list of them, optional
        CNV call files to analyze without storing a cohort. Requires `samples` and `build`.
    samples : path, data frame or a list of them, optional
        The sample tables for `calls`.
    build : str, optional
        The genome build of `calls`. With a cohort, it must equal the cohort's.
    phenotypes : path, data frame or a list of them, optional
        Tables or Parquet files of further sample columns, such as thousands of traits. They are not ingested.
    min_cases : int, optional
        Skip a trait with fewer cases, controls or events. By default 20, unless `trait` names it exactly.
    quantitative : bool, optional
        Treat the traits as quantitative even if they have few distinct values.
    transform : Literal["inverse-normal", "none"], default inverse-normal
        The transformation of a quantitative trait: `inverse-normal` (rank-based) or `none`.
    covariates : str or list of str, optional
        The sample columns or terms to adjust for, as in `age^2*sex,pc*`. Text columns and site codes are categorical.
    categorical : str or list of str, optional
        Numeric covariates to treat as categorical, such as a scanner number. They need not be in `covariates`.
    strata : str or list of str, optional
        The sample columns to stratify by, or `none`. By default, those named for a plate, batch, array, chip or
        platform, and cohort and lifted_from.
    out : path, optional
        The directory of the results store. If omitted, the store is temporary.
    case : str or list of str, optional
        The trait values that code a case. By default: 1 with 0, 2 with 1, case, yes or true.
    control : str or list of str, optional
        The trait values that code a control. By default all others, unless they are several numbers or non-answers.
    missing_values : str or list of str, optional
        The codes for a missing trait or covariate, as in `-1,-3`. Include `none` if other negative values are real.
    workers : int, default 1
        The number of Ray Train workers for the large fits. Above 1 and without `ray`, a local cluster is started.
    device : Literal["auto", "cpu", "cuda"], default auto
        The torch device: `cpu`, `cuda`, or `auto` for a GPU if one is available.
    family : str, optional
        The sample column of groups that no split separates, or `none`. By default `family_id`, if present.
    seed : int, default 0
        The random seed of the splits and the initial weights.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.
    qc : Literal["array", "sequencing"], optional
        A preset of QC thresholds, `array` or `sequencing`. Explicit options override it.
    max_lrr_sd : float, optional
        Keep samples whose `LRR_SD` is at most this.
    max_baf_drift : float, optional
        Keep samples whose `BAF_drift` is at most this.
    max_waviness : float, optional
        Keep samples whose absolute `WF` (waviness factor) is at most this.
    max_calls : int, optional
        Keep samples with at most this many calls.
    join_gap : float, optional
        Merge a sample's calls of one type if the gap is at most this fraction of the merged span.
    pass_only : bool, optional
        Keep calls that passed the caller's filters.
    min_probes : int, optional
        Keep calls with at least this many probes.
    min_quality : float, optional
        Keep calls with at least this quality, on the caller's scale.
    min_length : int, optional
        Keep calls of at least this many bases. Without a preset, 1000.
    max_length : int, optional
        Keep calls of at most this many bases.
    max_missing : float, optional
        Keep CNVs with at most this fraction of genotypes missing. 0.02 if the cohort has only their counts.
    blacklist : path, data frame or a list of them, optional
        BED files of unreliable regions, or regions such as `chr6:28477797-33448354`.  A call is dropped if those of its
        type, or of none, cover over half of it.
    spare : path, data frame or a list of them, optional
        BED files or regions of known disorder loci. A call is exempt from `blacklist` if they cover over half.
    max_frequency : float, optional
        Keep calls with at most this carrier frequency, at 50% reciprocal overlap and before the call filters.
    kinship : path, data frame or a list of them, optional
        Kinship estimates from KING, PLINK, GCTA or SAIGE. The sample table's parent columns are used without it.
    relatives : Literal["model", "remove", "ignore"], optional
        `model` relatives in a mixed model, `remove` one of each pair, or `ignore` them. By default `model` if kinship
        is known. `deep` and `paths` have no mixed model and remove them instead.
    max_kinship : float, optional
        Remove one sample of each pair with at least this kinship. It implies `relatives="remove"`, whose default of
        0.0884 includes second-degree relatives.
    where : str or Sequence[str], optional
        Keep the samples for which a SQL condition on sample columns is true, as in `age >= 50 and sex = 'female'`.
    keep : path, data frame or a list of them or str or list of str or pl.Series, optional
        Keep only the samples in these files: one ID per line, PLINK's FID and IID, or a table with an ID column.
    remove : path, data frame or a list of them or str or list of str or pl.Series, optional
        Remove the samples in these files, which have the formats of `keep`.

    Returns
    -------
    Snapshot
        The results store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(ScoreOptions)
def score(
    results: StoreInput,
    cohort: StoreInput,
    *,
    out: PathInput | None = None,
    threads: int | None = None,
    ray: str | None = None,
    qc: Literal["array", "sequencing"] | None = None,
    max_lrr_sd: float | None = None,
    max_baf_drift: float | None = None,
    max_waviness: float | None = None,
    max_calls: int | None = None,
    join_gap: float | None = None,
    pass_only: bool | None = None,
    min_probes: int | None = None,
    min_quality: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    max_missing: float | None = None,
    blacklist: TablesInput = (),
    spare: TablesInput = (),
    max_frequency: float | None = None,
    kinship: TablesInput = (),
    relatives: Literal["model", "remove", "ignore"] | None = None,
    max_kinship: float | None = None,
    where: str | Sequence[str] = (),
    keep: TablesInput | NamesInput | pl.Series | None = None,
    remove: TablesInput | NamesInput | pl.Series | None = None,
) -> Snapshot:
    """Score the samples of a cohort with the networks that `deep` trained.

    Parameters
    ----------
    results : path or Snapshot
        The results store that `deep` wrote.
    cohort : path or Snapshot
        The cohort store to score, on the same build. The training's QC thresholds apply, unless you override them.
    out : path, optional
        The directory of the results store for the scores. If omitted, the store is temporary.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.
    qc : Literal["array", "sequencing"], optional
        A preset of QC thresholds, `array` or `sequencing`. Explicit options override it.
    max_lrr_sd : float, optional
        Keep samples whose `LRR_SD` is at most this.
    max_baf_drift : float, optional
        Keep samples whose `BAF_drift` is at most this.
    max_waviness : float, optional
        Keep samples whose absolute `WF` (waviness factor) is at most this.
    max_calls : int, optional
        Keep samples with at most this many calls.
    join_gap : float, optional
        Merge a sample's calls of one type if the gap is at most this fraction of the merged span.
    pass_only : bool, optional
        Keep calls that passed the caller's filters.
    min_probes : int, optional
        Keep calls with at least this many probes.
    min_quality : float, optional
        Keep calls with at least this quality, on the caller's scale.
    min_length : int, optional
        Keep calls of at least this many bases. Without a preset, 1000.
    max_length : int, optional
        Keep calls of at most this many bases.
    max_missing : float, optional
        Keep CNVs with at most this fraction of genotypes missing. 0.02 if the cohort has only their counts.
    blacklist : path, data frame or a list of them, optional
        BED files of unreliable regions, or regions such as `chr6:28477797-33448354`.  A call is dropped if those of its
        type, or of none, cover over half of it.
    spare : path, data frame or a list of them, optional
        BED files or regions of known disorder loci. A call is exempt from `blacklist` if they cover over half.
    max_frequency : float, optional
        Keep calls with at most this carrier frequency, at 50% reciprocal overlap and before the call filters.
    kinship : path, data frame or a list of them, optional
        Kinship estimates from KING, PLINK, GCTA or SAIGE. The sample table's parent columns are used without it.
    relatives : Literal["model", "remove", "ignore"], optional
        `model` relatives in a mixed model, `remove` one of each pair, or `ignore` them. By default `model` if kinship
        is known. `deep` and `paths` have no mixed model and remove them instead.
    max_kinship : float, optional
        Remove one sample of each pair with at least this kinship. It implies `relatives="remove"`, whose default of
        0.0884 includes second-degree relatives.
    where : str or Sequence[str], optional
        Keep the samples for which a SQL condition on sample columns is true, as in `age >= 50 and sex = 'female'`.
    keep : path, data frame or a list of them or str or list of str or pl.Series, optional
        Keep only the samples in these files: one ID per line, PLINK's FID and IID, or a table with an ID column.
    remove : path, data frame or a list of them or str or list of str or pl.Series, optional
        Remove the samples in these files, which have the formats of `keep`.

    Returns
    -------
    Snapshot
        The results store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(PathsOptions)
def paths(
    *,
    cnv: TableInput | Snapshot,
    expression: TableInput,
    trait: NamesInput,
    samples: TablesInput = (),
    genes: TablesInput = (),
    build: str | None = None,
    cnv_unit: Literal["segment", "gene"] = "segment",
    cis_distance: int = 1000000,
    cis_only: bool = False,
    tuning: Literal["adaptive"] | float = 9,
    robust_cnvs: bool = False,
    subsample_pairs: int = 100,
    stability: float = 0.7,
    cnvs_kept: int | None = None,
    prevalence: float | PairsInput = (),
    top: int = 2000,
    permutations: int = 5000,
    alpha: float = 0.05,
    seed: int = 0,
    replication_samples: TablesInput = (),
    replication_cnv: TableInput | None = None,
    replication_expression: TableInput | None = None,
    covariates: NamesInput = (),
    categorical: NamesInput = (),
    strata: NamesInput | None = None,
    out: PathInput | None = None,
    case: NamesInput = (),
    control: NamesInput = (),
    missing_values: NamesInput = (),
    withdrawn_from: StoreInput | None = None,
    columns: PairsInput = (),
    id_pattern: str | None = None,
    male_code: Literal[0, 1, 2, "0", "1", "2"] | None = None,
    encoding: str = "utf-8",
    threads: int | None = None,
    ray: str | None = None,
    qc: Literal["array", "sequencing"] | None = None,
    max_lrr_sd: float | None = None,
    max_baf_drift: float | None = None,
    max_waviness: float | None = None,
    max_calls: int | None = None,
    join_gap: float | None = None,
    pass_only: bool | None = None,
    min_probes: int | None = None,
    min_quality: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    max_missing: float | None = None,
    blacklist: TablesInput = (),
    spare: TablesInput = (),
    max_frequency: float | None = None,
    kinship: TablesInput = (),
    relatives: Literal["model", "remove", "ignore"] | None = None,
    max_kinship: float | None = None,
    where: str | Sequence[str] = (),
    keep: TablesInput | NamesInput | pl.Series | None = None,
    remove: TablesInput | NamesInput | pl.Series | None = None,
) -> Snapshot:
    """Run IHI-BMLLR: find mediation paths from a CNV through a gene's expression to a disease.

    Parameters
    ----------
    cnv : path or data frame or Snapshot
        A copy-number matrix, or a cohort store, to which the QC options then apply.
    expression : path or data frame
        A matrix of normalized expression, on a log scale.
    trait : str or list of str
        The sample columns to test, as in `A,B`, or glob patterns such as `icd_*`.
    samples : path, data frame or a list of them, optional
        The sample table with the trait. If `cnv` is a cohort, by default the cohort's.
    genes : path, data frame or a list of them, optional
        Gene annotations (GTF, GFF3, BED or a table), to classify edges as cis or trans.
    build : str, optional
        The genome build of `genes`. If `cnv` is a cohort, it must equal the cohort's.
    cnv_unit : Literal["segment", "gene"], default segment
        The CNV features of a cohort: each `segment`, or each `gene` of `genes`.
    cis_distance : int, default 1000000
        A CNV within this many bases of a gene is cis to it.
    cis_only : bool, optional
        Consider only cis edges.
    tuning : Literal["adaptive"] or float, default 9
        The biweight tuning constant, in median absolute deviations, or `adaptive` for the paper's constant.
    robust_cnvs : bool, optional
        Apply the biweight to the CNVs too, as in the paper. This can mask a rare CNV.
    subsample_pairs : int, default 100
        The number of pairs of complementary half-samples (M in the paper).
    stability : float, default 0.7
        The minimum fraction of half-samples in which an edge must be selected (phi in the paper).
    cnvs_kept : int, optional
        The number of CNVs selected per gene and half-sample. By default, it bounds expected false selections at 1.
    prevalence : float or dict or str, optional
        The population prevalence, for the indirect effects, as in `0.01` or `A=0.01,B=0.2`. By default their intervals
        cover both a case-control study of a rare trait and a random sample.
    top : int, default 2000
        The number of paths to report (D in the paper).
    permutations : int, default 5000
        The number of permutations for `p` and `p_fwer`.
    alpha : float, default 0.05
        The significance level for `p_fwer`.
    seed : int, default 0
        The random seed of the half-samples, the permutations and the sampler of `evidence`.
    replication_samples : path, data frame or a list of them, optional
        The sample table of an independent cohort, in which to test the paths' CNVs and genes.
    replication_cnv : path or data frame, optional
        The copy-number matrix of the replication cohort.
    replication_expression : path or data frame, optional
        The expression matrix of the replication cohort.
    covariates : str or list of str, optional
        The sample columns or terms to adjust for, as in `age^2*sex,pc*`. Text columns and site codes are categorical.
    categorical : str or list of str, optional
        Numeric covariates to treat as categorical, such as a scanner number. They need not be in `covariates`.
    strata : str or list of str, optional
        The sample columns to stratify by, or `none`. By default, those named for a plate, batch, array, chip or
        platform, and cohort and lifted_from.
    out : path, optional
        The directory of the results store. If omitted, the store is temporary.
    case : str or list of str, optional
        The trait values that code a case. By default: 1 with 0, 2 with 1, case, yes or true.
    control : str or list of str, optional
        The trait values that code a control. By default all others, unless they are several numbers or non-answers.
    missing_values : str or list of str, optional
        The codes for a missing trait or covariate, as in `-1,-3`. Include `none` if other negative values are real.
    withdrawn_from : path or Snapshot, optional
        A cohort store whose withdrawn samples are excluded from the inputs.
    columns : dict or str, optional
        The names of columns that are not detected automatically, as in `sample_id=Patient,start=From`.
    id_pattern : str, optional
        A regular expression whose first group extracts the sample ID from a sample name in a file.
    male_code : Literal[0, 1, 2, "0", "1", "2"], optional
        The numeric code for male, if sex does not follow the PLINK coding (1 male, 2 female).
    encoding : str, default utf-8
        The encoding of text files, such as `cp1252` or `utf-16`.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.
    qc : Literal["array", "sequencing"], optional
        A preset of QC thresholds, `array` or `sequencing`. Explicit options override it.
    max_lrr_sd : float, optional
        Keep samples whose `LRR_SD` is at most this.
    max_baf_drift : float, optional
        Keep samples whose `BAF_drift` is at most this.
    max_waviness : float, optional
        Keep samples whose absolute `WF` (waviness factor) is at most this.
    max_calls : int, optional
        Keep samples with at most this many calls.
    join_gap : float, optional
        Merge a sample's calls of one type if the gap is at most this fraction of the merged span.
    pass_only : bool, optional
        Keep calls that passed the caller's filters.
    min_probes : int, optional
        Keep calls with at least this many probes.
    min_quality : float, optional
        Keep calls with at least this quality, on the caller's scale.
    min_length : int, optional
        Keep calls of at least this many bases. Without a preset, 1000.
    max_length : int, optional
        Keep calls of at most this many bases.
    max_missing : float, optional
        Keep CNVs with at most this fraction of genotypes missing. 0.02 if the cohort has only their counts.
    blacklist : path, data frame or a list of them, optional
        BED files of unreliable regions, or regions such as `chr6:28477797-33448354`.  A call is dropped if those of its
        type, or of none, cover over half of it.
    spare : path, data frame or a list of them, optional
        BED files or regions of known disorder loci. A call is exempt from `blacklist` if they cover over half.
    max_frequency : float, optional
        Keep calls with at most this carrier frequency, at 50% reciprocal overlap and before the call filters.
    kinship : path, data frame or a list of them, optional
        Kinship estimates from KING, PLINK, GCTA or SAIGE. The sample table's parent columns are used without it.
    relatives : Literal["model", "remove", "ignore"], optional
        `model` relatives in a mixed model, `remove` one of each pair, or `ignore` them. By default `model` if kinship
        is known. `deep` and `paths` have no mixed model and remove them instead.
    max_kinship : float, optional
        Remove one sample of each pair with at least this kinship. It implies `relatives="remove"`, whose default of
        0.0884 includes second-degree relatives.
    where : str or Sequence[str], optional
        Keep the samples for which a SQL condition on sample columns is true, as in `age >= 50 and sex = 'female'`.
    keep : path, data frame or a list of them or str or list of str or pl.Series, optional
        Keep only the samples in these files: one ID per line, PLINK's FID and IID, or a table with an ID column.
    remove : path, data frame or a list of them or str or list of str or pl.Series, optional
        Remove the samples in these files, which have the formats of `keep`.

    Returns
    -------
    Snapshot
        The results store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(ScreenTrainOptions)
def screen_train(
    *,
    samples: TablesInput,
    trait: NamesInput,
    intensities: TablesInput,
    probes: TableInput | None = None,
    chromosome: str | int = "21",
    channels: Literal["lrr-baf", "x-y"] | None = None,
    genes: TablesInput = (),
    biotypes: NamesInput = (),
    build: str | None = None,
    map: Literal["compact", "paper"] = "compact",
    transform: Literal["imbalance", "raw"] = "imbalance",
    augmentation: Literal["mosaic", "none"] = "mosaic",
    uncentred: bool = False,
    splits: int = 10,
    epochs: int = 6,
    prevalence: float = 0.001,
    out: PathInput | None = None,
    case: NamesInput = (),
    control: NamesInput = (),
    missing_values: NamesInput = (),
    max_noise: float = 0.3,
    max_missing: float = 0.1,
    max_contamination: float = 0.03,
    withdrawn_from: StoreInput | None = None,
    columns: PairsInput = (),
    id_pattern: str | None = None,
    male_code: Literal[0, 1, 2, "0", "1", "2"] | None = None,
    encoding: str = "utf-8",
    workers: int = 1,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    family: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    ray: str | None = None,
    where: str | Sequence[str] = (),
    keep: TablesInput | NamesInput | pl.Series | None = None,
    remove: TablesInput | NamesInput | pl.Series | None = None,
) -> Snapshot:
    """Train the bi-stream CNN to screen for a trisomy, and compare it with baselines. Research use only.

    Parameters
    ----------
    samples : path, data frame or a list of them
        The sample table with the trait.
    trait : str or list of str
        The sample columns to test, as in `A,B`, or glob patterns such as `icd_*`.
    intensities : path, data frame or a list of them
        Illumina FinalReports, PennCNV signal files or Parquet. Repeat the option, or pass a glob.
    probes : path or data frame, optional
        An Illumina manifest or a PFB file, if the intensity files lack probe positions.
    chromosome : str or int, default 21
        The chromosome to screen.
    channels : Literal["lrr-baf", "x-y"], optional
        The two input channels: `lrr-baf` or `x-y`. By default, the first of these that the files have.
    genes : path, data frame or a list of them, optional
        Gene annotations (GTF, GFF3, BED or a table), for one map column per gene. By default columns follow position.
    biotypes : str or list of str, optional
        Keep only genes of these biotypes.
    build : str, optional
        The genome build of `genes` and of the probes.
    map : Literal["compact", "paper"], default compact
        The map size: `compact` has 32 rows. `paper` is 642 x 642, with 202 million weights, and is far slower.
    transform : Literal["imbalance", "raw"], default imbalance
        The input: `imbalance` is smoothed dosage and |BAF - 0.5|. `raw` is the two channels, as in the paper.
    augmentation : Literal["mosaic", "none"], default mosaic
        `mosaic` adds simulated mosaics to controls. `none`, the paper's setting, is implied by `transform="raw"`.
    uncentred : bool, optional
        Train although no other autosome is present to center samples. A shifted batch is then misclassified.
    splits : int, default 10
        The number of 75/25 train/test splits on which the models are compared.
    epochs : int, default 6
        The number of passes over the training samples. With augmentation, a pass has at least 384 examples.
    prevalence : float, default 0.001
        The prevalence at which the positive predictive value is reported.
    out : path, optional
        The directory of the results store. If omitted, the store is temporary.
    case : str or list of str, optional
        The trait values that code a case. By default: 1 with 0, 2 with 1, case, yes or true.
    control : str or list of str, optional
        The trait values that code a control. By default all others, unless they are several numbers or non-answers.
    missing_values : str or list of str, optional
        The codes for a missing trait or covariate, as in `-1,-3`. Include `none` if other negative values are real.
    max_noise : float, default 0.3
        A sample gets no call if the robust standard deviation of its log2 ratios exceeds this.
    max_missing : float, default 0.1
        A sample gets no call if more than this fraction of the chromosome's probes is missing.
    max_contamination : float, default 0.03
        A sample gets no call if its fraction of foreign DNA is significantly above this. 1 disables the check.
    withdrawn_from : path or Snapshot, optional
        A cohort store whose withdrawn samples are excluded from the inputs.
    columns : dict or str, optional
        The names of columns that are not detected automatically, as in `sample_id=Patient,start=From`.
    id_pattern : str, optional
        A regular expression whose first group extracts the sample ID from a sample name in a file.
    male_code : Literal[0, 1, 2, "0", "1", "2"], optional
        The numeric code for male, if sex does not follow the PLINK coding (1 male, 2 female).
    encoding : str, default utf-8
        The encoding of text files, such as `cp1252` or `utf-16`.
    workers : int, default 1
        The number of Ray Train workers for the large fits. Above 1 and without `ray`, a local cluster is started.
    device : Literal["auto", "cpu", "cuda"], default auto
        The torch device: `cpu`, `cuda`, or `auto` for a GPU if one is available.
    family : str, optional
        The sample column of groups that no split separates, or `none`. By default `family_id`, if present.
    seed : int, default 0
        The random seed of the splits and the initial weights.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.
    where : str or Sequence[str], optional
        Keep the samples for which a SQL condition on sample columns is true, as in `age >= 50 and sex = 'female'`.
    keep : path, data frame or a list of them or str or list of str or pl.Series, optional
        Keep only the samples in these files: one ID per line, PLINK's FID and IID, or a table with an ID column.
    remove : path, data frame or a list of them or str or list of str or pl.Series, optional
        Remove the samples in these files, which have the formats of `keep`.

    Returns
    -------
    Snapshot
        The results store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(ScreenPredictOptions)
def screen_predict(
    results: StoreInput,
    *,
    intensities: TablesInput,
    out: PathInput | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    max_noise: float = 0.3,
    max_missing: float = 0.1,
    max_contamination: float = 0.03,
    withdrawn_from: StoreInput | None = None,
    columns: PairsInput = (),
    id_pattern: str | None = None,
    male_code: Literal[0, 1, 2, "0", "1", "2"] | None = None,
    encoding: str = "utf-8",
    threads: int | None = None,
    ray: str | None = None,
    where: str | Sequence[str] = (),
    keep: TablesInput | NamesInput | pl.Series | None = None,
    remove: TablesInput | NamesInput | pl.Series | None = None,
) -> Snapshot:
    """Screen arrays with a trained model. Research use only.

    Parameters
    ----------
    results : path or Snapshot
        The results store that `screen train` wrote.
    intensities : path, data frame or a list of them
        Illumina FinalReports, PennCNV signal files or Parquet. Repeat the option, or pass a glob.
    out : path, optional
        The directory of the results store for the calls. If omitted, the store is temporary.
    device : Literal["auto", "cpu", "cuda"], default auto
        The torch device: `cpu`, `cuda`, or `auto` for a GPU if one is available.
    max_noise : float, default 0.3
        A sample gets no call if the robust standard deviation of its log2 ratios exceeds this.
    max_missing : float, default 0.1
        A sample gets no call if more than this fraction of the chromosome's probes is missing.
    max_contamination : float, default 0.03
        A sample gets no call if its fraction of foreign DNA is significantly above this. 1 disables the check.
    withdrawn_from : path or Snapshot, optional
        A cohort store whose withdrawn samples are excluded from the inputs.
    columns : dict or str, optional
        The names of columns that are not detected automatically, as in `sample_id=Patient,start=From`.
    id_pattern : str, optional
        A regular expression whose first group extracts the sample ID from a sample name in a file.
    male_code : Literal[0, 1, 2, "0", "1", "2"], optional
        The numeric code for male, if sex does not follow the PLINK coding (1 male, 2 female).
    encoding : str, default utf-8
        The encoding of text files, such as `cp1252` or `utf-16`.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.
    where : str or Sequence[str], optional
        Keep the samples for which a SQL condition on sample columns is true, as in `age >= 50 and sex = 'female'`.
    keep : path, data frame or a list of them or str or list of str or pl.Series, optional
        Keep only the samples in these files: one ID per line, PLINK's FID and IID, or a table with an ID column.
    remove : path, data frame or a list of them or str or list of str or pl.Series, optional
        Remove the samples in these files, which have the formats of `keep`.

    Returns
    -------
    Snapshot
        The results store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(AnnotateOptions)
def annotate(
    results: StoreInput,
    *,
    regions: TablesInput = (),
    build: str | None = None,
    genes: TablesInput = (),
    bands: TablesInput = (),
    gaps: TablesInput = (),
    duplications: TablesInput = (),
    disorders: TablesInput = (),
    dosage: TablesInput = (),
    gene_sets: TablesInput = (),
    ontologies: TablesInput = (),
    tissue_expression: TablesInput = (),
    tissues: NamesInput = (),
    patients: TablesInput = (),
    background: Literal["coding", "noncoding", "all"] = "coding",
    background_genes: TableInput | None = None,
    min_set_size: int = 10,
    placements: int = 10000,
    seed: int = 0,
    reference: str | PathLike[str] | None = None,
    threads: int | None = None,
    ray: str | None = None,
) -> Snapshot:
    """Annotate loci with cytobands, genes and known disorders, and test their genes for enrichment.

    Parameters
    ----------
    results : path or Snapshot
        The directory of the results store, to which the annotations are added.
    regions : path, data frame or a list of them, optional
        Additional loci to annotate: BED, a table with optional name and type columns, or `chr16:29650840-30200773`.
    build : str, optional
        The genome build of `regions`, if the results store has none.
    genes : path, data frame or a list of them, optional
        Gene annotations: GTF, GFF3, BED or a table. Each reference option overrides the downloaded files.
    bands : path, data frame or a list of them, optional
        A UCSC cytoband table.
    gaps : path, data frame or a list of them, optional
        Assembly gaps, which random placements avoid.
    duplications : path, data frame or a list of them, optional
        Segmental duplications.
    disorders : path, data frame or a list of them, optional
        The regions of known disorders: BED, a table, or the ClinGen region list.
    dosage : path, data frame or a list of them, optional
        A table of dosage-sensitivity scores (pHaplo and pTriplo) by gene.
    gene_sets : path, data frame or a list of them, optional
        GMT files, gene lists, or the annotation files of GO, HPO, MGI or the Clinical Genomic Database.
    ontologies : path, data frame or a list of them, optional
        OBO files, which name the terms and propagate their genes to ancestor terms.
    tissue_expression : path, data frame or a list of them, optional
        A genes x tissues expression table, from which to derive a tissue-enriched gene set.
    tissues : str or list of str, optional
        The columns of `tissue_expression` that form the tissue, as in `cerebellum,*cortex`.
    patients : path, data frame or a list of them, optional
        Patient CNVs with HPO terms, from DECIPHER or dbVar.
    background : Literal["coding", "noncoding", "all"], default coding
        The background genes of the enrichment test: `coding`, `noncoding` or `all`.
    background_genes : path or data frame, optional
        A gene list to use as the background instead of `background`.
    min_set_size : int, default 10
        Test only gene sets with at least this many background genes.
    placements : int, default 10000
        The number of random placements of the loci for `p_matched`. A set with no exceedance may get more.
    seed : int, default 0
        The random seed of the placements.
    reference : str or PathLike[str], optional
        The directory of downloaded reference data. By default `CNVSCALE_REFERENCE`, or else `~/.cache/cnvscale`.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.

    Returns
    -------
    Snapshot
        The results store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(ReportOptions)
def report(
    results: StoreInput, *, out: str | PathLike[str], figures: str | PathLike[str] | None = None, min_count: int = 1
) -> Path:
    """Write a self-contained HTML report of results and figures, which makes no network requests.

    Parameters
    ----------
    results : path or Snapshot
        The directory of the results store.
    out : str or PathLike[str]
        The HTML file to write.
    figures : str or PathLike[str], optional
        A directory in which to also save each figure as PDF.
    min_count : int, default 1
        Suppress nonzero sample counts below this, and values that would reveal them. All of Us requires 21.

    Returns
    -------
    Path
        The HTML file.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(StudyOptions)
def run(study: str | PathLike[str], *, threads: int | None = None, ray: str | None = None) -> Snapshot:
    """Update a study: ingest new files, rerun the analyses whose inputs changed, and write the report.

    Parameters
    ----------
    study : str or PathLike[str]
        The study's TOML file.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    ray : str, optional
        The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster.

    Returns
    -------
    Snapshot
        The results store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(DiffOptions)
def diff(results: StoreInput) -> pl.DataFrame:
    """List the loci that are new, lost or changed since the previous run.

    Parameters
    ----------
    results : path or Snapshot
        The directory of the results store.

    Returns
    -------
    pl.DataFrame
        The `changes` table.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(WithdrawOptions)
def withdraw(
    cohort: StoreInput,
    *,
    id: NamesInput = (),
    ids: TablesInput = (),
    results: StoreInput | Sequence[StoreInput] = (),
    allow_unknown: bool = False,
    encoding: str = "utf-8",
) -> Snapshot:
    """Erase samples from every snapshot of a cohort, and exclude them from later ingests. This is irreversible.

    Parameters
    ----------
    cohort : path or Snapshot
        The directory of the cohort store.
    id : str or list of str, optional
        A sample ID. For several, repeat the option or write `A,B`.
    ids : path, data frame or a list of them, optional
        Files with one sample ID per line, or with an ID column.
    results : path or Snapshot or Sequence[StoreInput], optional
        Results stores from which to delete models, checkpoints and individual-level rows.
    allow_unknown : bool, optional
        Accept IDs that are not in the cohort, and exclude them from later ingests.
    encoding : str, default utf-8
        The encoding of the `ids` files.

    Returns
    -------
    Snapshot
        The cohort store.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(CleanOptions)
def clean(store: StoreInput, *, keep: int | None = None) -> int:
    """Delete the files of a cohort or results store that no retained snapshot references.

    Parameters
    ----------
    store : path or Snapshot
        The directory of a cohort or results store.
    keep : int, optional
        Retain only this many of the latest distinct snapshots. By default, all.

    Returns
    -------
    int
        The number of deleted files.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(VerifyStoreOptions)
def verify_store(store: StoreInput) -> int:
    """Verify every file of a cohort or results store against its checksum.

    Parameters
    ----------
    store : path or Snapshot
        The directory of a cohort or results store.

    Returns
    -------
    int
        The number of verified parts.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(ExportOptions)
def export(
    store: StoreInput,
    *,
    out: str | PathLike[str],
    format: Literal["tsv", "bed", "parquet", "summary", "gwas-catalog", "pgen"] = "tsv",
    tables: NamesInput = (),
    trait: NamesInput = (),
    analysis: NamesInput = (),
    overwrite: bool = False,
    min_count: int = 1,
    recurrent: NamesInput = (),
    definitions: TablesInput = (),
    segments: TablesInput = (),
    regions: TablesInput = (),
    gene_names: NamesInput = (),
    results: StoreInput | None = None,
    threads: int | None = None,
    phenotypes: TablesInput = (),
    case: NamesInput = (),
    control: NamesInput = (),
    missing_values: NamesInput = (),
    min_cases: int | None = None,
    quantitative: bool = False,
    transform: Literal["inverse-normal", "none"] = "inverse-normal",
    covariates: NamesInput = (),
    categorical: NamesInput = (),
    strata: NamesInput | None = None,
    exit_time: NamesInput = (),
    entry_time: str | None = None,
    genes: TablesInput = (),
    biotypes: NamesInput = (),
    gene_overlap: Literal["any", "exon", "whole"] = "any",
    min_overlap: float = 0,
    models: NamesInput = ("del", "dup"),
    qc: Literal["array", "sequencing"] | None = None,
    max_lrr_sd: float | None = None,
    max_baf_drift: float | None = None,
    max_waviness: float | None = None,
    max_calls: int | None = None,
    join_gap: float | None = None,
    pass_only: bool | None = None,
    min_probes: int | None = None,
    min_quality: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    max_missing: float | None = None,
    blacklist: TablesInput = (),
    spare: TablesInput = (),
    max_frequency: float | None = None,
    kinship: TablesInput = (),
    relatives: Literal["model", "remove", "ignore"] | None = None,
    max_kinship: float | None = None,
    where: str | Sequence[str] = (),
    keep: TablesInput | NamesInput | pl.Series | None = None,
    remove: TablesInput | NamesInput | pl.Series | None = None,
) -> dict[str, Path]:
    """Write a store's tables as TSV, BED or Parquet, or its results in a format for other tools.

    Parameters
    ----------
    store : path or Snapshot
        The directory of a cohort or results store.
    out : str or PathLike[str]
        The output directory.
    format : Literal["tsv", "bed", "parquet", "summary", "gwas-catalog", "pgen"], default tsv
        The file format. `tsv` is 1-based and inclusive. `bed` and `parquet` are 0-based and half-open. `summary` is for
        `meta-analyze`, `gwas-catalog` for the GWAS Catalog, and `pgen` for PLINK 2, REGENIE and SAIGE. Only `pgen` has
        the options for variants, phenotypes, times, genes, models, QC and subgroups, and its STORE is a cohort.
    tables : str or list of str, optional
        The tables to write. By default, all that the format can represent.
    trait : str or list of str, optional
        The traits to write, as in `A,B`, or glob patterns. By default, all of a results store and none of a cohort.
    analysis : str or list of str, optional
        The analysis names whose results to write, as in `scan genes`. By default, all that the format can represent.
    overwrite : bool, optional
        Replace existing files.
    min_count : int, default 1
        Suppress nonzero sample counts below this, and values that would reveal them. All of Us requires 21.
    recurrent : str or list of str, optional
        The recurrent CNVs to write, as in `16p11.2 del,22q11.2`. If no option selects variants, all are written.
    definitions : path, data frame or a list of them, optional
        Lists of regions to use instead of the built-in recurrent CNVs. `min_overlap` is then 0.5 unless passed.
    segments : path, data frame or a list of them, optional
        Write the segments that overlap these BED files or regions such as `chr16:29650840-30200773`, or `all`.
    regions : path, data frame or a list of them, optional
        BED files or regions to write as one variant for each model.
    gene_names : str or list of str, optional
        The symbols or IDs of the genes of `genes` to write. By default, all.
    results : path or Snapshot, optional
        A results store. Write the segments, `genes` or `regions` that overlap its loci, in each locus's model.
    threads : int, optional
        The number of threads on this machine. By default, one for each available CPU core.
    phenotypes : path, data frame or a list of them, optional
        Tables or Parquet files of further sample columns, such as thousands of traits. They are not ingested.
    case : str or list of str, optional
        The trait values that code a case. By default: 1 with 0, 2 with 1, case, yes or true.
    control : str or list of str, optional
        The trait values that code a control. By default all others, unless they are several numbers or non-answers.
    missing_values : str or list of str, optional
        The codes for a missing trait or covariate, as in `-1,-3`. Include `none` if other negative values are real.
    min_cases : int, optional
        Skip a trait with fewer cases, controls or events. By default 20, unless `trait` names it exactly.
    quantitative : bool, optional
        Treat the traits as quantitative even if they have few distinct values.
    transform : Literal["inverse-normal", "none"], default inverse-normal
        The transformation of a quantitative trait: `inverse-normal` (rank-based) or `none`.
    covariates : str or list of str, optional
        The sample columns or terms to adjust for, as in `age^2*sex,pc*`. Text columns and site codes are categorical.
    categorical : str or list of str, optional
        Numeric covariates to treat as categorical, such as a scanner number. They need not be in `covariates`.
    strata : str or list of str, optional
        The sample columns to stratify by, or `none`. By default, those named for a plate, batch, array, chip or
        platform, and cohort and lifted_from.
    exit_time : str or list of str, optional
        The column of the time or date of the event or of censoring, which makes each trait an event for a Cox model.
        With `A,B`, A is the time of the event and B that of censoring. `{trait}` stands for each trait's name.
    entry_time : str, optional
        The column of the time or date after which a sample is at risk. By default, time 0.
    genes : path, data frame or a list of them, optional
        Genes as GTF, GFF3, refGene, BED or a table. If several files have a gene, the first takes precedence.
    biotypes : str or list of str, optional
        Keep only genes of these biotypes, as in `protein_coding`.
    gene_overlap : Literal["any", "exon", "whole"], default any
        What a carrier's calls must overlap: `any` part of the gene, an `exon`, or the `whole` gene.
    min_overlap : float, default 0
        The minimum fraction to cover of a gene (or of its exons), window or region. With 0, one base suffices.
    models : str or list of str, default ('del', 'dup')
        The genotypes to test under one `p_fwer`: `del`, `dup`, `mirror` (deletion -1, duplication +1), `any` (either
        type), `dosage` (copies less those expected), `homozygous` (no copy left), or `all`.
    qc : Literal["array", "sequencing"], optional
        A preset of QC thresholds, `array` or `sequencing`. Explicit options override it.
    max_lrr_sd : float, optional
        Keep samples whose `LRR_SD` is at most this.
    max_baf_drift : float, optional
        Keep samples whose `BAF_drift` is at most this.
    max_waviness : float, optional
        Keep samples whose absolute `WF` (waviness factor) is at most this.
    max_calls : int, optional
        Keep samples with at most this many calls.
    join_gap : float, optional
        Merge a sample's calls of one type if the gap is at most this fraction of the merged span.
    pass_only : bool, optional
        Keep calls that passed the caller's filters.
    min_probes : int, optional
        Keep calls with at least this many probes.
    min_quality : float, optional
        Keep calls with at least this quality, on the caller's scale.
    min_length : int, optional
        Keep calls of at least this many bases. Without a preset, 1000.
    max_length : int, optional
        Keep calls of at most this many bases.
    max_missing : float, optional
        Keep CNVs with at most this fraction of genotypes missing. 0.02 if the cohort has only their counts.
    blacklist : path, data frame or a list of them, optional
        BED files of unreliable regions, or regions such as `chr6:28477797-33448354`.  A call is dropped if those of its
        type, or of none, cover over half of it.
    spare : path, data frame or a list of them, optional
        BED files or regions of known disorder loci. A call is exempt from `blacklist` if they cover over half.
    max_frequency : float, optional
        Keep calls with at most this carrier frequency, at 50% reciprocal overlap and before the call filters.
    kinship : path, data frame or a list of them, optional
        Kinship estimates from KING, PLINK, GCTA or SAIGE. The sample table's parent columns are used without it.
    relatives : Literal["model", "remove", "ignore"], optional
        `model` relatives in a mixed model, `remove` one of each pair, or `ignore` them. By default `model` if kinship
        is known. `deep` and `paths` have no mixed model and remove them instead.
    max_kinship : float, optional
        Remove one sample of each pair with at least this kinship. It implies `relatives="remove"`, whose default of
        0.0884 includes second-degree relatives.
    where : str or Sequence[str], optional
        Keep the samples for which a SQL condition on sample columns is true, as in `age >= 50 and sex = 'female'`.
    keep : path, data frame or a list of them or str or list of str or pl.Series, optional
        Keep only the samples in these files: one ID per line, PLINK's FID and IID, or a table with an ID column.
    remove : path, data frame or a list of them or str or list of str or pl.Series, optional
        Remove the samples in these files, which have the formats of `keep`.

    Returns
    -------
    dict[str, Path]
        The output files, by table name or else by file name.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(InfoOptions)
def info(store: StoreInput) -> dict[str, pl.DataFrame]:
    """Summarize a cohort or results store.

    Parameters
    ----------
    store : path or Snapshot
        The directory of a cohort or results store.

    Returns
    -------
    dict[str, pl.DataFrame]
        The summary tables, by title.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(QueryOptions)
def query(store: StoreInput, sql: str) -> pl.DataFrame:
    """Run DuckDB SQL on the current tables of a cohort or results store.

    Parameters
    ----------
    store : path or Snapshot
        The directory of a cohort or results store.
    sql : str
        One SELECT, DESCRIBE or SUMMARIZE statement.

    Returns
    -------
    pl.DataFrame
        The result of the statement.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(SimulateOptions)
def simulate(
    out: str | PathLike[str] | None = None,
    *,
    mode: Literal["cohort", "perturbed", "expression", "trisomy"] = "cohort",
    format: Literal["tsv", "parquet"] = "tsv",
    seed: int = 0,
    source: StoreInput | None = None,
    source_trait: str = "disease",
    cnv_features: int = 1000,
    gene_features: int = 100,
    mosaic_fraction: float = 1,
    array_noise: float = 0.18,
    batch_shift: float = 0,
    build: str = "GRCh37",
    people: int = 20000,
    calls_per_person: float = 3.0,
    call_length: int = 80000,
    recurrent_fraction: float = 0.5,
    hot_spots: int = 3000,
    common_cnvs: int = 0,
    probe_spacing: int = 4000,
    traits: int = 1,
    quantitative_traits: int = 0,
    case_fraction: float = 0.5,
    cores: int = 5,
    protective_cores: int = 0,
    pair_gap: int | None = None,
    shared_fraction: float = 0.5,
    core_length: int = 40000,
    core_carriers: int = 100,
    odds_ratio: float = 5.0,
    effect_size: float = 0.8,
    causal_model: Literal["carrier", "mirror", "any", "dosage", "homozygous", "two-hit"] = "carrier",
    homozygous_fraction: float | None = None,
    skewed: bool = False,
    principal_components: int = 5,
    confounding: float = 0.0,
    batches: int = 1,
    artefacts: int = 0,
) -> dict[str, pl.DataFrame]:
    """Simulate input data for any of the methods, together with the ground truth.

    Parameters
    ----------
    out : str or PathLike[str], optional
        The output directory. If omitted, no files are written.
    mode : Literal["cohort", "perturbed", "expression", "trisomy"], default cohort
        The data: `cohort`, `perturbed` (CNVDeep's synthetic data), `expression` (`paths`) or `trisomy` (`screen`).
    format : Literal["tsv", "parquet"], default tsv
        The file format: `tsv` or `parquet`.
    seed : int, default 0
        The random seed.
    source : path or Snapshot, optional
        The cohort store to perturb.
    source_trait : str, default disease
        The binary trait of `source`.
    cnv_features : int, default 1000
        The number of CNVs in `mode="expression"`, of which 100 are causal.
    gene_features : int, default 100
        The number of genes in `mode="expression"`, of which 10 are causal.
    mosaic_fraction : float, default 1
        In `mode="trisomy"`, the fraction of trisomic cells in a case. One sixth of the samples are cases.
    array_noise : float, default 0.18
        The standard deviation of the log R ratio (LRR) across a sample's probes.
    batch_shift : float, default 0
        An offset that is added to every LRR.
    build : str, default GRCh37
        The genome build.
    people : int, default 20000
        The number of samples. The default is 500 for `mode="expression"`, and 378 for `trisomy`.
    calls_per_person : float, default 3.0
        The mean number of null calls (calls with no effect) per sample.
    call_length : int, default 80000
        The median length of null calls, in bases.
    recurrent_fraction : float, default 0.5
        The fraction of null calls that lie at hotspots. The others are private.
    hot_spots : int, default 3000
        The number of hotspots.
    common_cnvs : int, default 0
        The number of additional null CNVs, each with a carrier frequency of 5% to 50%.
    probe_spacing : int, default 4000
        The distance between probes, in bases. Calls start and end on probes.
    traits : int, default 1
        The number of binary traits. One is named `disease`. Several are `disease_1` and so on.
    quantitative_traits : int, default 0
        The number of quantitative traits. One is named `measure`. Several are `measure_1` and so on.
    case_fraction : float, default 0.5
        The fraction of samples that are cases.
    cores : int, default 5
        The number of causal regions per trait. A call of the same type that overlaps one has the effect.
    protective_cores : int, default 0
        The number of additional regions with the opposite effect, common to all traits.
    pair_gap : int, optional
        Simulate the causal regions in pairs of one type, this many bases apart.
    shared_fraction : float, default 0.5
        The fraction of a trait's causal regions that is common to all traits.
    core_length : int, default 40000
        The length of a causal region, in bases.
    core_carriers : int, default 100
        The mean number of samples that get a call over each causal region.
    odds_ratio : float, default 5.0
        The odds ratio of a causal region for a binary trait.
    effect_size : float, default 0.8
        The effect of a causal region on a quantitative trait, in standard deviations of the noise.
    causal_model : Literal["carrier", "mirror", "any", "dosage", "homozygous", "two-hit"], default carrier
        The genotype that has the effect: `carrier` of the region's type, a model of `scan --models`, or `two-hit`.
        With `mirror`, `any` and `dosage`, a region has calls of both types. With `homozygous`, it has deletions. With
        `two-hit`, a trait's causal regions form pairs, and only a carrier of both has the effect.
    homozygous_fraction : float, optional
        The fraction of calls that lose or gain two copies. The default is 0.25 for `dosage` and `homozygous`, or 0.
    skewed : bool, optional
        Write the exponential of each quantitative trait.
    principal_components : int, default 5
        The number of covariates besides `age` and `sex`, named `pc1` and so on.
    confounding : float, default 0.0
        The effect of `pc1`, per standard deviation, on the traits and on carrying a tenth of the hotspots.
    batches : int, default 1
        The number of batches, which differ in case fraction. With several, there is a `batch` column.
    artefacts : int, default 0
        The number of regions called only in the batch with the most cases, in 2% to 10% of its samples.

    Returns
    -------
    dict[str, pl.DataFrame]
        The simulated tables, by name.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """


@bind_command(FetchOptions)
def reference_fetch(
    *, build: str, mirror: str | None = None, reference: str | PathLike[str] | None = None
) -> pl.DataFrame:
    """Download genes, cytobands, gaps, duplications, chain files, GO, HPO, mouse phenotypes and ClinGen regions.

    Parameters
    ----------
    build : str
        The genome build.
    mirror : str, optional
        Download each `https://HOST/PATH` from `MIRROR/HOST/PATH` instead.
    reference : str or PathLike[str], optional
        The directory of downloaded reference data. By default `CNVSCALE_REFERENCE`, or else `~/.cache/cnvscale`.

    Returns
    -------
    pl.DataFrame
        One row for each reference file.

    Raises
    ------
    InputError
        If an option or an input is invalid.
    """
