"""Find the loci that are new, lost or changed since the previous run of their analysis and trait."""

from functools import cache, partial
from itertools import product

import polars as pl

from cnvscale.genotypes.variant_types import share_call_type
from cnvscale.store.manifest import Run
from cnvscale.store.result_upgrade import read_locus_tables
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import CHANGES, TRAITS

_KEY_COLUMNS = ["trait", "chrom"]
_COMPARED_COLUMNS = ["type", "start", "end", "carriers", "case_carriers", "control_carriers", "p"]


def compute_locus_changes(results: Snapshot) -> pl.DataFrame | None:
    """Compare each analysis and trait with its previous run. Return None if no previous run is retained."""
    loci = read_locus_tables(results)
    runs = product(results.manifest.runs, loci)
    pending = [(run, name, set(_list_run_traits(results, run))) for run, name in runs if name in run.tables]
    changes = []
    for earlier in results.iterate_history():
        if not any(traits for _, _, traits in pending):
            break
        # Read on first use, as most snapshots hold no previous run of a pending trait.
        get_earlier_loci = cache(partial(read_locus_tables, earlier))
        for (run, name, traits), previous_run in product(pending, earlier.manifest.runs):
            if previous_run.analysis != run.analysis or previous_run.id == run.id or name not in previous_run.tables:
                continue
            if name in earlier and (shared_traits := traits.intersection(previous_run.traits or traits)):
                traits -= shared_traits
                is_selected = pl.col("trait").is_in(shared_traits) & (pl.col("analysis") == run.analysis)
                rows = _compare_loci(loci[name].filter(is_selected), get_earlier_loci()[name].filter(is_selected))
                changes.append(rows.with_columns(method=pl.lit(name), analysis=pl.lit(run.analysis)))
    return pl.concat(map(CHANGES.conform_frame, changes)) if changes else None


def _list_run_traits(results: Snapshot, run: Run) -> list[str]:
    """Return the run's traits, from the `traits` table if the manifest is of format 1 and does not list them."""
    return run.traits or results[TRAITS.name].filter(analysis=run.analysis)["trait"].to_list()


def _compare_loci(current: pl.DataFrame, previous: pl.DataFrame) -> pl.DataFrame:
    """Return the new, lost and changed loci.

    Loci of one trait match if they overlap and have the same type. If either has no such match, compatible types are
    enough: the best-fitting model of a signal can change as the cohort grows.
    """
    current = current.select(*_KEY_COLUMNS, *_COMPARED_COLUMNS).with_row_index("index")
    previous = previous.select(*_KEY_COLUMNS, pl.col(_COMPARED_COLUMNS).name.prefix("previous_"))
    previous = previous.with_row_index("previous_index")
    overlaps = (pl.col("start") < pl.col("previous_end")) & (pl.col("previous_start") < pl.col("end"))
    pairs = current.join(previous, _KEY_COLUMNS).filter(
        overlaps, share_call_type(pl.col("type"), pl.col("previous_type"))
    )
    has_same_type = pl.col("type") == pl.col("previous_type")
    is_matched = has_same_type.any().over("index") & has_same_type.any().over("previous_index")
    matches = pairs.filter(has_same_type | ~is_matched)
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"previous_{name}")) for name in _COMPARED_COLUMNS)
    lost = previous.join(matches, "previous_index", "anti")
    lost = lost.with_columns(type="previous_type", start="previous_start", end="previous_end")
    groups = {"new": current.join(matches, "index", "anti"), "lost": lost, "changed": matches.filter(differs)}
    frames = (
        rows.sort(*_KEY_COLUMNS, "type", "start").with_columns(change=pl.lit(change)) for change, rows in groups.items()
    )
    return pl.concat(frames, how="diagonal")
