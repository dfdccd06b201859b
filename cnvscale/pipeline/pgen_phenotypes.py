"""Build the phenotype and covariate tables of a pgen export, with the samples, codings and terms of a scan."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import batched, count

import numpy as np
import polars as pl

from cnvscale.arrays import Mask
from cnvscale.association.phenotypes import Trait
from cnvscale.errors import format_values
from cnvscale.formats.samples.missing_codes import nullify_codes
from cnvscale.genome.ploidy import MALE
from cnvscale.pipeline.sample_table import SampleTable
from cnvscale.pipeline.survival import parse_times
from cnvscale.pipeline.trait_values import decode_array
from cnvscale.pipeline.traits import TraitPlan

log = logging.getLogger(__name__)

_MAX_TRAITS_PER_FILE = 100
"""A file's columns are in memory together."""
_MILLISECONDS_PER_DAY = 86_400_000
_RESERVED_NAMES = "FID", "IID", "SID", "PAT", "MAT", "SEX", "stratum"
_MALE_TERM = "is_male"


class PhenotypeTables:
    """The traits and covariates of the samples that have every covariate and at least one trait."""

    def __init__(self, plan: TraitPlan, table: SampleTable) -> None:
        self._plan, self._table, self._column_names = plan, table, set(_RESERVED_NAMES)
        self.is_included: Mask = np.zeros(table.samples.height, np.bool_)
        for name in plan.summaries:
            self.is_included |= ~np.isnan(decode_array(plan.read_block([name])[name][0]))
        # Reserving the valid names first keeps a renamed column from taking one.
        valid_names = [name for name in plan.summaries if _to_column_name(name) == name]
        self._trait_names = {name: self._reserve_name(name) for name in dict.fromkeys([*valid_names, *plan.summaries])}
        if renamed := [f"{name} as {column}" for name, column in self._trait_names.items() if name != column]:
            log.info("Writing the traits %s.", format_values(renamed))

    def iterate_traits(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield the name and the columns of each file. REGENIE takes one kind of trait in a run."""
        by_kind: dict[str, list[str]] = {}
        for name in self._plan.summaries:
            by_kind.setdefault(self._plan.get_kind(name), []).append(name)
        for kind, names in by_kind.items():
            for number, batch in enumerate(batched(names, _MAX_TRAITS_PER_FILE, strict=False), 1):
                yield kind if number == 1 else f"{kind}_{number}", pl.DataFrame(list(self._iterate_columns(batch)))

    def build_covariates(self, has_x_variants: bool) -> pl.DataFrame:
        """Return the terms that are neither constant nor collinear, and `stratum` if there are several strata."""
        covariates, design = self._plan.covariates, self._plan.design
        if has_x_variants:  # A scan stratifies X by sex.
            covariates = covariates.add_terms({_MALE_TERM: (design.sex == MALE).astype(float)})
        terms, dropped = covariates.build_terms(design.stratum, self.is_included)
        names = [name for name in covariates.names if name not in dropped]
        if dropped := [name for name in dropped if name != _MALE_TERM]:
            log.warning("Omitted as constant or collinear with the strata or other covariates: %s.", ", ".join(dropped))
        columns = [pl.Series(self._reserve_name(name), row) for name, row in zip(names, terms.values.T, strict=True)]
        strata = pl.Series("stratum", design.stratum[self.is_included]).rank("dense")
        if (stratum_count := strata.n_unique()) > 1:
            # As text, the strata cannot be mistaken for a numeric covariate.
            columns.append(("s" + strata.cast(pl.String)).alias("stratum"))
            log.info("For REGENIE, pass --catCovarList stratum --maxCatLevels %s.", stratum_count)
        return pl.DataFrame(columns)

    def _iterate_columns(self, names: Iterable[str]) -> Iterator[pl.Series]:
        for name in names:
            block = self._plan.load_block([name])
            (trait,) = block.split_traits()
            values = pl.Series(self._trait_names[name], trait.values[self.is_included], nan_to_null=True)
            yield values if block.kind == "quantitative" else values.cast(pl.Int8)
            if block.kind == "survival":
                yield self._compute_durations(trait).alias(self._reserve_name(f"{values.name}_time"))

    def _compute_durations(self, trait: Trait) -> pl.Series:
        """Return the time from entry to exit, in days if the times are dates."""
        assert trait.follow_up is not None
        durations = np.where(trait.is_observed, trait.follow_up.exit - trait.follow_up.entry, np.nan)
        if entry_name := self._plan.summaries[trait.name]["entry_time"]:
            (entry,) = self._table.read_columns([entry_name])
            if parse_times(nullify_codes(entry, self._plan.options.missing_values)).dtype.is_temporal():
                durations /= _MILLISECONDS_PER_DAY
        return pl.Series(durations[self.is_included], nan_to_null=True)

    def _reserve_name(self, name: str) -> str:
        """Return a valid column name that no other column of the export has."""
        stem = _to_column_name(name)
        candidates = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        self._column_names.add(column := next(each for each in candidates if each not in self._column_names))
        return column


def _to_column_name(name: str) -> str:
    """Replace the characters that are syntax in REGENIE's lists and file names, or in SAIGE's R formulas."""
    return re.sub(r"[^A-Za-z0-9_.]", "_", name)
