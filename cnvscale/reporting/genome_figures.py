"""Figures of association results by genomic position."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from cnvscale.genome.builds import Build
from cnvscale.genome.chromosomes import CHROMOSOMES
from cnvscale.genome.intervals import CHROM_AS_INDEX
from cnvscale.genotypes.variant_types import TYPE_COMPLEXITY
from cnvscale.reporting.style import BLUE, GRAY, GREEN, LIGHT_GRAY, create_figure, get_type_color, truncate_text

_MAX_GENE_COUNT, _GENE_TRACK_COUNT = 25, 4
_TYPE_LABELS = {
    "DUP": "Duplications",
    "DEL": "Deletions",
    "HOMDEL": "Homozygous deletions",
    "ANY": "Either type",
    "MIRROR": "Mirror",
    "DOSAGE": "Dosage",
}


def plot_manhattan(variants: pl.DataFrame, p_threshold: float | None, build: Build) -> Figure:
    """Draw a mirrored Manhattan (Miami) plot of duplications over deletions, and a panel for each other model.

    `variants` has `chrom`, `start`, `type` and `neg_log10_p`. Points are thinned to one per bin of 2 Mb by 1/150 of
    the y range, so that millions of tests draw quickly.
    """
    offsets = np.cumsum([0, *build.lengths]) / 1e6
    y_step = max(float(variants.select(pl.max("neg_log10_p")).item() or 0), 8) / 150
    megabase = (pl.lit(pl.Series(offsets)).gather(CHROM_AS_INDEX) + pl.col("start") / 1e6).round()
    points = variants.select("type", parity=CHROM_AS_INDEX % 2, x=megabase // 2 * 2, y="neg_log10_p")
    points = points.group_by("type", "parity", "x", y_bin=pl.col("y") // y_step).agg(pl.max("y")).sort("x", "y")
    types = set(points["type"])
    panels = [[name for name in ("DUP", "DEL") if name in types]] if types & {"DUP", "DEL"} else []
    panels += [[name] for name, complexity in TYPE_COMPLEXITY.items() if complexity and name in types]
    ratios = [len(names) for names in panels]
    height = max(3.6, 0.5 + 1.1 * sum(ratios))
    figure, grid = create_figure(9, height, len(panels), sharex=True, squeeze=False, height_ratios=ratios)
    y_limit = 1.18 * max(150 * y_step, -np.log10(p_threshold or 1))
    for axes, names in zip(grid[:, 0], panels, strict=True):
        for sign, name in zip((1, -1), names, strict=False):
            _draw_model(axes, points.filter(type=name), name, sign, p_threshold)
        axes.set(ylim=(-y_limit * (len(names) - 1), y_limit), ylabel="-log10 p")
        axes.yaxis.set_major_formatter(lambda value, _: f"{abs(value):g}")
    axes.set(xlim=(0, offsets[-1]), xlabel="Chromosome")
    axes.set_xticks((offsets[1:] + offsets[:-1]) / 2, ["" if name in ("19", "21") else name for name in CHROMOSOMES])
    return figure


def _draw_model(axes: Any, points: pl.DataFrame, name: str, sign: int, p_threshold: float | None) -> None:
    color = get_type_color(name)
    for parity, shade in enumerate((color, _lighten_color(color, 0.45))):
        x, y = points.filter(parity=parity).select("x", "y")
        axes.plot(x, sign * y, ".", color=shade, markersize=3, markeredgewidth=0, rasterized=True)
    if p_threshold:
        x, y = points.filter(pl.col("y") >= -np.log10(p_threshold)).select("x", "y")
        axes.plot(x, sign * y, ".", color=color, markersize=4, rasterized=True)
        axes.axhline(-sign * np.log10(p_threshold), color="black", linestyle="--", linewidth=0.7)
    axes.text(0.005, 0.5 + 0.46 * sign, _TYPE_LABELS[name], color=color, transform=axes.transAxes, va="center")


def plot_qq(neg_log10_p: pl.Series, test_count: int) -> Figure:
    """Draw a QQ plot of the smallest of `test_count` p-values against the uniform distribution, at log-spaced ranks."""
    observed = np.sort(neg_log10_p.to_numpy())[::-1]
    ranks = np.unique(np.geomspace(1, len(observed), 600).astype(int))
    expected = -np.log10((ranks - 0.5) / test_count)
    figure, axes = create_figure(3.6, 3.6)
    axes.plot([0, expected[0]], [0, expected[0]], color=GRAY, linewidth=0.8)
    axes.plot(expected, observed[ranks - 1], ".", color=BLUE, markersize=4)
    axes.set(xlabel="Expected -log10 p", ylabel="Observed -log10 p")
    return figure


def plot_locus(locus: dict[str, Any], calls: pl.DataFrame, genes: pl.DataFrame | None) -> Figure:
    """Draw a row of `loci` with its rows of `locus_calls` and, if it is annotated, of `locus_genes`."""
    margin = min(max(locus["end"] - locus["start"], 250_000), 500_000)  # `annotate` lists genes within 500 kb.
    left, right = max(0, locus["start"] - margin) / 1e6, (locus["end"] + margin) / 1e6
    height_ratios = (4, 0.01 if genes is None else 1.2)
    figure, (call_axes, gene_axes) = create_figure(4.6, 3.4, 2, sharex=True, height_ratios=height_ratios)
    _draw_calls(call_axes, calls, locus)
    for axes in (call_axes, gene_axes):
        axes.axvspan(locus["start"] / 1e6, locus["end"] / 1e6, color="#F0E442", alpha=0.45, linewidth=0, zorder=0)
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    for handle in call_axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0).legend_handles:
        handle.set_linewidth(2)
    for name in ("start", "end"):  # Dense calls cover the band, so its boundaries are also drawn as lines.
        call_axes.axvline(locus[name] / 1e6, color="black", linewidth=0.5, linestyle=":")
    lead_midpoint = (locus["best_start"] + locus["best_end"]) / 2e6
    call_axes.plot(lead_midpoint, 0, "^k", transform=call_axes.get_xaxis_transform(), clip_on=False)
    call_axes.set_ylim(-1 - calls.height / 30, calls.height)
    gene_axes.set(xlim=(left, right), ylim=(-_GENE_TRACK_COUNT, 0.9), xlabel=f"Chromosome {locus['chrom']} (Mb)")
    gene_axes.ticklabel_format(axis="x", useOffset=False)
    if genes is not None:
        _draw_genes(gene_axes, genes, left, right)
    return figure


def _draw_calls(axes: Any, calls: pl.DataFrame, locus: dict[str, Any]) -> None:
    """Draw a line for each call, grouped by type and case status. Controls are gray unless there are two types."""
    labels = ("Controls", "Cases") if locus.get("hazard_ratio") is None else ("Censored", "Event")
    has_both_types = calls["type"].n_unique() > 1
    rows = calls.sort("type", "is_case", "start", "end").with_row_index()
    groups = rows.partition_by("type", "is_case", as_dict=True)
    for (call_type, is_case), group in reversed(groups.items()):
        label, color = "Carriers" if is_case is None else labels[is_case], to_rgb(get_type_color(call_type))
        if has_both_types:
            label, color = f"{call_type} {label.lower()}", _lighten_color(color) if is_case is False else color
        elif not is_case:
            color = to_rgb(GREEN if is_case is None else GRAY)
        width = min(3, 95 / calls.height)
        axes.hlines(group["index"], group["start"] / 1e6, group["end"] / 1e6, [color], label=label, linewidth=width)


def _lighten_color(color: str | tuple[float, float, float], fraction: float = 0.6) -> tuple[float, float, float]:
    red, green, blue = fraction + (1 - fraction) * np.array(to_rgb(color))
    return red, green, blue


def _draw_genes(axes: Any, genes: pl.DataFrame, left: float, right: float) -> None:
    """Assign each coding gene to the first track where its label fits: genes in the locus first, then by length."""
    is_coding = pl.col("biotype").fill_null("protein_coding") == "protein_coding"
    genes = genes.filter(is_coding, pl.col("gene_start") / 1e6 < right, pl.col("gene_end") / 1e6 > left)
    genes = genes.sort("in_locus", pl.col("gene_end") - pl.col("gene_start"), descending=True).head(_MAX_GENE_COUNT)
    tracks: list[list[tuple[float, float]]] = [[] for _ in range(_GENE_TRACK_COUNT)]
    for name, start, end in genes.select("gene", "gene_start", "gene_end").rows():
        start, end = max(start / 1e6, left), min(end / 1e6, right)
        end, name = max(end, start + (right - left) / 400), truncate_text(name, 14)
        label_width = (len(name) + 2) * (right - left) / 68
        if end + label_width <= right:
            span, x, alignment = (start, end + label_width), end, "left"
        elif start - label_width >= left:
            span, x, alignment = (start - label_width, end), start, "right"
        else:
            span, x, alignment = (start, end), (start + end) / 2, "center"
        for track_index, occupied in enumerate(tracks):
            if all(span[1] < low or high < span[0] for low, high in occupied):
                occupied.append(span)
                axes.hlines(-track_index, start, end, "black", linewidth=3)
                box = {"facecolor": "white", "linewidth": 0, "pad": 0.5} if alignment == "center" else None
                axes.text(x, -track_index, f" {name} ", size=6.5, style="italic", ha=alignment, va="center", bbox=box)
                break


def plot_clusters(regions: pl.DataFrame, build: Build) -> Figure:
    """Draw one trait's rows of `peak_regions` along their chromosomes, connected by cluster."""
    chromosomes = [name for name in CHROMOSOMES if name in regions["chrom"]]
    positions = range(len(chromosomes))
    position = pl.col("chrom").replace_strict(chromosomes, positions, return_dtype=pl.Float64)
    type_offset = pl.when(type="DEL").then(0.18).otherwise(-0.18)
    regions = regions.with_columns(x=(pl.col("start") + pl.col("end")) / 2e6, y=position + type_offset)
    figure, axes = create_figure(9, 1.2 + 0.24 * len(chromosomes))
    lengths = [build.lengths[CHROMOSOMES.index(name)] / 1e6 for name in chromosomes]
    axes.hlines(positions, 0, lengths, LIGHT_GRAY, zorder=0)
    clusters = regions.group_by("cluster").agg(pl.first("y"), min_x=pl.min("x"), max_x=pl.max("x"), size=pl.len())
    if clusters.height <= 60:
        for y, x, size in clusters.filter(pl.col("size") > 1).select("y", "max_x", "size").rows():
            axes.text(x, y, f"  {size}", fontsize=7, va="center")
    axes.hlines(clusters["y"], clusters["min_x"], clusters["max_x"], GRAY, linewidth=0.8)
    axes.plot(regions["x"], regions["y"], "|", color=GRAY, markersize=5, label="Significant region", rasterized=True)
    for cnv_type in ("DUP", "DEL"):
        color = get_type_color(cnv_type)
        x, y = regions.filter("selected", type=cnv_type).select("x", "y")
        axes.plot(x, y, "v" if cnv_type == "DEL" else "^", color=color, markersize=4, label=f"Selected {cnv_type}")
    axes.set_yticks(positions, chromosomes)
    axes.set(ylim=(len(chromosomes) - 0.4, -0.6), xlabel="Position (Mb)", ylabel="Chromosome")
    figure.legend(loc="outside upper right", ncols=3)
    return figure
