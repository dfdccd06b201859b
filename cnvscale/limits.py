"""Upper limits on input sizes. Each is well above the size of a biobank."""

from cnvscale.errors import InputError

MAX_SAMPLE_COUNT = 16_000_000
MAX_CALL_COUNT = 1_000_000_000
MAX_LINE_LENGTH = 8_000_000
MAX_TERM_COUNT = 500
"""The covariate terms of one model. Strata have no limit."""
MAX_REGION_COUNT = 10_000_000
MAX_MATRIX_SIZE = 1_000_000_000
MAX_PEAK_REGION_COUNT = 10_000


def validate_cohort_size(limit: int, count: int, unit: str) -> None:
    """Raise if `count` exceeds `limit`. `unit` is the plural noun for what is counted."""
    if count > limit:
        raise InputError(
            f"A cohort can hold at most {limit:,} {unit}, but this input would bring it to {count:,} or more."
        )
