"""Figures of burden, enrichment and the fitted models."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from cnvscale.reporting.style import BLUE, GRAY, GREEN, LIGHT_GRAY, ORANGE, PALETTE, create_figure, truncate_text


def plot_burden(traits: pl.DataFrame) -> Figure:
    """Draw the mean calls and megabases per case and per control, for each row of `traits`."""
    figure, panels = create_figure(7, 1.1 + 0.4 * traits.height, 1, 2, sharey=True)
    y = np.arange(traits.height)
    for axes, measure in zip(panels, ("calls", "megabases"), strict=True):
        for group, offset, color in (("case", -0.2, ORANGE), ("control", 0.2, GRAY)):
            bars = axes.barh(y + offset, traits[f"{group}_{measure}"], 0.38, color=color, label=f"{group.title()}s")
            axes.bar_label(bars, fmt="%.3g", padding=2)
        axes.set_xlabel(f"Mean {measure} per sample")
        axes.margins(x=0.15)
    panels[0].set_yticks(y, map(truncate_text, traits["trait"]))
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def plot_roc_curves(points: pl.DataFrame, metrics: pl.DataFrame) -> Figure:
    """Draw each model's ROC curve from one trait's rows of `deep_roc` and `deep_metrics`."""
    figure, axes = create_figure(4.2, 4)
    axes.plot([0, 1], [0, 1], color=LIGHT_GRAY)
    for index, (model, auc) in enumerate(metrics.select("model", "auc").drop_nulls().rows()):
        x, y = points.filter(model=model).select("false_positive_rate", "true_positive_rate")
        line_style, color = ("-", "--", "-.", ":")[index % 4], PALETTE[index % len(PALETTE)]
        axes.plot(x, y, line_style, color=color, linewidth=1, label=f"{model} ({auc:.3f})")
    axes.set(xlabel="False positive rate", ylabel="True positive rate", aspect=1)
    axes.legend(title="Model (AUC)", loc="lower right")
    return figure


def plot_regularization_path(path: pl.DataFrame) -> Figure:
    """Draw the count of stable loci against lambda, from one trait's rows of `deep_path`."""
    figure, axes = create_figure(4.2, 4)
    axes.plot(path["lambda"], path["loci"], "o-", color=BLUE, label="Observed labels")
    axes.plot(path["lambda"], path["shuffled_loci"], "s--", color=ORANGE, label="Permuted labels")
    axes.axvline(path.filter("chosen")["lambda"][0], color=GRAY, linewidth=0.8, label="Selected lambda")
    axes.set(xlabel="Lambda", ylabel="Stable loci")
    axes.locator_params(axis="y", integer=True)
    axes.legend(loc="center left")
    return figure


def plot_enrichment(rows: pl.DataFrame) -> Figure:
    """Draw the hypergeometric and size-matched p-values of each row of `enrichment`."""
    figure, axes = create_figure(9, 1.2 + 0.24 * rows.height)
    y = np.arange(rows.height)
    axes.plot(-np.log10(rows["p"].clip(1e-300)), y, "o", color=GRAY, markerfacecolor="none", label="Hypergeometric")
    axes.plot(-np.log10(rows["p_matched"]), y, "o", color=BLUE, label="Size-matched random regions")
    set_name = pl.coalesce(pl.col("description").replace("", None), "gene_set")
    labels = rows.select(set_name, pl.col("type").fill_null("any"), "shared_genes", "shared_loci").rows()
    axes.set_yticks(y, ["{} ({}, {}/{})".format(truncate_text(name), *details) for name, *details in labels])
    axes.set(xlabel="-log10 p", xlim=(0, None), ylim=(rows.height - 0.4, -0.6))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def plot_phenotype_heatmap(rows: pl.DataFrame) -> Figure:
    """Draw -log10 p by locus and phenotype. `rows` has `region`, `label`, `p` and `fdr`, and is sorted by `p`."""
    terms = rows["label"].unique(maintain_order=True).head(20).to_list()
    rows = rows.filter(pl.col("label").is_in(terms))
    loci = rows["region"].unique(maintain_order=True).head(15).to_list()
    grid = np.zeros((len(loci), len(terms)))
    figure, axes = create_figure(9, 2.6 + 0.25 * len(loci))
    for region, label, p, fdr in rows.filter(pl.col("region").is_in(loci)).select("region", "label", "p", "fdr").rows():
        grid[loci.index(region), terms.index(label)] = -np.log10(max(p, 1e-300))
        if fdr <= 0.05:
            axes.plot(terms.index(label), loci.index(region), "*", color="white", markeredgecolor="black", markersize=9)
    figure.colorbar(axes.imshow(grid, "Blues", vmin=0, vmax=max(3, grid.max()), aspect="auto"), label="-log10 p")
    axes.set_yticks(range(len(loci)), loci)
    axes.set_xticks(range(len(terms)), [truncate_text(term, 32) for term in terms], rotation=45, ha="right")
    return figure


def plot_path_diagram(paths: pl.DataFrame) -> Figure:
    """Draw one trait's rows of `paths` as a graph from CNVs through genes, with line widths from the edge scores."""
    paths = paths.sort(pl.max("score").over("gene"), "gene", "score", descending=True)
    nodes = {layer: paths[layer].unique(maintain_order=True).to_list() for layer in ("cnv", "gene", "trait")}
    figure, axes = create_figure(7, 1 + 0.24 * len(nodes["cnv"]))

    def get_y(layer: str, node: str) -> float:
        return (nodes[layer].index(node) + 0.5) / len(nodes[layer])

    for row in paths.iter_rows(named=True):
        color, line_style = BLUE if row["correlation"] > 0 else ORANGE, "-" if row["p_fwer"] <= 0.05 else ":"
        cnv_y, gene_y = get_y("cnv", row["cnv"]), get_y("gene", row["gene"])
        axes.plot([0, 1], [cnv_y, gene_y], line_style, color=color, linewidth=0.6 + 4 * row["cnv_score"])
        axes.plot([1, 2], [gene_y, 0.5], color=GRAY, linewidth=0.6 + 4 * row["gene_score"])
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": GRAY}
    for x, (layer, alignment) in enumerate((("cnv", "right"), ("gene", "center"), ("trait", "left"))):
        for node in nodes[layer]:
            axes.text(x, get_y(layer, node), truncate_text(node, 32), ha=alignment, va="center", bbox=box, size=8)
    axes.set(xlim=(-0.4, 2.4), ylim=(1, 0))
    axes.set_axis_off()
    return figure


def plot_path_effects(paths: pl.DataFrame) -> Figure:
    """Draw the indirect and the direct effect of each row of `paths`, with their 95% intervals."""
    figure, panels = create_figure(7, 1 + 0.22 * paths.height, 1, 2, sharex=True, sharey=True)
    y = np.arange(paths.height)
    for axes, kind, color in zip(panels, ("indirect", "direct"), (GREEN, GRAY), strict=True):
        axes.axvline(0, color=LIGHT_GRAY)
        axes.hlines(y, paths[f"{kind}_lower"], paths[f"{kind}_upper"], color=color)
        axes.plot(paths[f"{kind}_effect"], y, "o", color=color, markersize=4)
        axes.set(title=f"{kind.title()} effect", xlabel="Log odds ratio per unit of the CNV")
    labels = (f"{truncate_text(cnv, 32)} → {truncate_text(gene, 16)}" for cnv, gene in paths["cnv", "gene"].rows())
    panels[0].set_yticks(y, labels)
    panels[0].set_ylim(paths.height - 0.5, -0.5)
    return figure


def plot_screen_calls(calls: pl.DataFrame) -> Figure:
    """Draw dosage against the z-score of the BAF split, and the positive samples' mosaic fractions with intervals."""
    figure, (scatter_axes, fraction_axes) = create_figure(9, 3.4, 1, 2)
    for call, color, marker in (("negative", GRAY, "."), ("positive", ORANGE, "^")):
        x, y = calls.filter(call=call).select("dosage", "baf_z")
        scatter_axes.scatter(
            x, y, 16, color=color, marker=marker, label=f"{call.title()} ({len(x):,})", rasterized=True
        )
    scatter_axes.set(xlabel="Dosage (log2 ratio)", ylabel="BAF split (z-score)")
    scatter_axes.legend()
    positives = calls.filter(call="positive").drop_nulls("mosaic_fraction").sort("mosaic_fraction")
    ranks = np.arange(1, positives.height + 1)
    fraction_axes.vlines(ranks, positives["mosaic_fraction_lower"], positives["mosaic_fraction_upper"], color=GRAY)
    fraction_axes.plot(ranks, positives["mosaic_fraction"], "^", color=ORANGE, markersize=4)
    fraction_axes.set(xlabel="Positive samples, by fraction", ylabel="Mosaic fraction (95% interval)")
    fraction_axes.set(xticks=[], ylim=(0, 1.03))
    return figure


def plot_filters(filters: pl.DataFrame) -> Figure:
    """Draw the four filters of each stream whose feature maps have the largest mean activation, with the maps."""
    filters = filters.sort(pl.col("feature_map").list.mean(), descending=True)
    filters = filters.group_by("stream", maintain_order=True).head(4).sort("stream", "filter")
    figure, panels = create_figure(9, 6, 8, 2, width_ratios=(1, 10))
    for (filter_axes, map_axes), row in zip(panels, filters.iter_rows(named=True), strict=True):
        max_weight = np.abs(row["weights"]).max()
        filter_axes.imshow(np.reshape(row["weights"], (3, 3)), "PuOr", vmin=-max_weight, vmax=max_weight)
        map_axes.imshow(np.reshape(row["feature_map"], (-1, row["width"])), "cividis", aspect="auto", vmin=0)
        filter_axes.set_ylabel(f"{row['stream']}{row['filter']}", rotation=0, ha="right", va="center")
        for axes in (filter_axes, map_axes):
            axes.set(xticks=[], yticks=[])
    panels[0, 0].set_title("Filter")
    panels[0, 1].set_title("Mean feature map in cases")
    panels[-1, 1].set_xlabel("Genes, by position on the chromosome")
    return figure
