"""What the `type` of a variant or a locus says about its carriers' calls."""

import polars as pl

from cnvscale.options.models import DEFAULT_TYPES, MODEL_TYPES

TYPE_COMPLEXITY = {name: 0 if name in DEFAULT_TYPES else rank for rank, name in enumerate(MODEL_TYPES.values())}
"""Of models that fit equally well, a locus is assigned to the one with the smallest value."""
PER_COPY_TYPES = "MIRROR", "DOSAGE"
"""The types whose effects are per copy gained, and not for carriers against non-carriers."""
_CALL_TYPES = {"DEL": "DEL", "HOMDEL": "DEL", "DUP": "DUP"}


def to_call_type(types: pl.Expr) -> pl.Expr:
    """Map each type to DEL or DUP, or to null if its carriers can have calls of both."""
    return types.cast(pl.String).replace_strict(_CALL_TYPES, default=None, return_dtype=pl.String)


def share_call_type(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """Return whether one call can make its sample a carrier under both types. A null type matches any."""
    return (to_call_type(first) == to_call_type(second)).fill_null(True)


def list_related_types(name: str, candidates: list[str]) -> list[str]:
    """Return the `candidates` that share a call type with `name`, as in `share_call_type`."""
    return [other for other in candidates if {_CALL_TYPES.get(name), _CALL_TYPES.get(other)} != {"DEL", "DUP"}]
