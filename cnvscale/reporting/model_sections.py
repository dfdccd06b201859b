"""The report's sections for the optional analyses. Each builder yields nothing if its tables are absent."""

from collections.abc import Iterator

import polars as pl

from cnvscale.reporting import genome_figures, model_figures
from cnvscale.reporting.content import ANALYSIS_TITLES, REGION, TOP_ROW_COUNT, ReportData, Section
from cnvscale.tables import SCREEN_CALLS


def build_peaks_section(data: ReportData) -> Iterator[Section]:
    """Yield the figures of PeakCNV's clusters."""
    section = Section("PeakCNV clusters")
    for trait in data.list_plotted_traits("peaks"):
        if data.build and (regions := data.read_rows("peak_regions", trait=trait)).height:
            caption = f"{trait}: significant regions, connected by cluster. Numbers are the clusters' region counts."
            section.figures.append((caption, genome_figures.plot_clusters(regions, data.build)))
    if section.figures:
        yield section


def build_deep_section(data: ReportData) -> Iterator[Section]:
    """Yield CNVDeep's test metrics, ROC curves and regularization paths."""
    if "deep_metrics" not in data.tables:
        return
    section = Section("CNVDeep", tables=[metrics := data.read_rows("deep_metrics")])
    for trait in data.list_plotted_traits("deep_loci"):
        if "deep_roc" in data.tables:
            figure = model_figures.plot_roc_curves(data.read_rows("deep_roc", trait=trait), metrics.filter(trait=trait))
            section.figures.append((f"{trait}: ROC curves on held-out samples.", figure))
        figure = model_figures.plot_regularization_path(data.read_rows("deep_path", trait=trait))
        section.figures.append((f"{trait}: regularization path.", figure))
    yield section


def _select_lead_analysis(rows: pl.DataFrame, *sort_columns: str) -> tuple[str, pl.DataFrame]:
    """Sort `rows`, and return the label and the rows of the analysis and trait that rank first."""
    rows = rows.sort(sort_columns, maintain_order=True)
    trait, analysis = rows.select("trait", "analysis").row(0)
    label = "User-defined regions" if analysis == "annotate" else f"{trait}, {ANALYSIS_TITLES.get(analysis, analysis)}"
    return label, rows.filter(analysis=analysis, trait=trait)


def _add_enrichment(section: Section, enrichment: pl.DataFrame) -> None:
    label, sets = _select_lead_analysis(enrichment, "p_matched", "p", "gene_set")
    # Collections are interleaved, or the near-duplicate terms of one ontology would fill the figure.
    rank = pl.int_range(pl.len()).over("collection")
    top_sets = sets.sort(rank, maintain_order=True).head(TOP_ROW_COUNT).sort("p_matched", "p", maintain_order=True)
    significant = sets.filter(pl.col("fdr_matched") <= 0.05)
    note = f"{label}. Gene sets with a size-matched FDR of at most 5%: {significant.height or 'none'}."
    if single_locus_count := significant.filter(shared_loci=1).height:
        note += f" Of those, {single_locus_count} are supported by the genes of a single locus."
    section.notes.append(note)
    caption = f"{label}: the top gene sets of each collection, with (CNV type, overlapping genes / loci with any)."
    section.figures.append((caption, model_figures.plot_enrichment(top_sets)))
    section.add_table(
        top_sets.with_columns(pl.when(pl.col("description") != pl.col("gene_set")).then("description")),
        "collection gene_set description type shared_genes shared_loci percent representation_factor fdr "
        "p_matched fdr_matched",
    )


def build_annotation_section(data: ReportData) -> Iterator[Section]:
    """Yield gene set enrichment and patient phenotypes, each for the analysis and trait with the smallest p."""
    section = Section("Enrichment and phenotypes")
    if (enrichment := data.read_rows("enrichment")).height:
        _add_enrichment(section, enrichment)
    if "locus_phenotypes" in data.tables and (terms := data.read_rows("locus_phenotypes").drop_nulls("p")).height:
        label, terms = _select_lead_analysis(terms, "p")
        terms = terms.with_columns(REGION + " " + pl.col("type").fill_null(""), label=pl.coalesce("name", "phenotype"))
        caption = f"{label}: phenotypes of patients with a CNV that overlaps each locus. Stars mark FDR ≤ 5%."
        caption += " Tests with small counts are blank." * (data.min_count > 1)
        section.figures.append((caption, model_figures.plot_phenotype_heatmap(terms)))
    if section.figures:
        yield section


def build_paths_section(data: ReportData) -> Iterator[Section]:
    """Yield the top-scoring CNV-gene-trait paths of IHI-BMLLR, their effects, and the CNVs with most evidence."""
    if "paths" not in data.tables:
        return
    notes = [] if data.read_rows("paths").height else ["No path passed stability selection."]
    if data.min_count > 1:
        notes = [f"CNVs with a carrier count below {data.min_count}, or with no stored count, are omitted."]
    section = Section("Paths from CNVs through genes", notes)
    for trait in data.list_plotted_traits("paths"):
        if (paths := data.read_rows("paths", trait=trait).head(TOP_ROW_COUNT)).height:
            caption = "Blue is a positive correlation and orange a negative one. Dotted edges have p_fwer above 0.05."
            section.figures.append((caption, model_figures.plot_path_diagram(paths)))
            if (estimated := paths.drop_nulls("indirect_effect")).height:
                caption = f"{trait}: effects through the gene and through no stable gene, with 95% intervals. They are "
                caption += "causal only without unmeasured confounding, and if the trait does not change expression."
                section.figures.append((caption, model_figures.plot_path_effects(estimated)))
            effects = "indirect_effect indirect_lower indirect_upper direct_effect"
            section.add_table(paths, f"trait cnv gene relation correlation score p_fwer {effects}")
        if (cnvs := data.read_rows("path_cnvs", trait=trait)).height:
            top_cnvs = cnvs.sort("evidence", descending=True, maintain_order=True).head(TOP_ROW_COUNT)
            section.add_table(top_cnvs, "trait cnv evidence score")
    yield section


def build_screen_section(data: ReportData) -> Iterator[Section]:
    """Yield the trisomy screen's metrics, calls and first-layer filters."""
    section = Section("Trisomy screen", warnings=["Research use only."])
    if "screen_metrics" in data.tables:
        rates = "accuracy precision recall f_score false_positive_rate false_negative_rate"
        section.add_table(data.read_rows("screen_metrics"), f"model {rates} prevalence ppv ppv_lower ppv_upper")
    if "screen_calls" in data.tables:
        calls = SCREEN_CALLS.conform_frame(data.read_rows("screen_calls"))
        call_counts = calls.group_by("call", "plain_call", "dosage_call", "imbalance").agg(samples=pl.len())
        section.tables.append(call_counts.sort(pl.all()))
        if (called := calls.filter(pl.col("call") != "no call").drop_nulls("baf_z")).height:
            caption = (
                "The network's calls. A trisomy raises dosage and splits BAF, and copy-neutral LOH only splits BAF."
            )
            section.figures.append((caption, model_figures.plot_screen_calls(called)))
    if "screen_filters" in data.tables:
        caption = (
            "Filters of the first convolutional layer. Stream A reads dosage (or LRR, or X), and B reads BAF (or Y)."
        )
        section.figures.append((caption, model_figures.plot_filters(data.read_rows("screen_filters"))))
    if section.tables or section.figures:
        yield section
