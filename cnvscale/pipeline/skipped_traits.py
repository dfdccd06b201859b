"""Record and log the traits that cannot be tested."""

import logging
import re
from collections.abc import Mapping

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.tables import SKIPPED_TRAITS

log = logging.getLogger(__name__)

MAX_LOGGED_TRAITS = 10
_MAX_ERROR_REASONS = 3


def build_skipped_rows(reasons: Mapping[str, str]) -> pl.DataFrame:
    """Return the rows of `skipped_traits` for a map from trait names to error messages."""
    return SKIPPED_TRAITS.build_frame([{"trait": name, "reason": reason} for name, reason in reasons.items()])


def report_skipped_traits(reasons: Mapping[str, str], tested_count: int) -> None:
    """Log a few reasons, starting with one of each kind. If `tested_count` is 0, raise those instead."""
    examples: dict[str, str] = {}  # Thousands of phecodes without a case would hide every other reason.
    for reason in reasons.values():
        examples.setdefault(re.sub(r"'.*?'|[\d,]", "", reason), reason)
    if not tested_count and reasons:
        reason = " ".join(list(examples.values())[:_MAX_ERROR_REASONS])
        raise InputError(reason if len(reasons) == 1 else f"None of {format_values(reasons)} can be tested. {reason}")
    for reason in list(dict.fromkeys([*examples.values(), *reasons.values()]))[:MAX_LOGGED_TRAITS]:
        log.warning("Skipped a trait. %s", reason)
    if (count := len(reasons) - MAX_LOGGED_TRAITS) > 0:
        log.warning(f"Skipped {count:,} more traits. The table {SKIPPED_TRAITS.name} has the reason for each.")
