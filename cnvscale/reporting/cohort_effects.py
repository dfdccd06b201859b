"""The report's section on each cohort's effect at the loci of a meta-analysis or of a pooled scan."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from cnvscale.genotypes.variant_types import PER_COPY_TYPES
from cnvscale.reporting.cohort_differences import VARIANT_KEYS
from cnvscale.reporting.content import LINEAR_BETA, REGION, ReportData, Section, format_trait_label, label_methods
from cnvscale.reporting.style import GRAY, create_figure, get_type_color, truncate_text

_MAX_PLOTTED_LOCI = 12
_LOCUS_COLUMNS = "trait method name region type"
_EFFECT_COLUMNS = "carriers case_carriers carrier_events odds_ratio hazard_ratio beta ci_lower ci_upper p p_guarded"
_HETEROGENEITY_COLUMNS = "cohorts p_heterogeneity i_squared strongest_cohort p_without_strongest"
_EFFECT_LABELS = {"odds_ratio": "Odds ratio", "hazard_ratio": "Hazard ratio", "beta": "Effect"}


def build_cohort_effects_section(data: ReportData) -> Iterator[Section]:
    """Yield the section if `cohort_effects` has rows for a locus."""
    if not (effects := data.read_rows("cohort_effects")).height or not (loci := data.read_rows("loci")).height:
        return
    loci = (
        loci.with_columns(REGION).with_columns(start="best_start", end="best_end").join(effects, VARIANT_KEYS, "semi")
    )
    if loci.is_empty():
        return
    note = (
        "Each cohort's counts and effect are those of the locus's lead. p_heterogeneity tests whether the effects "
        "differ, and p_without_strongest is from all cohorts but the one with the most evidence. Neither is adjusted "
        "for the number of loci."
    )
    section = Section("Effects by cohort", [note])
    visible = loci.join(effects.drop_nulls("carriers"), VARIANT_KEYS, "semi")
    if hidden_count := loci.height - visible.height:
        section.notes.append(f"Loci that are omitted, as a cohort's small count could be derived: {hidden_count:,}.")
    loci = label_methods(visible.sort("p_guarded", -pl.col("neg_log10_p"), *VARIANT_KEYS, nulls_last=True))
    loci = loci.with_row_index("rank")
    labels = loci.select(*VARIANT_KEYS, "rank", "^method$", "name", "region")
    effects = labels.join(effects.drop("name"), VARIANT_KEYS).sort("rank", "cohort")
    for locus in loci.head(_MAX_PLOTTED_LOCI).iter_slices(1):
        row = locus.row(0, named=True)
        caption = f"{format_trait_label(row)}: {row['name'] or row['region']} {row['type']}"
        rows = pl.concat([effects.filter(rank=row["rank"]), locus.with_columns(cohort=pl.lit("All"))], how="diagonal")
        section.figures.append((caption, _plot_forest(rows)))
    section.add_table(loci, f"{_LOCUS_COLUMNS} p p_guarded {_HETEROGENEITY_COLUMNS}")
    effects = data.label_events(effects).with_columns(LINEAR_BETA)
    section.add_table(effects, f"{_LOCUS_COLUMNS} cohort sample_count {_EFFECT_COLUMNS}")
    yield section


def _plot_forest(rows: pl.DataFrame) -> Figure:
    """Draw each row's effect and 95% confidence interval. The last row is the total over the cohorts."""
    name = next((name for name in _EFFECT_LABELS if rows[name].count()), "beta")
    figure, axes = create_figure(4.2, 0.9 + 0.22 * rows.height)
    is_ratio, variant_type = name != "beta", rows[0, "type"]
    values = rows.select(name, "ci_lower", "ci_upper").to_numpy()
    finite = values[np.isfinite(values) & ((values > 0) | (not is_ratio))]
    axes.set_xscale("log" if is_ratio else "linear")
    axes.axvline(int(is_ratio), color=GRAY, linewidth=0.8)
    axes.plot([int(is_ratio), *finite], np.zeros(len(finite) + 1), alpha=0)  # This sets the limits.
    limits = axes.set_xlim(axes.get_xlim())
    # A ratio of 0 or infinity is an arrowhead at the border, where an unbounded interval also ends.
    for index, (estimate, lower, upper) in enumerate(values.clip(*limits)):
        marker, color = ("D", "black") if index == rows.height - 1 else ("s", get_type_color(variant_type))
        marker = {limits[0]: "<", limits[1]: ">"}.get(estimate, marker)
        axes.plot([lower, upper], [index, index], color=color, linewidth=1.2)
        axes.plot(estimate, index, marker, color=color, markersize=5, clip_on=False)
    if is_ratio:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if limits[1] / limits[0] < 200 else (1,)))
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_yticks(range(rows.height), [truncate_text(cohort, 20) for cohort in rows["cohort"]])
    label = _EFFECT_LABELS[name] + " per copy" * (variant_type in PER_COPY_TYPES)
    axes.set(ylim=(rows.height - 0.5, -0.5), xlabel=f"{label}, with 95% CI")
    return figure
