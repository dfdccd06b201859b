"""Write simulated calls as each caller would. Calls are 1-based and inclusive, and have a copy number."""

from functools import partial

import polars as pl

PLINK_CHROM = pl.col("chrom").replace({"X": "23", "Y": "24"})
LOCUS = pl.format("{}:{}-{}", "chrom", "start", "end")


def _write_lines(calls, path, line):
    calls.select(line).write_csv(path, include_header=False, quote_style="never")
    return path


def write_table(calls, path):
    """Write CSV if the suffix is .csv, and otherwise TSV."""
    calls.write_csv(path, separator="," if path.suffix == ".csv" else "\t")
    return path


def write_bed(calls, path):
    """Write 0-based BED with the sample ID and type in columns 4 and 5."""
    calls.select("chr" + pl.col("chrom"), pl.col("start") - 1, "end", "sample_id", "type").write_csv(
        path, separator="\t", include_header=False
    )
    return path


def write_plink(calls, path):
    """Write a PLINK .cnv file."""
    calls.select(
        FID="sample_id",
        IID="sample_id",
        CHR=PLINK_CHROM,
        BP1="start",
        BP2="end",
        TYPE="copy_number",
        SCORE=0,
        SITES="probes",
    ).write_csv(path, separator=" ")
    return path


def write_fam(samples, trait, path):
    """Write a PLINK .fam file whose phenotype is the 0/1 column `trait`."""
    sex = pl.col("sex").replace_strict({"male": 1, "female": 2}, default=0)
    return _write_lines(samples, path, pl.format("{} {} 0 0 {} {}", "sample_id", "sample_id", sex, pl.col(trait) + 1))


def write_penncnv(calls, path):
    """Write PennCNV's output, which identifies samples by signal file."""

    def pad_value(value, width):
        return value.cast(pl.String).str.pad_end(width)

    state = pl.col("copy_number") + pl.when(pl.col("copy_number") > 2).then(2).otherwise(1)
    line = pl.format(
        "{} numsnp={} length={} state{},cn={} signal/{}.txt startsnp=rs{} endsnp=rs{} conf=25.125",
        pad_value("chr" + LOCUS, 29),
        pad_value(pl.col("probes"), 6),
        pad_value(pl.col("end") - pl.col("start") + 1, 11),
        state,
        "copy_number",
        "sample_id",
        "start",
        "end",
    )
    return _write_lines(calls, path, line)


def write_quantisnp(calls, path):
    """Write QuantiSNP's output."""
    names = ["Sample Name", "Chromosome", "Start Position (bp)", "End Position (bp)", "No. Probes", "Copy Number"]
    rows = calls.select("sample_id", PLINK_CHROM, "start", "end", "probes", "copy_number", pl.lit(12.5))
    rows.columns = [*names, "Max. Log BF"]
    return write_table(rows, path)


def write_xhmm(calls, path):
    """Write an XHMM .xcnv file."""
    rows = calls.select(SAMPLE="sample_id", CNV="type", INTERVAL=LOCUS, CHR="chrom", NUM_TARG="probes", Q_SOME=60)
    return write_table(rows, path)


def write_seg(calls, path):
    """Write a .seg file, with one log2 ratio for each type."""
    ratio = pl.when(pl.col("type") == "DEL").then(-0.9).otherwise(0.5)
    rows = calls.select("sample_id", "chrom", "start", "end", "probes", ratio)
    rows.columns = ["ID", "chrom", "loc.start", "loc.end", "num.mark", "seg.mean"]
    return write_table(rows, path)


def _write_per_sample(calls, pattern, write):
    for (sample_id,), sample_calls in calls.partition_by("sample_id", as_dict=True).items():
        write(sample_calls, pattern.with_name(pattern.name.replace("*", sample_id)))
    return pattern


def write_cnvkit(calls, pattern):
    """Write one CNVkit .cns file per sample. The sample ID replaces `*` in `pattern`."""

    def write_sample(sample_calls, path):
        rows = sample_calls.select(
            chromosome="chrom", start=pl.col("start") - 1, end="end", gene=pl.lit("-"), log2=0, cn="copy_number"
        )
        write_table(rows, path)

    return _write_per_sample(calls, pattern, write_sample)


def write_cnvnator(calls, pattern):
    """Write one CNVnator file per sample. The sample ID replaces `*` in `pattern`."""
    cnv_type = pl.col("type").replace({"DEL": "deletion", "DUP": "duplication"})
    line = pl.format("{}\t{}\t1e+03\t0.5\t0\t0\t0\t0\t1", cnv_type, LOCUS)
    return _write_per_sample(calls, pattern, partial(_write_lines, line=line))


def build_vcf_header(samples, *extra):
    """Return a VCF 4.2 header for `samples`, with the `extra` meta-information lines."""
    info = {"END": "1,Type=Integer", "SVLEN": ".,Type=Integer", "SVTYPE": "1,Type=String"}
    fields = {"GT": "String", "FT": "String"} | dict.fromkeys(["CN", "RD_CN", "ECN", "GQ"], "Integer")
    lines = [
        "##fileformat=VCFv4.2",
        *extra,
        *(f"##contig=<ID={name}>" for name in [*range(1, 23), "X", "Y"]),
        *(f'##INFO=<ID={name},Number={shape},Description="">' for name, shape in info.items()),
        *(f'##FORMAT=<ID={name},Number=1,Type={dtype},Description="">' for name, dtype in fields.items()),
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples]),
    ]
    return "\n".join(lines) + "\n"


def write_vcf(calls, path, samples=None):
    """Write a multi-sample VCF. `samples` defaults to those that have a call."""
    samples = calls["sample_id"].unique().sort().to_list() if samples is None else samples
    indices = {sample_id: index for index, sample_id in enumerate(samples)}
    sites = calls.group_by("chrom", "start", "end", "type").agg("sample_id", "copy_number").sort("chrom", "start")
    with path.open("w") as file:
        file.write(build_vcf_header(samples))
        for chrom, start, end, cnv_type, carriers, copy_numbers in sites.iter_rows():
            genotypes = ["0/0:2:99"] * len(samples)
            for sample_id, copy_number in zip(carriers, copy_numbers, strict=True):
                genotypes[indices[sample_id]] = f"0/1:{copy_number}:50"
            fixed = f"{chrom}\t{start - 1}\t.\tN\t<{cnv_type}>\t.\tPASS\tEND={end};SVTYPE={cnv_type}\tGT:CN:GQ"
            file.write("\t".join([fixed, *genotypes]) + "\n")
    return path


def write_vcfs(calls, pattern):
    """Write one VCF per sample. The sample ID replaces `*` in `pattern`."""
    return _write_per_sample(calls, pattern, write_vcf)
