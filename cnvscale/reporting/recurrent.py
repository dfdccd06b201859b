"""The report's section on known recurrent CNVs: those among the loci, and the results of `call-recurrent`."""

from collections.abc import Iterator

import polars as pl

from cnvscale.reporting.content import LINEAR_BETA, REGION, ReportData, Section, label_methods

_EFFECT_COLUMNS = "carriers case_carriers carrier_events odds_ratio hazard_ratio beta ci_lower ci_upper p p_guarded"
_PENETRANCE_COLUMNS = "prevalence penetrance penetrance_lower penetrance_upper"


def build_recurrent_section(data: ReportData) -> Iterator[Section]:
    """Yield the section if a locus is a recurrent CNV, or if `call-recurrent` was run."""
    section = Section("Recurrent CNVs")
    if "loci" in data.tables and (loci := data.read_rows("loci").drop_nulls("cnv")).height:
        _add_loci(section, data, loci)
    if "recurrent_cnvs" in data.tables:
        _add_cnvs(section, data, data.read_rows("recurrent_cnvs"))
    if section.tables:
        yield section


def _add_loci(section: Section, data: ReportData, loci: pl.DataFrame) -> None:
    section.notes.append(
        "The first table has the loci that are known recurrent CNVs, with the counts, effect and p of each whole CNV. "
        "Those do not depend on where the lead falls among imprecise breakpoints. “Fraction” is that of the lead's "
        "carriers who meet the CNV's definition."
    )
    rows = loci.select(
        "analysis", "trait", "cnv", "type", pl.col("^cnv_.*$").name.replace("^cnv_", ""),
        lead_carriers="carriers", lead_p="p",
    )  # fmt: skip
    rows = data.label_events(rows.sort("lead_p", nulls_last=True, maintain_order=True)).with_columns(LINEAR_BETA)
    section.add_table(label_methods(rows), f"trait method cnv type {_EFFECT_COLUMNS} lead_carriers fraction lead_p")


def _add_cnvs(section: Section, data: ReportData, cnvs: pl.DataFrame) -> None:
    has_carriers = pl.col("carriers").ne_missing(0)
    rows = label_methods(cnvs).filter(has_carriers).with_columns(REGION)
    counts = cnvs.group_by("analysis", maintain_order=True).agg(
        pl.col("cnv").filter(has_carriers).n_unique(), total=pl.col("cnv").n_unique()
    )
    note = " ".join("{} found carriers of {:,} of {:,} recurrent CNVs.".format(*row) for row in counts.rows())
    if rows["penetrance"].count():
        note += " Penetrance is the probability that a carrier is a case, at the stated prevalence."
    section.notes.append(f"{note} Each interval is a 95% confidence interval.")
    rows = rows.sort(-pl.col("neg_log10_p"), -pl.col("carriers"), nulls_last=True, maintain_order=True)
    if not (rows["p_study"] != rows["p_fwer"]).any():
        rows = rows.drop("p_study")
    # The frequencies of different traits differ only by the samples that lack a value.
    frequencies = rows.sort("sample_count", descending=True, nulls_last=True, maintain_order=True)
    frequencies = frequencies.unique(["analysis", "cnv"], keep="first")
    frequencies = frequencies.sort("analysis", -pl.col("frequency"), "cnv", nulls_last=True)
    if (tests := rows.drop_nulls("trait")).height:
        columns = f"trait method cnv {_EFFECT_COLUMNS} p_fwer p_study {_PENETRANCE_COLUMNS}"
        columns += " cohorts p_heterogeneity p_without_strongest"
        section.add_table(data.label_events(tests).with_columns(LINEAR_BETA), columns)
    columns = "method cnv region rule carriers sample_count frequency frequency_lower frequency_upper"
    section.add_table(frequencies, columns)
