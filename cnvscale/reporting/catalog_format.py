"""Convert result rows to the columns that `CNVSumstatModel` of the GWAS Catalog's `sumstatlib` accepts."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import polars as pl

from cnvscale.genome.chromosomes import CHROMOSOMES

_CARRIER_EFFECT = "against all other samples"
_MODELS = {
    "DEL": ("dominant", f"deletion carriers {_CARRIER_EFFECT}"),
    "DUP": ("dominant", f"duplication carriers {_CARRIER_EFFECT}"),
    "HOMDEL": ("recessive", f"samples with no copy {_CARRIER_EFFECT}"),
    "ANY": ("dominant", f"carriers of either type {_CARRIER_EFFECT}"),
    "MIRROR": ("dosage-sensitive", "per unit, with a deletion as -1 and a duplication as +1"),
    "DOSAGE": ("additive", "per copy gained"),
}
"""For each `type`, the Catalog's `statistical_model_type` and the meaning of the effect."""
_BETA_COLUMNS = {"beta": "beta", "standard_error": "se"}
_REQUIRED_COLUMNS = {
    "hazard_ratio": {"hazard_ratio": "hazard_ratio"},
    "odds_ratio": {
        "odds_ratio": "odds_ratio",
        "confidence_interval_lower": "ci_lower",
        "confidence_interval_upper": "ci_upper",
        **_BETA_COLUMNS,
    },
    "beta": _BETA_COLUMNS,
}
"""For each primary effect size, the standard columns and their sources. None of them can have a missing value."""
_SURVIVAL_COLUMNS = {"hazard_ratio_lower": "ci_lower", "hazard_ratio_upper": "ci_upper", "log_hazard_ratio_se": "se"}
"""Custom columns: the library accepts an interval only with an odds ratio, and `beta` is null at a ratio of 0."""
_NAME_COLUMNS = {"name": "name", "gene_id": "gene_id", "cnv": "name"}
_MIN_NEG_LOG10_P = 1e-20
"""The library rejects a `neg_log10_p_value` of 0. In double precision, this value converts back to p = 1."""


@dataclass(frozen=True)
class CatalogTable:
    """One trait's tests in the Catalog's columns, sorted by position."""

    rows: pl.DataFrame
    effect: str
    """The column of the primary effect size."""
    omitted_count: int
    """The number of tests with no estimate, which the format cannot represent."""

    @classmethod
    def from_results(cls, rows: pl.DataFrame, *, is_guarded: bool) -> Self:
        """Convert rows of `segments`, `regions` or `recurrent_cnvs`. If `is_guarded`, p is `p_guarded`."""
        effect = next((name for name in _REQUIRED_COLUMNS if rows[name].count()), "beta")
        required = _REQUIRED_COLUMNS[effect]
        custom = {name: pl.col(source) for name, source in _SURVIVAL_COLUMNS.items() if effect == "hazard_ratio"}
        neg_log10_p = pl.col("neg_log10_p")
        if is_guarded or (rows["p_guarded"] > rows["p"]).any():
            custom["unguarded_neg_log10_p_value"] = neg_log10_p
            # The logarithm of `p_guarded` is not stored, so an underflow is published as its upper bound.
            neg_log10_p = pl.min_horizontal(neg_log10_p, -pl.col("p_guarded").clip(sys.float_info.min).log10())
        for source, name in _NAME_COLUMNS.items():
            if source in rows and rows[source].count():  # The library infers the delimiter from any quotes.
                custom[name] = pl.col(source).str.replace_all(r"[\t\r\n\"']", "_")
        model_types = {name: model_type for name, (model_type, _) in _MODELS.items()}
        converted = (
            rows.lazy()
            .filter(pl.col(name).is_not_nan() for name in ("neg_log10_p", *required.values()))
            .with_columns(chromosome=pl.col("chrom").cast(pl.Enum(CHROMOSOMES)).to_physical() + 1)
            .sort("chromosome", "start", maintain_order=True)
            .select(
                "chromosome",
                base_pair_start=pl.col("start") + 1,
                # The library requires end > start, which a 1-based interval of one base does not satisfy.
                base_pair_end=pl.max_horizontal("end", pl.col("start") + 2),
                neg_log10_p_value=neg_log10_p.clip(_MIN_NEG_LOG10_P),
                **required,
                n="sample_count",
                statistical_model_type=pl.col("type").replace_strict(model_types, return_dtype=pl.String),
                cnv_type="type",
                base_pair_length=pl.col("end") - pl.col("start"),
                carriers="carriers",
                **custom,
            )
            .collect()
        )
        return cls(converted, effect, rows.height - converted.height)

    def list_notes(self) -> Iterator[str]:
        """Yield sentences that define the custom columns and any values that are not literal."""
        types = set(self.rows["cnv_type"].unique())
        effects = (f"{name}, {meaning}" for name, (_, meaning) in _MODELS.items() if name in types)
        yield f"Effects by cnv_type: {'; '.join(effects)}."
        yield "Both ends are inclusive, except that a base_pair_length of 1 has base_pair_end = base_pair_start + 1."
        yield f"p = 1 is written as neg_log10_p_value = {_MIN_NEG_LOG10_P}."
        if "unguarded_neg_log10_p_value" in self.rows:
            yield (
                "The number of CNV calls depends on the trait. neg_log10_p_value is corrected for this bias, "
                "and the effect sizes and unguarded_neg_log10_p_value are not."
            )
        if self.omitted_count:
            yield "Tests with no effect estimate are omitted."
