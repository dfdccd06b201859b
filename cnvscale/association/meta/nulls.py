"""The rows of `null_distributions`: what a meta-analysis needs to know of a cohort's null model."""

from collections.abc import Mapping

import numpy as np

from cnvscale.arrays import Mask
from cnvscale.association.models.base import NullModel
from cnvscale.association.models.exact import ExactModel
from cnvscale.association.phenotypes import TraitKind
from cnvscale.association.statistics import Tilt
from cnvscale.options.models import DEFAULT_TYPES


def describe_null(test: NullModel, kind: TraitKind, tilts: Mapping[str, Tilt], is_member: Mask) -> dict[str, object]:
    """Return one chromosome's row for some of the tested samples, in the units of the `score` column."""
    model = test.score_model
    row: dict[str, object] = {
        "sample_count": int(np.count_nonzero(is_member)),
        "is_exact": isinstance(test, ExactModel),
    }
    row["is_two_sided"] = model.two_sided or kind != "binary"
    for name in DEFAULT_TYPES:
        value, error = tilts.get(name, Tilt())
        row |= {
            f"{name.lower()}_tilt": value / model.score_scale,
            f"{name.lower()}_tilt_error": error / model.score_scale,
        }
    if kind == "binary":
        weight = model.weight.astype(float) * is_member
        return row | {"probability": float(weight @ model.fitted / max(weight.sum(), 1e-300))}
    null = model.empirical_null
    (values, counts), unit = null.histograms[0], null.unit * model.score_scale
    return row | {"values": (values * unit).tolist(), "counts": counts.tolist(), "step": null.step * unit}
