"""Shared figure settings. The colors are the Okabe-Ito palette, which is safe for color vision deficiency."""

from typing import Any

from matplotlib.figure import Figure

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE, GREEN, GRAY, LIGHT_GRAY = *PALETTE[:3], "#999999", "#DDDDDD"
_TYPE_COLORS = dict(zip(("DUP", "DEL", "ANY", "MIRROR", "HOMDEL", "DOSAGE"), PALETTE, strict=False))
RC_PARAMS: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # Otherwise a name with dollar signs is parsed as mathtext.
}


def get_type_color(variant_type: str) -> str:
    """Return the color of a model, which is the same in every figure."""
    return _TYPE_COLORS[variant_type]


def create_figure(width: float, height: float, *grid_shape: int, **options: Any) -> tuple[Figure, Any]:
    """Return a figure of this size in inches, and its axes. It bypasses pyplot, which would keep a global reference."""
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(*grid_shape, **options)


def truncate_text(value: object, max_length: int = 45) -> str:
    """Return `value` as text of at most `max_length` characters, with an ellipsis if it was truncated."""
    text = str(value)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
