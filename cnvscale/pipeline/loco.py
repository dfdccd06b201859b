"""Resolve `--loco` to a file of predictions for each trait."""

import logging
from collections.abc import Mapping

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.samples.loco import LocoFile, LocoMatcher
from cnvscale.formats.samples.loco_list import PredictionList
from cnvscale.locations import Location

log = logging.getLogger(__name__)


def open_loco_files(location: Location, is_explicit: Mapping[str, bool], samples: pl.DataFrame) -> dict[str, LocoFile]:
    """Return the file of each trait that has one. `is_explicit` is as in `TraitColumns`."""
    matcher = LocoMatcher(samples)
    if (predictions := PredictionList.from_location(location)) is None:
        if len(is_explicit) > 1:
            raise InputError(
                f"--loco {location} has the predictions of one trait, and --trait selects "
                f"{format_values(is_explicit)}. Pass the _pred.list, which names a file for each trait."
            )
        return {name: matcher.open_file(location) for name in is_explicit}
    absent = [name for name in is_explicit if name.lower() not in predictions.paths]
    if required := absent if len(absent) == len(is_explicit) else [name for name in absent if is_explicit[name]]:
        raise InputError(
            f"--loco {location} has no line for {format_values(required)}. It lists "
            f"{format_values(predictions.paths, 12) or 'no trait'}. Correct the name in the list, pass one trait's "
            ".loco file instead, or test the trait in a run without --loco."
        )
    if absent:  # Step 1 drops traits with few cases, and their tests are valid without predictions.
        log.warning("Tested without LOCO predictions, as %s has none: %s.", location, format_values(absent, 12))
    return {name: matcher.open_file(predictions.require_file(name)) for name in is_explicit if name not in absent}
