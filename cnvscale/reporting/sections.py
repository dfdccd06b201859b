"""The report's sections of association results. Each builder yields nothing if its tables are absent."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from cnvscale.genotypes.variant_types import PER_COPY_TYPES, TYPE_COMPLEXITY
from cnvscale.reporting import genome_figures, model_figures, model_sections
from cnvscale.reporting.adjustments import list_adjustments
from cnvscale.reporting.cohort_effects import build_cohort_effects_section
from cnvscale.reporting.content import (
    ANALYSIS_TITLES,
    IS_SURVIVAL,
    LINEAR_BETA,
    MAX_PLOTTED_TRAITS,
    METHOD_TITLE,
    REGION,
    SET_TABLE_NAMES,
    TOP_ROW_COUNT,
    ReportData,
    Section,
    format_trait_label,
    label_methods,
)
from cnvscale.reporting.recurrent import build_recurrent_section
from cnvscale.reporting.skipped import build_skipped_section
from cnvscale.tables import LOCUS_TABLES

_MAX_PLOTTED_LOCI = 30
_BURDEN_WARNING_RATIO, _BURDEN_WARNING_P = 1.1, 1e-3
_GUARDED_NEG_LOG10_P = (
    pl.when(pl.col("p_guarded") > pl.col("p")).then(-pl.col("p_guarded").log10()).otherwise("neg_log10_p")
)
"""The significance by which tests are ranked and drawn. `p` can underflow, and earlier results have no `p_guarded`."""
_VARIANT_KEY = ["trait", "chrom", "start", "end", "type"]
_VARIANT_COLUMNS = (
    "analysis trait name region type carriers case_carriers carrier_events odds_ratio hazard_ratio beta ci_lower "
    "ci_upper p p_guarded p_fwer"
)
_TRAIT_COLUMNS = (
    "analysis trait test cohorts sex people cases controls events censored invalid_time_samples relatives "
    "related_samples heritability strata covariates condition loco tests p_threshold significant"
)
_FINDINGS_COLUMNS = (
    "trait method name cnv region type cytoband genes carriers case_carriers control_carriers carrier_events "
    "odds_ratio hazard_ratio beta ci_lower ci_upper p p_guarded p_fwer p_study stability models names disorder "
    "disorder_covered lead_segment_covered"
)


def build_sections(data: ReportData) -> Iterator[Section]:
    """Yield every section for which `data` has tables, in page order."""
    yield from _build_findings_section(data)
    yield from build_cohort_effects_section(data)
    yield from build_recurrent_section(data)
    yield from _build_changes_section(data)
    yield from _build_cohort_section(data)
    yield from build_skipped_section(data)
    yield from _build_burden_section(data)
    yield from _build_scan_section(data, "segments", "Genome-wide association")
    yield from _build_scan_section(data, "regions", "Genes and regions")
    yield from _build_loci_section(data)
    yield from model_sections.build_peaks_section(data)
    yield from model_sections.build_deep_section(data)
    yield from model_sections.build_annotation_section(data)
    yield from model_sections.build_paths_section(data)
    yield from model_sections.build_screen_section(data)


def _build_findings_section(data: ReportData) -> Iterator[Section]:
    frames = [data.read_rows(table.name) for table in LOCUS_TABLES if table.name in data.tables]
    annotations, keys = data.read_rows("locus_annotations"), ["analysis", *_VARIANT_KEY]
    if not frames and annotations.is_empty():
        return
    if annotations.width:
        frames.append(annotations.filter(method="regions").select(keys))
    loci = pl.concat(frames, how="diagonal")
    analyses = (run.analysis for table in LOCUS_TABLES for run in data.runs if table.name in run.tables)
    locus_counts = {analysis: loci.filter(analysis=analysis).height for analysis in analyses}
    summary = " ".join(
        f"{ANALYSIS_TITLES.get(analysis, analysis)}: {count or 'no'} {'locus' if count == 1 else 'loci'}."
        for analysis, count in locus_counts.items()
    )
    section = Section("Findings", [summary] if summary else [], list(_describe_uneven_calling(data)))
    if ignored := dict.fromkeys(each.run.analysis for each in list_adjustments(data) if each.relatives == "ignored"):
        section.warnings.append(
            f"Relatives were ignored in {', '.join(ignored)}. If the cohort has any, some loci may be false positives."
        )
    section.notes += _describe_effects(loci)
    if "p_study" in loci and (loci["p_study"] != loci["p_fwer"]).any():
        section.notes.append(
            "Loci are significant for their own trait, by p_fwer, so a run of many traits can have false ones. "
            "p_study also allows for the number of traits in the run."
        )
    else:
        loci = loci.drop("p_study", strict=False)
    if annotations.width:
        if unannotated_count := loci.join(annotations, keys, "anti", nulls_equal=True).height:
            section.warnings.append(f"Loci with no annotation yet: {unannotated_count:,}. Run `annotate` again.")
        loci = loci.join(annotations.drop("method"), keys, "left", nulls_equal=True, maintain_order="left")
        loci = loci.with_columns(name=pl.coalesce(pl.col("^name(_right)?$")))
    section.add_table(_format_loci(data.label_events(loci)), _FINDINGS_COLUMNS)
    if "disorder" in loci and loci["disorder"].is_not_null().any():
        section.notes.append(
            "An overlap with a known disorder is no diagnosis. “Disorder covered” is the fraction of its region in the "
            "locus, and “lead segment covered” the fraction in the lead segment, which all counted carriers have."
        )
    if loci.is_empty() and "segments" in data.tables:
        section.notes.append("No segment is significant. These have the smallest p-values.")
        segments = _select_top_tests(data.tables["segments"], 1000)
        segments = segments.unique(["analysis", "trait", "chrom", "type"], keep="first", maintain_order=True).head(5)
        section.add_table(data.label_events(segments).with_columns(REGION, LINEAR_BETA), _VARIANT_COLUMNS)
    yield section


def _describe_effects(loci: pl.DataFrame) -> Iterator[str]:
    """Yield notes on the direction and the unit of effects. Analyses are counted apart, as they find the same CNVs."""
    is_per_copy = pl.col("type").is_in(PER_COPY_TYPES)
    notes = {
        "odds_ratio": "Loci that are depleted in cases, with an odds ratio below 1",
        "hazard_ratio": "Loci with a lower hazard, and so a hazard ratio below 1",
    }
    for ratio, note in notes.items():
        if ratio in loci and (rows := loci.filter(pl.col(ratio) < 1, ~is_per_copy)).height:
            counts = rows.group_by("analysis", maintain_order=True).len().rows()
            form = "{1:,}" if loci["analysis"].n_unique() == 1 else "{1:,} in {0}"
            yield f"{note}: {', '.join(form.format(ANALYSIS_TITLES.get(name, name), size) for name, size in counts)}."
    if loci.filter(is_per_copy).height:
        yield "The effects of MIRROR and DOSAGE loci are per copy gained, so a deletion has the opposite effect."


def _select_top_rows(variants: pl.LazyFrame, row_count: int) -> pl.DataFrame:
    """Return the most significant tests, in order. Suppressed tests come last."""
    rows = variants.top_k(row_count, by=_GUARDED_NEG_LOG10_P)
    return rows.sort(-_GUARDED_NEG_LOG10_P, *_VARIANT_KEY, nulls_last=True).collect()


def _select_top_tests(variants: pl.LazyFrame, row_count: int) -> pl.DataFrame:
    """Do as `_select_top_rows`, without the tests that repeat a simpler model's: ANY with only deletions is DEL."""
    rows = _select_top_rows(variants, row_count * len(TYPE_COMPLEXITY))
    complexity = pl.col("type").replace_strict(TYPE_COMPLEXITY, return_dtype=pl.Int8)
    test = "analysis", "trait", "chrom", "carriers", pl.col("neg_log10_p").round(6)
    return rows.filter(complexity == complexity.min().over(test)).head(row_count)


def _describe_uneven_calling(data: ReportData) -> Iterator[str]:
    """Yield a warning for each trait whose p-values are guarded."""
    traits = data.rank_traits("segments", "regions", "peaks", "deep_loci", "recurrent_cnvs").filter("guarded")
    for row in traits.head(TOP_ROW_COUNT).with_columns(is_survival=IS_SURVIVAL).iter_rows(named=True):
        effects = "Hazard ratios" if row["is_survival"] else "Odds ratios" if row["case_value"] else "Effects"
        warning = (
            f"Calling is uneven for {format_trait_label(row)}: the trait is associated with a sample's number of "
            "calls across the genome. Significance is therefore taken from p_guarded, which allows for that. "
            f"{effects} and their intervals remain biased."
        )
        observed, expected = row["no_call_samples"], row["expected_no_call_samples"]
        if observed is not None and expected is not None:
            warning += f" Samples with no call: {observed:,}, against {expected:,.0f} expected."
        yield warning
    if traits.height > TOP_ROW_COUNT:
        yield f"Calling is uneven for {traits.height - TOP_ROW_COUNT:,} more traits. See `guarded` in `traits`."


def _format_loci(loci: pl.DataFrame) -> pl.DataFrame:
    """Sort the findings by p, add their display columns, and clear the redundant values to keep the table narrow."""
    loci = label_methods(loci).with_columns(REGION).rename({"best_covered": "lead_segment_covered"}, strict=False)
    for name, shown in (("models", "type"), ("genes", "names"), ("names", "name")):
        if name in loci and shown in loci:
            loci = loci.with_columns(pl.when(pl.col(name).ne_missing(pl.col(shown))).then(name).alias(name))
    for name in {"genes", "names"}.intersection(loci.columns):
        count = pl.col(name).str.count_matches(", ") + 1  # The page truncates a long list, so its length precedes it.
        loci = loci.with_columns(pl.when(count > 5).then(pl.format("({}) {}", count, name)).otherwise(name).alias(name))
    if "odds_ratio" in loci:
        loci = loci.with_columns(LINEAR_BETA, pl.when(pl.col("case_carriers").is_null()).then("carriers"))
    if "neg_log10_p" in loci:
        loci = loci.sort(-_GUARDED_NEG_LOG10_P, nulls_last=True, maintain_order=True)
    return loci


def _build_changes_section(data: ReportData) -> Iterator[Section]:
    if "changes" in data.tables:
        rows = data.read_rows("changes").with_columns(METHOD_TITLE, REGION)
        caveat = "Repeated analysis of a growing cohort increases the probability of a false positive locus."
        section = Section("Changes since the previous run", [caveat if rows.height else "No locus changed."])
        rows = rows.with_columns(previous_type=pl.when(pl.col("previous_type") != pl.col("type")).then("previous_type"))
        section.add_table(rows, "change trait method region previous_type type previous_p p")
        yield section


def _build_cohort_section(data: ReportData) -> Iterator[Section]:
    section = Section("Cohort and quality control")
    if adjustments := list_adjustments(data):
        traits = pl.concat(adjustment.traits for adjustment in adjustments).with_columns(
            pl.when(~IS_SURVIVAL).then(pl.col("cases", "controls")).name.keep(),
            events=pl.when(IS_SURVIVAL).then("cases"),
            censored=pl.when(IS_SURVIVAL).then("controls"),
        )
        section.add_table(traits, _TRAIT_COLUMNS)
    if "qc" in data.tables:
        label = pl.coalesce(pl.format("{} of {}", "analysis", "traits"), "analysis").alias("analysis")
        steps = data.read_rows("qc").with_columns(label).drop("traits").group_by("analysis", maintain_order=True).all()
        # Analyses with identical steps and counts are listed once.
        step_columns = steps.drop("analysis").columns
        steps = steps.group_by(step_columns, maintain_order=True).agg(pl.col("analysis").str.join(", "))
        section.tables.append(steps.explode(step_columns).select("analysis", *step_columns))
    if section.tables:
        yield section


def _build_burden_section(data: ReportData) -> Iterator[Section]:
    section = Section("Burden")
    traits = data.rank_traits("segments", "regions", "peaks", "burden", "deep_loci").drop_nulls("case_calls")
    if (traits := traits.unique("trait", keep="first", maintain_order=True)).height:
        caption = "Calls after QC. Controls are weighted to the cases' strata."
        caption += " For a time to event, cases have the event and controls are censored." * bool(
            traits["exit_time"].count()
        )
        section.figures.append((caption, model_figures.plot_burden(traits.head(TOP_ROW_COUNT))))
    for row in traits.iter_rows(named=True):
        ratio = row["case_calls"] / max(row["control_calls"], 1e-9)
        if row["calls_p"] < _BURDEN_WARNING_P and not 1 / _BURDEN_WARNING_RATIO < ratio < _BURDEN_WARNING_RATIO:
            section.warnings.append(
                f"Cases of {row['trait']} have {ratio:.2f} times as many calls as controls. That is more often a batch "
                "effect of arrays, DNA or calling than biology, and can cause false positives. Check the strata and QC."
            )
    if "burden" in data.tables:
        rows = label_methods(data.read_rows("burden", size="any"))
        section.add_table(rows, "trait method type measure case_mean control_mean beta p")
    for rows in (label_methods(data.read_rows(name)) for name in SET_TABLE_NAMES if name in data.tables):
        rows = rows.sort(pl.min_horizontal("p", "p_variance"), nulls_last=True, maintain_order=True).head(TOP_ROW_COUNT)
        columns = "trait method gene_set name region type carriers beta p fdr p_variance fdr_variance"
        section.add_table(rows.with_columns(REGION) if "chrom" in rows else rows, columns)
    if any("p_variance" in rows and rows["p_variance"].count() for rows in section.tables):
        section.notes.append(
            "For a gene set or a region, p tests for effects in one direction. p_variance is from the "
            "variance-component test, which also detects effects of mixed direction. It covers deletions and "
            "duplications together, so both of their rows have the same value."
        )
    if section.tables or section.figures:
        yield section


def _build_scan_section(data: ReportData, table_name: str, title: str) -> Iterator[Section]:
    """Yield the Manhattan and QQ plots of `segments` or `regions`, and the top rows of `regions`."""
    if table_name not in data.tables or data.build is None:
        return
    section, variants = Section(title), data.tables[table_name]
    for row in data.rank_traits(table_name).head(MAX_PLOTTED_TRAITS).iter_rows(named=True):
        label, p_threshold = format_trait_label(row), row["p_threshold"]
        trait_rows = variants.filter(trait=row["trait"], analysis=row["analysis"])
        points = trait_rows.select("chrom", "start", "type", neg_log10_p=_GUARDED_NEG_LOG10_P).drop_nulls().collect()
        label += ", by p_guarded" * bool(row["guarded"] and points.height)
        if points.is_empty():
            section.notes.append(f"{label} has no test that can be shown.")
            continue
        caption = f"{label}: Manhattan plot." + " Dashed lines are the genome-wide threshold." * bool(p_threshold)
        caption += " Tests with small counts are omitted." * (data.min_count > 1)
        section.figures.append((caption, genome_figures.plot_manhattan(points, p_threshold, data.build)))
        if data.min_count == 1:  # Suppressed tests would make the ranks wrong.
            figure = genome_figures.plot_qq(points["neg_log10_p"], row["tests"] or points.height)
            caption = f"{label}: QQ plot. Tests of rare CNVs are discrete, and fall below the diagonal under the null."
            section.figures.append((caption, figure))
    if table_name == "regions":
        top_regions = _select_top_tests(variants, TOP_ROW_COUNT).with_columns(REGION)
        section.add_table(data.label_events(top_regions).with_columns(LINEAR_BETA), _VARIANT_COLUMNS)
    yield section


def _build_loci_section(data: ReportData) -> Iterator[Section]:
    if "locus_calls" not in data.tables or not (loci := data.read_rows("loci")).height:
        return
    # A meta-analysis has no calls, and a withdrawal deletes those of earlier scans.
    if (
        loci := loci.join(data.read_rows("locus_calls"), ["analysis", "trait"], "semi", maintain_order="left")
    ).is_empty():
        return
    legend = (
        "Each line is a call, up to 150 per group. The yellow band is the 95% credible interval, and the triangle "
        "marks the lead segment. Genes are drawn if their labels fit."
    )
    if loci["intervals"].count():
        legend += " In a scan of genes, windows or regions, the band spans those of the locus, and the lead is one."
    section = Section("Loci", [legend])
    if loci.height > _MAX_PLOTTED_LOCI:
        section.notes.append(f"These are the {_MAX_PLOTTED_LOCI} of {loci.height} loci with the smallest p-values.")
    for locus in _select_top_rows(loci.lazy(), _MAX_PLOTTED_LOCI).with_columns(REGION).iter_rows(named=True):
        key = {name: locus[name] for name in ("analysis", "trait", "chrom", "type")}
        genes = data.read_rows("locus_genes", **key, start=locus["start"], end=locus["end"])
        caption = f"{format_trait_label(locus)}: {locus['region']} {locus['type']}"
        if names := dict.fromkeys(locus[name] for name in ("cnv", "name") if locus[name]):
            caption += f" ({'; '.join(names)})"
        caption += f", p = {locus['p']:.2g}"
        if (locus["p_guarded"] or 0) > locus["p"]:
            caption += f", p_guarded = {locus['p_guarded']:.2g}"
        is_per_copy = locus["type"] in PER_COPY_TYPES
        if locus["odds_ratio"] is not None and locus["odds_ratio"] < 1 and not is_per_copy:
            caption += ", depleted in cases"
        if locus["hazard_ratio"] is not None:
            caption += f", hazard ratio {locus['hazard_ratio']:.3g}" + " per copy" * is_per_copy
        figure = genome_figures.plot_locus(locus, _read_locus_calls(data, locus), genes if genes.width else None)
        section.figures.append((caption, figure))
    yield section


def _read_locus_calls(data: ReportData, locus: dict[str, Any]) -> pl.DataFrame:
    """Return a locus's rows of `locus_calls`. Those of earlier versions have no `locus_end` or `locus_type`."""
    key = {name: locus[name] for name in ("analysis", "trait", "chrom")}
    return data.read_rows("locus_calls", **key, locus_start=locus["best_start"]).filter(
        pl.col("locus_end").fill_null(locus["best_end"]) == locus["best_end"],
        pl.coalesce("locus_type", "type") == locus["type"],
    )
